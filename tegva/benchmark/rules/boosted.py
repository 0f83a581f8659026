"""The gradient-boosted rules: the two that read the evidence, the action prior, and the margin rule."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from tegva.benchmark.decisions import Decisions
from tegva.benchmark.features.attack_features import ATTACK_COLUMNS
from tegva.benchmark.features.matrix import Features
from tegva.benchmark.features.paper_summary import SUMMARY_COLUMNS
from tegva.benchmark.rules.base import NO_EPISODES, FittedRule
from tegva.benchmark.rules.forest import Forest
from tegva.benchmark.rules.tree_fitting import fit_forest, merge_equal_rows
from tegva.benchmark.sample import Sample
from tegva.dataset.lookups import ACTION_FAMILY
from tegva.vocabulary import ATTACK_TOOLS, MODE_PRODUCTS, PUBLISHED, Family


class Boosting(NamedTuple):
    """The settings of a boosted rule that the paper's grid varies."""

    centred: bool  # whether it learns each cost minus its decision's mean cost
    learning_rate: float
    leaves: int


GRID = tuple(Boosting(*values) for values in product((False, True), (0.05, 0.1), (15, 63)))
PRIOR = Boosting(True, 0.05, 15)
# The settings that the paper's grid chose, by set and labels.
TABLE_7 = {
    ("natural", "belief"): Boosting(True, 0.05, 63),
    ("natural", "hindsight"): Boosting(True, 0.1, 63),
    ("stress", "belief"): Boosting(True, 0.05, 63),
    ("stress", "hindsight"): Boosting(True, 0.05, 15),
}


@dataclass(frozen=True, eq=False)
class TreeRule(FittedRule):
    """A rule of boosted trees. Its settings say which features it reads."""

    predicts_costs = True

    @abstractmethod
    def costs_on(self, sample: Sample) -> np.ndarray:
        """Return the costs of a sample of the rule's own build, from the features that the sample keeps."""

    def features_of(self, decisions: Decisions) -> Features:
        evidence, attacks = self.settings["reads_evidence"], self.settings.get("reads_attacks", False)
        departs, modes = "follow_up" in self.settings, self.settings.get("reads_modes", False)
        return decisions.features(self.scaler, evidence=evidence, attacks=attacks, departs=departs, modes=modes)

    def features_on(self, sample: Sample) -> Features:
        return sample.features if self.settings["reads_evidence"] else sample.action_features

    def with_margin(self, margin: float) -> Self:
        """Return a copy that gathers only if that is predicted to beat the best direct action by `margin`."""
        return replace(self, name="gbm_margin", settings={**self.settings, "margin": margin})

    @classmethod
    def width(cls, settings: Mapping[str, Any]) -> int:
        """Return the number of columns that a rule with these settings reads, apart from the `DEPARTURE_COLUMNS`."""
        evidence, columns = settings["reads_evidence"], len(PUBLISHED.action_columns)
        if evidence:
            columns += len(SUMMARY_COLUMNS)
        if settings.get("reads_attacks", False):
            columns += len(ATTACK_COLUMNS if evidence else ATTACK_TOOLS)
        if evidence and settings.get("reads_modes", False):
            columns += len(MODE_PRODUCTS[0])
        return columns


@dataclass(frozen=True, eq=False)
class BoostedRule(TreeRule):
    """Predicts each candidate's cost with boosted trees."""

    forest: Forest

    def costs(self, decisions: Decisions) -> np.ndarray:
        observes = ACTION_FAMILY[decisions.cand_lead] == Family.OBSERVE
        return self.forest.predict(self.features_of(decisions)) + self.settings["margin"] * observes

    def costs_on(self, sample: Sample) -> np.ndarray:
        return self.forest.predict(self.features_on(sample)) + self.settings["margin"] * sample.observe

    def arrays(self) -> dict[str, np.ndarray]:
        return self.forest.arrays()

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], **common: Any) -> Self:
        if not np.isfinite(common["settings"]["margin"]):
            raise ValueError("its margin is not a number")
        return cls(**common, forest=Forest.restore(arrays, cls.width(common["settings"])))


def paper_settings(train: Sample, labels: str) -> Boosting:
    """Return the settings that the paper's grid chose: its stress set's if any episode lacks a backup channel."""
    return TABLE_7["natural" if train.backup_available.all() else "stress", labels]


def fit_boosted(
    train: Sample, labels: str, boosting: Boosting | None = None, costs: np.ndarray | None = None
) -> BoostedRule:
    """Fit the boosted rule on the `belief` or `hindsight` labels.

    `boosting` replaces the paper's settings, and `costs` replaces the stored labels.
    """
    boosting = boosting or paper_settings(train, labels)
    costs = train.cost[labels] if costs is None else costs
    targets = train.menus.centred(costs) if boosting.centred else costs
    forest = fit_forest(train.features, targets, boosting.learning_rate, boosting.leaves)
    return _rule(f"gbm_{labels}_trained", train, boosting, forest, reads_evidence=True)


def fit_action_prior(train: Sample) -> BoostedRule:
    """Fit the boosted rule that sees only the action, and no evidence."""
    rows, targets, weights = merge_equal_rows(train.action, train.menus.centred(train.cost["belief"]))
    forest = fit_forest(train.action_features.take(rows), targets, PRIOR.learning_rate, PRIOR.leaves, weights)
    return _rule("action_prior", train, PRIOR, forest, reads_evidence=False)


def _rule(name: str, train: Sample, boosting: Boosting, forest: Forest, reads_evidence: bool) -> BoostedRule:
    settings = boosting._asdict() | {"reads_evidence": reads_evidence, "margin": 0.0}
    if train.has_attacks:
        settings["reads_attacks"] = True
    if train.has_modes:
        settings["reads_modes"] = True
    return BoostedRule(name, train.scaler, train.episodes, NO_EPISODES, settings, forest)


def tune_boosted(
    fit: Callable[[Boosting], TreeRule],
    grid: Sequence[Boosting],
    val: Sample,
    labels: str,
    notify: Callable[[str], None],
) -> TreeRule:
    """Fit every setting of a grid, and return the rule with the lowest validation regret under its own labels."""
    rules, regrets = [], []
    for number, boosting in enumerate(grid, 1):
        notify(f"Fitting the boosted rule on {labels} labels, grid setting {number} of {len(grid)}")
        rules.append(fit(boosting))
        regrets.append(val.mean_regret(rules[-1].costs_on(val), labels))
    best = rules[int(np.argmin(regrets))]
    tried = [boosting._asdict() | {"regret": regret} for boosting, regret in zip(grid, regrets, strict=True)]
    return replace(best, tuned_on=val.episodes, settings={**best.settings, "grid": tried})
