"""The paper's direct decision model, a neural network. The other modules here need PyTorch; this one does not."""

from importlib.util import find_spec
from typing import NamedTuple


class Variant(NamedTuple):
    """What one variant of the network reads, and what it learns."""

    reads_items: bool
    reads_summary: bool
    predicts_summary: bool = False
    labels: str = "belief"


VARIANTS = {
    "item_path": Variant(reads_items=True, reads_summary=False),
    "summary_items": Variant(reads_items=True, reads_summary=True),
    "summary_only": Variant(reads_items=False, reads_summary=True),
    "summary_auxiliary": Variant(reads_items=True, reads_summary=False, predicts_summary=True),
    "item_path_hindsight": Variant(reads_items=True, reads_summary=False, labels="hindsight"),
}
INSTALL_ADVICE = "PyTorch is not installed (pip install torch)"


def torch_is_installed() -> bool:
    return find_spec("torch") is not None
