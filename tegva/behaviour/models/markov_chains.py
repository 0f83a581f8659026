"""Models that read only the last few actions: the uniform baseline, Markov chains and the mixture transition model."""

from abc import abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from tegva.behaviour.logs.log import Log, distinct_rows
from tegva.behaviour.logs.python_values import are_lengths
from tegva.behaviour.models.base import Forecast, LogLike, Model, Past, lagged, normalised, on_one_thread
from tegva.errors import InputError, require


class Uniform(Model):
    """The baseline that gives every feasible action the same probability."""

    def _fit(self, log: Log) -> None:
        pass

    def _forecast(self, log: Log, past: Past) -> Forecast:
        return Forecast(normalised(np.ones(log.feasible.shape), log.feasible))


class WindowModel(Model):
    """A model that learns from windows: the `order` actions before each fully seen action, newest first.

    With M actions, the number M fills a window before the episode's start, and M + 1 stands for an action that was not
    seen in full.
    """

    order: int
    smoothing: float

    @on_one_thread()
    def fit(  # type: ignore[override]
        self,
        log: LogLike,
        _rows: ArrayLike | None = None,
        *,
        rows: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
    ) -> Self:
        """Fit the model to a log or a sequence of actions, and return it.

        `rows`, which may also be the second argument, picks the steps to learn from. The other steps still appear in
        their windows. `lengths` cuts a sequence into episodes.
        """
        log = self._training_log(log, lengths)
        if _rows is not None:
            require(rows is None, "The second argument is `rows`, which is given twice. Did you mean `lengths=`?")
            require(
                not are_lengths(np.ravel(_rows), len(log)),
                f"The second argument sums to the log's {len(log):,} steps, so it could mean two things. Write "
                "`lengths=` for the sizes of the episodes, or `rows=` for the steps to learn from.",
            )
        self._fit(log, rows if _rows is None else _rows)
        return self

    @property
    def _lags(self) -> int:
        return self.order

    def _fit(self, log: Log, rows: ArrayLike | None = None) -> None:
        require(self.order >= 0, f"The order of a chain cannot be {self.order}. Give 0 or more.")
        require(0 <= self.smoothing < np.inf, f"`smoothing` is a pseudo-count, so it cannot be {self.smoothing}.")
        try:
            steps = np.arange(len(log))[slice(None) if rows is None else np.ravel(rows)]
        except IndexError as error:
            raise InputError(f"`rows` must pick steps of the log ({error}). For episodes, use `lengths=`.") from error
        steps = steps[log.complete[steps]]
        require(len(steps) > 0, "No step of the log has a fully seen action to learn from.")
        windows = self._windows(log, self._no_past(log.n_episodes))[steps]
        distinct, which = distinct_rows(windows)
        counts = sparse.csr_array((np.ones(len(steps)), (which, log.actions[steps])), (len(distinct), len(log.tree)))
        self._fit_windows(windows[distinct], counts)

    def _forecast(self, log: Log, past: Past) -> Forecast:
        windows = self._windows(log, past)
        distinct, which = distinct_rows(windows) if log.mask is None else distinct_rows(windows, log.mask)
        probabilities = self._probabilities(windows[distinct])
        return Forecast((probabilities if log.mask is None else normalised(probabilities, log.mask[distinct]))[which])

    def _windows(self, log: Log, past: Past) -> np.ndarray:
        nodes, actions = lagged(log, past), len(log.tree)
        return np.where(nodes < 0, actions, np.where(nodes < actions, nodes, actions + 1))

    @abstractmethod
    def _fit_windows(self, windows: np.ndarray, counts: sparse.csr_array) -> None:
        """Fit the model to the distinct windows, given how often each action followed each of them."""

    @abstractmethod
    def _probabilities(self, windows: np.ndarray) -> np.ndarray:
        """Return the probabilities of the next action, as [windows, actions]."""


