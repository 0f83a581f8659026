"""Turning the rows that a user asks for into row numbers, and those into consecutive runs for a source to read."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from tegva.errors import InputError

RowIndex: TypeAlias = slice | Sequence[int] | np.ndarray


def row_numbers(rows: RowIndex, length: int) -> np.ndarray:
    """Return the row numbers that a slice, an index array or a mask picks from `length` rows, as NumPy would."""
    if isinstance(rows, slice):
        chosen = range(length)[rows]
        return np.arange(chosen.start, chosen.stop, chosen.step)
    index = np.asarray(rows)
    if index.ndim != 1 or (len(index) and index.dtype.kind not in "biu"):
        raise InputError(f"Rows are a slice such as slice(0, 64), a list of row numbers or a mask, not {rows!r}.")
    if index.dtype == bool:
        if len(index) != length:
            raise InputError(f"A mask needs one entry for each of the {length:,} decisions, not {len(index):,}.")
        return np.flatnonzero(index)
    if (outside := (index < -length) | (index >= length)).any():
        raise InputError(f"There is no row {index[outside][0]}: the split has {length:,} decisions.")
    return index.astype(np.int64) % max(length, 1)


def runs_of(rows: np.ndarray) -> list[range]:
    """Cut row numbers into runs of consecutive ones. No rows give one empty run."""
    if not len(rows):
        return [range(0)]
    breaks = np.flatnonzero(np.diff(rows) != 1) + 1
    return [range(first, last + 1) for first, last in zip(rows[[0, *breaks]], rows[[*breaks - 1, -1]], strict=True)]


def members(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return all the indices of the runs from each start up to its stop, as one array."""
    sizes = stops - starts
    return np.arange(sizes.sum()) + np.repeat(stops - np.cumsum(sizes), sizes)
