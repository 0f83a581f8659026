"""Padded batches of decisions, shuffled without holding the split in memory."""

import operator
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from tegva.dataset.fields import ARRAYS, EVIDENCE_ARRAYS
from tegva.dataset.files.spans import offsets
from tegva.dataset.files.zarr_chunks import EVIDENCE_CHUNK_ROWS
from tegva.dataset.labels import Arrays
from tegva.errors import InputError

_WINDOW_ROWS = 512  # a window is a run of rows whose evidence is decoded together, and within which rows are mixed
_OPEN_WINDOWS = 4
# So many candidates' labels stay in memory, at about 250 bytes each. In a larger split each window reads its own.
_KEPT_CANDIDATES = 2_000_000


class Rows(Protocol):
    """The methods of a `Split` that batches read from."""

    @property
    def counts(self) -> dict[str, int]: ...

    def arrays(self, names: Iterable[str], rows: np.ndarray | slice = ...) -> Arrays: ...

    def evidence(self, rows: np.ndarray, names: Iterable[str]) -> Arrays: ...


class _Window(NamedTuple):
    """What has been decoded for a window's rows."""

    rows: np.ndarray  # in ascending order
    items: Arrays  # their flat evidence
    arrays: Arrays  # those of their other arrays that are not kept for the whole split


class Batches:
    """A sequence of batches, each a dict of NumPy arrays with one row per decision.

    Evidence arrays are [batch, items, ...] and candidate arrays [batch, candidates, ...], both as long as the batch's
    longest and padded with zeros. `present` and `cand_mask` mark the real entries; `row` gives each decision's row.

    Shuffling puts the stored chunks in random order, and mixes the rows within windows of about eight chunks.
    Consecutive batches come from four windows in turn, so that the workers of a `DataLoader`, which also take batches
    in turn, do not all decode the same chunks.
    """

    def __init__(
        self,
        split: Rows,
        rows: np.ndarray,
        names: tuple[str, ...],
        features: np.ndarray | None,
        size: int,
        shuffle: bool,
        seed: int,
    ) -> None:
        """`features` has a row for each action. It is None if a candidate's features depend on its decision too."""
        if size < 1 or seed < 0:
            raise InputError(f"A batch needs a size of 1 or more and a seed of 0 or more, not {size} and {seed}.")
        self._split, self._features, self._size = split, features, size
        self._evidence = [name for name in names if name in EVIDENCE_ARRAYS]
        self._others = [name for name in names if name not in (*EVIDENCE_ARRAYS, "payload_dim", "cand_decision")]
        self._rows = rows
        self._per_window = max(1, (_WINDOW_ROWS if shuffle else EVIDENCE_CHUNK_ROWS) // size)
        self._order = np.arange(len(self))  # the order in which the batches are given
        if shuffle:
            self._shuffle(np.random.default_rng(seed))
        self._windows: dict[int, _Window] = {}

    def _shuffle(self, random: np.random.Generator) -> None:
        chunk = self._rows // EVIDENCE_CHUNK_ROWS
        by_chunk = np.argsort(random.permutation(chunk.max(initial=0) + 1)[chunk], kind="stable")
        window = np.arange(len(chunk)) // (self._per_window * self._size)
        self._rows = self._rows[by_chunk[np.lexsort((random.random(len(window)), window))]]
        window, turn = np.divmod(self._order, self._per_window)
        self._order = np.lexsort((window, turn, window // _OPEN_WINDOWS))

    def __len__(self) -> int:
        return -(-len(self._rows) // self._size)

    def __iter__(self) -> Iterator[Arrays]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Arrays:
        number = int(self._order[operator.index(index)])
        rows = self._rows[number * self._size : (number + 1) * self._size]
        batch = {"row": rows.copy()} | self._candidates_and_decisions(rows, number // self._per_window)
        if self._evidence:
            items = self._window(number // self._per_window).items
            starts, stops = (np.searchsorted(items["row"], rows, side) for side in ("left", "right"))
            chosen, present = _runs(starts, stops)
            batch |= {name: _padded(items[name], chosen, present) for name in self._evidence} | {"present": present}
        return batch

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the decoded arrays, so that sending the batches to a worker is cheap."""
        state: dict[str, Any] = self.__dict__ | {"_windows": {}}
        state.pop("_whole_split", None)
        return state

    @cached_property
    def _whole_split(self) -> Arrays:
        """The whole split's arrays, without evidence and features. It is empty if they would take too much memory."""
        if self._split.counts["candidates"] > _KEPT_CANDIDATES:
            return {}
        return self._with_offsets({*self._others, "cand_action"} - {"cand_features"}, slice(None))

    def _with_offsets(self, names: set[str], rows: np.ndarray | slice) -> Arrays:
        arrays = self._split.arrays({*names, "dec_n_candidates"}, rows)
        return arrays | {"first_candidate": offsets(arrays["dec_n_candidates"])}

    def _candidates_and_decisions(self, rows: np.ndarray, number: int) -> Arrays:
        """Return a batch's arrays other than the evidence. `number` is that of its window."""
        window, batch = self._window(number), {}
        for held, places in ((self._whole_split, rows), (window.arrays, np.searchsorted(window.rows, rows))):
            if not held:
                continue
            chosen, mask = _runs(held["first_candidate"][places], held["first_candidate"][places + 1])
            batch["cand_mask"] = mask
            for name in filter(held.__contains__, self._others):
                of_decision = ARRAYS[name].dims == ("decision",)
                batch[name] = held[name][places] if of_decision else _padded(held[name], chosen, mask)
            if self._features is not None and "cand_features" in self._others:
                batch["cand_features"] = _padded(self._features, held["cand_action"][chosen], mask)
        return batch

    def _window(self, number: int) -> _Window:
        """Return a window. The last few are kept."""
        if number not in self._windows:
            if len(self._windows) == _OPEN_WINDOWS:
                del self._windows[next(iter(self._windows))]
            length = self._per_window * self._size
            rows = np.unique(self._rows[number * length : (number + 1) * length])
            names = {*self._others, "cand_action"} - self._whole_split.keys()
            if self._features is not None:
                names.discard("cand_features")
            items = self._split.evidence(rows, self._evidence) if self._evidence else {}
            self._windows[number] = _Window(rows, items, self._with_offsets(names, rows) if names else {})
        return self._windows[number]


def _runs(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of some runs, joined, and the mask of where they go when each run is one padded row."""
    indices = starts[:, None] + np.arange(max(1, (stops - starts).max()))
    mask = indices < stops[:, None]
    return indices[mask], mask


def _padded(values: np.ndarray, chosen: np.ndarray, mask: np.ndarray) -> np.ndarray:
    padded = np.zeros((*mask.shape, *values.shape[1:]), values.dtype)
    padded[mask] = values[chosen]
    return padded
