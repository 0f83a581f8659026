"""The two matrix operations that the filter needs, in a fixed order of arithmetic.

NumPy's own go to a BLAS library, whose last bits depend on the CPU. Stored labels must not.
"""

import math

import numpy as np

from tegva.jit import entry_point, inlined


@inlined
def add_multiple(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    """Add a multiple of one vector to another."""
    if factor != 0.0:
        for index in range(len(target)):
            target[index] += factor * source[index]


@inlined
def _add_four_multiples(target: np.ndarray, factors: np.ndarray, sources: np.ndarray, terms: tuple[int, ...]) -> None:
    """Do what `add_multiple` does for four terms in turn, in one pass over the target."""
    i, j, k, m = terms
    a, b, c, d = factors[i], factors[j], factors[k], factors[m]
    w, x, y, z = sources[i], sources[j], sources[k], sources[m]
    for index in range(len(target)):
        target[index] = target[index] + a * w[index] + b * x[index] + c * y[index] + d * z[index]


@entry_point
def add_products(total: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Add `left.T @ right` to `total`, or as many of its first rows as `total` has."""
    for row in range(len(total)):
        factors, terms, waiting = left[:, row], (0, 0, 0, 0), 0  # The last few of `terms` have yet to be added.
        for term in range(len(left)):
            if factors[term] != 0.0:
                terms, waiting = (terms[1], terms[2], terms[3], term), (waiting + 1) % 4
                if not waiting:
                    _add_four_multiples(total[row], factors, right, terms)
        for place in range(4 - waiting, 4):
            add_multiple(total[row], factors[terms[place]], right[terms[place]])


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left.T @ right`."""
    total = np.zeros((left.shape[1], right.shape[1]))
    add_products(total, np.ascontiguousarray(left), np.ascontiguousarray(right))
    return total


@entry_point
def eliminate(covariance: np.ndarray, count: int) -> None:
    """Condition a covariance matrix on its first `count` variables, in place.

    Their rows become those of the upper Cholesky factor. In any rows below, the remaining columns become the covariance
    that is left. A variable without variance gets a row of zeros.
    """
    for pivot in range(count):
        row, variance = covariance[pivot], covariance[pivot, pivot]
        scale = 1.0 / math.sqrt(variance) if variance > 0.0 else 0.0
        for column in range(len(row)):
            row[column] = row[column] * scale if column >= pivot else 0.0
        for below in range(pivot + 1, len(covariance)):
            add_multiple(covariance[below], -row[below], row)
