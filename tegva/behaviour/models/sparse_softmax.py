"""A softmax over the linear scores of a fork's children, compiled. A fit spends most of its time here.

A case has few of the features, so each of its scores is a short sum. The children lie side by side in vector lanes, a
strip at a time: 16 of them, or one vector if that holds them all.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from tegva.behaviour.logs.log import distinct_rows
from tegva.behaviour.models.softmax_regression import INFEASIBLE
from tegva.jit import entry_point
from tegva.jit.blocks import allocate, floats, record, simd
from tegva.jit.elementary import exp
from tegva.jit.lanes import WIDTH, where

SHORT_STRIP, LONG_STRIP = record(children=floats()), record(children=floats(16 // WIDTH))
LOWEST_EXPONENT = -700.0


class SparseSoftmax:
    """The probabilities of a fork's children in some cases. Weights have the shape [regimes, features, children].

    design: [cases, features].
    feasible: [cases, children].

    A line is one case under one regime.
    """

    def __init__(self, design: sparse.csr_array, feasible: np.ndarray) -> None:
        self._cases, self._children = feasible.shape
        # Unsigned indices save numba the test for a negative one.
        self._design = design.indptr.astype(np.uint64), design.indices.astype(np.uint32), design.data
        self._features = design.shape[1]
        distinct, which = distinct_rows(feasible)
        offsets, values = self._strips(len(distinct), padding=-np.inf)
        values[:] = np.where(feasible[distinct], 0.0, INFEASIBLE)
        self._offsets = offsets, which

    def probabilities(self, weights: np.ndarray) -> np.ndarray:
        """Return the probabilities as [cases, regimes, children]."""
        lines = np.indices((self._cases, len(weights)), np.uint32).reshape(2, -1)
        weight_strips, padded = self._strips(len(weights), self._features)
        strips, chances = self._strips(lines.shape[1])
        padded[:] = weights
        _softmax(*self._design, *self._offsets, lines, weight_strips, strips, chances, np.empty(len(chances)))
        return chances.reshape(self._cases, len(weights), -1)

    def log_partition(self, visits: np.ndarray) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
        """Return a function of the weights: the total of log Σ exp(score) over [cases, regimes] visits.

        It also returns its gradient, which the next call overwrites.
        """
        lines = np.array(np.nonzero(visits), np.uint32)  # the labels of a supervised fit rule out most lines
        counts = visits[visits != 0]
        weight_strips, padded = self._strips(visits.shape[1], self._features)
        gradient_strips, gradient = self._strips(visits.shape[1], self._features)
        (strips, chances), logs = self._strips(len(counts)), np.empty(len(counts))

        def at(weights: np.ndarray) -> tuple[float, np.ndarray]:
            padded[:], gradient[:] = weights, 0.0
            _softmax(*self._design, *self._offsets, lines, weight_strips, strips, chances, logs)
            _add_by_feature(*self._design, lines, counts, strips, gradient_strips)
            return float(counts.dot(logs)), gradient

        return at

    def _strips(self, *shape: int, padding: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Return an array with a last axis of strips, and a view of the same memory with a last axis of children."""
        strip = SHORT_STRIP if self._children <= WIDTH else LONG_STRIP
        count = math.ceil(self._children / math.prod(strip["children"].shape))
        strips = allocate(strip, math.prod(shape) * count).reshape(*shape, count)
        values = strips.view(float)
        values[..., self._children :] = padding
        return strips, values[..., : self._children]


@entry_point
def _softmax(
    starts: np.ndarray,
    features: np.ndarray,
    amounts: np.ndarray,
    offsets: np.ndarray,
    offset_row: np.ndarray,
    lines: np.ndarray,
    weights: np.ndarray,
    strips: np.ndarray,
    values: np.ndarray,
    logs: np.ndarray,
) -> None:
    """Fill `strips` with each line's probabilities, and `logs` with its log Σ exp(score).

    The first three arguments are the design, in compressed rows. `values` is the same memory as `strips`. Each stage
    has a loop of its own, so that the CPU can overlap many lines.
    """
    for line in range(len(logs)):
        case, regime = lines[0, line], lines[1, line]
        for strip in range(strips.shape[1]):
            scores = simd(offsets[offset_row[case], strip]).children
            for entry in range(starts[case], starts[case + 1]):
                scores = scores + amounts[entry] * simd(weights[regime, features[entry], strip]).children
            simd(strips[line, strip]).children = scores
    for line in range(len(logs)):
        highest = -np.inf
        for child in range(values.shape[1]):
            highest = max(highest, values[line, child])
        logs[line] = highest
    for line in range(len(logs)):
        for strip in range(strips.shape[1]):
            gaps = simd(strips[line, strip]).children - logs[line]
            simd(strips[line, strip]).children = where(gaps < LOWEST_EXPONENT, 0.0, exp(gaps))
    for line in range(len(logs)):
        total = 0.0
        for child in range(values.shape[1]):
            total += values[line, child]
        for strip in range(strips.shape[1]):
            simd(strips[line, strip]).children = simd(strips[line, strip]).children * (1 / total)
        logs[line] += math.log(total)


@entry_point
def _add_by_feature(
    starts: np.ndarray,
    features: np.ndarray,
    amounts: np.ndarray,
    lines: np.ndarray,
    counts: np.ndarray,
    strips: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each line's strips, times its count, to the sums of the features that its case has."""
    for line in range(len(counts)):
        case, regime = lines[0, line], lines[1, line]
        for strip in range(strips.shape[1]):
            expected = counts[line] * simd(strips[line, strip]).children
            for entry in range(starts[case], starts[case + 1]):
                own = simd(sums[regime, features[entry], strip])
                own.children = own.children + amounts[entry] * expected
