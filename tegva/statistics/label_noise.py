"""Measures how noisy each decision's labels are. `costs` is [candidates, replicates] throughout."""

import math
from itertools import combinations_with_replacement

import numpy as np

from tegva.dataset.menus import Menus
from tegva.statistics.choices import TOLERANCE, Choices

RESAMPLES = 400


def sample_deviation(costs: np.ndarray) -> np.ndarray:
    """Return each candidate's standard deviation with the divisor n - 1, or NaN for a single replicate."""
    return costs.std(axis=1, ddof=1) if costs.shape[1] > 1 else np.full(len(costs), np.nan)


def pair_variances(menus: Menus, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each decision's sums, over its pairs of candidates, of var(a - b) and of var(a) + var(b).

    Pairs that are equal in every replicate, or that do not vary, are left out. They would overstate the gain from
    common random numbers.
    """
    variances = sample_deviation(costs) ** 2
    paired, independent = np.zeros(len(menus)), np.zeros(len(menus))
    for distance in range(1, menus.sizes.max(initial=0)):
        first = np.flatnonzero(menus.decision[:-distance] == menus.decision[distance:])
        differences, summed = costs[first] - costs[first + distance], variances[first] + variances[first + distance]
        counted = (np.abs(differences).max(axis=1) > TOLERANCE) & (np.sqrt(summed) > TOLERANCE)
        decision = menus.decision[first[counted]]
        paired += np.bincount(decision, sample_deviation(differences[counted]) ** 2, len(menus))
        independent += np.bincount(decision, summed[counted], len(menus))
    return paired, independent


def runner_up_not_separated(choices: Choices, costs: np.ndarray) -> np.ndarray:
    """Return 1 where the paired 95 % t-interval of the runner-up's excess cost holds zero, else 0; NaN if none."""
    from scipy.special import stdtrit

    replicates = costs.shape[1]
    best, runner_up = choices.menus.first(choices.best), choices.cheapest(~choices.best)
    differences = costs[runner_up] - costs[best]
    margin = stdtrit(replicates - 1, 0.975) * sample_deviation(differences) / math.sqrt(replicates)
    return np.where((runner_up < 0) | np.isnan(margin), np.nan, differences.mean(axis=1) <= margin)


def instability(menus: Menus, actions: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the chances that resampling the replicates gives a disjoint best set, and flips gathering and acting."""
    if costs.shape[1] == 1:
        return np.full(len(menus), np.nan), np.full(len(menus), np.nan)
    weights, chances = _resamples(costs.shape[1])
    original = Choices(menus, actions, costs.mean(axis=1, keepdims=True))
    resampled = Choices(menus, actions, costs @ weights)
    return ~resampled.co_optimal(original.best) @ chances, np.abs(resampled.gather - original.gather) @ chances


def _resamples(replicates: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each resample's weights, as [replicates, resamples], and its probability.

    Four replicates have only 35 distinct resamples, so listing them is exact and cheaper than drawing the paper's 400.
    """
    if math.comb(2 * replicates - 1, replicates) > RESAMPLES:
        counts = np.random.default_rng(0).multinomial(replicates, [1 / replicates] * replicates, RESAMPLES)
        return counts.T / replicates, np.full(RESAMPLES, 1 / RESAMPLES)
    draws = combinations_with_replacement(range(replicates), replicates)
    counts = np.array([np.bincount(draw, minlength=replicates) for draw in draws])
    orders = np.array([math.factorial(replicates) / math.prod(map(math.factorial, row)) for row in counts])
    return counts.T / replicates, orders / orders.sum()
