"""95 % intervals from resampling whole episodes, since the decisions of one episode are far from independent."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2000
DRAWS_AT_ONCE = 1_000_000  # bounds the memory, whatever the number of episodes


class Estimate(NamedTuple):
    """A figure, its 95 % interval, and the two-sided p-value against zero. NaN throughout if there was no data."""

    mean: float
    low: float
    high: float
    p: float


def episode_mean(values: ArrayLike, seeds: ArrayLike) -> Estimate:
    """The mean of `values`, whose rows belong to the episodes `seeds`. NaN rows are left out.

    Calls with the same set of seeds share their resamples, so a paired difference is `episode_mean(a - b, seeds)`,
    and a subset keeps the resamples of the whole when its other rows are NaN.
    """
    values = np.asarray(values, dtype=float)
    known = ~np.isnan(values)
    episodes, episode = np.unique(np.asarray(seeds), return_inverse=True)
    sums = np.bincount(episode[known], values[known], len(episodes))
    counts = np.bincount(episode[known], minlength=len(episodes))
    return episode_ratio(sums, counts)


def episode_ratio(numerators: np.ndarray, denominators: np.ndarray) -> Estimate:
    """The ratio of two totals, each given as one term per episode."""
    totals = np.column_stack([numerators, denominators])
    with np.errstate(divide="ignore", invalid="ignore"):
        return summarise(np.divide(*totals.sum(axis=0)), np.divide(*resampled_totals(totals).T))


def resampled_totals(per_episode: np.ndarray) -> np.ndarray:
    """The column totals of an [episodes, columns] table in each resample, as [RESAMPLES, columns]."""
    episodes = len(per_episode)
    totals = np.zeros((RESAMPLES, per_episode.shape[1]))
    if episodes:
        random = np.random.default_rng(0)
        block = max(1, DRAWS_AT_ONCE // episodes)
        for start in range(0, RESAMPLES, block):
            drawn = random.integers(episodes, size=(min(block, RESAMPLES - start), episodes))
            times_drawn = np.array([np.bincount(row, minlength=episodes) for row in drawn], dtype=float)
            totals[start : start + block] = times_drawn @ per_episode
    return totals


def summarise(value: float, resampled: np.ndarray) -> Estimate:
    """An estimate from a figure and its resampled values. Resamples in which it is undefined are left out."""
    resampled = resampled[np.isfinite(resampled)]
    if not math.isfinite(value) or not len(resampled):
        return Estimate(math.nan, math.nan, math.nan, math.nan)
    low, high = np.percentile(resampled, [2.5, 97.5])
    p = min(1.0, 2 * min(np.mean(resampled <= 0), np.mean(resampled >= 0)))
    return Estimate(float(value), float(low), float(high), float(p))
