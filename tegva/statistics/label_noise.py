"""Measures how noisy each decision's labels are, and what that noise leaves open."""

import math
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from tegva.dataset.labels import candidate_leads, posterior_means, rollout_cost
from tegva.dataset.menus import Menus
from tegva.dataset.replicates import block_means, block_sizes, decision_rows, standard_error
from tegva.dataset.schema import SAMPLED_WORLD
from tegva.recipe import Recipe
from tegva.statistics.choices import TOLERANCE, Choices
from tegva.store.parts import Tables

RESAMPLES = 400
SETTLING_ERRORS = 2  # a difference is beyond the errors if it is at least this many of its standard errors


def sample_deviation(costs: np.ndarray) -> np.ndarray:
    """Return the standard deviation of each row of replicates with the divisor n - 1, or NaN for a single one."""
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


class NoisyLabels:
    """One set of labels, as each candidate's mean cost in each block of replicates. See `replicates.block_sizes`.

    Its methods return a value for each decision, which is NaN if there is only one replicate.
    """

    def __init__(self, menus: Menus, actions: np.ndarray, means: np.ndarray, sizes: np.ndarray) -> None:
        self.menus, self.actions, self.means, self.sizes = menus, actions, means, sizes
        self.choices = Choices(menus, actions, np.average(means, axis=1, weights=sizes))
        self.best = menus.first(self.choices.best)

    def runner_up_not_separated(self) -> np.ndarray:
        """Return 1 where the paired 95 % t-interval of the runner-up's excess cost holds zero, else 0; NaN if none."""
        runner_up = self.choices.cheapest(~self.choices.best)
        excess, error = self.difference(runner_up, self.best)
        margin = _t_margin(error, len(self.sizes))
        return np.where((runner_up < 0) | np.isnan(margin), np.nan, excess <= margin)

    def difference(self, rows: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how much more the candidates in `rows` cost than those in `others`, and the error of that."""
        costs = self.choices.costs
        return costs[rows] - costs[others], standard_error(self.means[rows] - self.means[others], self.sizes)

    def rivals(self) -> np.ndarray:
        """Return a mask of the candidates that are within the errors of their decision's best.

        One that costs the same in every replicate is a tie, and no rival.
        """
        return _within_errors(*self.difference(np.arange(len(self.means)), self.best[self.menus.decision]))

    def best_is_settled(self) -> np.ndarray:
        """Return 1 where the best candidate has no rival, else 0."""
        return self._unless_single(~self.menus.any(self.rivals()))

    def gathering_is_settled(self) -> np.ndarray:
        """Return 1 where the best candidate has no rival of the other kind, else 0; NaN unless both are offered."""
        observe = self.choices.observe
        opposed = self.rivals() & (observe != observe[self.best][self.menus.decision])
        return self._unless_single(np.where(np.isnan(self.choices.gap), np.nan, ~self.menus.any(opposed)))

    def instability(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the chances that resampling the blocks gives a disjoint best set, and flips gathering and acting."""
        resampled, chances = self._resampled
        disjoint = ~resampled.co_optimal(self.choices.best[:, None]) @ chances
        flip = np.abs(resampled.gather - self.choices.gather[:, None]) @ chances
        return self._unless_single(disjoint), self._unless_single(flip)

    def optimism(self) -> np.ndarray:
        """Return an estimate of how far the lowest label lies below the lowest expected cost.

        The lowest of several noisy labels is too low, and that adds to the regret of every rule. The estimate is how
        far another candidate falls below the best when the blocks are resampled. Gaps of less than one standard error
        are closed first. They may be noise themselves, and a plain bootstrap finds only a third of the effect.
        """
        resampled, chances = self._resampled
        best = self.best[self.menus.decision]
        gaps, errors = self.difference(np.arange(len(best)), best)
        excess = resampled.costs - resampled.costs[best] - np.where(gaps < errors, gaps, 0.0)[:, None]
        return self._unless_single(np.abs(self.menus.lowest(excess)) @ chances)

    @cached_property
    def _resampled(self) -> tuple[Choices, np.ndarray]:
        """The choices in each resample of the blocks, and the resamples' probabilities."""
        weights, chances = _resamples(len(self.sizes))
        costs = self.choices.costs[:, None]
        deviations = (self.means - costs) * (self.sizes / self.sizes.mean())
        return Choices(self.menus, self.actions, costs + deviations @ weights), chances

    def _unless_single(self, values: np.ndarray) -> np.ndarray:
        return np.where(len(self.sizes) > 1, values, np.nan)


def noisy_labels(tables: Tables, replicates: int, recipe: Recipe) -> dict[str, NoisyLabels]:
    """Return the `hindsight` and the `belief` labels of decisions that all have this many replicates."""
    grid, sizes = tables["rollouts"].reshape(-1, replicates), block_sizes(replicates, recipe.labels.stratified)
    means = block_means(rollout_cost(grid, recipe.costs), sizes)
    by_labels = {
        "hindsight": means[grid["world"][:, 0] == SAMPLED_WORLD],
        "belief": posterior_means(tables, grid[:, 0], means)[0],
    }
    menus, actions = Menus(decision_rows(tables["decisions"], tables["candidates"])), candidate_leads(tables)
    return {name: NoisyLabels(menus, actions, each, sizes) for name, each in by_labels.items()}


def mean_with_interval(costs: np.ndarray, recipe: Recipe) -> dict[str, float]:
    """Return the `mean` of a cost in each replicate, and the `low` and `high` ends of its 95 % t-interval."""
    sizes = block_sizes(len(costs), recipe.labels.stratified)
    margin = float(_t_margin(standard_error(block_means(costs, sizes), sizes), len(sizes)))
    return {"mean": float(costs.mean()), "low": float(costs.mean()) - margin, "high": float(costs.mean()) + margin}


def _t_margin(errors: np.ndarray, blocks: int) -> np.ndarray:
    """Return half the width of the 95 % t-interval, for standard errors from this many blocks of replicates."""
    from scipy.special import stdtrit

    return stdtrit(blocks - 1, 0.975) * errors


def _within_errors(differences: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return (errors > TOLERANCE) & (np.abs(differences) < SETTLING_ERRORS * errors)


def _resamples(blocks: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each resample's weights, as [blocks, resamples], and its probability.

    Four blocks have only 35 distinct resamples, so listing them is exact and cheaper than drawing the paper's 400.
    """
    if math.comb(2 * blocks - 1, blocks) > RESAMPLES:
        counts = np.random.default_rng(0).multinomial(blocks, [1 / blocks] * blocks, RESAMPLES)
        return counts.T / blocks, np.full(RESAMPLES, 1 / RESAMPLES)
    draws = combinations_with_replacement(range(blocks), blocks)
    counts = np.array([np.bincount(draw, minlength=blocks) for draw in draws])
    orders = np.array([math.factorial(blocks) / math.prod(map(math.factorial, row)) for row in counts])
    return counts.T / blocks, orders / orders.sum()
