"""The boosted rule of a build that offers `follow_up`. It learns what it costs to depart from the follow-up's move.

A good follow-up leaves little to gain, and a rule that is asked at every wake-up finds each of its own errors. So each
tool has small trees of its own, and the rule believes a tool's savings only if they held on episodes that it left out.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from tegva.benchmark.decisions import Decisions
from tegva.benchmark.features.departures import DEPARTURE_COLUMNS
from tegva.benchmark.features.matrix import Features
from tegva.benchmark.features.paper_summary import SUMMARY_COLUMNS
from tegva.benchmark.rules.boosted import Boosting, TreeRule
from tegva.benchmark.rules.forest import TREES, Forest
from tegva.benchmark.rules.margins import HOW_TO_OFFER, best_margin, surely_saves, up_to_first_departure, with_margin
from tegva.benchmark.rules.tree_fitting import fit_forest
from tegva.benchmark.sample import Sample
from tegva.dataset.lookups import ACTION_FAMILY
from tegva.errors import InputError
from tegva.vocabulary import ACTIONS, PUBLISHED, TOOL_ROWS, TOOLS, Family
from tegva.vocabulary.candidates import FOLLOW_UP, NOTHING, WHOLE_MOVES

DEPARTING = Boosting(True, 0.1, 16)
DEPARTING_GRID = tuple(Boosting(True, rate, leaves) for rate in (0.05, 0.1) for leaves in (8, 16, 32))
FOLDS = 3  # A tool's forest is the mean of this many, each fitted without one share of the episodes.
# A trip moves a label by 100 points, so the penalty is strong: it halves the value of a leaf of 100 rows.
TREE_OPTIONS: dict[str, Any] = {
    "max_iter": TREES // FOLDS,
    "max_features": 0.3,
    "max_bins": 63,
    "l2_regularization": 100,
}
# Of the paper's summary, the trees read these and what it says of the candidate's target. The rest only adds noise.
READ_SUMMARY = ("alerts", "since_first_alert", "stale_share@", "deviation_alerts@", "operator_says@")
UNREAD_SUMMARY = frozenset(
    column
    for column, name in enumerate(SUMMARY_COLUMNS, len(PUBLISHED.action_columns))
    if not (name.startswith(READ_SUMMARY) or name.endswith("@target"))
)
# Each kind of candidate but `follow_up` has a forest. A tool with an argument is a kind for each value, since cutting
# production and restoring it have opposite effects.
_KIND_NAMES = [action.name if TOOL_ROWS[action.tool].argument else TOOLS[action.tool] for action in ACTIONS]
KINDS = (*dict.fromkeys(_KIND_NAMES), *WHOLE_MOVES.values())
KIND_OF_ACTION = np.array([KINDS.index(name) for name in _KIND_NAMES])


@dataclass(frozen=True, eq=False)
class DepartingRule(TreeRule):
    """Makes the follow-up's move unless it predicts that another candidate saves more than its margin.

    Its settings name the `follow_up`, the `departure_margin`, and under `departs_by` the tools whose savings count.
    """

    forests: Mapping[str, Forest]  # by the names in KINDS

    def costs(self, decisions: Decisions) -> np.ndarray:
        return self._costs(decisions, self.forests)

    def choose(self, decisions: Decisions) -> np.ndarray:
        # No other tool can be chosen, so its trees need not run.
        return decisions.cand_action[decisions.menus.cheapest(self._costs(decisions, self.settings["departs_by"])) == 1]

    def costs_on(self, sample: Sample) -> np.ndarray:
        return self._predict(self.features_on(sample), sample.action, sample.lead, self.forests)

    def _costs(self, decisions: Decisions, kinds: Collection[str]) -> np.ndarray:
        if np.count_nonzero(decisions.cand_action == FOLLOW_UP) != len(decisions):
            raise InputError(
                f"{self.name} departs from the candidate follow_up, which these decisions lack. "
                f"Use a build or a recipe with {HOW_TO_OFFER}."
            )
        return self._predict(self.features_of(decisions), decisions.cand_action, decisions.cand_lead, kinds)

    def _predict(self, features: Features, codes: np.ndarray, leads: np.ndarray, kinds: Collection[str]) -> np.ndarray:
        """Return each candidate's cost beside `follow_up`, with the margins. It is 0 for kinds other than these."""
        costs, kind = np.zeros(len(codes)), _kinds_of(codes, leads)
        for name in kinds:
            rows = kind == KINDS.index(name)
            least = -np.inf if name in self.settings["departs_by"] else 0.0
            costs[rows] = np.maximum(self.forests[name].predict(features.take(rows)), least)
        costs += self.settings["margin"] * ((ACTION_FAMILY[leads] == Family.OBSERVE) & (codes != FOLLOW_UP))
        return with_margin(costs, codes, self.settings["departure_margin"])

    def arrays(self) -> dict[str, np.ndarray]:
        return {f"{kind}.{key}": values for kind, each in self.forests.items() for key, values in each.arrays().items()}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], **common: Any) -> Self:
        settings = common["settings"]
        width = cls.width(settings) + len(DEPARTURE_COLUMNS) * settings["reads_evidence"]
        forests = {kind: Forest.restore(arrays, width, f"{kind}.") for kind in KINDS if f"{kind}.nodes" in arrays}
        margins = np.array([settings["margin"], settings["departure_margin"]], float)
        if not (np.isfinite(margins).all() and margins.min() >= 0 and forests.keys() >= set(settings["departs_by"])):
            raise ValueError("its margins or its tools are malformed")
        return cls(**common, forests=forests)


