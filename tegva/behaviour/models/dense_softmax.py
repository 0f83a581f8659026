"""A softmax over the linear scores of a fork's children, by matrix products. It suits cases that have most features."""

from collections.abc import Callable

import numpy as np

from tegva.behaviour.models.softmax_regression import INFEASIBLE


class DenseSoftmax:
    """Does what `SparseSoftmax` does, for a design that is a plain array.

    It works on [children, regimes, cases], since NumPy is slow along a short last axis.
    """

    def __init__(self, design: np.ndarray, feasible: np.ndarray) -> None:
        self._design = design
        self._offsets = np.where(feasible.T, 0.0, INFEASIBLE)[:, None, :]

    def probabilities(self, weights: np.ndarray) -> np.ndarray:
        """Return the probabilities as [cases, regimes, children]."""
        return self._softmax(weights)[0].T

    def log_partition(self, visits: np.ndarray) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
        """Return a function of the weights: the total of log Σ exp(score) over the visits, and its gradient."""
        counts = np.ascontiguousarray(visits.T)

        def at(weights: np.ndarray) -> tuple[float, np.ndarray]:
            expected, logs = self._softmax(weights)
            expected *= counts
            gradient = expected.reshape(-1, len(self._design)) @ self._design
            return float(np.vdot(counts, logs)), gradient.reshape(*expected.shape[:2], -1).transpose(1, 2, 0)

        return at

    def _softmax(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities as [children, regimes, cases], and log Σ exp(score) as [regimes, cases]."""
        regimes, features, children = weights.shape
        scores = (weights.transpose(2, 0, 1).reshape(-1, features) @ self._design.T).reshape(children, regimes, -1)
        scores += self._offsets
        highest = scores.max(axis=0)
        scores -= highest
        chances = np.exp(scores, out=scores)
        totals = chances.sum(axis=0)
        chances /= totals
        return chances, highest + np.log(totals)
