"""Estimate the cost of a rule's first action from a build's logged actions, and compare it with the exact value.

The logged action is the first one submitted. Submitting nothing counts as `monitor(300)`, as it does in the playbook
baselines. An action that is not a candidate has no label, and no rule can take it, so its weight is 0. A rule that
takes `nothing` or `follow_up` counts in the same way, by the first action of that move.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from tegva.behaviour.logs.from_build import idle_leaf, read_steps, rows_at, steps_log
from tegva.behaviour.logs.log import Log, distinct_rows
from tegva.behaviour.models.preference_model import HMPM
from tegva.behaviour.models.scoring import with_interval
from tegva.behaviour.off_policy.estimators import FOLDS, weighted_estimates
from tegva.dataset.menus import Menus
from tegva.dataset.reading.reader import Dataset
from tegva.dataset.split_rule import SPLITS
from tegva.dataset.whole_moves import lead_actions
from tegva.errors import require
from tegva.statistics.bootstrap import episode_mean
from tegva.vocabulary import MODES, WAIT
from tegva.vocabulary.candidates import WHOLE_MOVES

LABELS = {"belief": "y_J_belief", "hindsight": "y_J"}


class Bandit(NamedTuple):
    """A build's decisions as a bandit problem, in which only the logged candidate's cost is known."""

    menus: Menus  # which candidates belong to each decision
    episode: np.ndarray  # per decision, numbered from 0
    logged: np.ndarray  # per candidate; true for at most one of a decision
    cost: np.ndarray  # per candidate; only the exact value reads those that were not logged


def estimate_off_policy(
    data: Dataset,
    rules: Mapping[str, np.ndarray] | None = None,
    *,
    splits: Sequence[str] = ("train", "val"),
    labels: str = "belief",
) -> dict[str, Any]:
    """Estimate the mean cost of each rule's first action, reading only the labels of the logged actions.

    data: A build, from `tegva.open`.
    rules: Your own rules by name, beside the built-in ones. Each is an array with a cost for every candidate of the
        splits, in order, and takes the cheapest candidate of each decision.
    splits: The splits whose decisions are used.
    labels: "belief" or "hindsight".

    Return what `tegva behaviour off-policy --json` prints: each rule's exact cost, and the estimates of it.
    """
    require(labels in LABELS, f"The labels cannot be {labels!r}. Choose from: {', '.join(LABELS)}.")
    require(bool(splits) and set(splits) <= set(SPLITS), f"The splits are: {', '.join(SPLITS)}.")
    data = data.reopen(test_labels="test" in splits)
    decisions, candidates = (np.concatenate([data[s].records(t) for s in splits]) for t in ("decisions", "candidates"))
    seeds, episode = np.unique(decisions["seed"], return_inverse=True)
    require(len(seeds) >= FOLDS, f"These splits have {len(seeds)} episodes with decisions. Use a larger build.")
    offered = Menus(np.repeat(np.arange(len(decisions)), decisions["n_candidates"]))
    choices = _choices(offered, decisions, candidates["action"], rules or {})
    is_action = ~np.isin(candidates["action"], list(WHOLE_MOVES))
    if not is_action.all():
        leads = lead_actions(candidates["action"], offered.decision, decisions["follow_up_move"])
        choices = {name: _by_first_action(offered, choice, leads, is_action) for name, choice in choices.items()}
    menus, candidates = Menus(offered.decision[is_action]), candidates[is_action]
    log, rows = _history(data, decisions)
    logged_action = np.where(log.actions[rows] == idle_leaf(log.tree), WAIT, log.actions[rows])
    logged = candidates["action"] == logged_action[menus.decision]
    bandit = Bandit(menus, episode, logged, np.concatenate([data[s].array(LABELS[labels]) for s in splits])[is_action])
    plans = np.concatenate([data[s].records("wakeups")[["plan_size", "labelled"]] for s in splits])
    plan_size = plans["plan_size"][plans["labelled"]]
    assert log.exploration is not None and log.context is not None
    propensities = {"true": true_propensities(menus, candidates, plan_size, log.exploration[rows])}
    # A real log would not say how often it explores.
    blind = replace(log, exploration=None, context=np.column_stack([log.context, np.isin(np.arange(len(log)), rows)]))
    for name, seen in {"fitted": log, "fitted_blind": blind}.items():
        propensities[name] = _fitted_probabilities(seen, rows, seeds)[menus.decision, candidates["action"]]
    features = np.concatenate([data[s].array("cand_features") for s in splits])[is_action]
    predicted = _predicted_costs(bandit, features, log.context[rows][menus.decision])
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
        "notes": data.notices,
    }


def true_propensities(
    menus: Menus, candidates: np.ndarray, plan_size: np.ndarray, exploration: np.ndarray
) -> np.ndarray:
    """Return each candidate's probability of being the first action that was submitted.

    The build's own `propensity` is the probability of being any of the submitted actions, so it cannot be used here.
    """
    empty = plan_size[menus.decision] == 0
    planned = np.where(empty, candidates["action"] == WAIT, candidates["plan_position"] == 0)
    return (exploration / menus.sizes)[menus.decision] + (1 - exploration[menus.decision]) * planned


def evaluate_rule(
    bandit: Bandit, choice: np.ndarray, propensities: Mapping[str, np.ndarray], predicted: np.ndarray
) -> dict[str, Any]:
    """Return a rule's exact cost, and its estimates under each set of propensities.

    `choice` is the rule's probability of each candidate. Decisions where that is NaN are left out. `predicted` is each
    candidate's predicted cost.
    """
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


def _choices(
    menus: Menus, decisions: np.ndarray, actions: np.ndarray, rules: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return each rule's probability of each candidate, for the built-in rules and for the user's."""
    position = np.arange(len(actions)) - menus.starts[menus.decision]
    playbooks = {mode: decisions[f"baseline_{mode}"][menus.decision] for mode in MODES}
    choices = {mode: np.where(index < 0, np.nan, position == index) for mode, index in playbooks.items()}
    choices |= {"always_wait": (actions == WAIT).astype(float), "random": 1 / menus.sizes[menus.decision]}
    for name, costs in rules.items():
        require(name not in choices, f"{name!r} is the name of a built-in rule. Give yours another.")
        require(
            np.shape(costs) == actions.shape, f"The rule {name!r} needs one cost for each of {len(actions)} candidates."
        )
        choices[name] = menus.cheapest(np.asarray(costs))
    return choices


