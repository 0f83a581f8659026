"""The interface that all models share. It follows scikit-learn's conventions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from os import PathLike
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController

from tegva.behaviour.logs.action_tree import ActionTree, Path
from tegva.behaviour.logs.log import Log
from tegva.errors import require
from tegva.store.archives import write_archive

LogLike: TypeAlias = Log | Iterable[Any]  # a plain sequence of actions is a log of one episode

FORMAT = 1  # the version of a saved model's file
START = -1  # stands for the actions before the episode's first


class Past(NamedTuple):
    """All that a model remembers of each episode's earlier steps."""

    actions: np.ndarray  # [episodes, lags], newest first
    belief: np.ndarray | None = None  # [episodes, regimes], after the newest; None at the start


class Forecast(NamedTuple):
    """A model's predictions for each step of a log. A model without hidden regimes has no beliefs."""

    probabilities: np.ndarray  # [steps, actions], from what precedes the step
    before: np.ndarray | None = None  # [steps, regimes], the belief before the step
    after: np.ndarray | None = None  # [steps, regimes], the belief once the step is seen


def lagged(log: Log, past: Past) -> np.ndarray:
    """Return the nodes that were observed before each step, newest first, as [steps, lags]."""
    lags = np.arange(past.actions.shape[1])
    before_log = lags - log.positions[:, None]  # not negative where the lag lies in `past`
    within = log.actions[np.maximum(np.arange(len(log))[:, None] - 1 - lags, 0)]
    return np.where(before_log < 0, within, past.actions[log.episode_index[:, None], np.maximum(before_log, 0)])


