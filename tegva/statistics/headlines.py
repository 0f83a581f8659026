"""The headline figures of a set, with intervals. Each is a function of totals by episode, so it can be resampled."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from tegva.statistics.bootstrap import (
    SHARE,
    SHARE_DIFFERENCE,
    Bounds,
    Estimate,
    absolute_ratio,
    resampled_totals,
    summarise,
)
from tegva.statistics.figures.ambiguity import BINS, link_forecasts
from tegva.statistics.figures.outcomes import INQUIRIES, best_cost, high_stakes, tool_optimal, waiting_co_optimal
from tegva.statistics.pool import Pool

Key = TypeVar("Key")


class Terms(NamedTuple):
    """The rows that a figure is summed from, each with the seed of its episode.

    The figure is the sum of the absolute totals of all columns but the last, divided by the last total. With two
    columns that is a plain ratio, since no figure here is negative. The calibration error has a column for each bin.
    """

    seeds: np.ndarray
    columns: np.ndarray

    def per_episode(self, seeds: np.ndarray) -> np.ndarray:
        """Return the column totals of each of these sorted seeds. A seed without rows gets zeros."""
        totals, kept = np.zeros((len(seeds), self.columns.shape[1])), np.isin(self.seeds, seeds)
        np.add.at(totals, np.searchsorted(seeds, self.seeds[kept]), self.columns[kept])
        return totals


class Resampled(NamedTuple):
    """A figure, and its value in each resample of the episodes."""

    value: float
    draws: np.ndarray
    episodes: int  # how many contribute to the figure
    bounds: Bounds | None  # SHARE for a share

    def minus(self, other: "Resampled") -> Estimate:
        """Return the paired difference from a figure that was resampled on the same seeds."""
        # A setting often cannot affect a share at all, so a difference of exactly 0 keeps its interval of no width. But
        # if each share is 0 or 1, the episodes may only have been too few to show anything else.
        both_extreme = self.bounds and other is not self and self.value in self.bounds and other.value in self.bounds
        bounds = SHARE_DIFFERENCE if both_extreme else None
        return summarise(self.value - other.value, self.draws - other.draws, min(self.episodes, other.episodes), bounds)


class Headline(NamedTuple):
    """The definition of one headline figure."""

    label: str
    is_share: bool
    terms: Callable[[Pool], Terms]


def mean_terms(seeds: np.ndarray, values: np.ndarray) -> Terms:
    """Return the terms of the mean of `values`, leaving out NaN."""
    return Terms(seeds, np.column_stack([np.nan_to_num(values), ~np.isnan(values)]))


def _over(part: Callable[[Pool], Pool], values: Callable[[Pool], np.ndarray]) -> Callable[[Pool], Terms]:
    """Return a function that gives the terms of the mean of `values` over one `part` of a pool."""
    return lambda pool: mean_terms(part(pool).decisions["seed"], values(part(pool)))


def _of_all(values: Callable[[Pool], np.ndarray]) -> Callable[[Pool], Terms]:
    return _over(lambda pool: pool, values)


def _of_ambiguous(values: Callable[[Pool], np.ndarray]) -> Callable[[Pool], Terms]:
    return _over(lambda pool: pool.ambiguous, values)


def _trip_rate(pool: Pool) -> Terms:
    return mean_terms(pool.episodes["seed"], pool.episodes["trip_code"] > 0)


def _cost(pool: Pool) -> Terms:
    return mean_terms(pool.decisions["seed"][pool.menus.decision], pool.candidates["cost"])


def _variance_ratio(pool: Pool) -> Terms:
    decisions = pool.decisions
    return Terms(decisions["seed"], np.column_stack([decisions["paired_variance"], decisions["independent_variance"]]))


def _squared_error(pool: Pool) -> np.ndarray:
    p_link, is_link, _ = link_forecasts(pool)
    return (p_link - is_link) ** 2


def _calibration_error(pool: Pool) -> Terms:
    p_link, is_link, bins = link_forecasts(pool.ambiguous)
    errors = (p_link - is_link)[:, None] * (bins[:, None] == np.arange(BINS))
    return Terms(pool.ambiguous.decisions["seed"], np.column_stack([errors, np.ones(len(errors))]))


# The keys are those of `tegva.stats`.
HEADLINES = {
    "dev.episodes.trip_rate_under_behaviour": Headline("Episodes that trip", True, _trip_rate),
    "dev.J.mean": Headline("Mean cost of a candidate", False, _cost),
    "dev.decisions.high_stakes_share": Headline("High-stakes decisions", True, _of_all(high_stakes)),
    "dev.wait_co_optimal_share": Headline("Waiting is among the best", True, _of_all(waiting_co_optimal)),
    "dev.gather_optimal_share": Headline(
        "Gathering is best, hindsight", True, _of_all(lambda pool: pool.hindsight.gather)
    ),
    "dev.belief.value_of_gathering": Headline(
        "Value of gathering, belief", False, _of_all(lambda pool: pool.belief.value_of_gathering)
    ),
    "dev.runner_up_not_separated_share": Headline(
        "Runner-up not separated", True, _of_all(lambda pool: pool.decisions["not_separated"])
    ),
    "dev.belief.best_settled_share": Headline(
        "Best action is settled, belief", True, _of_all(lambda pool: pool.decisions["best_settled"])
    ),
    "dev.belief.gather_settled_share": Headline(
        "Gather or act is settled, belief", True, _of_all(lambda pool: pool.decisions["gather_settled"])
    ),
    "dev.crn_variance_ratio": Headline("Variance ratio of common random numbers", False, _variance_ratio),
    "dev.amb.decisions_share": Headline("Ambiguous decisions", True, _of_all(lambda pool: pool.decisions["ambiguous"])),
    "dev.amb.belief.gather_optimal_share": Headline(
        "Ambiguous: gathering is best, belief", True, _of_ambiguous(lambda pool: pool.belief.gather)
    ),
    "dev.amb.backup.belief.gather_optimal_share": Headline(
        "Ambiguous: the same, with a backup channel",
        True,
        _over(lambda pool: pool.ambiguous.with_backup, lambda pool: pool.belief.gather),
    ),
    "dev.amb.nobackup.belief.gather_optimal_share": Headline(
        "Ambiguous: the same, without one",
        True,
        _over(lambda pool: pool.ambiguous.without_backup, lambda pool: pool.belief.gather),
    ),
    "dev.amb.belief.value_of_gathering": Headline(
        "Ambiguous: value of gathering, belief", False, _of_ambiguous(lambda pool: pool.belief.value_of_gathering)
    ),
    "dev.amb.value_of_gathering": Headline(
        "Ambiguous: value of gathering, hindsight", False, _of_ambiguous(lambda pool: pool.hindsight.value_of_gathering)
    ),
    "dev.amb.belief_regret_of_hindsight_best.mean": Headline(
        "Ambiguous: belief regret of hindsight's best",
        False,
        _of_ambiguous(lambda pool: pool.belief.regret_of(pool.hindsight)),
    ),
    "dev.amb.twin_excluded_share": Headline(
        "Ambiguous: twin excluded", True, _of_ambiguous(lambda pool: pool.decisions["twin_excluded"])
    ),
    "dev.amb.brier": Headline("Posterior: Brier score", False, _of_ambiguous(_squared_error)),
    "dev.amb.ece": Headline("Posterior: calibration error", False, _calibration_error),
}
# A sweep reports these beside the headlines.
FURTHER_FIGURES = {
    "dev.amb.belief.best_cost": Headline(
        "Ambiguous: cost of the best candidate, belief", False, _of_ambiguous(best_cost)
    ),
    **{
        f"dev.amb.belief.{tool.name.lower()}_optimal_share": Headline(
            f"Ambiguous: {words} is best, belief", True, _of_ambiguous(partial(tool_optimal, tool=tool))
        )
        for tool, words in INQUIRIES.items()
    },
}


def resample(figures: Mapping[Key, Terms], seeds: np.ndarray, shares: Collection[Key]) -> dict[Key, Resampled]:
    """Return each figure over the episodes with these sorted seeds, and in each resample of those episodes.

    `shares` holds the keys of the figures that are shares.
    """
    tables = [terms.per_episode(seeds) for terms in figures.values()]
    pieces = np.hsplit(resampled_totals(np.hstack(tables)), np.cumsum([table.shape[1] for table in tables])[:-1])
    resampled = {}
    for key, table, piece in zip(figures, tables, pieces, strict=True):
        value, draws = absolute_ratio(table.sum(axis=0), piece)
        resampled[key] = Resampled(value, draws, int(np.count_nonzero(table[:, -1])), SHARE if key in shares else None)
    return resampled


def resample_headlines(pool: Pool, seeds: np.ndarray) -> dict[str, Resampled]:
    shares = [key for key, headline in HEADLINES.items() if headline.is_share]
    return resample({key: headline.terms(pool) for key, headline in HEADLINES.items()}, seeds, shares)


def headlines(pool: Pool, seeds: np.ndarray | None = None) -> dict[str, Estimate]:
    """Return the headline figures of a build's pool, or of its episodes with these sorted seeds."""
    seeds = np.sort(pool.episodes["seed"]) if seeds is None else seeds
    return {key: summarise(*figure) for key, figure in resample_headlines(pool, seeds).items()}
