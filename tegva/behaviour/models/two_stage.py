"""The plain hidden Markov model, and the two-stage estimator that the preference model's paper builds on it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from tegva.behaviour.logs.log import Log
from tegva.behaviour.models.base import Forecast, Model, Past, normalised
from tegva.behaviour.models.baum_welch import Dynamics, Filtered, best_em_run, per_likelihood, run_filter, smooth
from tegva.behaviour.models.preference_model import HMPM
from tegva.behaviour.models.scoring import given_names
from tegva.errors import require


class Tables(NamedTuple):
    """The probabilities that make up a hidden Markov model."""

    start: np.ndarray  # [states]
    transitions: np.ndarray  # [from, to]
    emissions: np.ndarray  # [states, actions]


class CategoricalHMM(Model):
    """A plain hidden Markov model, in which each state has its own probabilities of the actions.

    It ignores the context, and masks only trim its predictions.

    n_states: The number of hidden states.
    smoothing: The pseudo-count that is added to every expected count.
    n_init, max_iter, tol: Baum-Welch's number of starts, its most iterations, and the relative gain at which it stops.
    random_state: Seeds the starts.
    """

    def __init__(
        self,
        n_states: int = 8,
        *,
        smoothing: float = 0.01,
        n_init: int = 1,
        max_iter: int = 100,
        tol: float = 2e-5,
        random_state: int | None = 0,
    ) -> None:
        self.n_states = n_states
        self.smoothing = smoothing
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _fit(self, log: Log) -> None:
        require(self.n_states >= 1, f"The number of states cannot be {self.n_states}. Give 1 or more.")
        require(0 <= self.smoothing < np.inf, f"`smoothing` is a pseudo-count, so it cannot be {self.smoothing}.")
        random = np.random.default_rng(self.random_state)
        self.history_, fitted = best_em_run(
            lambda: self._run_em(log, self._first_tables(log, random)), self.n_init, self.max_iter, self.tol
        )
        self.start_, self.transitions_, self.emissions_ = fitted

    def _first_tables(self, log: Log, random: np.random.Generator) -> Tables:
        """Return a random start in which each state leans to an action of its own.

        Without that, most states would crowd onto the commonest action.
        """
        shapes = [(self.n_states,), (self.n_states, self.n_states), (self.n_states, len(log.tree))]
        tables = Tables(*(normalised(random.exponential(size=shape)) for shape in shapes))
        counts = np.bincount(log.actions, minlength=len(log.tree))[: len(log.tree)]
        commonest = np.argsort(-counts, kind="stable")[: max(np.count_nonzero(counts), 1)]
        tables.emissions[np.arange(self.n_states), np.resize(commonest, self.n_states)] += 1
        return tables._replace(emissions=normalised(tables.emissions))

    def _run_em(self, log: Log, tables: Tables) -> Iterator[tuple[float, Tables]]:
        while True:
            likelihood, dynamics = _evidence(log, tables)
            filtered = run_filter(log, likelihood, dynamics)
            yield filtered.log_likelihood + sum(xlogy(self.smoothing, table).sum() for table in tables), tables
            smoothed, moves = smooth(log, filtered, dynamics)
            credit = (log.observed.T @ per_likelihood(smoothed, likelihood)).T @ log.tree.below
            counts = smoothed[log.bounds[:-1]].sum(axis=0), moves[0], tables.emissions * credit
            tables = Tables(*(normalised(count + self.smoothing) for count in counts))

    def _filter(self, log: Log, past: Past | None = None) -> Filtered:
        return run_filter(log, *_evidence(log, Tables(self.start_, self.transitions_, self.emissions_)), past)

    def _forecast(self, log: Log, past: Past) -> Forecast:
        before, after, _ = self._filter(log, past)
        return Forecast(normalised(before @ self.emissions_, log.feasible), before, after)

    def _likelihood(self, log: Log) -> np.ndarray:
        plain = log.mask is None and log.exploration is None
        return self._filter(log).probability if plain else super()._likelihood(log)


def _evidence(log: Log, tables: Tables) -> tuple[np.ndarray, Dynamics]:
    dynamics = Dynamics(tables.start, tables.transitions[None], np.zeros(len(log), dtype=np.intp))
    return log.observed @ (log.tree.below @ tables.emissions.T), dynamics


class TwoStage(Model):
    """A `CategoricalHMM` of the actions, whose belief is then a feature of a logistic model at each fork.

    It averages the regimes' scores where `HMPM` averages their probabilities, so HMPM's bound on the loss does not hold
    for it.

    n_states: The number of hidden states in the first stage.
    last_action: Use the previous action as a feature of the second stage, beside the context and the belief.
    hard: Give the second stage only the likeliest state, in place of the belief.
    ridge: The penalty on the weights of the second stage.
    n_init, random_state: The number of starts of the first stage, and their seed.
    """

    def __init__(
        self,
        n_states: int = 48,
        *,
        last_action: bool = True,
        hard: bool = False,
        ridge: float = 0.1,
        n_init: int = 1,
        random_state: int | None = 0,
    ) -> None:
        self.n_states = n_states
        self.last_action = last_action
        self.hard = hard
        self.ridge = ridge
        self.n_init = n_init
        self.random_state = random_state

    @property
    def _lags(self) -> int:
        return int(self.last_action)

    def _fit(self, log: Log) -> None:
        self.chain_ = CategoricalHMM(self.n_states, n_init=self.n_init, random_state=self.random_state).fit(log)
        choice = HMPM(1, last_action=self.last_action, ridge=self.ridge)
        before, after, _ = self.chain_._filter(log)
        self.choice_ = choice.fit(self._with_belief(log, before))
        self.regime_names_ = np.array([f"state {index + 1}" for index in range(self.n_states)])
        self.label_agreement_ = np.empty(0)
        if log.regime_names:
            names, self.label_agreement_ = given_names(after, log)
            self.regime_names_ = np.array(names)

    def _forecast(self, log: Log, past: Past) -> Forecast:
        before, after, _ = self.chain_._filter(log, past)
        forecast = self.choice_._forecast(self._with_belief(log, before), Past(past.actions))
        return Forecast(forecast.probabilities, before, after)

    def _beliefs(self, log: Log, past: Past) -> np.ndarray:
        return self.chain_._filter(log, past).after

    def _with_belief(self, log: Log, before: np.ndarray) -> Log:
        """Add the belief before each step to the context. A later belief would give the step's action away."""
        belief = np.eye(self.n_states)[before.argmax(axis=1)] if self.hard else before
        return replace(log, context=np.hstack([log.features, belief]))