def _by_first_action(menus: Menus, choice: np.ndarray, leads: np.ndarray, is_action: np.ndarray) -> np.ndarray:
    """Return a rule's probability of each action, with that of a whole move given to the action that it begins with.

    A decision gets NaN if the rule may take a move whose first action is no candidate.
    """
    totals = np.zeros((len(menus), leads.max() + 1))
    np.add.at(totals, (menus.decision, leads), choice)
    moved = np.where(is_action, totals[menus.decision, leads], 0.0)
    return np.where(np.isclose(menus.total(moved), 1)[menus.decision], moved, np.nan)[is_action]


def _history(data: Dataset, decisions: np.ndarray) -> tuple[Log, np.ndarray]:
    """Return the log of these episodes' wake-ups up to their last decision, and each decision's row in it."""
    steps = read_steps(data)
    log = steps_log(data, steps)
    rows = rows_at(steps.episodes, steps.clock, decisions["seed"], decisions["step"])
    last = np.full(log.n_episodes, -1)
    np.maximum.at(last, log.episode_index[rows], rows)
    kept = np.arange(len(log)) <= last[log.episode_index]
    return log[kept], (np.cumsum(kept) - 1)[rows]


def _fitted_probabilities(log: Log, rows: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return [decisions, actions] probabilities from an HMPM that sees neither the mode nor the episode in training."""
    folds = np.searchsorted(seeds, log.episodes) % FOLDS
    probabilities = np.empty((len(rows), len(log.tree)))
    for fold in range(FOLDS):
        own = folds == fold
        model = HMPM(len(log.regime_names), stay=1.0, residual_ridge=3.0, n_init=1).fit(log[~own])
        probabilities[own[rows]] = model.predict_proba(log[own])[(np.cumsum(own) - 1)[rows[own[rows]]]]
    probabilities[:, WAIT] += probabilities[:, idle_leaf(log.tree)]
    return probabilities


def _predicted_costs(bandit: Bandit, features: np.ndarray, context: np.ndarray) -> np.ndarray:
    """Predict every candidate's cost, by boosted trees fitted to the logged costs of the other episodes."""
    folds = bandit.episode[bandit.menus.decision] % FOLDS
    predicted = np.zeros(len(features))

    def inputs(rows: np.ndarray) -> np.ndarray:
        return np.hstack([features[rows], context[rows]])

    for fold in range(FOLDS):
        if (known := bandit.logged & (folds != fold)).any():
            model = HistGradientBoostingRegressor(random_state=0).fit(inputs(known), bandit.cost[known])
            own = np.flatnonzero(folds == fold)
            distinct, which = distinct_rows(features[own], context[own])
            predicted[own] = model.predict(inputs(own[distinct]))[which]
    return predicted
