"""The boosted rule of a build that offers `follow_up`. It learns what it costs to depart from the follow-up's move."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tegva.benchmark.decisions import Decisions
from tegva.benchmark.features.departures import DEPARTURE_COLUMNS
from tegva.benchmark.rules.boosted import BoostedRule, Boosting
from tegva.benchmark.rules.margins import HOW_TO_OFFER, best_margin, with_margin
from tegva.benchmark.rules.tree_fitting import fit_forest
from tegva.benchmark.sample import Sample
from tegva.errors import InputError
from tegva.vocabulary.candidates import FOLLOW_UP

DEPARTING = Boosting(True, 0.05, 15)


@dataclass(frozen=True, eq=False)
class DepartingRule(BoostedRule):
    """Makes the follow-up's move unless it predicts that another candidate saves more than its margin."""

    def costs(self, decisions: Decisions) -> np.ndarray:
        follows = decisions.cand_action == FOLLOW_UP
        if np.count_nonzero(follows) != len(decisions):
            raise InputError(
                f"{self.name} departs from the candidate follow_up, which these decisions lack. "
                f"Use a build or a recipe with {HOW_TO_OFFER}."
            )
        costs = np.where(follows, 0.0, super().costs(decisions))
        return with_margin(costs, decisions.cand_action, self.settings["departure_margin"])

    def costs_on(self, sample: Sample) -> np.ndarray:
        costs = np.where(sample.action == FOLLOW_UP, 0.0, super().costs_on(sample))
        return with_margin(costs, sample.action, self.settings["departure_margin"])

    @classmethod
    def width(cls, settings: Mapping[str, Any]) -> int:
        if not 0 <= settings["departure_margin"] < np.inf:
            raise ValueError("its margin is not a number of points")
        return super().width(settings) + len(DEPARTURE_COLUMNS) * settings["reads_evidence"]


def fit_departing(
    train: Sample, val: Sample, name: str, costs: np.ndarray, boosting: Boosting, reads_evidence: bool = True
) -> DepartingRule:
    """Fit trees to each candidate's cost minus that of `follow_up`, and choose the margin on `val`."""
    departs = train.action != FOLLOW_UP
    features = train.features if reads_evidence else train.action_features
    targets = train.beside_follow_up(costs)
    forest = fit_forest(features.take(departs), targets[departs], boosting.learning_rate, boosting.leaves)
    settings = boosting._asdict() | {"reads_evidence": reads_evidence, "reads_attacks": train.has_attacks}
    settings |= {"reads_modes": train.has_modes}
    settings |= {"margin": 0.0, "follow_up": train.follow_up, "departure_margin": 0.0}
    rule = DepartingRule(name, train.scaler, train.episodes, val.episodes, settings, forest)
    margin = best_margin(val, rule.costs_on(val))
    return replace(rule, settings=settings | {"departure_margin": margin})
