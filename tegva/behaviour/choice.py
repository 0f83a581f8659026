"""The choice model on the masked action tree: one softmax per fork and regime.

Weights are [regimes, features, tree width]. Their mean over regimes is the shared Θ and the rest is Δ, so ΣΔ = 0.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tegva.behaviour.log import Log, distinct_rows
from tegva.behaviour.logistic import compact, descend, log_softmax
from tegva.behaviour.tree import Fork

CELLS_AT_ONCE = 2_000_000  # bounds the memory of a forecast
INFEASIBLE = -1e9  # a score whose exponential is 0, and which unlike -inf can be multiplied by a count of 0


class Situations(NamedTuple):
    """The distinct contexts of a log, with a leading 1."""

    design: np.ndarray  # [situations, features]
    which: np.ndarray  # per step


class Ridge(NamedTuple):
    shared: float
    residual: float

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The penalty (shared |Θ|² + residual Σ|Δ|²) / 2, and its gradient."""
        mean = weights.mean(axis=0)
        gradient = self.shared * mean / len(weights) + self.residual * (weights - mean)
        return float(np.vdot(weights, gradient)) / 2, gradient


class ForkCases:
    """The distinct (context, feasible children) pairs in which some steps of a log meet a fork."""

    def __init__(self, fork: Fork, log: Log, situations: Situations, steps: np.ndarray) -> None:
        self.fork = fork
        if log.mask is None:
            feasible = np.ones((len(steps), 1), dtype=bool)
        else:
            masks = log.mask[steps]
            feasible = np.column_stack([masks[:, leaves].any(axis=1) for leaves in log.tree.below[fork.children]])
        distinct, self.which = distinct_rows(situations.which[steps], feasible)
        self.design = compact(situations.design[situations.which[steps[distinct]]])
        self.barred = np.where(feasible[distinct].T, 0.0, INFEASIBLE)[:, None, :]
        self.size = len(fork.children), len(distinct)

    def law(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log probabilities and probabilities as [children, regimes, cases], from this fork's weights."""
        per_child = (weights @ self.fork.descriptors.T).transpose(1, 2, 0)  # [features, children, regimes]
        scores = np.ascontiguousarray((self.design @ per_child.reshape(len(per_child), -1)).T)
        return log_softmax(scores.reshape(*per_child.shape[1:], -1) + self.barred)

    def refit(self, weights: np.ndarray, counts: np.ndarray, ridge: Ridge, steps: int) -> np.ndarray:
        """Lower the strictly convex penalised loss of [children, regimes, cases] counts."""
        visits = counts.sum(axis=0)
        transposed = self.design.T

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            log_law, law = self.law(weights)
            excess = (law * visits - counts).reshape(-1, self.size[1])
            per_child = (transposed @ excess.T).reshape(-1, *counts.shape[:2]).transpose(2, 0, 1)
            penalty, gradient = ridge(weights)
            return penalty - float(np.vdot(counts, log_law)), gradient + per_child @ self.fork.descriptors

        spread = (self.fork.descriptors**2).mean(axis=0)
        curvature = ((transposed * transposed) @ visits.T).T[:, :, None] * spread / 4 + min(ridge)
        return descend(loss, weights, curvature, steps)


class Choices:
    """The observations of one log under the choice model.

    An outcome is a (step, node) pair that could explain the step's observation. Most steps have just one.
    """

    def __init__(self, log: Log, situations: Situations) -> None:
        observed = log.observed.tocoo()
        rows, chance, explored = log.explored()
        deliberate = np.ones(len(log))
        deliberate[rows] -= chance
        outcomes = np.arange(observed.nnz)
        weights = observed.data * deliberate[observed.row]
        self._steps = sparse.csr_array((weights, (observed.row, outcomes)), shape=(len(log), observed.nnz))
        self._explored = np.zeros((len(log), 1))
        if len(rows):
            self._explored[rows, 0] = log.likelihood(explored, rows)
        self._forks: list[tuple[ForkCases, sparse.csr_array]] = []
        for fork in log.tree.forks:
            if len(passing := np.flatnonzero(fork.branch[observed.col] >= 0)):
                cases = ForkCases(fork, log, situations, observed.row[passing])
                cells = fork.branch[observed.col[passing]] * cases.size[1] + cases.which
                shape = (observed.nnz, np.prod(cases.size))
                self._forks.append((cases, sparse.csr_array((np.ones(len(cells)), (passing, cells)), shape=shape)))

    def outcomes(self, weights: np.ndarray) -> np.ndarray:
        """[outcomes, regimes]: the product of the choices on the way to each node."""
        total = np.zeros((self._steps.shape[1], len(weights)))
        for cases, taken in self._forks:
            log_law, _ = cases.law(weights[:, :, cases.fork.columns])
            total += taken @ log_law.transpose(0, 2, 1).reshape(-1, len(weights))
        return np.exp(total)

    def likelihood(self, outcomes: np.ndarray) -> np.ndarray:
        """[steps, regimes]: the evidence of each step."""
        return self._steps @ outcomes + self._explored

    def refit(
        self, weights: np.ndarray, outcomes: np.ndarray, credit: np.ndarray, ridge: Ridge, steps: int
    ) -> np.ndarray:
        """The M step. `credit` is each step's smoothed belief over its likelihood."""
        expected = outcomes * (self._steps.T @ credit)
        refitted = np.zeros_like(weights)  # the ridge alone governs a fork that no step meets
        for cases, taken in self._forks:
            counts = np.ascontiguousarray((taken.T @ expected).reshape(*cases.size, -1).transpose(0, 2, 1))
            columns = cases.fork.columns
            refitted[:, :, columns] = cases.refit(weights[:, :, columns], counts, ridge, steps)
        return refitted


def mixed_law(log: Log, situations: Situations, weights: np.ndarray, belief: np.ndarray) -> np.ndarray:
    """[steps, actions]: the regimes' laws, weighted by each step's belief."""
    mixed = np.empty((len(log), len(log.tree)))
    block = max(1, CELLS_AT_ONCE // (len(log.tree) * len(weights)))
    for start in range(0, len(log), block):
        steps = np.arange(start, min(start + block, len(log)))
        distinct, which = distinct_rows(situations.which[steps], log.feasible[steps])
        laws = np.ones((len(log.tree), len(weights), len(distinct)))
        for fork in log.tree.forks:
            cases = ForkCases(fork, log, situations, steps[distinct])
            leaves = np.flatnonzero(fork.branch[: len(log.tree)] >= 0)
            laws[leaves] *= cases.law(weights[:, :, fork.columns])[1][:, :, cases.which][fork.branch[leaves]]
        mixed[steps] = (belief[steps, None, :] @ np.ascontiguousarray(laws.T)[which])[:, 0]
    return mixed
