"""The paper's belief-threshold rule: trace a held group's link until one cause is likely enough, then repair.

A sensor group is held when at least two stale alerts cover half of its channels. Otherwise the rule follows act_first.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from tegva.benchmark.decisions import PLAYBOOK_ARRAYS, Decisions
from tegva.benchmark.features.matrix import Features
from tegva.benchmark.features.paper_summary import (
    GROUP_COLUMNS,
    LINK_COLUMNS,
    SUMMARY_COLUMNS,
    TARGET_GROUP,
    TARGET_LINK,
)
from tegva.benchmark.rules.base import NO_EPISODES, FittedRule, Playbook
from tegva.benchmark.sample import Sample
from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.dataset.menus import Menus
from tegva.vocabulary import GROUPS, LINKS, WAIT, Status, Tool

THRESHOLDS = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99)
FOLDS = 5
COLUMN = {name: index for index, name in enumerate(SUMMARY_COLUMNS)}
CLUES = 18  # inputs of the logistic model


class HeldGroups:
    """Each decision's held sensor group, if it has one, and the candidates that the rule may take for it."""

    def __init__(self, menus: Menus, action: np.ndarray, summary: Features, playbook_costs: np.ndarray) -> None:
        self.menus, self._playbook_costs = menus, playbook_costs
        self._summary = summary.take(menus.starts).dense()  # one row for each decision
        share = self._by_group("stale_share")
        held = (self._by_group("stale_alerts") >= 2) & (share >= 0.5)
        self.held, self._group = held.any(axis=1), np.argmax(held * share, axis=1)

        tool, target = ACTION_TOOL[action], ACTION_TARGET[action]
        group = self._group[menus.decision]
        ours = (TARGET_GROUP[target] == group) & (TARGET_LINK[target] == group)  # its sensor link or its module
        status = summary.column(COLUMN["latest_status@target"])
        untried = ours & (np.isnan(status) | (status == Status.REJECTED))
        trace = ours & (tool == Tool.TRACE_LINK)
        pending = (status == Status.ACCEPTED) | (status == Status.RUNNING)
        self._repairs_done = [
            menus.total(ours & (tool == each) & (status == Status.SUCCEEDED))
            for each in (Tool.REPAIR_LINK, Tool.REPLACE_IO_MODULE)
        ]
        self._can_trace, self._tracing = menus.total(trace) > 0, menus.total(trace & pending) > 0

        # The rule takes the first candidate of one of these masks. Candidates are ordered by tool, so waiting is last.
        self._wait = action == WAIT
        self._trace = trace
        self._mend_link = self._wait | (untried & np.isin(tool, (Tool.SWITCH_TO_BACKUP, Tool.REPAIR_LINK)))
        self._mend_module = self._wait | (untried & (tool == Tool.REPLACE_IO_MODULE))

    @classmethod
    def of(cls, sample: Sample) -> HeldGroups:
        """Return the held groups of a sample's decisions."""
        playbook = sample.menus.preferring(sample.array(PLAYBOOK_ARRAYS["act_first"]))
        return cls(sample.menus, sample.lead, sample.summary_blocks, playbook)

    def _by_group(self, column: str, places: tuple[str, ...] = GROUPS) -> np.ndarray:
        """Return [decisions, groups] of a summary column. With `places=LINKS`, it is of each group's sensor link."""
        return self._summary[:, [COLUMN[f"{column}@{place}"] for place in places[: len(GROUPS)]]]

    def gathers(self, p_link: np.ndarray, threshold: float) -> np.ndarray:
        """Return whether the rule traces at each decision, given the probability of a link fault."""
        return (np.maximum(p_link, 1 - p_link) < threshold) & self._can_trace & ~self._tracing

    def applies(self, p_link: np.ndarray) -> np.ndarray:
        """Return whether each decision has a held group and a known probability of a link fault."""
        return self.held & ~np.isnan(p_link)

    def costs(self, p_link: np.ndarray, threshold: float) -> np.ndarray:
        """Return costs that mark the rule's choice at each decision."""
        row = self.menus.decision
        cases = [self.gathers(p_link, threshold)[row], self._tracing[row], p_link[row] >= 0.5]
        wanted = np.select(cases, [self._trace, self._wait, self._mend_link], self._mend_module)
        return np.where(self.applies(p_link)[row], self.menus.taking(wanted), self._playbook_costs)

    def clues(self) -> np.ndarray:
        """Return [decisions, CLUES]: the evidence about the held group, as inputs of the logistic model."""
        rows = np.arange(len(self.menus))
        at = {name: self._by_group(name)[rows, self._group] for name in GROUP_COLUMNS}
        at |= {name: self._by_group(name, LINKS)[rows, self._group] for name in LINK_COLUMNS}
        columns = [
            at["loss_reports"] > 0,
            at["loss_reports"],
            at["report_backup"] == 1,
            at["trace_healthy"] == 1,
            at["trace_healthy"] == 0,
            at["trace_backup"] == 1,
            at["stale_share"],
            at["stale_alerts"],
            at["alert_score"],
            at["frac_unchanged"],
            ~np.isnan(at["field_gap"]),
            at["field_gap"],
            self._summary[:, COLUMN["since_first_alert"]] / 600,
            self._summary[:, COLUMN["operator_says@link_fault"]],
            self._summary[:, COLUMN["operator_says@io_module_fault"]],
            *self._repairs_done,
            np.ones(len(rows)),
        ]
        return np.nan_to_num(np.column_stack(columns).astype(float))