class MarkovChain(WindowModel):
    """A Markov chain, which counts what followed each window of actions. An unseen window predicts uniformly.

    order: How many earlier actions it reads. With 0 the actions are independent, and 1 is the bigram model.
    smoothing: The pseudo-count that is added to every count.
    """

    def __init__(self, order: int = 1, smoothing: float = 0.1) -> None:
        self.order = order
        self.smoothing = smoothing

    def _fit_windows(self, windows: np.ndarray, counts: sparse.csr_array) -> None:
        self.windows_, self.counts_ = windows, counts.toarray()

    def _probabilities(self, windows: np.ndarray) -> np.ndarray:
        known = len(self.windows_)
        distinct, which = distinct_rows(np.concatenate([self.windows_, windows]))
        counts = np.zeros((len(distinct), len(self.tree_)))
        counts[which[:known]] = self.counts_
        return normalised(counts[which[known:]] + self.smoothing)


class MixtureTransition(WindowModel):
    """Raftery's mixture transition distribution (MTD), fitted by EM.

    Each of the last actions predicts the next through the same matrix, `transitions_`. These predictions are mixed with
    `lag_weights_`, newest first.

    order: How many earlier actions it reads.
    smoothing: The pseudo-count that is added to every cell of the matrix.
    n_init, max_iter, tol: EM's number of starts, its most iterations, and the gain per step at which it stops.
    random_state: Seeds the starts.
    """

    def __init__(
        self,
        order: int = 3,
        smoothing: float = 0.1,
        n_init: int = 3,
        max_iter: int = 500,
        tol: float = 1e-7,
        random_state: int | None = 0,
    ) -> None:
        self.order = order
        self.smoothing = smoothing
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _fit_windows(self, windows: np.ndarray, counts: sparse.csr_array) -> None:
        require(min(self.order, self.n_init, self.max_iter) >= 1, "`order`, `n_init` and `max_iter` must be 1 or more.")
        seen = counts.tocoo()
        cells = windows[seen.row].T * len(self.tree_) + seen.col  # [lags, cases], in the flattened matrix
        random = np.random.default_rng(self.random_state)
        starts = [np.full(self.order, 1 / self.order), *random.dirichlet(np.ones(self.order), self.n_init - 1)]
        fits = [self._run_em(cells, seen.data, start) for start in starts]
        _, self.lag_weights_, self.transitions_ = max(fits, key=lambda fit: fit[0])

    def _run_em(self, cells: np.ndarray, counts: np.ndarray, lags: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Run EM from these lag weights. Return the objective, the lag weights and the transition matrix."""
        actions, steps, smoothing = len(self.tree_), counts.sum(), self.smoothing
        # Most cells of the matrix never get any credit, so the iterations work on the others alone.
        seen, which = np.unique(cells.ravel(), return_inverse=True)
        rows = seen // actions
        unseen = actions - np.bincount(rows, minlength=actions + 2)  # how many such cells each row has
        unseen_mass = np.maximum(smoothing * unseen, np.finfo(float).tiny)  # no row's total may be 0
        credit = lags[:, None] * counts
        objective = -np.inf
        for _ in range(self.max_iter):
            lags = credit.sum(axis=1) / steps
            credited = np.bincount(which, credit.ravel()) + smoothing
            totals = np.bincount(rows, credited, actions + 2) + unseen_mass
            chances = credited / totals[rows]
            terms = lags[:, None] * chances[which].reshape(cells.shape)
            likelihood = terms.sum(axis=0)
            credit = terms * (counts / likelihood)
            prior = smoothing * (np.log(chances).sum() + unseen @ np.log(smoothing / totals)) if smoothing else 0.0
            previous, objective = objective, counts @ np.log(likelihood) + prior
            if objective - previous < self.tol * steps:
                break
        matrix = np.full((actions + 2, actions), float(smoothing))
        matrix.flat[seen] = credited
        return objective, lags, normalised(matrix)

    def _probabilities(self, windows: np.ndarray) -> np.ndarray:
        return self.lag_weights_ @ self.transitions_[windows]
