"""Design matrices, the softmax and the optimiser that the fits of action choices and regime transitions share."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize

Design: TypeAlias = np.ndarray | sparse.csr_array

SPARSE_BELOW = 0.1  # the share of non-zero cells under which sparse products are faster
FEW_ROWS = 100  # for so few, making a sparse matrix takes longer than it saves
INFEASIBLE = -1e9  # a score whose exponential is 0. It is finite, since a case may have no feasible child


def as_design(table: np.ndarray) -> Design:
    """Return a table of features as floats. It stays dense if it is short, or if most of its cells are not 0."""
    if len(table) <= FEW_ROWS or 2 * np.count_nonzero(table) > table.size:
        return np.asarray(table, dtype=float)
    return sparse.csr_array(table, dtype=float)


def compact(design: Design) -> Design:
    """Return a design matrix in the form, sparse or dense, in which its products are faster."""
    if isinstance(design, np.ndarray):
        return design
    rows, columns = design.shape
    return design if rows > FEW_ROWS and design.nnz < SPARSE_BELOW * rows * columns else design.toarray()


def log_softmax(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log probabilities and probabilities over the first axis, since NumPy is slow along a short last one."""
    scores = scores - scores.max(axis=0)
    weights = np.exp(scores)
    total = weights.sum(axis=0)
    scores -= np.log(total)
    weights /= total
    return scores, weights


def descend(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    curvature: np.ndarray,
    steps: int,
    lowest: np.ndarray | None = None,
) -> np.ndarray:
    """Return the point that at most `steps` steps of L-BFGS-B reach from `start`. Its loss is never higher.

    `loss` returns a value and its gradient, and `lowest` gives lower bounds. `curvature` is an estimate of the
    Hessian's diagonal, by which the problem is scaled. Some features are thousands of times as frequent as others, so
    without that scaling many more steps are needed.
    """
    scale = np.broadcast_to(curvature, start.shape).ravel() ** -0.5

    def scaled(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss((point * scale).reshape(start.shape))
        return value, gradient.ravel() * scale

    bounds = None if lowest is None else Bounds(lowest / scale, np.inf)
    options = {"maxiter": steps, "ftol": 1e-9, "gtol": 1e-4}
    found = minimize(scaled, start.ravel() / scale, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return (found.x * scale).reshape(start.shape)
