"""The paper's benchmark: decision rules, their scores, and your own model beside them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tegva.benchmark.decisions import Decisions as Decisions
    from tegva.benchmark.loop.scoring import play as play
    from tegva.benchmark.plot import plot_results as plot_results
    from tegva.benchmark.protocol import evaluate as evaluate
    from tegva.benchmark.rules import Rule as Rule
    from tegva.benchmark.saving import load_rule as load_rule
    from tegva.benchmark.summary import SUMMARY_COLUMNS as SUMMARY_COLUMNS
    from tegva.benchmark.user_models import write_template as write_template

# Imported on first use, since they load scikit-learn, matplotlib and more.
_MODULE_OF = {
    "evaluate": "protocol",
    "play": "loop.scoring",
    "write_template": "user_models",
    "plot_results": "plot",
    "load_rule": "saving",
    "Rule": "rules",
    "Decisions": "decisions",
    "SUMMARY_COLUMNS": "summary",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULE_OF]
