"""The paper's evidence summary: 151 counts and latest values for each candidate. NaN means that no item says."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from tegva import vocabulary as v
from tegva.benchmark.items import Items
from tegva.dataset.layouts import ACTION_TARGET, ACTION_TOOL
from tegva.vocabulary import PUBLISHED, Kind, Status

GROUP_FACTS = ("stale_alerts", "deviation_alerts", "stale_share", "alert_score", "field_gap", "frac_unchanged")
LINK_FACTS = ("reports", "loss_reports", "report_loss", "report_backup", "trace_healthy", "trace_backup")
TARGET_FACTS = ("measurement_stale_alerts", "measurement_deviation_alerts", "receipts", "running", "latest_status")
SUMMARY_COLUMNS = (
    *("valid_items", "alerts", "since_first_alert", "since_latest_alert", "operator_report"),
    *(f"operator_says@{cause}" for cause in PUBLISHED.causes),
    *(f"{fact}@{group}" for fact in GROUP_FACTS for group in v.GROUPS),
    *(f"{fact}@{link}" for fact in LINK_FACTS for link in v.LINKS),
    *(f"{fact}@{tool}" for fact in ("receipts", "succeeded") for tool in PUBLISHED.tools),
    *(f"{fact}@target" for fact in (*GROUP_FACTS, *LINK_FACTS, *TARGET_FACTS)),
)

GROUP_SIZE = np.array([len(channels) for channels in v.GROUP_CHANNELS])
CHANNEL_IN_GROUP = np.eye(len(v.GROUPS))[list(v.CHANNEL_GROUP)]
# For each target, or -1. A module's or a measurement's link is its group's sensor link, which has the group's number.
TARGET_GROUP = np.array(v.TARGET_GROUP)
TARGET_LINK = np.concatenate([np.arange(len(v.LINKS)), TARGET_GROUP[len(v.LINKS) :]])
TARGET_CHANNEL = np.array([v.MEASUREMENTS.index(name) if name in v.MEASUREMENTS else -1 for name in v.TARGETS])


class Evidence(NamedTuple):
    time: np.ndarray  # of each decision
    items: Items
    vocabulary: v.Vocabulary
    scaled: Callable[[Items], np.ndarray]  # gives their payloads


def evidence_summary(evidence: Evidence, row: np.ndarray, action: np.ndarray) -> np.ndarray:
    """[candidates, 151], in the order of `SUMMARY_COLUMNS`. `row` is each candidate's decision."""
    alerts, receipts = Tally(evidence, Kind.ALERT), Tally(evidence, Kind.RECEIPT)
    by_channel = _alerts_by_channel(alerts)
    by_group = _group_facts(evidence, alerts, by_channel)
    by_link = _link_facts(evidence)
    blocks = [_overall_facts(evidence, alerts), by_group, by_link, _tool_facts(receipts)]
    whole = np.hstack([block.reshape(len(evidence.time), -1) for block in blocks], dtype=np.float32)

    target = ACTION_TARGET[action]
    at_target = [
        facts_at(by_group, row, TARGET_GROUP[target]),
        facts_at(by_link, row, TARGET_LINK[target]),
        facts_at(by_channel, row, TARGET_CHANNEL[target]),
        _receipts_at(receipts, row, ACTION_TOOL[action], target),
    ]
    return np.hstack([whole[row], *at_target], dtype=np.float32)


class Tally:
    """The items of one kind, gathered into [decisions, size] tables by a key below `size`."""

    def __init__(self, evidence: Evidence, kind: int) -> None:
        self.rows, self.vocabulary, self._source = len(evidence.time), evidence.vocabulary, v.KINDS[kind]
        self.items: Items = evidence.items.of_kind(kind)
        self.payload = self.items.payload

    def named(self, key: str) -> np.ndarray:
        """The code in each item's one-hot columns `key=NAME`."""
        return self.payload[:, self.vocabulary.one_hot(self._source, key)].argmax(axis=1)

    def column(self, name: str) -> np.ndarray:
        return self.payload[:, self.vocabulary.columns_of(self._source).index(name)]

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


