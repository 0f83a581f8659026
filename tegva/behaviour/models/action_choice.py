"""How the preference model's regimes choose an action: by a softmax over the feasible children of each fork.

Weights have the shape [regimes, features, tree width]. In the paper's symbols, their mean over the regimes is the
shared Θ, and each regime's difference from it is Δ, so that ΣΔ = 0.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tegva.behaviour.logs.action_tree import Fork
from tegva.behaviour.logs.log import Log, distinct_rows
from tegva.behaviour.models.softmax_regression import Design, compact, descend, log_softmax

CELLS_AT_ONCE = 2_000_000  # bounds the memory of a forecast
INFEASIBLE = -1e9  # a score whose exponential is 0, and which unlike -inf can be multiplied by a count of 0


class Situations(NamedTuple):
    """The distinct rows of features in a log, each with a leading 1."""

    design: np.ndarray  # [situations, features]
    which: np.ndarray  # each step's row of the design


class Ridge(NamedTuple):
    """The strengths of the penalties on the shared weights, and on the regimes' differences from them."""

    shared: float
    residual: float

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the penalty (shared |Θ|² + residual Σ|Δ|²) / 2, and its gradient."""
        mean = weights.mean(axis=0)
        gradient = self.shared * mean / len(weights) + self.residual * (weights - mean)
        return float(np.vdot(weights, gradient)) / 2, gradient


class ForkCases:
    """The distinct pairs of features and feasible children with which some steps of a log meet a fork."""

    def __init__(self, fork: Fork, log: Log, situations: Situations, steps: np.ndarray) -> None:
        self.fork = fork
        if log.mask is None:
            feasible = np.ones((len(steps), 1), dtype=bool)
        else:
            masks = log.mask[steps]
            feasible = np.column_stack([masks[:, leaves].any(axis=1) for leaves in log.tree.below[fork.children]])
        distinct, self.which = distinct_rows(situations.which[steps], feasible)
        design = situations.design[situations.which[steps[distinct]]]
        self.used = np.flatnonzero(design.any(axis=0))  # a deep fork meets few of the features
        self.design = compact(design[:, self.used])
        self.barred = np.where(feasible[distinct].T, 0.0, INFEASIBLE)[:, None, :]
        self.size = len(fork.children), len(distinct)

    def probabilities(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return log probabilities and probabilities as [children, regimes, cases], given this fork's weights."""
        return self._softmax(weights[:, self.used] @ self.fork.descriptors.T)

    def refit(self, weights: np.ndarray, counts: np.ndarray, ridge: Ridge, steps: int) -> np.ndarray:
        """Return weights with a lower penalised loss on [children, regimes, cases] counts. That loss is convex."""
        # Contrasts mix rare children with common ones, which hides their curvatures from the optimiser. So it works
        # on one score per child. Projecting back changes no probability, and can only lower the penalty.
        descriptors = self.fork.descriptors
        own = np.eye(len(descriptors) if self.fork.plain else descriptors.shape[1])
        to_scores, to_weights = (own, descriptors) if self.fork.plain else (descriptors.T, own)
        visits, transposed = counts.sum(axis=0), self.design.T

        def per_feature(design: Design, cells: np.ndarray) -> np.ndarray:
            return (design @ cells.reshape(-1, self.size[1]).T).reshape(-1, *cells.shape[:2]).transpose(2, 0, 1)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            log_chances, chances = self._softmax(point @ to_scores)
            penalty, gradient = ridge(point)
            gradient += per_feature(transposed, chances * visits - counts) @ to_scores.T
            return penalty - float(np.vdot(counts, log_chances)), gradient

        start = weights[:, self.used] @ to_weights.T
        chances = self._softmax(start @ to_scores)[1]
        curvature = per_feature(transposed * transposed, visits * chances * (1 - chances)) @ to_scores.T**2 + max(ridge)
        refitted = np.zeros_like(weights)
        refitted[:, self.used] = descend(loss, start, curvature, steps) @ to_weights
        return refitted

    def _softmax(self, per_child: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what `probabilities` does, given weights as [regimes, used features, children]."""
        scores = self.design @ per_child.transpose(1, 2, 0).reshape(len(self.used), -1)
        return log_softmax(np.ascontiguousarray(scores.T).reshape(self.size[0], len(per_child), -1) + self.barred)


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
        """Return each outcome's probability as [outcomes, regimes]: the product of the choices that lead to it."""
        total = np.zeros((self._steps.shape[1], len(weights)))
        for cases, taken in self._forks:
            log_chances, _ = cases.probabilities(weights[:, :, cases.fork.columns])
            total += taken @ log_chances.transpose(0, 2, 1).reshape(-1, len(weights))
        return np.exp(total)

    def likelihood(self, outcomes: np.ndarray) -> np.ndarray:
        """Return the probability of each step's observation under each regime, as [steps, regimes]."""
        return self._steps @ outcomes + self._explored

    def refit(
        self, weights: np.ndarray, outcomes: np.ndarray, credit: np.ndarray, ridge: Ridge, steps: int
    ) -> np.ndarray:
        """Return the weights after EM's M step. `credit` is each step's smoothed belief divided by its likelihood."""
        expected = outcomes * (self._steps.T @ credit)
        refitted = np.zeros_like(weights)  # the ridge alone governs a fork that no step meets
        for cases, taken in self._forks:
            counts = np.ascontiguousarray((taken.T @ expected).reshape(*cases.size, -1).transpose(0, 2, 1))
            columns = cases.fork.columns
            refitted[:, :, columns] = cases.refit(weights[:, :, columns], counts, ridge, steps)
        return refitted


def mixed_probabilities(log: Log, situations: Situations, weights: np.ndarray, belief: np.ndarray) -> np.ndarray:
    """Return [steps, actions] probabilities: those of the regimes, weighted by each step's belief."""
    mixed = np.empty((len(log), len(log.tree)))
    block = max(1, CELLS_AT_ONCE // (len(log.tree) * len(weights)))
    for start in range(0, len(log), block):
        steps = np.arange(start, min(start + block, len(log)))
        distinct, which = distinct_rows(situations.which[steps], log.feasible[steps])
        by_regime = np.ones((len(log.tree), len(weights), len(distinct)))
        for fork in log.tree.forks:
            cases = ForkCases(fork, log, situations, steps[distinct])
            leaves = np.flatnonzero(fork.branch[: len(log.tree)] >= 0)
            _, of_children = cases.probabilities(weights[:, :, fork.columns])
            by_regime[leaves] *= of_children[:, :, cases.which][fork.branch[leaves]]
        mixed[steps] = (belief[steps, None, :] @ np.ascontiguousarray(by_regime.T)[which])[:, 0]
    return mixed
