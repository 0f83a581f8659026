"""How the preference model's regimes choose an action: by a softmax over the feasible children of each fork.

Weights have the shape [regimes, features, tree width]. In the paper's symbols, their mean over the regimes is the
shared Θ, and each regime's difference from it is Δ, so that ΣΔ = 0.
"""

import math
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from tegva.behaviour.logs.action_tree import Fork
from tegva.behaviour.logs.log import Log, distinct_rows
from tegva.behaviour.models.dense_softmax import DenseSoftmax
from tegva.behaviour.models.softmax_regression import Design, compact, descend

if TYPE_CHECKING:
    from tegva.behaviour.models.sparse_softmax import SparseSoftmax

CELLS_AT_ONCE = 2_000_000  # bounds the memory of a forecast


class Situations(NamedTuple):
    """The distinct rows of features in a log, each with a leading 1."""

    design: Design  # [situations, features]
    which: np.ndarray  # each step's row of the design


class Ridge(NamedTuple):
    """The strengths of the penalties on the shared weights, and on the regimes' differences from them."""

    shared: float
    residual: float

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the penalty (shared |Θ|² + residual Σ|Δ|²) / 2, and its gradient."""
        gradient = np.dot(_ridge_hessian(self, len(weights)), weights.reshape(len(weights), -1))
        return float(np.vdot(weights, gradient)) / 2, gradient.reshape(weights.shape)


@cache
def _ridge_hessian(ridge: Ridge, regimes: int) -> np.ndarray:
    mean = np.full((regimes, regimes), 1 / regimes)
    return ridge.shared * mean / regimes + ridge.residual * (np.eye(regimes) - mean)


class ForkCases:
    """The distinct pairs of features and feasible children with which some steps of a log meet a fork."""

    def __init__(self, fork: Fork, log: Log, situations: Situations, steps: np.ndarray) -> None:
        self.fork = fork
        feasible = _feasible_children(fork, log, steps)
        distinct, self.which = distinct_rows(situations.which[steps], feasible)
        self.used, self.design = _used_features(situations.design[situations.which[steps[distinct]]])
        self.size = len(distinct), len(fork.children)
        self._softmax = _softmax_for(self.design, feasible[distinct])

    def probabilities(self, weights: np.ndarray) -> np.ndarray:
        """Return the probabilities as [cases, regimes, children], given this fork's weights."""
        return self._softmax.probabilities(weights[:, self.used] @ self.fork.descriptors.T)

    def refit(self, weights: np.ndarray, counts: np.ndarray, ridge: Ridge, steps: int) -> np.ndarray:
        """Return weights with a lower penalised loss on [cases, regimes, children] counts. That loss is convex."""
        # Contrasts mix rare children with common ones, which hides their curvatures from the optimiser. So it works
        # on one score per child. Projecting back changes no probability, and can only lower the penalty.
        plain, descriptors = self.fork.plain, self.fork.descriptors
        visits, chances = np.einsum("czk->cz", counts), self.probabilities(weights)
        log_partition = self._softmax.log_partition(visits)
        observed = _per_feature(self._transposed, counts)
        curvature = _per_feature(self._transposed_squares, visits[:, :, None] * chances * (1 - chances))

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            per_child = point if plain else point @ descriptors.T
            total, expected = log_partition(per_child)
            penalty, gradient = ridge(point)
            gradient += expected - observed if plain else (expected - observed) @ descriptors
            return penalty + total - float(np.vdot(observed, per_child)), gradient

        refitted, start = np.zeros_like(weights), weights[:, self.used]
        if plain:
            refitted[:, self.used] = descend(loss, start @ descriptors.T, curvature + max(ridge), steps) @ descriptors
        else:
            refitted[:, self.used] = descend(loss, start, curvature @ descriptors**2 + max(ridge), steps)
        return refitted

    @cached_property
    def _transposed(self) -> Design:
        return compact(self.design).T

    @cached_property
    def _transposed_squares(self) -> Design:
        return self._transposed**2


