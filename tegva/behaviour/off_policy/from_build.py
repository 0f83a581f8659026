"""Estimate a rule's first-action cost from the logged action alone, beside the exact value from all the labels.

The logged action is the first one submitted. Submitting nothing counts as `monitor(300)`, as it does in the
playbook baselines. An action that is not a candidate has no label, and no rule can take it, so its weight is 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from tegva.behaviour.logs.from_build import idle_leaf, read_steps, rows_at, steps_log
from tegva.behaviour.logs.log import Log
from tegva.behaviour.models.preference_model import HMPM
from tegva.behaviour.models.scoring import with_interval
from tegva.dataset.menus import Menus
from tegva.dataset.reading.reader import Dataset
from tegva.dataset.split_rule import SPLITS
from tegva.errors import require
from tegva.statistics.bootstrap import episode_mean, resampled_totals, summarise
from tegva.vocabulary import MODES, WAIT

LABELS = {"belief": "y_J_belief", "hindsight": "y_J"}
ESTIMATORS = ("inverse_propensity", "self_normalised", "doubly_robust")
FOLDS = 2  # each half of the episodes is weighted by models fitted on the other


class Bandit(NamedTuple):
    """Per candidate, except the first two."""

    menus: Menus
    episode: np.ndarray  # per decision, numbered from 0
    logged: np.ndarray  # true for at most one candidate of a decision
    cost: np.ndarray  # only the exact value reads those that were not logged


def estimate_off_policy(
    data: Dataset,
    rules: Mapping[str, np.ndarray] | None = None,
    *,
    splits: Sequence[str] = ("train", "val"),
    labels: str = "belief",
) -> dict[str, Any]:
    """What `tegva behaviour off-policy --json` prints.

    `rules` adds rules of your own: a cost for each candidate of the splits, in order, of which each takes the cheapest.
    """
    require(labels in LABELS, f"The labels cannot be {labels!r}. Choose from: {', '.join(LABELS)}.")
    require(bool(splits) and set(splits) <= set(SPLITS), f"The splits are: {', '.join(SPLITS)}.")
    data = data.reopen(test_labels="test" in splits)
    decisions, candidates = (np.concatenate([data[s].records(t) for s in splits]) for t in ("decisions", "candidates"))
    seeds, episode = np.unique(decisions["seed"], return_inverse=True)
    require(len(seeds) >= FOLDS, f"These splits have {len(seeds)} episodes with decisions. Use a larger build.")
    menus = Menus(np.repeat(np.arange(len(decisions)), decisions["n_candidates"]))
    log, rows = _history(data, decisions)
    logged = (
        candidates["action"]
        == np.where(log.actions[rows] == idle_leaf(log.tree), WAIT, log.actions[rows])[menus.decision]
    )
    bandit = Bandit(menus, episode, logged, np.concatenate([data[s].array(LABELS[labels]) for s in splits]))
    choices = _choices(menus, decisions, candidates["action"], rules or {})
    plans = np.concatenate([data[s].records("wakeups")[["plan_size", "labelled"]] for s in splits])
    plan_size = plans["plan_size"][plans["labelled"]]
    assert log.exploration is not None and log.context is not None
    propensities = {"true": true_propensities(menus, candidates, plan_size, log.exploration[rows])}
    # A real log would not say how often it explores.
    blind = replace(log, exploration=None, context=np.column_stack([log.context, np.isin(np.arange(len(log)), rows)]))
    for name, seen in {"fitted": log, "fitted_blind": blind}.items():
        propensities[name] = _fitted_laws(seen, rows, seeds)[menus.decision, candidates["action"]]
    features = np.concatenate([data[s].array("cand_features") for s in splits])
    predicted = _predicted_costs(bandit, np.hstack([features, log.context[rows][menus.decision]]))
    unexplored = ~decisions["explored"]
    return {
        "splits": list(splits),
        "labels": labels,
        "episodes": len(seeds),
        "decisions": len(decisions),
        "logged": {
            "explored": int(decisions["explored"].sum()),
            "empty_plan": int((unexplored & (plan_size == 0)).sum()),
            "several_actions": int((unexplored & (plan_size > 1)).sum()),
            "not_a_candidate": int((~menus.any(logged)).sum()),
        },
        "rules": {name: evaluate_rule(bandit, choice, propensities, predicted) for name, choice in choices.items()},
    }


def true_propensities(
    menus: Menus, candidates: np.ndarray, plan_size: np.ndarray, exploration: np.ndarray
) -> np.ndarray:
    """Of being the first action. The build's `propensity` is of being anywhere in the plan, so it cannot serve."""
    empty = plan_size[menus.decision] == 0
    planned = np.where(empty, candidates["action"] == WAIT, candidates["plan_position"] == 0)
    return (exploration / menus.sizes)[menus.decision] + (1 - exploration[menus.decision]) * planned