def normalised(weights: np.ndarray, feasible: np.ndarray | bool = True) -> np.ndarray:
    """Scale each row to sum to 1 over its feasible entries. A row without weight becomes uniform."""
    weights = weights * feasible
    totals = weights.sum(axis=-1, keepdims=True)
    if not totals.all():
        weights = np.where(totals != 0, weights, feasible)
        totals = weights.sum(axis=-1, keepdims=True)
    return weights / totals


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Keep BLAS to one thread, so that no result depends on the number of cores.

    The models' products are small. More threads only spin between them, and make a fit several times slower.
    """
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


_thread_pools = cache(ThreadpoolController)


def _as_log(log: LogLike, lengths: ArrayLike | None, tree: ActionTree | None) -> Log:
    if not isinstance(log, Log):
        return Log.from_actions(log, lengths=lengths, tree=tree)
    require(lengths is None, "A Log has its episodes already. Give `lengths=` to Log.from_actions instead.")
    return log


class Model(BaseEstimator, ABC):
    """A model that predicts each action from what precedes it.

    Its methods take a `Log`, or a plain sequence of actions. `lengths` cuts such a sequence into episodes, as in
    hmmlearn. Fitted attributes end in `_`, and are what `save` stores.
    """

    tree_: ActionTree

    @on_one_thread()
    def fit(self, log: LogLike, lengths: ArrayLike | None = None) -> Self:
        """Fit the model to a log or a sequence of actions, and return it."""
        self._fit(self._training_log(log, lengths))
        return self

    @on_one_thread()
    def forecast(self, log: LogLike, lengths: ArrayLike | None = None) -> Forecast:
        """Return each step's probabilities and, if the model has regimes, its beliefs before and after the step."""
        log = self._on_own_tree(log, lengths)
        return self._continue(log, self._no_past(log.n_episodes))

    def predict_proba(self, log: LogLike, lengths: ArrayLike | None = None) -> np.ndarray:
        """Return [steps, actions] probabilities in the order of `classes_`. Each row uses only the earlier steps."""
        return self.forecast(log, lengths).probabilities

    def predict(self, log: LogLike, lengths: ArrayLike | None = None) -> np.ndarray:
        """Return the name of the likeliest action at each step."""
        likeliest = self.predict_proba(log, lengths).argmax(axis=1)
        return self.classes_[likeliest]

    @on_one_thread()
    def score_samples(self, log: LogLike, lengths: ArrayLike | None = None) -> np.ndarray:
        """Return the log probability of what was observed at each step. It is 0 where nothing was observed."""
        log = self._on_own_tree(log, lengths)
        with np.errstate(divide="ignore"):
            return np.log(self._likelihood(log))

    def score(self, log: LogLike, lengths: ArrayLike | None = None) -> float:
        """Return the mean log probability of the steps that were fully seen or have evidence: minus the log loss."""
        log = self._on_own_tree(log, lengths)
        require(bool(log.scored.any()), "No step of the log has a fully seen action to score. See `score_samples`.")
        return float(self.score_samples(log)[log.scored].mean())

    def online(self) -> "Online":
        """Return an `Online`, which follows one episode as it happens."""
        check_is_fitted(self)
        return Online(self)

    def sample(
        self, steps: int, episodes: int = 1, *, context: ArrayLike | None = None, random_state: int | None = None
    ) -> Log:
        """Draw a log of `episodes` episodes, each with `steps` steps.

        A model that was fitted with context needs `context`, as [episodes × steps, features].
        """
        check_is_fitted(self)
        random = np.random.default_rng(random_state)
        unseen = [None] * (episodes * steps)
        log = Log.from_actions(unseen, np.repeat(np.arange(episodes), steps), tree=self.tree_, context=context)
        past = self._no_past(episodes)
        for step in range(steps):
            cumulative = self._continue(log[step::steps], past).probabilities.cumsum(axis=1)
            log.actions[step::steps] = (cumulative > random.random((episodes, 1)) * cumulative[:, -1:]).argmax(axis=1)
            past = self._remember(log[step::steps], past)
        return log

    def save(self, path: str | PathLike[str], source: dict[str, Any] | None = None) -> None:
        """Save the model as a NumPy archive without pickle, which `load_model` reads.

        `source` is that of `read_log`'s result. With it, `tegva behaviour predict` can read further logs in the same
        way.
        """
        check_is_fitted(self)
        arrays: dict[str, Any] = {}
        tree = {"actions": self.tree_.leaves, "descriptors": list(self.tree_.descriptors.items())}
        write_archive(path, {"format": FORMAT, **tree, "model": self._describe("", arrays), "source": source}, arrays)

    @property
    def classes_(self) -> np.ndarray:
        """The names of the actions, in the order of the columns of `predict_proba`."""
        return np.array(self.tree_.names, dtype=object)

    @property
    def _lags(self) -> int:
        """How many earlier actions a prediction reads."""
        return 0

    @abstractmethod
    def _fit(self, log: Log) -> None: ...

    @abstractmethod
    def _forecast(self, log: Log, past: Past) -> Forecast:
        """Return the forecast over the feasible actions, as if there were no exploration."""

    def _beliefs(self, log: Log, past: Past) -> np.ndarray | None:
        """Return the forecast's `after`. A model that can find it without the probabilities overrides this."""
        return self._forecast(log, past).after

    def _likelihood(self, log: Log) -> np.ndarray:
        return log.likelihood(self.predict_proba(log))

    def _training_log(self, log: LogLike, lengths: ArrayLike | None = None) -> Log:
        """Return the log to fit on, and make its action tree the model's."""
        log = _as_log(log, lengths, None)
        self.tree_ = log.tree
        return log

    def _on_own_tree(self, log: LogLike, lengths: ArrayLike | None = None) -> Log:
        """Return a log with its actions numbered by the fitted model's tree."""
        check_is_fitted(self)
        return _as_log(log, lengths, self.tree_).on_tree(self.tree_)

    def _describe(self, prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
        """Return the model's entry in a saved file's header, and add its fitted arrays to `arrays`."""
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_") and name != "tree_"}
        parts = {name: value for name, value in fitted.items() if isinstance(value, Model)}
        arrays.update({prefix + name: value for name, value in fitted.items() if name not in parts})
        return {
            "class": type(self).__name__,
            "settings": self.get_params(),
            "arrays": [name for name in fitted if name not in parts],
            "parts": {name: part._describe(f"{prefix}{name}.", arrays) for name, part in parts.items()},
        }

    def _no_past(self, episodes: int) -> Past:
        return Past(np.full((episodes, self._lags), START))

    def _continue(self, log: Log, past: Past) -> Forecast:
        """Return the forecast for steps that follow `past`, with exploration mixed in."""
        forecast = self._forecast(log, past)
        return forecast._replace(probabilities=log.with_exploration(forecast.probabilities))

    def _remember(self, step: Log, past: Past) -> Past:
        """Return the past after one more step of each episode."""
        actions = np.column_stack([step.actions, past.actions])[:, : self._lags]
        return Past(actions, self._beliefs(step, past))


class Online:
    """Follows one episode a step at a time, in constant memory. Make one with `Model.online`.

    For each step, give `predict_proba` and `update` the same context and mask.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._past = model._no_past(1)

    @property
    def belief(self) -> np.ndarray | None:
        """The probability of each regime after the last update. It is None before one, or without regimes."""
        return None if self._past.belief is None else self._past.belief[0]

    def predict_proba(self, context: ArrayLike | None = None, mask: ArrayLike | None = None) -> np.ndarray:
        """Return the probability of each action at the next step, given that step's context and mask."""
        return self._model._continue(self._step(None, context=context, mask=mask), self._past).probabilities[0]

    def update(
        self,
        action: str | Path | None,
        context: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        evidence: ArrayLike | None = None,
    ) -> Self:
        """Take in one step: its full action, the beginning of one, or None, with or without `evidence`."""
        step = self._step(action, context=context, mask=mask, evidence=evidence)
        self._past = self._model._remember(step, self._past)
        return self

    def _step(self, action: str | Path | None, **situation: ArrayLike | None) -> Log:
        rows: dict[str, Any] = {name: [row] for name, row in situation.items() if row is not None}
        return Log.from_actions([action], tree=self._model.tree_, **rows)
