"""The models that the command line names, and the choice of their settings on held-out episodes."""

from dataclasses import asdict, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from tegva.behaviour.logs.action_tree import OTHER, ActionTree
from tegva.behaviour.logs.log import Loaded, Log
from tegva.behaviour.models.base import Model
from tegva.behaviour.models.markov_chains import MarkovChain, MixtureTransition, Uniform
from tegva.behaviour.models.max_markov_chain import MaxMarkovChain
from tegva.behaviour.models.preference_model import HMPM
from tegva.behaviour.models.settings import Settings
from tegva.behaviour.models.two_stage import TwoStage
from tegva.dataset.split_rule import SPLITS
from tegva.errors import require

SMOOTHINGS = [0.1, 0.01, 1.0]
LAGS = [3, 2, 5]
RESIDUAL_RIDGES = [3.0, 0.3]  # if this ridge is too weak, the regimes learn to tell training episodes apart
BLOCKS = 20  # a log of one sequence is cut into this many episodes

# Each model, with the settings to choose among. The first of each is used when there is nothing to choose on.
MODELS: dict[str, tuple[Model, dict[str, list[Any]]]] = {
    "uniform": (Uniform(), {}),
    "first_order": (MarkovChain(1), {"smoothing": SMOOTHINGS}),
    "high_order": (MarkovChain(), {"order": LAGS, "smoothing": SMOOTHINGS}),
    "mmc": (MaxMarkovChain(), {"order": LAGS, "smoothing": SMOOTHINGS}),
    "mtd": (MixtureTransition(), {"order": LAGS, "smoothing": SMOOTHINGS}),
    "logistic": (HMPM(1), {"ridge": [0.1, 1.0]}),
    "two_stage": (TwoStage(), {"n_states": [8, 48]}),
    "hmpm": (HMPM(n_init=1), {"n_regimes": [3, 2, 5], "residual_ridge": RESIDUAL_RIDGES}),
    "hmpm_supervised": (HMPM(supervised=True), {"residual_ridge": RESIDUAL_RIDGES}),
}
# In a build, each playbook lasts a whole episode. Its log is also so long that trying 48 states would take minutes.
BUILD_SETTINGS = {"stay": 1.0, "n_states": 8}
# The models' parameters behind each option whose name differs from theirs.
PARAMETERS = {
    "lags": ("order",),
    "regimes": ("n_regimes", "n_states"),
    "seed": ("random_state",),
    "fit_rule": ("rule",),
}
# The parameters that a model's name fixes, so that no option changes them.
FIXED_BY_NAME = {
    "first_order": ("order",),
    "logistic": ("n_regimes", "stay", "fallback"),
    "hmpm_supervised": ("n_regimes",),
}


class Parts(NamedTuple):
    """A log that is split by episode into training, validation and test."""

    train: Log
    val: Log
    test: Log
    notes: tuple[str, ...]
    in_blocks: bool  # the episodes are consecutive blocks of one sequence


def candidates(names: list[str], settings: Settings, loaded: Loaded) -> dict[str, list[Model]]:
    """Return the unfitted models to choose among, for each name. A setting that the user gave is not varied."""
    require(settings.seed >= 0, "The seed must be 0 or more.")
    given = {name: value for name, value in asdict(settings).items() if value is not None}
    defaults = BUILD_SETTINGS | {"n_regimes": len(loaded.log.regime_names)} if loaded.is_build else {}
    result, unused = {}, set(given) - {"seed"}
    for name in names:
        require(name in MODELS, f"There is no model {name!r}. The models are: {', '.join(MODELS)}.")
        require(name != "hmpm_supervised" or bool(loaded.log.regime_names), "hmpm_supervised needs a --regime column.")
        model, grid = MODELS[name]
        free = set(model.get_params()) - set(FIXED_BY_NAME.get(name, ()))
        for option, value in (defaults | given).items():
            for parameter in free.intersection(PARAMETERS.get(option, (option,))):
                grid = grid | {parameter: [value]}
                unused.discard(option)
        choices = product(*([(key, value) for value in grid[key]] for key in sorted(grid)))
        result[name] = [clone(model).set_params(**dict(choice)) for choice in choices]
    require(
        not unused,
        f"--{min(unused, default='').replace('_', '-')} is not a setting of {' or '.join(names)}. Leave it out.",
    )
    return result


def best_on_validation(models: list[Model], train: Log, val: Log) -> Model:
    """Fit each model on `train`, and return the one that scores best on `val`."""
    if len(models) == 1 or not val.scored.any():
        return models[0].fit(train)
    return max((model.fit(train) for model in models), key=lambda model: model.score(val))


def split_episodes(loaded: Loaded, seed: int) -> Parts:
    """Split a log as its data says, or else at random into 60, 20 and 20 % of the episodes."""
    log, notes = with_episodes(loaded)
    random = np.random.default_rng(seed)
    if loaded.split is None:
        require(
            log.n_episodes >= len(SPLITS),
            f"Training, validation and test need an episode each, and this log has {log.n_episodes}. "
            "Check --episode, or use a longer log.",
        )
        held_out = max(1, log.n_episodes // 5)
        split = random.permutation(np.repeat([0, 1, 2], [log.n_episodes - 2 * held_out, held_out, held_out]))
    else:
        split = loaded.split[log.bounds[:-1]]
        if 1 not in split and len(train := np.flatnonzero(split == 0)) > 1:
            split[random.choice(train, max(1, len(train) // 4), replace=False)] = 1
        for code, name in enumerate(SPLITS):
            require(code in split, f"No episode is in the {name} split. Use more episodes, or check --split.")
    train_log, val, test = (log[split[log.episode_index] == code] for code in range(len(SPLITS)))
    return Parts(train_log, val, test, notes, log is not loaded.log)


def fit_named(name: str, settings: Settings, loaded: Loaded) -> Model:
    """Return the named model, fitted on all episodes but those of a declared test split.

    The settings that the user left open are first chosen on held-out episodes.
    """
    if OTHER not in loaded.log.tree.leaves:  # later logs may hold actions that this one lacks
        loaded = loaded._replace(log=loaded.log.on_tree(ActionTree([*loaded.log.tree.leaves, OTHER])))
    models = candidates([name], settings, loaded)[name]
    if loaded.split is not None:
        usable = np.isin(loaded.split, (0, 1))
        require(bool(usable.any()), "No episode is in the train split. Use more episodes, or check --split.")
        loaded = loaded._replace(log=loaded.log[usable], split=None)
    chosen = models[0]
    if len(models) > 1 and (log := with_episodes(loaded)[0]).n_episodes >= len(SPLITS):
        held_out = np.random.default_rng(settings.seed).permutation(log.n_episodes)[log.episode_index] % 4 == 0
        chosen = best_on_validation(models, log[~held_out], log[held_out])
    return clone(chosen).fit(loaded.log)


def describe(model: Model, name: str) -> dict[str, Any]:
    """Return the settings of a model that were open to choice, or that differ from its usual ones."""
    usual, grid = MODELS[name]
    return {key: value for key, value in model.get_params().items() if key in grid or value != getattr(usual, key)}


def with_episodes(loaded: Loaded) -> tuple[Log, tuple[str, ...]]:
    """Return the log and any note for the user. A log without episodes is cut into consecutive blocks."""
    log = loaded.log
    if loaded.is_build or loaded.source["columns"]["episode"] is not None:
        return log, ()
    blocks = max(1, min(BLOCKS, len(log) // 5))
    note = f"No episode column was named (--episode), so {blocks} consecutive blocks of the log serve as episodes."
    return replace(log, episodes=np.arange(len(log)) * blocks // len(log)), (note,)
