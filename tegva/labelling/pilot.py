"""Chooses how many replicates each decision gets under `labels.precision`.

The choice comes from a few probes, which are rolled out and then thrown away. A label's own rollouts have no say in it.
If they had, a decision would stop early just when its rare trips had not shown up, and its label would be too low.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tegva.dataset.labels import label_weights, rollout_cost
from tegva.dataset.replicates import ordered_sum
from tegva.jit.elementary import portable_log
from tegva.labelling.futures import Future
from tegva.labelling.snapshot import DecisionPoint
from tegva.recipe import Recipe

# Rolls out decision points on the futures listed for each, and returns for each its rollouts by world, candidate and
# future.
RollOut = Callable[[Sequence[DecisionPoint], Sequence[Sequence[Future]]], list[np.ndarray]]

# How slow the tools are in each probe, in standard deviations. Every decision gets the slow probes. If the plant
# survives even those, and they ask for no more replicates, it needs no others.
SLOW_PROBES, FURTHER_PROBES = (2.3, 1.5), (0.0, -1.0)
# The variance of one replicate's differences is predicted from two variances over the probes: that of the differences,
# and that of the costs themselves. Where the costs vary, some duration decides a trip, and there the candidates' small
# delays tell, even if no probe has hit that duration. These constants were fitted on stress decisions.
DIFFERENCE_WEIGHT, COST_WEIGHT = 0.75, 0.06
UNSEEN_TRIPS = 3e-5  # the variance that trips add where no probe has one, as a share of the squared cost of a trip
STRATIFIED_RATE = 1.4  # the variance of a mean falls with this power of the number of stratified replicates
LEAST_TRIP_CHANCE = 0.02  # a probe's trip counts if its worlds have at least this weight


def replicates_needed(recipe: Recipe, points: Sequence[DecisionPoint], roll_out: RollOut) -> list[int]:
    """Return the number of replicates for each decision point."""
    if not recipe.labels.wanted_error:
        return [recipe.replicates] * len(points)
    probes = roll_out(points, [_probes(point, SLOW_PROBES, 0) for point in points])
    counts = [_count(recipe, point, rollouts) for point, rollouts in zip(points, probes, strict=True)]
    unclear = [
        index
        for index, point in enumerate(points)
        if counts[index] > recipe.replicates
        or _believed(point, probes[index]["trip_code"] > 0).max() >= LEAST_TRIP_CHANCE
    ]
    futures = [_probes(points[index], FURTHER_PROBES, len(SLOW_PROBES)) for index in unclear]
    for index, further in zip(unclear, roll_out([points[index] for index in unclear], futures), strict=True):
        counts[index] = _count(recipe, points[index], np.concatenate([probes[index], further], axis=-1))
    return counts


def _probes(point: DecisionPoint, slownesses: Sequence[float], first: int) -> list[Future]:
    return [point.futures.probe(number, slowness) for number, slowness in enumerate(slownesses, first)]


def _count(recipe: Recipe, point: DecisionPoint, probes: np.ndarray) -> int:
    """Return the replicates that these probes ask for. They double, since stratified ones are then spread evenly."""
    costs = _believed(point, rollout_cost(probes, recipe.costs))
    differences = costs - ordered_sum(costs.T) / len(costs)
    variance = DIFFERENCE_WEIGHT * _mean_variance(differences) + COST_WEIGHT * _mean_variance(costs)
    variance += UNSEEN_TRIPS * recipe.costs.trip * recipe.costs.trip
    rate, count = STRATIFIED_RATE if recipe.labels.stratified else 1.0, recipe.replicates
    wanted = 2 * portable_log(recipe.labels.wanted_error or 0.0)
    while count < recipe.most_replicates and portable_log(variance) - rate * portable_log(float(count)) > wanted:
        count *= 2
    return min(count, recipe.most_replicates)


def _believed(point: DecisionPoint, by_world: np.ndarray) -> np.ndarray:
    """Return the mean over the first axis, with the weights that a belief label gives the worlds."""
    weights = label_weights(point.worlds)[0, point.worlds["reached"]]
    return ordered_sum(np.moveaxis(by_world, 0, -1) * weights)


def _mean_variance(values: np.ndarray) -> float:
    """Return the mean over the candidates of the variance over the probes."""
    candidates, probes = values.shape
    deviations = values - ordered_sum(values)[:, None] / probes
    return float(ordered_sum((deviations * deviations).ravel())) / (candidates * (probes - 1))
