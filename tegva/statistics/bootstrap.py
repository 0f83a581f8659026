"""95 % intervals from resampling whole episodes, since the decisions of one episode are far from independent."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtr, stdtrit

RESAMPLES = 2000
DRAWS_AT_ONCE = 1_000_000  # bounds the memory, whatever the number of episodes
FEWEST_EPISODES = 6  # five episodes all lie on one side of their median more than 5 % of the time
MANY_EPISODES = 30
TOO_FEW = f"A figure that rests on fewer than {FEWEST_EPISODES} episodes has no interval."
TAIL = 0.025

Bounds = tuple[float, float]  # the least and the greatest value that a figure can take
SHARE: Bounds = (0.0, 1.0)
SHARE_DIFFERENCE: Bounds = (-1.0, 1.0)


class Estimate(NamedTuple):
    """A figure, its 95 % interval, and the two-sided p-value against zero. NaN for what the data cannot give."""

    mean: float
    low: float
    high: float
    p: float


def episode_mean(values: ArrayLike, seeds: ArrayLike, bounds: Bounds | None = None) -> Estimate:
    """Return the mean of `values` with its interval. `seeds` names each row's episode, and NaN rows are left out.

    Calls with the same set of seeds share their resamples. So a paired difference is `episode_mean(a - b, seeds)`, and
    a subset keeps the resamples of the whole if its other rows are set to NaN.

    Give `bounds` for a share or a difference of shares; see `summarise`. The mean of booleans is always a share.
    """
    if np.asarray(values).dtype == bool:
        bounds = SHARE
    values = np.asarray(values, dtype=float)
    known = ~np.isnan(values)
    episodes, episode = np.unique(np.asarray(seeds), return_inverse=True)
    sums = np.bincount(episode[known], values[known], len(episodes))
    counts = np.bincount(episode[known], minlength=len(episodes))
    totals = np.column_stack([sums, counts])
    return _ratio(totals, resampled_totals(totals), bounds)


def column_means(columns: Sequence[tuple[np.ndarray, Bounds | None]]) -> list[Estimate]:
    """Return what `episode_mean` would for each column with its bounds, at the cost of one resampling for all.

    Each column has one value for each of the same episodes.
    """
    totals = np.column_stack([part for values, _ in columns for part in (np.nan_to_num(values), ~np.isnan(values))])
    pairs = (np.hsplit(each, len(columns)) for each in (totals, resampled_totals(totals)))
    return list(map(_ratio, *pairs, (bounds for _, bounds in columns)))


def _ratio(totals: np.ndarray, resampled: np.ndarray, bounds: Bounds | None) -> Estimate:
    """Return the estimate of a mean, from each episode's sum and count and from the resamples' totals of those."""
    with np.errstate(divide="ignore", invalid="ignore"):
        mean, means = np.divide(*totals.sum(axis=0)), np.divide(*resampled.T)
    return summarise(mean, means, np.count_nonzero(totals[:, 1]), bounds)


def resampled_totals(per_episode: np.ndarray) -> np.ndarray:
    """Return the column totals of an [episodes, columns] table in each resample, as [RESAMPLES, columns]."""
    episodes = len(per_episode)
    totals = np.zeros((RESAMPLES, per_episode.shape[1]))
    if episodes:
        random = np.random.default_rng(0)
        block = max(1, DRAWS_AT_ONCE // episodes)
        for start in range(0, RESAMPLES, block):
            drawn = random.integers(episodes, size=(min(block, RESAMPLES - start), episodes))
            drawn += episodes * np.arange(len(drawn))[:, None]  # so that one count serves all resamples
            times_drawn = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)
            totals[start : start + block] = times_drawn @ per_episode
    return totals


def absolute_ratio(totals: np.ndarray, resampled: np.ndarray) -> tuple[float, np.ndarray]:
    """Return a figure and its resampled values, from column totals and their resamples.

    The figure is the sum of the absolute totals of all columns but the last, divided by the last total. A calibration
    error has that form. Noise inflates a sum of absolute values, so its plain resamples could all lie above it. Each
    resampled value is therefore placed as far from the figure as its columns moved in total, which is an upper bound.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios, draws = totals[:-1] / totals[-1], resampled[:, :-1] / resampled[:, -1:]
        value, moves = float(np.abs(ratios).sum()), draws - ratios
        if len(ratios) == 1:
            return value, np.abs(draws[:, 0])
        return value, np.maximum(value + np.copysign(np.abs(moves).sum(axis=1), moves @ np.sign(ratios)), 0)


def summarise(
    value: float, resampled: np.ndarray, episodes: int | np.integer, bounds: Bounds | None = None
) -> Estimate:
    """Return the estimate of a figure, from its value, its resampled values and the number of episodes behind it.

    Resamples in which the figure is undefined are left out. Resampling shows no spread if all episodes agree, as when
    none of them trips. A figure that has `bounds` then gets an exact binomial interval, and not a point.
    """
    resampled = resampled[np.isfinite(resampled)]
    if not math.isfinite(value) or not len(resampled) or episodes < FEWEST_EPISODES:
        return Estimate(float(value) if math.isfinite(value) else math.nan, math.nan, math.nan, math.nan)
    # The data count as one more resample, so that no p-value is 0.
    beyond = min(0.5, (1 + min(np.sum(resampled <= 0), np.sum(resampled >= 0))) / (1 + len(resampled)))
    tail = TAIL
    if episodes < MANY_EPISODES:  # plain percentiles are too narrow, so widen them as Student's t widens a normal
        stretch = math.sqrt(episodes / (episodes - 1))
        tail = ndtr(stretch * stdtrit(episodes - 1, tail))
        beyond = stdtr(episodes - 1, ndtri(beyond) / stretch)
    low, high = np.quantile(resampled, [tail, 1 - tail])
    if bounds and low == high:
        # This is the greatest share of other episodes that so many draws could all have missed (Clopper and Pearson).
        unseen = 1 - TAIL ** (1 / episodes)
        low, high = (value + unseen * (bound - value) for bound in bounds)
    return Estimate(float(value), float(min(low, value)), float(max(high, value)), float(2 * beyond))
