"""Assigning episodes to splits. A hash of the seed decides, so growing a build moves no episode."""

import numpy as np
from numpy.typing import ArrayLike

from tegva.store.parts import Tables

SPLITS = ("train", "val", "test")
FRACTIONS = (0.6, 0.2, 0.2)
MULTIPLIER = 2654435761
THRESHOLDS = (0.6, 0.8)
RULE = (
    f"u = ((seed * {MULTIPLIER}) mod 2^32) / 2^32; "
    f"train if u < {THRESHOLDS[0]}, else val if u < {THRESHOLDS[1]}, else test"
)


def split_codes(seeds: ArrayLike) -> np.ndarray:
    """Return the split of each seed, as an index into `SPLITS`."""
    # A product that wraps at 2^64 keeps its low 32 bits.
    hashed = np.multiply(np.asarray(seeds).astype(np.uint64), np.uint64(MULTIPLIER)) % np.uint64(2**32)
    return np.searchsorted(THRESHOLDS, hashed / 2**32, side="right")


def split_of(seed: int) -> str:
    """Return the split of the episode with this seed: `train`, `val` or `test`."""
    return SPLITS[int(split_codes(seed))]


def rows_of_split(tables: Tables, split: str, seeds: range) -> Tables:
    """Return the rows of each table whose seed is in `seeds` and belongs to `split`."""
    code, chosen = SPLITS.index(split), {}
    for name, table in tables.items():
        rows = table[slice(*np.searchsorted(table["seed"], (seeds.start, seeds.stop)))]
        chosen[name] = take_rows(rows, split_codes(rows["seed"]) == code)
    return chosen


def take_rows(table: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return `table[mask]`, copied as plain bytes. That is faster than NumPy's own copy, field by field."""
    return np.ascontiguousarray(table).view(f"V{table.itemsize}")[mask].view(table.dtype)
