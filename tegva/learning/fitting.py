"""From labelled trials to the departures whose gain is clear.

Half of the episodes suggest rules and the other half judge them, and then the halves change places.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from tegva.learning.policy import Departure
from tegva.simulation.trials import FACT_NAMES, FLEETING, KINDS
from tegva.vocabulary import TOOLS

FEWEST_EPISODES = 15  # that a rule is suggested by, and again that it is judged on
STANDARD_ERRORS = 2.0
UNSEEN_TRIPS = 0.5  # that a rule must be able to afford among the episodes that judge it
LEAST_GAIN = 0.05  # points
DEEPEST = 6
# The most leaves, and the fewest trials in one. An added action's labels are noisy, and a fine tree splits on that.
COARSE_OUTLINE, FINE_OUTLINE = (8, 2 * FEWEST_EPISODES), (12, FEWEST_EPISODES)
LARGEST_COUNTED = 25.0  # points
# A rule changes these itself, so it would go on firing in states that no label has seen.
OWN_EFFECTS = ("at_work", "completed", "planned")

Ranges = dict[str, tuple[float | None, float | None]]


def clear_departures(trials: np.ndarray, trip_cost: float) -> tuple[Departure, ...]:
    found = []
    for tool, kind in np.unique(trials[["tool", "kind"]]).tolist():
        own = trials[(trials["tool"] == tool) & (trials["kind"] == kind)]
        if KINDS[kind] == "drop":  # its label is for dropping the plan for good, so its rule must not lapse
            own["facts"][:, FLEETING] = 0
        for half in (0, 1):
            suggesting, judging = own[own["seed"] % 2 == half], own[own["seed"] % 2 != half]
            for where in _promising(suggesting):
                inside = judging[matches(where, judging["facts"])]
                gain, error = _mean_gain(inside)
                # Few episodes may all be spared a rare trip, and then agree too well.
                unseen = UNSEEN_TRIPS * trip_cost / max(1, len(np.unique(inside["seed"])))
                if gain - max(STANDARD_ERRORS * error, unseen) > LEAST_GAIN:
                    found.append(Departure(move=KINDS[kind], tool=TOOLS[tool], where=where, gain=round(gain, 2)))
    return without_repeats(found)


def without_repeats(rules: list[Departure]) -> tuple[Departure, ...]:
    """The rule that gains most decides, so one that lies within another that gains as much would only take room."""
    kept: list[Departure] = []
    for rule in rules:
        if not any(_covers(other, rule) for other in kept):
            kept = [*(other for other in kept if not _covers(rule, other)), rule]
    return tuple(kept)


def _covers(wide: Departure, narrow: Departure) -> bool:
    if (wide.move, wide.tool) != (narrow.move, narrow.tool) or wide.gain < narrow.gain:
        return False
    for name, (above, at_most) in wide.where.items():
        low, high = narrow.where.get(name, (None, None))
        if above is not None and (low is None or low < above):
            return False
        if at_most is not None and (high is None or high > at_most):
            return False
    return True


def matches(where: Ranges, facts: np.ndarray) -> np.ndarray:
    rows = np.ones(len(facts), bool)
    for name, (above, at_most) in where.items():
        values = facts[:, FACT_NAMES.index(name)]
        rows &= values > np.float32(-np.inf if above is None else above)
        rows &= values <= np.float32(np.inf if at_most is None else at_most)
    return rows


def _mean_gain(trials: np.ndarray) -> tuple[float, float]:
    """And its standard error, over episodes."""
    episodes, episode = np.unique(trials["seed"], return_inverse=True)
    if len(episodes) < FEWEST_EPISODES:
        return 0.0, np.inf
    mean = float(trials["gain"].mean())
    residuals = np.bincount(episode, trials["gain"] - mean)
    return mean, float(np.sqrt((residuals**2).sum() * len(episodes) / (len(episodes) - 1)) / len(trials))


def _smoothed(trials: np.ndarray) -> np.ndarray:
    """Losses are cut off, since it matters only where a move gains.

    An added action seldom averts a trip, and boosting spreads that gain over like cases. One left out saves the same
    effort each time, and boosting would smear its trips over the cases that are safe.
    """
    facts, gains = trials["facts"], trials["gain"]
    if KINDS[trials["kind"][0]] != "add":
        return np.clip(gains, -LARGEST_COUNTED, LARGEST_COUNTED)
    booster = HistGradientBoostingRegressor(
        max_iter=40, max_depth=DEEPEST, min_samples_leaf=40, l2_regularization=20, early_stopping=False, random_state=0
    )
    return np.maximum(booster.fit(facts, gains).predict(facts), -1)


def _promising(trials: np.ndarray) -> Iterator[Ranges]:
    """A small tree outlines where the labels gain."""
    if len(np.unique(trials["seed"][trials["gain"] > LEAST_GAIN])) < FEWEST_EPISODES / 3:
        return
    facts = trials["facts"]
    leaves, least = COARSE_OUTLINE if KINDS[trials["kind"][0]] == "add" else FINE_OUTLINE
    outline = DecisionTreeRegressor(
        max_depth=DEEPEST, max_leaf_nodes=leaves, min_samples_leaf=least, random_state=0
    ).fit(facts, _smoothed(trials))
    for where in _gaining_branches(outline.tree_, 0, {}):
        inside = trials[matches(where, facts)]
        gain, error = _mean_gain(inside)
        if gain - error > LEAST_GAIN:
            for name in OWN_EFFECTS:
                usual = float(np.quantile(inside["facts"][:, FACT_NAMES.index(name)], 0.8, method="lower"))
                where = where | {name: (where.get(name, (None,))[0], usual)}
            yield where


def _least_gain(tree: Any, node: int) -> float:
    if tree.children_left[node] < 0:
        return float(tree.value[node].item())
    return min(_least_gain(tree, tree.children_left[node]), _least_gain(tree, tree.children_right[node]))


def _gaining_branches(tree: Any, node: int, where: Ranges) -> Iterator[Ranges]:
    """Leaves that gain alike stay together, since one alone has too few episodes to pass."""
    if _least_gain(tree, node) > max(LEAST_GAIN, tree.value[node].item() / 2):
        yield where
    elif tree.children_left[node] >= 0:
        name, threshold = FACT_NAMES[tree.feature[node]], round(float(tree.threshold[node]), 4)
        above, at_most = where.get(name, (None, None))
        yield from _gaining_branches(tree, tree.children_left[node], where | {name: (above, threshold)})
        yield from _gaining_branches(tree, tree.children_right[node], where | {name: (threshold, at_most)})
