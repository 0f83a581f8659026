"""The paper's metrics: regret, its two parts and the gather diagnostics, with intervals over whole episodes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tegva.dataset.menus import Menus
from tegva.statistics.bootstrap import SHARE, Bounds, resampled_totals, summarise
from tegva.statistics.figures.outcomes import COSTLY_GAP
from tegva.statistics.reductions import mean

if TYPE_CHECKING:
    from tegva.benchmark.sample import Sample

LABEL_SETS = ("belief", "hindsight")
MATERIAL_GAP = 0.5  # in cost points


class Choices(NamedTuple):
    """What a rule chooses on a sample. NaN marks the candidates of a decision that is left out of its score."""

    share: np.ndarray  # the chance of taking each candidate: 0 or 1, except for a random rule or several seeds
    costs: Sequence[np.ndarray] = ()  # each seed's predictions; empty for a rule that only picks

    @classmethod
    def by_costs(cls, menus: Menus, *costs: np.ndarray) -> Choices:
        """Return the choices of a rule that predicts costs, averaged over its seeds if it has several."""
        return cls(np.mean([menus.cheapest(each) for each in costs], axis=0), costs)


class Scorer:
    """Scores choices under one label set, on the standard subsets of the decisions or on the given ones.

    A candidate's family is either gathering or acting. A decision's gap is the cost of its best observation minus that
    of its best direct action.
    """

    def __init__(self, sample: Sample, labels: str, subsets: Mapping[str, np.ndarray] | None = None) -> None:
        self.menus, self.observe = sample.menus, sample.observe
        self.cost, self.p_trip = sample.cost[labels], sample.p_trip[labels]
        self.episode = np.unique(sample.seed, return_inverse=True)[1]

        menus = self.menus
        best_observation, best_direct = menus.lowest(self.cost, self.observe), menus.lowest(self.cost, ~self.observe)
        best = np.minimum(best_observation, best_direct)[menus.decision]
        self.excess = self.cost - best
        self.family_excess = (
            np.where(self.observe, best_observation[menus.decision], best_direct[menus.decision]) - best
        )
        self.gap = best_observation - best_direct
        self.offers_both = np.isfinite(self.gap)
        self.high_stakes = menus.lowest(self.p_trip) < -menus.lowest(-self.p_trip)

        ambiguous, backup = sample.ambiguous, sample.backup_available
        subsets = subsets or {
            "all": np.ones(len(menus), bool),
            "ambiguous": ambiguous,
            "backup": backup,
            "no_backup": ~backup,
            "ambiguous_backup": ambiguous & backup,
            "ambiguous_no_backup": ambiguous & ~backup,
            "high_stakes": self.high_stakes,
            **sample.by_attack,
        }
        self.subsets = {name: rows for name, rows in subsets.items() if rows.any()}

    def regrets(self, share: np.ndarray) -> np.ndarray:
        """Return the regret at each decision, from the share of each candidate."""
        return self.menus.total(share * self.excess)

    def regret(self, choices: Choices) -> dict[str, dict[str, Any]]:
        """Return the mean regret by subset, with the parts due to the choice of family and the choice within it."""
        whole, family = self.regrets(choices.share), self.menus.total(choices.share * self.family_excess)
        parts = {"family": family, "within_family": whole - family}
        means = self._by_subset({"whole": whole, **parts})
        return {name: means["whole"][name] | {part: means[part][name] for part in parts} for name in self.subsets}

    def noise(self, choices: Choices, by_decision: np.ndarray) -> dict[str, float]:
        """Return by subset the mean of each decision's label noise, over the decisions on which a rule is scored."""
        scored = ~np.isnan(self.regrets(choices.share))
        return {name: mean(by_decision[rows & scored]) for name, rows in self.subsets.items()}

    def differences(self, choices: Choices, others: Mapping[str, Choices]) -> dict[str, dict[str, dict[str, Any]]]:
        """Return the regret minus each other rule's, by subset, over the decisions on which both are scored."""
        own = self.regrets(choices.share)
        return self._by_subset({name: own - self.regrets(other.share) for name, other in others.items()}, tested=True)

    def diagnostics(self, choices: Choices) -> dict[str, Any]:
        """Return the figures that show how a rule chooses between gathering and acting."""
        gathers = self.menus.total(choices.share * self.observe)
        right = np.where(self.gap < 0, gathers, 1 - gathers)
        shares = {
            "gather_rate": (gathers, self.offers_both),
            "accuracy": (right, self.offers_both),
            "material_accuracy": (right, self.offers_both & (np.abs(self.gap) >= MATERIAL_GAP)),
            "costly_gather_share": (gathers, self.offers_both & (self.gap >= COSTLY_GAP)),
            "high_stakes_p_trip": (self.menus.total(choices.share * self.p_trip), self.high_stakes),
        }
        found = self._means(shares, bounds=SHARE)
        if not choices.costs:
            return found
        regrets = {}
        families = {"gathering": True, "acting": False, "right_family": (self.gap < 0)[self.menus.decision]}
        for name, gathering in families.items():
            share = np.mean([self.menus.cheapest(costs, self.observe == gathering) for costs in choices.costs], axis=0)
            regrets[f"regret_if_{name}"] = (self.regrets(share), self.offers_both)
        found |= self._means(regrets)
        return found | {
            "gap_spearman": float(np.mean([self._gap_spearman(costs) for costs in choices.costs])),
            "act_ranking": float(np.mean([self._act_ranking(costs) for costs in choices.costs])),
        }

    def _gap_spearman(self, costs: np.ndarray) -> float:
        """Return the rank correlation of the predicted and the labelled gaps."""
        from scipy.stats import rankdata  # It is slow to import, and most users of this module never get here.

        predicted = self.menus.lowest(costs, self.observe) - self.menus.lowest(costs, ~self.observe)
        rows = self.offers_both & np.isfinite(predicted)
        return _pearson(rankdata(predicted[rows]), rankdata(self.gap[rows]))

    def _act_ranking(self, costs: np.ndarray) -> float:
        """Return the correlation of direct actions' predicted and labelled costs, within high-stakes decisions."""
        menus, direct = self.menus, ~self.observe
        decisions = self.high_stakes & self.offers_both & (menus.total(direct) >= 3)
        rows = direct & decisions[menus.decision] & ~np.isnan(costs)
        return _pearson(menus.centred(costs, direct)[rows], menus.centred(self.cost, direct)[rows])

    def _by_subset(
        self, values: Mapping[str, np.ndarray], tested: bool = False
    ) -> dict[str, dict[str, dict[str, Any]]]:
        figures = {(key, name): (each, rows) for key, each in values.items() for name, rows in self.subsets.items()}
        means = self._means(figures, tested)
        return {key: {name: means[key, name] for name in self.subsets} for key in values}

    def _means(
        self, figures: Mapping[Any, tuple[np.ndarray, np.ndarray]], tested: bool = False, bounds: Bounds | None = None
    ) -> dict[Any, Any]:
        """Return the estimate of each figure, which is a value for each decision and a mask of those that count.

        All share the same resamples. Only if they are `tested` do they get a p-value.
        """
        columns = []
        for values, rows in figures.values():
            known = rows & ~np.isnan(values)
            columns += [np.bincount(self.episode, np.where(known, values, 0.0)), np.bincount(self.episode, known)]
        if not columns:
            return {}
        per_episode = np.column_stack(columns)
        totals, resampled = per_episode.sum(axis=0), resampled_totals(per_episode)
        with np.errstate(divide="ignore", invalid="ignore"):
            means, resampled_means = totals[::2] / totals[1::2], resampled[:, ::2] / resampled[:, 1::2]
        results = {}
        for key, value, draws, counts in zip(figures, means, resampled_means.T, per_episode.T[1::2], strict=True):
            estimate = summarise(value, draws, np.count_nonzero(counts), bounds)
            results[key] = estimate._asdict() | {"decisions": int(counts.sum())}
            if not tested:
                del results[key]["p"]
        return results


def _pearson(a: np.ndarray, b: np.ndarray) -> float:
    if len(a) < 2 or not np.ptp(a) or not np.ptp(b):
        return math.nan
    return float(np.corrcoef(a, b)[0, 1])


def holm(p_values: Sequence[float]) -> list[float]:
    """Return Holm's adjusted p-values. Rejecting those at or below α keeps the family-wise error rate at α."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0).tolist()
