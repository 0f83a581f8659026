"""Estimate a rule's cost from a user's own log, which has the cost of each step's action and of no other."""

from collections import Counter
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from tegva.behaviour.logs.action_tree import path_name
from tegva.behaviour.logs.columns import Columns
from tegva.behaviour.logs.from_table import action_paths, column_names, read_log_table, table_log
from tegva.behaviour.logs.log import Loaded, Log
from tegva.behaviour.models.scoring import with_interval
from tegva.behaviour.models.selection import fit_named, with_episodes
from tegva.behaviour.models.settings import Settings
from tegva.behaviour.off_policy.estimators import FOLDS, weighted_estimates
from tegva.errors import InputError, require
from tegva.importer.options import Spelling
from tegva.importer.user_tables import UserTable
from tegva.statistics.bootstrap import episode_mean

CONSTANT_RULES = 8  # without a rule of the user's, "always this action" is estimated for this many actions
_CATEGORIES = 255  # the most categories that scikit-learn's trees tell apart


def estimate_from_log(
    path: str | PathLike[str],
    cost: str = "cost",
    *,
    rules: str | Sequence[str] = (),
    propensity: str | None = None,
    model: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Estimate the mean cost per step that other rules would have had, from a file with a column of costs.

    path: A CSV, .xlsx or Parquet file with one row per step.
    cost: The column with the cost of each step's action. A step without one only informs the models.
    rules: The columns that hold the action which each of your rules would have taken. By default, each rule always
        takes one of the commonest actions.
    propensity: A column with the logged action's probability.
    model: The model that estimates that probability if there is no such column. By default it is "hmpm".
    options: The keywords of `read_log`.

    Return what `tegva behaviour off-policy FILE --json` prints.
    """
    require(propensity is None or model is None, "--propensity takes the place of a fitted --model. Drop one of them.")
    spelling = Spelling.pop_from(options)
    columns, rules = Columns(**options), [rules] if isinstance(rules, str) else rules
    table = read_log_table(path, columns, spelling, cost)
    require(cost in table, f"Say which column of {path} holds each action's cost, with --cost. {table.listing}")
    known = map(str.casefold, column_names(table, columns.context))
    require(cost.casefold() not in known, f"{cost!r} is known only after the action. Take it out of --context.")
    costs = table.numbers(cost, allow_missing=True)
    loaded, order = table_log(table, columns)
    (log, notes), costs = with_episodes(loaded), costs[order]
    scored = log.complete & ~np.isnan(costs)
    episodes = len(set(log.episode_index[scored]))
    require(
        episodes >= FOLDS,
        f"{episodes} episodes of {path} have a step with a full action and a cost, and {FOLDS} are needed. "
        "Check --cost and --episode.",
    )
    choices = {name: _chosen(table, name, log, order, scored) for name in rules} or _constant_rules(log, scored)
    folds = np.cumsum(np.bincount(log.episode_index, scored) > 0)[log.episode_index] % FOLDS
    if propensity is None:
        source, chances = "fitted", _fitted_chances(loaded._replace(log=log), folds, model or "hmpm")
    else:
        source, chances = "logged", _logged_chances(table, propensity, order, scored)
    expected, *direct = _predicted_costs(log, costs, scored, folds, [log.actions, *choices.values()])
    episode = np.unique(log.episode_index[scored], return_inverse=True)[1]
    observed, results = costs[scored], {}
    for (name, choice), own in zip(choices.items(), direct, strict=True):
        agrees = (choice == log.actions)[scored]
        terms = agrees / chances[scored], observed, expected, own
        estimates = weighted_estimates(episode, np.ones(len(episode)), observed, *terms, against="difference")
        results[name] = {"agreeing_steps": int(agrees.sum()), source: estimates}
    return {
        "cost": cost,
        "episodes": episodes,
        "steps": len(observed),
        **with_interval("logged_mean", episode_mean(observed, episode)),
        "rules": results,
        "notes": [*loaded.notes, *notes, *_cautions(log, costs)],
    }


def _cautions(log: Log, costs: np.ndarray) -> list[str]:
    if missing := np.count_nonzero(log.complete & np.isnan(costs)):
        return [f"Steps without a cost: {missing:,}. They inform the models, and are not scored."]
    return []


def _constant_rules(log: Log, scored: np.ndarray) -> dict[str, np.ndarray]:
    commonest = Counter(log.actions[scored].tolist()).most_common(CONSTANT_RULES)
    return {f"always {log.tree.names[action]}": np.full(len(log), action) for action, _ in commonest}


def _chosen(table: UserTable, name: str, log: Log, order: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """Return the leaf that a rule's columns name at each step."""
    leaves, paths = {leaf: index for index, leaf in enumerate(log.tree.leaves)}, action_paths(table, name)
    choice = np.array([leaves.get(paths[row], -1) for row in order])
    if len(rows := order[scored & (choice < 0)]):
        found = f"the action {path_name(paths[rows[0]])!r}, which the log never took" if paths[rows[0]] else "no action"
        raise InputError(
            f"{table.where(rows[0])}: the rule {name!r} has {found}, so its cost is unknown. "
            f"Give it one of the logged actions, such as {log.tree.names[0]!r}, in columns like those of --action."
        )
    return choice


def _logged_chances(table: UserTable, name: str, order: np.ndarray, scored: np.ndarray) -> np.ndarray:
    chances = table.numbers(name, allow_missing=True)[order]
    if len(rows := order[scored & ~((chances > 0) & (chances <= 1))]):
        raise table.bad_cell(name, rows[0], "the chance of the logged action, above 0 and at most 1")
    return chances


def _fitted_chances(loaded: Loaded, folds: np.ndarray, model: str) -> np.ndarray:
    """Return the probability of each logged action, by a model that has not seen its episode."""
    chances = np.empty(len(folds))
    for own in (folds == fold for fold in range(FOLDS)):
        fitted = fit_named(model, Settings(), loaded._replace(log=loaded.log[~own], split=None))
        chances[own] = np.exp(fitted.score_samples(loaded.log[own]))
    return chances


def _predicted_costs(
    log: Log, costs: np.ndarray, scored: np.ndarray, folds: np.ndarray, choices: list[np.ndarray]
) -> np.ndarray:
    """Predict the cost of each rule's actions as [choices, scored steps].

    Boosted trees read the action, the one before it and the context. They are fitted on the other half of the episodes.
    """
    ranks = np.argsort(np.argsort(-np.bincount(log.actions, minlength=len(log.tree.paths)), kind="stable"))
    codes = np.minimum(ranks, _CATEGORIES - 2)
    last = np.where(log.positions > 0, codes[np.roll(log.actions, 1)], _CATEGORIES - 1)

    def features(actions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([codes[actions[rows]], last[rows], log.features[rows]])

    predicted = np.zeros((len(choices), len(log)))
    for fold in range(FOLDS):
        own, others = scored & (folds == fold), scored & (folds != fold)
        trees = HistGradientBoostingRegressor(categorical_features=[0, 1], random_state=0)
        trees.fit(features(log.actions, others), costs[others])
        predicted[:, own] = [trees.predict(features(choice, own)) for choice in choices]
    return predicted[:, scored]
