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


@entry_point
def add_products(total: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Add `left.T @ right` to `total`, or as many of its first rows as `total` has."""
    for row in range(len(total)):
        for term in range(len(left)):
            add_multiple(total[row], left[term, row], right[term])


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