def _kinds_of(codes: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """Return each candidate's index in KINDS."""
    return np.where(codes >= NOTHING, KINDS.index("nothing") + codes - NOTHING, KIND_OF_ACTION[leads])


def fit_departing(
    train: Sample, val: Sample, name: str, costs: np.ndarray, boosting: Boosting, reads_evidence: bool = True
) -> DepartingRule:
    """Fit trees to each candidate's cost minus that of `follow_up`, and choose the margin on `val`.

    The trusted tools are then fitted again, on only the decisions that this rule would meet. Where it has let a
    departure pass on good evidence, it must not take it at one of the many later wake-ups, when that has expired.
    """
    features = train.features if reads_evidence else train.action_features
    unread = UNREAD_SUMMARY if reads_evidence else ()
    fit = partial(_fit_in_folds, train, features, train.beside_follow_up(costs), boosting, unread)
    kind, forests, departs_by = _kinds_of(train.action, train.lead), {}, []
    trusted = np.zeros(len(costs))  # the trusted tools' predictions, each by the trees that left its episode out
    for code in np.unique(kind[train.action != FOLLOW_UP]):
        forests[KINDS[code]], held_out = fit(kind == code)
        if surely_saves(train, held_out, costs):
            departs_by.append(KINDS[code])
            trusted += held_out
    settings = boosting._asdict() | {"reads_evidence": reads_evidence, "reads_attacks": train.has_attacks}
    settings |= {"reads_modes": train.has_modes, "margin": 0.0}
    settings |= {"follow_up": train.follow_up, "departs_by": departs_by, "departure_margin": 0.0}
    rule = DepartingRule(name, train.scaler, train.episodes, val.episodes, settings, forests)

    met, _ = up_to_first_departure(train, trusted, best_margin(val, rule.costs_on(val)))
    rows_met = {each: met & (kind == KINDS.index(each)) for each in departs_by}
    rule = replace(rule, forests=forests | {each: fit(rows)[0] for each, rows in rows_met.items() if rows.any()})
    return replace(rule, settings=settings | {"departure_margin": best_margin(val, rule.costs_on(val))})


def _fit_in_folds(
    train: Sample,
    features: Features,
    targets: np.ndarray,
    boosting: Boosting,
    unread: Collection[int],
    rows: np.ndarray,
) -> tuple[Forest, np.ndarray]:
    """Return the mean of the folds' forests for a mask of candidates, and their predictions for the folds left out."""
    fold = np.searchsorted(train.episodes, train.seed)[train.menus.decision] % FOLDS
    _, rate, leaves = boosting
    members, held_out = [], np.zeros(len(targets))
    for number in range(FOLDS):
        seen, unseen = rows & (fold != number), rows & (fold == number)
        if seen.any():
            members.append(fit_forest(features.take(seen), targets[seen], rate, leaves, unread=unread, **TREE_OPTIONS))
            held_out[unseen] = members[-1].predict(features.take(unseen))
    return Forest.mean_of(members), held_out