@dataclass(frozen=True, eq=False)
class ThresholdRule(FittedRule):
    """The belief-threshold rule, with a logistic model that estimates the posterior from the valid evidence."""

    weights: np.ndarray

    def costs(self, decisions: Decisions) -> np.ndarray:
        playbook = Playbook("act_first").costs(decisions)
        groups = HeldGroups(decisions.menus, decisions.cand_lead, decisions.summary_blocks(self.scaler), playbook)
        return groups.costs(expit(groups.clues() @ self.weights), self.settings["threshold"])

    def arrays(self) -> dict[str, np.ndarray]:
        return {"weights": self.weights}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], **common: Any) -> Self:
        if not 0 <= common["settings"]["threshold"] <= 1:
            raise ValueError("its threshold is not a probability")
        return cls(**common, weights=arrays["weights"].astype(float).reshape(CLUES))


def fit_threshold_rule(train: Sample) -> ThresholdRule:
    """Fit the logistic model, and choose the threshold on its estimates for episodes held out in folds."""
    groups, exact = HeldGroups.of(train), train.link_posterior
    clues, known = groups.clues(), groups.applies(exact)
    fold = np.searchsorted(train.episodes, train.seed) % FOLDS
    estimated = np.empty(len(train))
    for left_out in (fold == number for number in range(FOLDS)):
        estimated[left_out] = expit(clues[left_out] @ _fit_logistic(clues[known & ~left_out], exact[known & ~left_out]))
    settings = {"threshold": _best_threshold(train, groups, estimated)}
    weights = _fit_logistic(clues[known], exact[known])
    return ThresholdRule("threshold_estimated", train.scaler, train.episodes, NO_EPISODES, settings, weights)


def exact_threshold(train: Sample) -> float:
    """Return the threshold with the lowest training regret when the rule knows the exact posterior."""
    return _best_threshold(train, HeldGroups.of(train), train.link_posterior)


def exact_references(sample: Sample, threshold: float, boosted_costs: np.ndarray) -> dict[str, np.ndarray]:
    """Return the costs of `threshold_exact` and `gbm_gated`, which read the hidden posterior and are no policies."""
    groups, exact, menus = HeldGroups.of(sample), sample.link_posterior, sample.menus
    in_family = sample.observe == groups.gathers(exact, threshold)[menus.decision]
    gated = menus.cheapest(boosted_costs, in_family | ~groups.applies(exact)[menus.decision])
    return {"threshold_exact": groups.costs(exact, threshold), "gbm_gated": 1 - gated}


def _best_threshold(train: Sample, groups: HeldGroups, p_link: np.ndarray) -> float:
    return min(THRESHOLDS, key=lambda threshold: train.mean_regret(groups.costs(p_link, threshold), "belief"))


def _fit_logistic(clues: np.ndarray, p_link: np.ndarray) -> np.ndarray:
    """Return the logistic weights. A row counts as a link fault with weight `p_link`, and as none with the rest."""
    from sklearn.linear_model import LogisticRegression

    if not len(clues):
        return np.zeros(CLUES)
    model = LogisticRegression(fit_intercept=False, solver="newton-cholesky")
    model.fit(np.vstack([clues, clues]), np.repeat([1, 0], len(clues)), np.concatenate([p_link, 1 - p_link]))
    return model.coef_[0]