def _used_features(design: Design) -> tuple[np.ndarray, Design]:
    """Return the features that some case has, and the design of those alone. A deep fork meets few of them."""
    if isinstance(design, np.ndarray):
        used = np.flatnonzero(design.any(axis=0))
        return used, design.take(used, axis=1)
    is_used = np.bincount(design.indices) > 0
    used, columns = np.flatnonzero(is_used), (np.cumsum(is_used) - 1).take(design.indices)
    return used, sparse.csr_array((design.data, columns, design.indptr), (design.shape[0], len(used)))


def _softmax_for(design: Design, feasible: np.ndarray) -> "DenseSoftmax | SparseSoftmax":
    if isinstance(design, np.ndarray):
        return DenseSoftmax(design, feasible)
    # numba takes a while to load, and the chains do not need it.
    from tegva.behaviour.models.sparse_softmax import SparseSoftmax

    return SparseSoftmax(design, feasible)


def _feasible_children(fork: Fork, log: Log, steps: np.ndarray) -> np.ndarray:
    """Return whether a feasible action lies under each of a fork's children, as [steps, children]."""
    if log.mask is None:
        return np.ones((len(steps), len(fork.children)), dtype=bool)
    below = log.tree.below[fork.children]
    leaves = below.any(axis=0)
    return log.mask[steps].compress(leaves, axis=1).astype(np.float32) @ below[:, leaves].T.astype(np.float32) > 0


def _per_feature(transposed: Design, cells: np.ndarray) -> np.ndarray:
    """Sum [cases, regimes, children] cells over each feature's cases, into [regimes, features, children]."""
    sums = (transposed @ cells.reshape(len(cells), -1)).reshape(-1, *cells.shape[1:])
    return np.ascontiguousarray(sums.transpose(1, 0, 2))


class Choices:
    """The observations of one log under the choice model.

    An outcome is a (step, node) pair that could explain the step's observation. Most steps have just one.
    """

    def __init__(self, log: Log, situations: Situations, regimes: int) -> None:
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
        # Each fork has the outcomes that pass it, and their [outcomes, regimes] cells among its probabilities.
        self._forks: list[tuple[ForkCases, np.ndarray, np.ndarray]] = []
        for fork in log.tree.forks:
            if len(passing := np.flatnonzero(fork.branch[observed.col] >= 0)):
                cases = ForkCases(fork, log, situations, observed.row[passing])
                lines = cases.which[:, None] * regimes + np.arange(regimes)
                cells = lines * len(fork.children) + fork.branch[observed.col[passing], None]
                self._forks.append((cases, passing, cells))

    def outcomes(self, weights: np.ndarray) -> np.ndarray:
        """Return each outcome's probability as [outcomes, regimes]: the product of the choices that lead to it."""
        product = np.ones((self._steps.shape[1], len(weights)))
        for cases, passing, cells in self._forks:
            product[passing] *= cases.probabilities(weights[:, :, cases.fork.columns]).take(cells)
        return product

    def likelihood(self, outcomes: np.ndarray) -> np.ndarray:
        """Return the probability of each step's observation under each regime, as [steps, regimes]."""
        return self._steps @ outcomes + self._explored

    def refit(
        self, weights: np.ndarray, outcomes: np.ndarray, credit: np.ndarray, ridge: Ridge, steps: int
    ) -> np.ndarray:
        """Return the weights after EM's M step. `credit` is each step's smoothed belief divided by its likelihood."""
        expected = outcomes * (self._steps.T @ credit)
        refitted = np.zeros_like(weights)  # the ridge alone governs a fork that no step meets
        for cases, passing, cells in self._forks:
            shape, columns = (cases.size[0], len(weights), cases.size[1]), cases.fork.columns
            counts = np.bincount(cells.ravel(), expected.take(passing, axis=0).ravel(), math.prod(shape))
            refitted[:, :, columns] = cases.refit(weights[:, :, columns], counts.reshape(shape), ridge, steps)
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
            of_children = cases.probabilities(weights[:, :, fork.columns]).take(cases.which, axis=0)
            by_regime[leaves] *= of_children.T[fork.branch[leaves]]
        mixed[steps] = (belief[steps, None, :] @ np.ascontiguousarray(by_regime.T)[which])[:, 0]
    return mixed
