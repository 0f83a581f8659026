"""The paper's evidence summary: 151 counts and latest values for each candidate. NaN means that no item says."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tegva import vocabulary as v
from tegva.vocabulary import Kind, Status

if TYPE_CHECKING:
    from tegva.benchmark.decisions import Decisions, Items
    from tegva.dataset.scaler import Scaler

GROUP_FACTS = ("stale_alerts", "deviation_alerts", "stale_share", "alert_score", "field_gap", "frac_unchanged")
LINK_FACTS = ("reports", "loss_reports", "report_loss", "report_backup", "trace_healthy", "trace_backup")
TARGET_FACTS = ("measurement_stale_alerts", "measurement_deviation_alerts", "receipts", "running", "latest_status")
SUMMARY_COLUMNS = (
    *("valid_items", "alerts", "since_first_alert", "since_latest_alert", "operator_report"),
    *(f"operator_says@{cause}" for cause in v.CAUSES),
    *(f"{fact}@{group}" for fact in GROUP_FACTS for group in v.GROUPS),
    *(f"{fact}@{link}" for fact in LINK_FACTS for link in v.LINKS),
    *(f"{fact}@{tool}" for fact in ("receipts", "succeeded") for tool in v.TOOLS),
    *(f"{fact}@target" for fact in (*GROUP_FACTS, *LINK_FACTS, *TARGET_FACTS)),
)

ACTION_TOOL = np.array([action.tool for action in v.ACTIONS])
ACTION_TARGET = np.array([action.target for action in v.ACTIONS])
GROUP_SIZE = np.array([len(channels) for channels in v.GROUP_CHANNELS])
CHANNEL_IN_GROUP = np.eye(len(v.GROUPS))[list(v.CHANNEL_GROUP)]
# For each target, or -1. A module's or a measurement's link is its group's sensor link, which has the group's number.
TARGET_GROUP = np.array(v.TARGET_GROUP)
TARGET_LINK = np.concatenate([np.arange(len(v.LINKS)), TARGET_GROUP[len(v.LINKS) :]])
TARGET_CHANNEL = np.array([v.MEASUREMENTS.index(name) if name in v.MEASUREMENTS else -1 for name in v.TARGETS])

# Where things are in the payloads.
STALE, DEVIATION, SCORE = range(3)
ALERT_CHANNEL = slice(3 + len(v.GROUPS), 3 + len(v.GROUPS) + len(v.MEASUREMENTS))
LINK_SUBJECT = slice(2, 2 + len(v.LINKS))
RECEIPT_TOOL = slice(0, len(v.TOOLS))
RECEIPT_STATUS = slice(RECEIPT_TOOL.stop, RECEIPT_TOOL.stop + len(Status))
RECEIPT_SUBJECT = slice(RECEIPT_STATUS.stop, RECEIPT_STATUS.stop + len(v.TARGETS))
_COLUMN, _CHANNELS = np.arange(v.PAYLOAD_WIDTH), GROUP_SIZE[:, None]
IS_FIELD_GAP = _COLUMN // _CHANNELS == 2
IS_FRAC_UNCHANGED = (_COLUMN % len(v.STATS) == v.STATS.index("frac_unchanged")) & (_COLUMN // len(v.STATS) < _CHANNELS)


def evidence_summary(decisions: Decisions, scaler: Scaler) -> np.ndarray:
    """[candidates, 151], in the order of `SUMMARY_COLUMNS`."""
    alerts, receipts = _Tally(decisions, Kind.ALERT), _Tally(decisions, Kind.RECEIPT)
    by_channel = _alerts_by_channel(alerts)
    by_group = _group_facts(decisions, alerts, by_channel, scaler)
    by_link = _link_facts(decisions)
    blocks = [_overall_facts(decisions, alerts), by_group, by_link, _tool_facts(receipts)]
    whole = np.hstack([block.reshape(len(decisions), -1) for block in blocks], dtype=np.float32)

    row, target = decisions.cand_decision, ACTION_TARGET[decisions.cand_action]
    at_target = [
        _facts_at(by_group, row, TARGET_GROUP[target]),
        _facts_at(by_link, row, TARGET_LINK[target]),
        _facts_at(by_channel, row, TARGET_CHANNEL[target]),
        _receipts_at(receipts, row, ACTION_TOOL[decisions.cand_action], target),
    ]
    return np.hstack([whole[row], *at_target], dtype=np.float32)


class _Tally:
    """The items of one kind, gathered into [decisions, size] tables by a key below `size`."""

    def __init__(self, decisions: Decisions, kind: Kind) -> None:
        self.rows = len(decisions)
        self.items: Items = decisions.items.of_kind(kind)
        self.payload = self.items.payload

    def subject(self, one_hot: slice) -> np.ndarray:
        return self.payload[:, one_hot].argmax(axis=1)

    def count(self, key: np.ndarray | int, size: int, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.items.decision * size + key, weights, self.rows * size).reshape(self.rows, size)

    def highest(self, key: np.ndarray | int, size: int, values: np.ndarray) -> np.ndarray:
        table = np.full((self.rows, size), np.nan)
        np.fmax.at(table.reshape(-1), self.items.decision * size + key, values.astype(float))
        return table

    def latest(self, key: np.ndarray | int, size: int, values: np.ndarray) -> np.ndarray:
        """The value of the item with the greatest event time, and the first among equals."""
        newest_first = np.argsort(-self.items.event_time, kind="stable")
        cells, first = np.unique((self.items.decision * size + key)[newest_first], return_index=True)
        table = np.full((self.rows, size), np.nan)
        table.reshape(-1)[cells] = values[newest_first[first]]
        return table


def _overall_facts(decisions: Decisions, alerts: _Tally) -> np.ndarray:
    age = decisions.time[alerts.items.decision] - alerts.items.event_time
    reports = _Tally(decisions, Kind.OPERATOR_REPORT)
    cause = reports.latest(0, 1, reports.subject(slice(len(v.CAUSES))))
    return np.column_stack(
        [
            np.bincount(decisions.items.decision, minlength=len(decisions)),
            alerts.count(0, 1),
            alerts.highest(0, 1, age),
            -alerts.highest(0, 1, -age),
            ~np.isnan(cause),
            cause == np.arange(len(v.CAUSES)),
        ]
    )


def _alerts_by_channel(alerts: _Tally) -> np.ndarray:
    channel = alerts.subject(ALERT_CHANNEL)
    counts = [alerts.count(channel, len(v.MEASUREMENTS), alerts.payload[:, flag]) for flag in (STALE, DEVIATION)]
    return np.stack(counts, axis=1)


def _group_facts(decisions: Decisions, alerts: _Tally, by_channel: np.ndarray, scaler: Scaler) -> np.ndarray:
    groups = len(v.GROUPS)
    score = decisions.scaled(alerts.items, scaler)[:, SCORE]

    checks = _Tally(decisions, Kind.FIELD_CHECK)
    checked = checks.items.source % groups
    gap = np.abs(decisions.scaled(checks.items, scaler) * IS_FIELD_GAP[checked]).max(axis=1)

    windows = _Tally(decisions, Kind.WINDOW_SUMMARY)
    summarised = windows.items.source
    unchanged = (windows.payload * IS_FRAC_UNCHANGED[summarised]).sum(axis=1, dtype=float) / GROUP_SIZE[summarised]

    facts = [
        by_channel[:, STALE] @ CHANNEL_IN_GROUP,
        by_channel[:, DEVIATION] @ CHANNEL_IN_GROUP,
        (by_channel[:, STALE] > 0) @ CHANNEL_IN_GROUP / GROUP_SIZE,
        alerts.highest(np.take(v.CHANNEL_GROUP, alerts.subject(ALERT_CHANNEL)), groups, score),
        checks.latest(checked, groups, gap),
        windows.latest(summarised, groups, unchanged),
    ]
    return np.stack(facts, axis=1)


def _link_facts(decisions: Decisions) -> np.ndarray:
    links = len(v.LINKS)
    reports, traces = _Tally(decisions, Kind.LINK_HEALTH), _Tally(decisions, Kind.TRACE_LINK)
    reported, traced = reports.subject(LINK_SUBJECT), traces.subject(LINK_SUBJECT)
    loss, on_backup = reports.payload[:, :2].T
    facts = [
        reports.count(reported, links),
        reports.count(reported, links, loss),
        *(reports.latest(reported, links, flag) for flag in (loss, on_backup)),
        *(traces.latest(traced, links, flag) for flag in traces.payload[:, :2].T),
    ]
    return np.stack(facts, axis=1)


def _tool_facts(receipts: _Tally) -> np.ndarray:
    tool, succeeded = receipts.subject(RECEIPT_TOOL), receipts.subject(RECEIPT_STATUS) == Status.SUCCEEDED
    return np.stack([receipts.count(tool, len(v.TOOLS)), receipts.latest(tool, len(v.TOOLS), succeeded)], axis=1)


def _facts_at(facts: np.ndarray, row: np.ndarray, place: np.ndarray) -> np.ndarray:
    """From [decisions, facts, places] to [candidates, facts]."""
    return np.where(place[:, None] >= 0, facts[row, :, place], np.nan)


def _receipts_at(receipts: _Tally, row: np.ndarray, tool: np.ndarray, target: np.ndarray) -> np.ndarray:
    targets = len(v.TARGETS)
    subject, status = receipts.subject(RECEIPT_SUBJECT), receipts.subject(RECEIPT_STATUS)
    latest_status = receipts.latest(receipts.subject(RECEIPT_TOOL) * targets + subject, len(v.TOOLS) * targets, status)
    return np.column_stack(
        [
            receipts.count(subject, targets)[row, target],
            receipts.count(subject, targets, status == Status.RUNNING)[row, target] > 0,
            latest_status[row, tool * targets + target],
        ]
    )
