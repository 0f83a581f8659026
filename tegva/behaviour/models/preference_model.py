"""The Hidden Markov Preference Model (Daruna et al., 2026), with its regimes and choices fitted jointly."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np

from tegva.behaviour.logs.log import Log, distinct_rows
from tegva.behaviour.models import regime_transitions
from tegva.behaviour.models.action_choice import Choices, Ridge, Situations, mixed_probabilities
from tegva.behaviour.models.base import Forecast, LogLike, Model, Past, lagged, normalised
from tegva.behaviour.models.baum_welch import Dynamics, Filtered, best_em_run, per_likelihood, run_filter, smooth
from tegva.behaviour.models.scoring import given_names
from tegva.behaviour.models.softmax_regression import Design, as_design, compact
from tegva.errors import require

KERNELS = ("context", "homogeneous", "memoryless")
FIRST_STAY = 0.9  # the chance of staying that a fit starts from
STAYS_TO_TRY = (0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 0.9999)
# The L-BFGS-B steps in each M step, without and with hidden regimes. A few are enough: any descent keeps EM
# monotone, and each new one starts with a better scaling.
CONVEX_DESCENT = 30
LATENT_DESCENT = 8


class Parameters(NamedTuple):
    """All that a fit of the model learns."""

    start: np.ndarray  # the distribution of an episode's first regime (ν in the paper)
    persistence: float  # how strongly a regime tends to stay (c)
    gate: np.ndarray  # [regimes, features], the features' pull towards each regime (η)
    weights: np.ndarray  # [regimes without the fallback, features, tree width], of the choices (Θ + Δ)


class Profile(NamedTuple):
    """How the steps of a log are shared among the regimes."""

    belief: np.ndarray  # [steps, regimes], given the whole episode
    action_counts: np.ndarray  # [regimes, actions], of the fully seen steps
    transitions: np.ndarray  # [from, to], as a mean over each regime's steps


class HMPM(Model):
    """The Hidden Markov Preference Model: a hidden regime persists from step to step, and chooses each action.

    A regime chooses down the action tree, first the operation and then its arguments. The features of a choice are a
    constant, the log's context and the previous action.

    n_regimes: The number of regimes, without the fallback. A supervised fit takes the log's regimes instead.
    supervised: Use the log's regime labels, on the steps that have them.
    kernel: What the moves between regimes depend on. "homogeneous" fits a tendency to stay, "memoryless" fits a pull of
        the features towards each regime, and "context" fits both.
    stay: Fix the chance of staying in a regime, in place of a fitted kernel. With 1, each episode keeps one regime.
    fallback: Add a last regime that is uniform over the feasible actions.
    last_action: Use the previous action as a one-hot feature.
    fit_start: Fit the distribution of the first regime, with one pseudo-count each. Otherwise it is uniform.
    ridge: The penalty on the weights that the regimes share, and on the kernel.
    residual_ridge: The penalty on each regime's difference from the shared weights.
    n_init, max_iter, tol: Baum-Welch's number of starts, its most iterations, and the relative gain at which it stops.
    random_state: Seeds the starts.
    """

    start_: np.ndarray  # these four are as in `Parameters`
    persistence_: float
    gate_: np.ndarray
    weights_: np.ndarray
    action_counts_: np.ndarray  # these two are as in `Profile`, on the training log
    mean_transitions_: np.ndarray

    def __init__(
        self,
        n_regimes: int = 3,
        *,
        supervised: bool = False,
        kernel: Literal["context", "homogeneous", "memoryless"] = "context",
        stay: float | None = None,
        fallback: bool = False,
        last_action: bool = True,
        fit_start: bool = True,
        ridge: float = 0.1,
        residual_ridge: float = 0.3,
        n_init: int = 2,
        max_iter: int = 50,
        tol: float = 1e-4,
        random_state: int | None = 0,
    ) -> None:
        self.n_regimes = n_regimes
        self.supervised = supervised
        self.kernel = kernel
        self.stay = stay
        self.fallback = fallback
        self.last_action = last_action
        self.fit_start = fit_start
        self.ridge = ridge
        self.residual_ridge = residual_ridge
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def tune_stay(self, validation: LogLike, choices: Sequence[float] = STAYS_TO_TRY) -> Self:
        """Set `stay` to the one of `choices` that predicts the `validation` log best, and return the model.

        This replaces the fitted kernel. Use it if the regime never switches in the training log, but will in later
        ones.
        """
        log = self._on_own_tree(validation)
        self.gate_ = np.zeros_like(self.gate_)
        scores = {}
        for stay in choices:
            self.persistence_ = _checked_persistence(stay, len(self.start_))
            scores[stay] = self.score(log)
        self.stay = max(scores, key=lambda stay: scores[stay])
        self.persistence_ = regime_transitions.persistence(self.stay, len(self.start_))
        self.mean_transitions_ = regime_transitions.transitions(np.ones((1, 1)), self.persistence_, self.gate_[:, :1])[
            0
        ]
        return self

    def profile(self, log: LogLike) -> Profile:
        """Return each step's regime belief given its whole episode, and each regime's actions and transitions."""
        parameters = Parameters(self.start_, self.persistence_, self.gate_, self.weights_)
        return Training(self, self._on_own_tree(log)).profile(parameters)

    @property
    def _lags(self) -> int:
        return int(self.last_action)

    def _fit(self, log: Log) -> None:
        require(self.kernel in KERNELS, f"`kernel` cannot be {self.kernel!r}. Choose from: {', '.join(KERNELS)}.")
        require(self.n_regimes >= 1, f"The number of regimes cannot be {self.n_regimes}. Give 1 or more.")
        require(
            0 < self.ridge < np.inf and 0 < self.residual_ridge < np.inf,
            "`ridge` and `residual_ridge` must be above 0.",
        )
        require(not self.supervised or bool(log.regime_names), "A supervised fit needs a log with regime labels.")
        names = log.regime_names if self.supervised else [f"regime {index + 1}" for index in range(self.n_regimes)]
        fallback_names = ["fallback"] if self.fallback else []
        self.regime_names_ = np.array([*names, *fallback_names])
        training = Training(self, log)
        self.history_, fitted = best_em_run(
            training.run_em, self.n_init if training.latent else 1, self.max_iter, self.tol
        )
        self.start_, self.persistence_, self.gate_, self.weights_ = fitted
        belief, self.action_counts_, self.mean_transitions_ = training.profile(fitted)
        self.label_agreement_ = np.empty(0)
        if training.latent and log.regime_names:
            given, self.label_agreement_ = given_names(belief[:, : self.n_regimes], log)
            self.regime_names_ = np.array([*given, *fallback_names])

    def _forecast(self, log: Log, past: Past) -> Forecast:
        situations, filtered = self._filter(log, past)
        probabilities = mixed_probabilities(log, situations, self.weights_, filtered.before[:, : len(self.weights_)])
        if self.fallback:
            probabilities += filtered.before[:, -1:] * normalised(log.feasible)
        return Forecast(probabilities, filtered.before, filtered.after)

    def _beliefs(self, log: Log, past: Past) -> np.ndarray:
        return self._filter(log, past)[1].after

    def _likelihood(self, log: Log) -> np.ndarray:
        return self._filter(log, self._no_past(log.n_episodes))[1].probability

    def _filter(self, log: Log, past: Past) -> tuple[Situations, Filtered]:
        situations = self._situations(log, past)
        surplus, given = situations.design.shape[1] - self.weights_.shape[1], log.features.shape[1]
        require(not surplus, f"The model was fitted on {given - surplus} context features, but this log has {given}.")
        choices = Choices(log, situations, len(self.weights_))
        likelihood = np.hstack([choices.likelihood(choices.outcomes(self.weights_)), self._fallback_likelihood(log)])
        design, which = _kernel_situations(situations, bool(self.gate_.any()))
        dynamics = Dynamics(self.start_, regime_transitions.transitions(design, self.persistence_, self.gate_), which)
        return situations, run_filter(log, likelihood, dynamics, past)

    def _situations(self, log: Log, past: Past) -> Situations:
        """Return the distinct rows of features: a constant, the context and the previous action."""
        last = lagged(log, past)
        distinct, which = distinct_rows(log.features, last)
        columns = [np.ones((len(distinct), 1), dtype=bool), log.features[distinct]]
        if self.last_action:  # START is -1, so it takes the extra column
            columns.append(np.eye(len(log.tree.paths) + 1, dtype=bool)[last[distinct, 0]])
        return Situations(as_design(np.hstack(columns)), which)

    def _fallback_likelihood(self, log: Log) -> np.ndarray:
        """Return each step's likelihood under the fallback regime as one column, or no column without a fallback."""
        if not self.fallback:
            return np.empty((len(log), 0))
        return log.likelihood(log.with_exploration(normalised(log.feasible)))[:, None]