def evaluate_rule(
    bandit: Bandit, choice: np.ndarray, propensities: Mapping[str, np.ndarray], predicted: np.ndarray
) -> dict[str, Any]:
    """`choice` is the rule's probability of each candidate. Decisions where that is NaN are left out."""
    menus, logged = bandit.menus, bandit.logged
    defined = menus.any(~np.isnan(choice))
    choice = np.nan_to_num(choice)
    exact, direct = menus.total(choice * bandit.cost), menus.total(choice * predicted)
    observed, expected = (menus.total(np.where(logged, costs, 0)) for costs in (bandit.cost, predicted))
    result = with_interval("exact", episode_mean(np.where(defined, exact, np.nan), bandit.episode))
    result |= {
        "decisions": int(defined.sum()),
        "unsupported": int(menus.any((choice > 0) & (propensities["true"] == 0)).sum()),
    }
    for name, propensity in propensities.items():
        weight = menus.total(np.divide(choice, propensity, out=np.zeros(len(choice)), where=logged))
        result[name] = weighted_estimates(bandit.episode, defined, exact, weight, observed, expected, direct)
    return result


def weighted_estimates(
    episode: np.ndarray,
    defined: np.ndarray,
    reference: np.ndarray,
    weight: np.ndarray,
    observed: np.ndarray,
    expected: np.ndarray,
    direct: np.ndarray,
    against: str = "error",
) -> dict[str, Any]:
    """Each estimator, and its paired difference from the mean `reference`. Every array has a row per decision.

    `observed` and `expected` are the logged action's true and predicted costs; `direct` is the rule's predicted one.
    """
    terms = defined, reference, weight, weight * observed, direct + weight * (observed - expected)
    totals = np.column_stack([np.bincount(episode, term) for term in terms])
    (truth, *values), (truths, *resampled) = _means(totals.sum(axis=0)), _means(resampled_totals(totals).T)
    result: dict[str, Any] = {
        "mean_weight": float(weight.sum() / max(defined.sum(), 1)),
        "effective_sample": float(weight.sum() ** 2 / ((weight**2).sum() or 1)),
    }
    weighted = np.count_nonzero(totals[:, 2])  # an episode that never logged the rule's action says nothing of it
    for estimator, value, draws in zip(ESTIMATORS, values, resampled, strict=True):
        difference = with_interval(against, summarise(value - truth, draws - truths, weighted))
        result[estimator] = with_interval("estimate", summarise(value, draws, weighted)) | difference
    return result


def _means(totals: np.ndarray) -> tuple[Any, ...]:
    """The exact value, then the estimators in their order."""
    decisions, exact, weight, weighted, corrected = totals
    with np.errstate(divide="ignore", invalid="ignore"):
        return exact / decisions, weighted / decisions, weighted / weight, corrected / decisions


def _choices(
    menus: Menus, decisions: np.ndarray, actions: np.ndarray, rules: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    position = np.arange(len(actions)) - menus.starts[menus.decision]
    playbooks = {mode: decisions[f"baseline_{mode}"][menus.decision] for mode in MODES}
    choices = {mode: np.where(index < 0, np.nan, position == index) for mode, index in playbooks.items()}
    choices |= {"always_wait": 1.0 * (actions == WAIT), "random": 1 / menus.sizes[menus.decision]}
    for name, costs in rules.items():
        require(name not in choices, f"{name!r} is the name of a built-in rule. Give yours another.")
        require(
            np.shape(costs) == actions.shape, f"The rule {name!r} needs one cost for each of {len(actions)} candidates."
        )
        choices[name] = menus.cheapest(np.asarray(costs))
    return choices


def _history(data: Dataset, decisions: np.ndarray) -> tuple[Log, np.ndarray]:
    """The wake-ups of these episodes up to their last decision, and each decision's row among them."""
    steps = read_steps(data)
    log = steps_log(data, steps)
    rows = rows_at(steps.episodes, steps.clock, decisions["seed"], decisions["step"])
    last = np.full(log.n_episodes, -1)
    np.maximum.at(last, log.episode_index[rows], rows)
    kept = np.arange(len(log)) <= last[log.episode_index]
    return log[kept], (np.cumsum(kept) - 1)[rows]


def _fitted_laws(log: Log, rows: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """[decisions, actions], from an HMPM that never sees the mode."""
    folds = np.searchsorted(seeds, log.episodes) % FOLDS
    laws = np.empty((len(rows), len(log.tree)))
    for fold in range(FOLDS):
        own = folds == fold
        model = HMPM(len(log.regime_names), stay=1.0, residual_ridge=3.0, n_init=1).fit(log[~own])
        laws[own[rows]] = model.predict_proba(log[own])[(np.cumsum(own) - 1)[rows[own[rows]]]]
    laws[:, WAIT] += laws[:, idle_leaf(log.tree)]
    return laws


def _predicted_costs(bandit: Bandit, features: np.ndarray) -> np.ndarray:
    folds = bandit.episode[bandit.menus.decision] % FOLDS
    predicted = np.zeros(len(features))
    for fold in range(FOLDS):
        if (known := bandit.logged & (folds != fold)).any():
            model = HistGradientBoostingRegressor(random_state=0).fit(features[known], bandit.cost[known])
            predicted[folds == fold] = model.predict(features[folds == fold])
    return predicted
