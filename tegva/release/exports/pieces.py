"""Cut a split's arrays into pieces, which workers read and encode and the driver writes in order.

The cuts depend only on the dataset, so the files are the same with any workers.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from tegva.dataset.fields import EVIDENCE_ARRAYS, SLOTS
from tegva.dataset.labels import Arrays
from tegva.dataset.reading.reader import Dataset
from tegva.dataset.reading.split import Split
from tegva.store.storage import Storage
from tegva.work.runners import Runner
from tegva.work.runners.ordered import in_order

Encoded = TypeVar("Encoded")
PIECE_ROWS = 320  # five stored chunks of evidence, and 64 chunks of the HDF5 export's payloads
_NUMBERED_ROWS = 128


class Readers(NamedTuple):
    """The workers of an export, and the storage through which they read the dataset."""

    runner: Runner
    storage: Storage

    @classmethod
    def of(cls, data: Dataset, runner: Runner) -> "Readers":
        """Return the readers of a dataset. An export is read in this process, since each worker would load it whole."""
        runner = runner if data.manifest else Runner()
        return cls(runner, runner.share(data._source.storage))


def evidence_pieces(
    readers: Readers, split: Split, name: str, encode: Callable[[np.ndarray], Encoded], length: int = PIECE_ROWS
) -> Iterator[Encoded]:
    """Yield an evidence array, encoded in pieces of so many rows. For `item_id`, use `numbered_pieces`."""
    pieces = (slice(start, start + length) for start in range(0, len(split), length))
    orders = (split._excerpt(rows, [name], readers.storage) for rows in pieces)
    return in_order(readers.runner, lambda excerpt: encode(excerpt.array(name)), orders)


def other_pieces(split: Split, name: str) -> Iterator[np.ndarray]:
    """Yield an array other than the evidence in consecutive pieces, at least one. They are too small to share out."""
    assert name not in EVIDENCE_ARRAYS
    if name == "payload_dim" or not len(split):
        return iter([split.array(name)])
    return (block[name] for block in split.blocks([name], 1024))


class NumberedItems(NamedTuple):
    """The flat evidence of some whole episodes, with the items numbered in order of first appearance."""

    split: Split  # it holds only these episodes' rows
    items: Arrays  # with `row`, `slot`, and an `item_id` that indexes the next two
    segments: np.ndarray
    identifiers: list[str]

    def dense_ids(self) -> np.ndarray:
        """Return the `item_id` array of these rows, with -1 in empty slots."""
        ids = np.full((len(self.split), SLOTS), -1, np.int64)
        ids[self.items["row"], self.items["slot"]] = self.items["item_id"]
        return ids


def published_ids(ids: np.ndarray, first_id: int) -> np.ndarray:
    """Return a piece's item numbers as they count through the whole split."""
    return np.where(ids < 0, ids, ids + first_id)


def numbered_pieces(
    readers: Readers, split: Split, encode: Callable[[NumberedItems], Encoded], names: Sequence[str] = ()
) -> Iterator[tuple[int, Encoded]]:
    """Yield a split's evidence in at least one encoded piece, each with the published number of its first item.

    `names` are the arrays that `encode` reads.
    """
    if "payload" not in names:  # an identifier depends only on a payload's one-hots, so save the time of scaling
        split = split._unscaled()
    needed = sorted({*names, "item_id", "item_serial", "source", "payload"} & set(split.names))
    segments, first_id = split.array("segment"), 0
    starts = np.unique(np.searchsorted(segments, segments[::_NUMBERED_ROWS])).tolist() or [0]
    pieces = [slice(start, stop) for start, stop in pairwise([*starts, len(split)])]

    def encoded(order: tuple[Split, np.ndarray]) -> tuple[int, Encoded]:
        numbered = _numbered(*order, needed)
        return len(numbered.identifiers), encode(numbered)

    orders = ((split._excerpt(rows, needed, readers.storage), segments[rows]) for rows in pieces)
    for count, piece in in_order(readers.runner, encoded, orders):
        yield first_id, piece
        first_id += count


def _numbered(split: Split, segments: np.ndarray, names: Sequence[str]) -> NumberedItems:
    items = split.evidence(names=names)
    segment = segments[items["row"]]
    _, first, which = np.unique(segment << 32 | items["item_id"], return_index=True, return_inverse=True)
    new = np.sort(first)
    identifiers = split.identifiers({name: values[new] for name, values in items.items()})
    items["item_id"] = np.searchsorted(new, first)[which]
    items["slot"] = np.arange(len(segment)) - np.searchsorted(items["row"], items["row"])
    return NumberedItems(split, items, segment[new], identifiers)
