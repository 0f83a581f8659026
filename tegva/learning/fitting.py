"""Fit departures from a policy to labelled trials, and keep those whose gain is clear.

A trial is one other move at one wake-up, with the facts there and what the move would gain. Half of the episodes
suggest rules and the other half judge them. Then the halves change places.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from tegva.learning.policy import Departure
from tegva.simulation.trials import FACT_NAMES, FLEETING, KINDS
from tegva.vocabulary import TOOLS

FEWEST_EPISODES = 15  # a rule needs this many to suggest it, and as many again to judge it
STANDARD_ERRORS = 2.0  # by which a rule's gain must exceed LEAST_GAIN
UNSEEN_TRIPS = 0.5  # a rule must still gain if the episodes that judge it had this many more trips
LEAST_GAIN = 0.05  # in cost points
MAX_DEPTH = 6
# Each pair is a tree's most leaves, and the fewest trials in a leaf. An added action's labels are noisy, so it gets the
# coarse tree: a fine one would split on the noise.
COARSE_OUTLINE, FINE_OUTLINE = (8, 2 * FEWEST_EPISODES), (12, FEWEST_EPISODES)
LARGEST_COUNTED = 25.0  # in cost points. Larger gains and losses of an omitted action are clipped to this
# A rule's own move changes these facts. They get an upper bound, or it would fire again in states that no trial saw.
OWN_EFFECTS = ("at_work", "completed", "planned")

Ranges = dict[str, tuple[float | None, float | None]]  # by fact: (above, at most), where None means no bound


def clear_departures(trials: np.ndarray, trip_cost: float) -> tuple[Departure, ...]:
    """Return the rules that clearly gain on episodes that had no part in suggesting them."""
    found = []
    for tool, kind in np.unique(trials[["tool", "kind"]]).tolist():
        own = trials[(trials["tool"] == tool) & (trials["kind"] == kind)]
        if KINDS[kind] == "drop":  # it was labelled as lasting, so its rule must not depend on passing facts
            own["facts"][:, FLEETING] = 0
        for half in (0, 1):
            suggesting, judging = own[own["seed"] % 2 == half], own[own["seed"] % 2 != half]
            for where in _promising(suggesting):
                inside = judging[matches(where, judging["facts"])]
                gain, error = _mean_gain(inside)
                # A few episodes may all miss a rare trip, which makes their standard error too small.
                unseen = UNSEEN_TRIPS * trip_cost / max(1, len(np.unique(inside["seed"])))
                if gain - max(STANDARD_ERRORS * error, unseen) > LEAST_GAIN:
                    found.append(Departure(move=KINDS[kind], tool=TOOLS[tool], where=where, gain=round(gain, 2)))
    return without_repeats(found)


def without_repeats(rules: list[Departure]) -> tuple[Departure, ...]:
    """Drop each rule that lies within another rule that gains at least as much.

    Where several rules apply, the one that gains most decides, so such a rule could never decide.
    """
    kept: list[Departure] = []
    for rule in rules:
        if not any(_covers(other, rule) for other in kept):
            kept = [*(other for other in kept if not _covers(rule, other)), rule]
    return tuple(kept)


def _covers(wide: Departure, narrow: Departure) -> bool:
    """Return whether `wide` makes the same move wherever `narrow` does, and gains at least as much."""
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
    """Return a mask of the rows of `facts` that lie in all the ranges."""
    rows = np.ones(len(facts), bool)
    for name, (above, at_most) in where.items():
        values = facts[:, FACT_NAMES.index(name)]
        rows &= values > np.float32(-np.inf if above is None else above)
        rows &= values <= np.float32(np.inf if at_most is None else at_most)
    return rows


def _mean_gain(trials: np.ndarray) -> tuple[float, float]:
    """Return the trials' mean gain, and its standard error over episodes. Too few episodes give (0, inf)."""
    episodes, episode = np.unique(trials["seed"], return_inverse=True)
    if len(episodes) < FEWEST_EPISODES:
        return 0.0, np.inf
    mean = float(trials["gain"].mean())
    residuals = np.bincount(episode, trials["gain"] - mean)
    return mean, float(np.sqrt((residuals**2).sum() * len(episodes) / (len(episodes) - 1)) / len(trials))


def _smoothed(trials: np.ndarray) -> np.ndarray:
    """Return the gains that the outline tree is fitted to. Losses are clipped, since only gains matter.

    An added action averts a trip only now and then, so boosting spreads that gain over similar trials. An omitted
    action saves the same effort each time, and boosting would only blur its rare trips into the safe cases.
    """
    facts, gains = trials["facts"], trials["gain"]
    if KINDS[trials["kind"][0]] != "add":
        return np.clip(gains, -LARGEST_COUNTED, LARGEST_COUNTED)
    booster = HistGradientBoostingRegressor(
        max_iter=40,
        max_depth=MAX_DEPTH,
        min_samples_leaf=40,
        l2_regularization=20,
        early_stopping=False,
        random_state=0,
    )
    return np.maximum(booster.fit(facts, gains).predict(facts), -1)


def _promising(trials: np.ndarray) -> Iterator[Ranges]:
    """Yield ranges of facts in which the move seems to gain. A small tree finds their outline."""
    if len(np.unique(trials["seed"][trials["gain"] > LEAST_GAIN])) < FEWEST_EPISODES / 3:
        return
    facts = trials["facts"]
    leaves, least = COARSE_OUTLINE if KINDS[trials["kind"][0]] == "add" else FINE_OUTLINE
    outline = DecisionTreeRegressor(
        max_depth=MAX_DEPTH, max_leaf_nodes=leaves, min_samples_leaf=least, random_state=0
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
    """Return the lowest gain of any leaf under a node."""
    if tree.children_left[node] < 0:
        return float(tree.value[node].item())
    return min(_least_gain(tree, tree.children_left[node]), _least_gain(tree, tree.children_right[node]))


def _gaining_branches(tree: Any, node: int, where: Ranges) -> Iterator[Ranges]:
    """Yield the ranges of the branches that gain. Similar leaves stay together, to have enough episodes."""
    if _least_gain(tree, node) > max(LEAST_GAIN, tree.value[node].item() / 2):
        yield where
    elif tree.children_left[node] >= 0:
        name, threshold = FACT_NAMES[tree.feature[node]], round(float(tree.threshold[node]), 4)
        above, at_most = where.get(name, (None, None))
        yield from _gaining_branches(tree, tree.children_left[node], where | {name: (above, threshold)})
        yield from _gaining_branches(tree, tree.children_right[node], where | {name: (threshold, at_most)})