def _overall_facts(evidence: Evidence, alerts: Tally) -> np.ndarray:
    age = evidence.time[alerts.items.decision] - alerts.items.event_time
    reports = Tally(evidence, Kind.OPERATOR_REPORT)
    cause = reports.latest(0, 1, reports.named("cause"))
    return np.column_stack(
        [
            np.bincount(evidence.items.decision, minlength=len(evidence.time)),
            alerts.count(0, 1),
            alerts.highest(0, 1, age),
            -alerts.highest(0, 1, -age),
            ~np.isnan(cause),
            cause == np.arange(len(PUBLISHED.causes)),
        ]
    )


def _alerts_by_channel(alerts: Tally) -> np.ndarray:
    channel = alerts.named("measurement")
    counts = [alerts.count(channel, len(v.MEASUREMENTS), alerts.column(flag)) for flag in v.names(v.Alert)]
    return np.stack(counts, axis=1)


def _group_facts(evidence: Evidence, alerts: Tally, by_channel: np.ndarray) -> np.ndarray:
    groups = len(v.GROUPS)
    score = evidence.scaled(alerts.items)[:, evidence.vocabulary.columns_of("alert").index("score")]

    checks = Tally(evidence, Kind.FIELD_CHECK)
    checked = checks.items.source % groups
    is_gap = _columns_ending(evidence.vocabulary, ":published_minus_field")[checks.items.source]
    gap = np.abs(evidence.scaled(checks.items) * is_gap).max(axis=1)

    windows = Tally(evidence, Kind.WINDOW_SUMMARY)
    summarised = windows.items.source
    is_share = _columns_ending(evidence.vocabulary, ":frac_unchanged")[summarised]
    unchanged = (windows.payload * is_share).sum(axis=1, dtype=float) / GROUP_SIZE[summarised]

    facts = [
        by_channel[:, v.Alert.STALE] @ CHANNEL_IN_GROUP,
        by_channel[:, v.Alert.DEVIATION] @ CHANNEL_IN_GROUP,
        (by_channel[:, v.Alert.STALE] > 0) @ CHANNEL_IN_GROUP / GROUP_SIZE,
        alerts.highest(np.take(v.CHANNEL_GROUP, alerts.named("measurement")), groups, score),
        checks.latest(checked, groups, gap),
        windows.latest(summarised, groups, unchanged),
    ]
    return np.stack(facts, axis=1)


@cache
def _columns_ending(vocabulary: v.Vocabulary, ending: str) -> np.ndarray:
    """[sources, payload columns]"""
    marked = np.zeros((len(vocabulary.sources), v.PAYLOAD_WIDTH), bool)
    for row, columns in zip(marked, vocabulary.payload_columns, strict=True):
        row[: len(columns)] = [column.endswith(ending) for column in columns]
    return marked


def _link_facts(evidence: Evidence) -> np.ndarray:
    links = len(v.LINKS)
    reports, traces = Tally(evidence, Kind.LINK_HEALTH), Tally(evidence, Kind.TRACE_LINK)
    reported, traced = reports.named("subject"), traces.named("subject")
    loss, on_backup = reports.column("loss"), reports.column("backup")
    facts = [
        reports.count(reported, links),
        reports.count(reported, links, loss),
        *(reports.latest(reported, links, flag) for flag in (loss, on_backup)),
        *(traces.latest(traced, links, traces.column(flag)) for flag in ("healthy", "backup")),
    ]
    return np.stack(facts, axis=1)


def _tool_facts(receipts: Tally) -> np.ndarray:
    tool, succeeded = receipts.named("tool"), receipts.named("status") == Status.SUCCEEDED
    facts = [receipts.count(tool, len(v.TOOLS)), receipts.latest(tool, len(v.TOOLS), succeeded)]
    return np.stack(facts, axis=1)[:, :, : len(PUBLISHED.tools)]


def facts_at(facts: np.ndarray, row: np.ndarray, place: np.ndarray) -> np.ndarray:
    """From [decisions, facts, places] to [candidates, facts]."""
    return np.where(place[:, None] >= 0, facts[row, :, place], np.nan)


def _receipts_at(receipts: Tally, row: np.ndarray, tool: np.ndarray, target: np.ndarray) -> np.ndarray:
    targets = len(v.TARGETS)
    subject, status = receipts.named("subject"), receipts.named("status")
    latest_status = receipts.latest(receipts.named("tool") * targets + subject, len(v.TOOLS) * targets, status)
    return np.column_stack(
        [
            receipts.count(subject, targets)[row, target],
            receipts.count(subject, targets, status == Status.RUNNING)[row, target] > 0,
            latest_status[row, tool * targets + target],
        ]
    )