class Training:
    """Runs Baum-Welch on one log. A supervised fit uses the same code, with labels that rule out the other regimes."""

    def __init__(self, model: HMPM, log: Log) -> None:
        self.model, self.log = model, log
        self.states = len(model.regime_names_)
        self.regimes = self.states - 1 if model.fallback else self.states  # those that have weights
        situations = model._situations(log, model._no_past(log.n_episodes))
        self.features = situations.design.shape[1]
        self.choices = Choices(log, situations, self.regimes)
        self.fallback = model._fallback_likelihood(log)
        self.ridge = Ridge(model.ridge, model.residual_ridge)
        self.random = np.random.default_rng(model.random_state)
        kernel_is_free = model.stay is None and self.states > 1
        self.fit_persistence = kernel_is_free and model.kernel != "memoryless"
        self.fit_gate = kernel_is_free and model.kernel != "homogeneous"
        self.design, self.which = _kernel_situations(situations, self.fit_gate)
        labels = log.regimes if model.supervised and log.regimes is not None else np.full(len(log), -1)
        self.allowed = (labels[:, None] < 0) | (labels[:, None] == np.arange(self.states))
        self.latent = self.regimes > 1 and not model.supervised

    def run_em(self) -> Iterator[tuple[float, Parameters]]:
        """Yield the penalised log-likelihood and the parameters of each iteration. The former never falls."""
        parameters = self._first_parameters()
        while True:
            outcomes, likelihood, dynamics = self._evidence(parameters)
            filtered = run_filter(self.log, likelihood, dynamics)
            require(
                bool(filtered.probability.all()),
                f"Row {filtered.probability.argmin()} of the log is impossible: either its regime changes although "
                "`stay` is 1, or its evidence fits no feasible action.",
            )
            yield filtered.log_likelihood - self._penalty(parameters), parameters
            smoothed, moves = smooth(self.log, filtered, dynamics)
            credit = per_likelihood(smoothed, likelihood)[:, : self.regimes]
            steps = LATENT_DESCENT if self.latent else CONVEX_DESCENT
            first_regimes = np.ones(self.states)  # one pseudo-count each
            if self.model.fit_start:
                first_regimes += smoothed[self.log.bounds[:-1]].sum(axis=0)
            parameters = Parameters(
                normalised(first_regimes),
                *self._refit_kernel(parameters, moves, steps),
                self.choices.refit(parameters.weights, outcomes, credit, self.ridge, steps),
            )

    def profile(self, parameters: Parameters) -> Profile:
        _, likelihood, dynamics = self._evidence(parameters)
        belief, moves = smooth(self.log, run_filter(self.log, likelihood, dynamics), dynamics)
        counts = [np.bincount(self.log.actions, own, len(self.log.tree))[: len(self.log.tree)] for own in belief.T]
        departures = normalised(moves.sum(axis=2).T)
        return Profile(belief, np.array(counts), np.einsum("zm,mzk->zk", departures, dynamics.transitions))

    def _evidence(self, parameters: Parameters) -> tuple[np.ndarray, np.ndarray, Dynamics]:
        outcomes = self.choices.outcomes(parameters.weights)
        likelihood = np.hstack([self.choices.likelihood(outcomes), self.fallback]) * self.allowed
        transitions = regime_transitions.transitions(self.design, parameters.persistence, parameters.gate)
        return outcomes, likelihood, Dynamics(parameters.start, transitions, self.which)

    def _first_parameters(self) -> Parameters:
        weights = np.zeros((self.regimes, self.features, self.log.tree.width))
        if self.latent:  # equal regimes would stay equal
            weights[:, 0] = self.random.normal(size=weights[:, 0].shape)
        if self.model.stay is not None:
            persistence = _checked_persistence(self.model.stay, self.states)
        else:
            persistence = regime_transitions.persistence(FIRST_STAY, self.states) if self.fit_persistence else 0.0
        return Parameters(
            normalised(np.ones(self.states)), persistence, np.zeros((self.states, self.features)), weights
        )

    def _refit_kernel(self, parameters: Parameters, moves: np.ndarray, steps: int) -> tuple[float, np.ndarray]:
        return regime_transitions.refit(
            self.design,
            moves,
            parameters.persistence,
            parameters.gate,
            fit_persistence=self.fit_persistence,
            fit_gate=self.fit_gate,
            ridge=self.model.ridge,
            steps=steps,
        )

    def _penalty(self, parameters: Parameters) -> float:
        kernel = (parameters.gate**2).sum() + (parameters.persistence**2 if self.fit_persistence else 0.0)
        return self.ridge(parameters.weights)[0] + self.model.ridge * kernel / 2 - np.log(parameters.start).sum()


def _kernel_situations(situations: Situations, gated: bool) -> tuple[Design, np.ndarray]:
    """Return the situations that the transitions depend on, and each step's. Without a gate, one serves every step."""
    if gated:
        return compact(situations.design), situations.which
    return np.zeros((1, situations.design.shape[1])), np.zeros_like(situations.which)


def _checked_persistence(stay: float, states: int) -> float:
    require(states == 1 or 1 / states <= stay <= 1, f"With {states} regimes, `stay` must lie between 1/{states} and 1.")
    return regime_transitions.persistence(stay, states)
