"""Fit the transition rows of a Max Markov Chain for a given ranking, along which their maxima must not increase.

This code uses plain Python numbers, because the exact search calls it many times on rows of a few cells. A long row
repeats a few counts many times, and a long block a few rows, so each is kept once with its number of repeats.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

Row: TypeAlias = tuple[tuple[float, int], ...]  # each count and how many cells have it, largest first


@dataclass(frozen=True)
class Block:
    """Neighbouring rows that share one maximum."""

    rows: tuple[Row, ...]
    maximum: float

    @cached_property
    def log_likelihood(self) -> float:
        shares = (share for row in self.rows for share in _shares(row, self.maximum))
        return sum(cells * count * math.log(share) for count, cells, share in shares if count and cells)


def as_row(counts: ArrayLike) -> Row:
    """Return counts as a `Row`."""
    return tuple(sorted(Counter(np.asarray(counts).tolist()).items(), reverse=True))


def capped(row: Row, maximum: float) -> np.ndarray:
    """Return the likeliest probabilities for a row's counts, given that the first is `maximum` and none is larger."""
    _, cells, shares = zip(*_shares(row, maximum), strict=True)
    return np.repeat(shares, cells)


def _shares(row: Row, maximum: float) -> Iterator[tuple[float, int, float]]:
    """Yield each count, how many cells have it, and the probability of each of those cells."""
    yield row[0][0], 1, maximum
    mass = 1 - maximum
    for count, cells, left in _others(row):
        share = min(maximum, mass * count / left if count else mass / cells)
        yield count, cells, share
        mass = max(mass - cells * share, 0.0)


def _others(row: Row) -> list[tuple[float, int, float]]:
    """Return the row without its first cell: each count, how many cells have it, and the total from there on."""
    others, left = [], 0.0
    for count, cells in reversed(((row[0][0], row[0][1] - 1), *row[1:])):
        if cells:
            left += count * cells
            others.append((count, cells, left))
    return others[::-1]


def pool(blocks: tuple[Block, ...], row: Row) -> tuple[Block, ...]:
    """Return the best fit of the blocks' rows followed by this row. This is one step of pool-adjacent-violators."""
    last = Block((row,), _ratio({row: 1}))
    while blocks and blocks[-1].maximum < last.maximum:
        rows = blocks[-1].rows + last.rows
        blocks, last = blocks[:-1], Block(rows, _best_maximum(Counter(rows), blocks[-1].maximum, last.maximum))
    return (*blocks, last)


def corrected_blocks(rows: Sequence[Row]) -> tuple[Block, ...]:
    """Return the fit with the highest likelihood for rows in this order."""
    blocks: tuple[Block, ...] = ()
    for row in rows:
        blocks = pool(blocks, row)
    return blocks


def paper_blocks(rows: Sequence[Row]) -> tuple[Block, ...]:
    """Return the published fit, which can miss the optimum. Misordered rows share the ratio of their totals."""
    ratios = [_ratio({row: 1}) for row in rows]
    # A component of the misalignment graph ends where no earlier ratio is below a later one.
    ends = [end for end in range(1, len(rows)) if min(ratios[:end]) >= max(ratios[end:])]
    components = [tuple(rows[start:end]) for start, end in zip([0, *ends], [*ends, len(rows)], strict=True)]
    return tuple(Block(component, _ratio(Counter(component))) for component in components if component)


def log_likelihood(blocks: Sequence[Block]) -> float:
    return sum(block.log_likelihood for block in blocks)


def _ratio(rows: Mapping[Row, int]) -> float:
    """Return the share of the rows' total count that lies in their first cells."""
    total = sum(times * count * cells for row, times in rows.items() for count, cells in row)
    return sum(times * row[0][0] for row, times in rows.items()) / total


def _best_maximum(rows: Mapping[Row, int], low: float, high: float) -> float:
    """Return the shared maximum at which the rows' log-likelihood peaks.

    The log-likelihood is concave, and peaks between `low` and `high`, the maxima of the two blocks that are merged.
    """
    parts = [(times, row[0][0], _others(row)) for row, times in rows.items()]

    def slope(maximum: float) -> float:
        return sum(times * _slope(first, others, maximum) for times, first, others in parts)

    ratio = _ratio(rows)
    if abs(slope(ratio)) < 1e-9:  # no cap binds
        return ratio
    high = min(high, 1 - 1e-12)
    if slope(low) <= 0:
        return low
    return high if slope(high) >= 0 else brentq(slope, low, high, xtol=1e-13)


def _slope(first: float, others: list[tuple[float, int, float]], maximum: float) -> float:
    """Return the derivative of a row's log-likelihood by its maximum. Equal counts reach the cap together."""
    at_cap, total = 1, first
    for count, cells, left in others:
        free = 1 - at_cap * maximum
        if left and free * count <= maximum * left:
            return total / maximum - at_cap * left / free
        at_cap, total = at_cap + cells, total + count * cells
    return total / maximum
