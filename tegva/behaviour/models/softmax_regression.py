"""What the choice and kernel fits share: design matrices, a masked softmax and the optimiser."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize

Design: TypeAlias = np.ndarray | sparse.csr_array

SPARSE_BELOW = 0.1  # the share of non-zero cells under which sparse products are faster


def compact(design: np.ndarray) -> Design:
    return sparse.csr_array(design) if len(design) > 100 and np.mean(design != 0) < SPARSE_BELOW else design


def log_softmax(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log probabilities and the probabilities, over the first axis: NumPy is slow along a short last one."""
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
    """L-BFGS-B from `start`, never ending higher. `curvature` is a guess at the Hessian's diagonal.

    Features differ in frequency by thousands of times, and without that scaling it needs many more steps.
    """
    scale = np.broadcast_to(curvature, start.shape).ravel() ** -0.5

    def scaled(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss((point * scale).reshape(start.shape))
        return value, gradient.ravel() * scale

    bounds = None if lowest is None else Bounds(lowest / scale, np.inf)
    options = {"maxiter": steps, "ftol": 1e-9, "gtol": 1e-4}
    found = minimize(scaled, start.ravel() / scale, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return (found.x * scale).reshape(start.shape)
