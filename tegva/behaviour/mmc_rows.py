"""The rows of a Max Markov Chain under a given order, along which their maxima must not increase.

Plain Python numbers: the exact search calls this many times on rows of a few cells.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import brentq

Row: TypeAlias = tuple[float, ...]  # counts, largest first


class Block(NamedTuple):
    """Neighbouring rows that share one maximum."""

    rows: tuple[Row, ...]
    maximum: float
    log_likelihood: float


def falling(counts: np.ndarray) -> Row:
    return tuple(sorted(counts.tolist(), reverse=True))


def capped(row: Row, maximum: float) -> list[float]:
    """The likeliest probabilities for these counts, given that the first is `maximum` and none is larger."""
    law, mass, left = [maximum], 1 - maximum, sum(row[1:])
    for index, count in enumerate(row[1:], 1):
        share = min(maximum, mass * count / left) if count else mass / (len(row) - index)
        law.append(share)
        mass, left = max(mass - share, 0.0), max(left - count, 0.0)
    return law


def pool(blocks: tuple[Block, ...], row: Row) -> tuple[Block, ...]:
    """One step of pool-adjacent-violators: the best fit of the blocks' rows followed by this one."""
    last = _block((row,), _ratio([row]))
    while blocks and blocks[-1].maximum < last.maximum:
        rows = blocks[-1].rows + last.rows
        blocks, last = blocks[:-1], _block(rows, _best_maximum(rows, blocks[-1].maximum, last.maximum))
    return (*blocks, last)


def corrected_blocks(rows: Sequence[Row]) -> tuple[Block, ...]:
    blocks: tuple[Block, ...] = ()
    for row in rows:
        blocks = pool(blocks, row)
    return blocks


def paper_blocks(rows: Sequence[Row]) -> tuple[Block, ...]:
    """The published rule: rows linked by misalignments share the ratio of their totals. It can miss the optimum."""
    ratios = [_ratio([row]) for row in rows]
    # A component of the misalignment graph ends where no earlier ratio is below a later one.
    ends = [end for end in range(1, len(rows)) if min(ratios[:end]) >= max(ratios[end:])]
    components = [tuple(rows[start:end]) for start, end in zip([0, *ends], [*ends, len(rows)], strict=True)]
    return tuple(_block(component, _ratio(component)) for component in components if component)


def log_likelihood(blocks: Sequence[Block]) -> float:
    return sum(block.log_likelihood for block in blocks)


def _block(rows: tuple[Row, ...], maximum: float) -> Block:
    cells = ((count, share) for row in rows for count, share in zip(row, capped(row, maximum), strict=True) if count)
    return Block(rows, maximum, sum(count * math.log(share) for count, share in cells))


def _ratio(rows: Sequence[Row]) -> float:
    return sum(row[0] for row in rows) / sum(map(sum, rows))


def _best_maximum(rows: tuple[Row, ...], low: float, high: float) -> float:
    """Where the rows' log-likelihood peaks. It is concave, and peaks between the maxima of the two merged blocks."""

    def slope(maximum: float) -> float:
        return sum(_slope(row, maximum) for row in rows)

    ratio = _ratio(rows)
    if abs(slope(ratio)) < 1e-9:  # no cap binds
        return ratio
    high = min(high, 1 - 1e-12)
    if slope(low) <= 0:
        return low
    return high if slope(high) >= 0 else brentq(slope, low, high, xtol=1e-13)


def _slope(row: Row, maximum: float) -> float:
    """The derivative of a row's log-likelihood. The first `cells` cells lie at the cap."""
    cells, rest = 1, sum(row[1:])
    while cells < len(row) and rest and (1 - cells * maximum) * row[cells] > maximum * rest:
        cells += 1
        rest = sum(row[cells:])
    return sum(row[:cells]) / maximum - (cells * rest / (1 - cells * maximum) if rest else 0.0)
