"""The paper's evidence summary: 151 counts and latest values for each candidate, from the valid items.

A value is NaN where no item gives it. A column `NAME@target` repeats the value for the candidate's own target.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from tegva import vocabulary as v
from tegva.benchmark.features.items import Items
from tegva.benchmark.features.matrix import Block, Features, as_compiled
from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL, KIND_OF_SOURCE
from tegva.dataset.scaler import Scaler
from tegva.errors import InputError
from tegva.jit import Record, compiled, entry_point
from tegva.vocabulary import PUBLISHED, Alert, Kind, Report, Status

GROUP_COLUMNS = ("stale_alerts", "deviation_alerts", "stale_share", "alert_score", "field_gap", "frac_unchanged")
LINK_COLUMNS = ("reports", "loss_reports", "report_loss", "report_backup", "trace_healthy", "trace_backup")
TARGET_COLUMNS = ("measurement_stale_alerts", "measurement_deviation_alerts", "receipts", "running", "latest_status")
SUMMARY_COLUMNS = (
    *("valid_items", "alerts", "since_first_alert", "since_latest_alert", "operator_report"),
    *(f"operator_says@{cause}" for cause in PUBLISHED.causes),
    *(f"{name}@{group}" for name in GROUP_COLUMNS for group in v.GROUPS),
    *(f"{name}@{link}" for name in LINK_COLUMNS for link in v.LINKS),
    *(f"{name}@{tool}" for name in ("receipts", "succeeded") for tool in PUBLISHED.tools),
    *(f"{name}@target" for name in (*GROUP_COLUMNS, *LINK_COLUMNS, *TARGET_COLUMNS)),
)

GROUP_SIZE = np.array([len(channels) for channels in v.GROUP_CHANNELS])
CHANNEL_GROUP = np.array(v.CHANNEL_GROUP)
# Each target's group, link and channel, or -1. The link of a module or a measurement is its group's sensor link, whose
# number is the group's.
TARGET_GROUP = np.array(v.TARGET_GROUP)
TARGET_LINK = np.concatenate([np.arange(len(v.LINKS)), TARGET_GROUP[len(v.LINKS) :]])
TARGET_CHANNEL = np.array([v.MEASUREMENTS.index(name) if name in v.MEASUREMENTS else -1 for name in v.TARGETS])

CAUSES, TOOLS, ALL_TOOLS, TARGETS = len(PUBLISHED.causes), len(PUBLISHED.tools), len(v.TOOLS), len(v.TARGETS)
GROUPS, LINKS, CHANNELS = len(v.GROUPS), len(v.LINKS), len(v.MEASUREMENTS)
# The counts and latest values of one decision. The columns that all its candidates share come first, in the order of
# SUMMARY_COLUMNS. The `@target` columns also read the fields after those.
TALLY = np.dtype(
    [
        *((name, "f4") for name in SUMMARY_COLUMNS[:5]),
        ("operator_says", "f4", (CAUSES,)),
        *((name, "f4", (GROUPS,)) for name in GROUP_COLUMNS),
        *((name, "f4", (LINKS,)) for name in LINK_COLUMNS),
        *((name, "f4", (TOOLS,)) for name in ("tool_receipts", "succeeded")),
        *((name, "f4", (CHANNELS,)) for name in ("measurement_stale_alerts", "measurement_deviation_alerts")),
        *((name, "f4", (TARGETS,)) for name in ("receipts", "running")),
        ("latest_status", "f4", (ALL_TOOLS * TARGETS,)),
        ("unknown", "f4"),  # always NaN, for a target that has no group, link or channel
    ]
)
SHARED_COLUMNS = sum(not name.endswith("@target") for name in SUMMARY_COLUMNS)
UNKNOWN_AT_FIRST = [
    *("since_first_alert", "since_latest_alert", "alert_score", "field_gap", "frac_unchanged", "report_loss"),
    *("report_backup", "trace_healthy", "trace_backup", "succeeded", "latest_status", "unknown"),
]
# Latest values are kept by topic. A topic is a source, or one link's reports or traces, or the receipts of one tool or
# action. Topics are numbered in that order, and each of these constants is the first number of its kind.
REPORTS = len(v.SOURCES)
TRACES = REPORTS + LINKS
TOOL_RECEIPTS = TRACES + LINKS
ACTION_RECEIPTS = TOOL_RECEIPTS + TOOLS
TOPICS = ACTION_RECEIPTS + ALL_TOOLS * TARGETS
HEALTHY, SCORE = PUBLISHED.columns_of("trace_link").index("healthy"), PUBLISHED.columns_of("alert").index("score")
STATISTICS, FRAC_UNCHANGED = len(v.STATS), v.STATS.index("frac_unchanged")


class OneHots(NamedTuple):
    """The start and stop of each run of one-hot columns that the summary reads in a payload."""

    alert_channel: tuple[int, int]
    reported_link: tuple[int, int]
    traced_link: tuple[int, int]
    cause: tuple[int, int]
    tool: tuple[int, int]
    status: tuple[int, int]
    target: tuple[int, int]


@cache
def _one_hots(vocabulary: v.Vocabulary) -> OneHots:
    keys = [("alert", "measurement"), ("link_health", "subject"), ("trace_link", "subject")]
    keys += [("operator_report", "cause"), *(("receipt", key) for key in ("tool", "status", "subject"))]
    return OneHots(*((columns.start, columns.stop) for columns in (vocabulary.one_hot(*key) for key in keys)))


def _empty_tally() -> np.ndarray:
    """Return the TALLY of a decision without items, as a flat vector."""
    tally = np.zeros(1, TALLY)
    tally[UNKNOWN_AT_FIRST] = np.nan
    return tally.view(np.float32)


def _read_by_action() -> np.ndarray:
    """Return [actions, `@target` columns]: the position in a flat TALLY that each action reads for each column."""
    numbered = np.arange(len(EMPTY_TALLY), dtype=np.float32).view(TALLY)[0]
    places = dict.fromkeys(GROUP_COLUMNS, TARGET_GROUP[ACTION_TARGET])
    places |= dict.fromkeys(LINK_COLUMNS, TARGET_LINK[ACTION_TARGET])
    places |= dict.fromkeys(TARGET_COLUMNS[:2], TARGET_CHANNEL[ACTION_TARGET])
    places |= {"receipts": ACTION_TARGET, "running": ACTION_TARGET}
    places |= {"latest_status": ACTION_TOOL * TARGETS + ACTION_TARGET}
    columns = [np.where(place >= 0, numbered[name][place], numbered["unknown"]) for name, place in places.items()]
    return np.column_stack(columns).astype(np.int64)


NO_SCALING = np.zeros((len(v.SOURCES), v.PAYLOAD_WIDTH)), np.ones((len(v.SOURCES), v.PAYLOAD_WIDTH)), np.inf
EMPTY_TALLY = _empty_tally()
READ_BY_ACTION = _read_by_action()


def evidence_summary(
    time: np.ndarray,
    items: Items,
    cand_decision: np.ndarray,
    cand_action: np.ndarray,
    vocabulary: v.Vocabulary,
    scaler: Scaler | None,
) -> Features:
    """Return the `SUMMARY_COLUMNS`, as a block with a row for each decision and one with a row for each candidate.

    `scaler` is None if the payloads are already scaled.
    """
    if items.payload.shape[1:] != (v.PAYLOAD_WIDTH,):
        raise InputError(f"A payload has {v.PAYLOAD_WIDTH} columns. These have the shape {items.payload.shape}.")
    table, newest = np.tile(EMPTY_TALLY, (len(time), 1)), np.full((len(time), TOPICS), -np.inf)
    given = (items.decision, np.int64), (items.source, np.int64), (items.event_time, float), (items.payload, np.float32)
    arrays = (as_compiled(values, dtype) for values, dtype in ((time, float), *given))
    tally = table.view(TALLY)[:, 0]
    scaling = (*scaler.by_source, float(scaler.clip)) if scaler else NO_SCALING
    _read_items(tally, newest, *arrays, _one_hots(vocabulary), *scaling)
    tally["stale_share"] /= GROUP_SIZE
    at_target = table.take(READ_BY_ACTION[cand_action] + len(EMPTY_TALLY) * cand_decision[:, None])
    return Features((Block(table[:, :SHARED_COLUMNS].copy(), cand_decision), Block.plain(at_target)))


def _read_each_item(
    tallies: np.ndarray,
    all_newest: np.ndarray,
    now: np.ndarray,
    decisions: np.ndarray,
    sources: np.ndarray,
    times: np.ndarray,
    payloads: np.ndarray,
    one_hots: OneHots,
    centers: np.ndarray,
    scales: np.ndarray,
    clip: float,
) -> None:
    """Add every item to its decision's TALLY. `all_newest` holds the newest event time of each topic."""
    for item in range(len(sources) - 1, -1, -1):  # backwards, so that most older items can be skipped
        tally, newest = tallies[decisions[item]], all_newest[decisions[item]]
        source, time, payload = sources[item], times[item], payloads[item]
        kind, group = KIND_OF_SOURCE[source], source % GROUPS
        tally.valid_items += 1
        if kind == Kind.WINDOW_SUMMARY and _is_latest(newest, source, time):
            unchanged = 0.0
            for channel in range(GROUP_SIZE[group]):
                unchanged += payload[channel * STATISTICS + FRAC_UNCHANGED]
            tally.frac_unchanged[group] = unchanged / GROUP_SIZE[group]
        elif kind == Kind.FIELD_CHECK and _is_latest(newest, source, time):
            gap = 0.0
            for column in range(2 * GROUP_SIZE[group], 3 * GROUP_SIZE[group]):  # published_minus_field
                gap = max(gap, abs(_scaled(payload[column], centers[source, column], scales[source, column], clip)))
            tally.field_gap[group] = gap
        elif kind == Kind.ALERT:
            score = _scaled(payload[SCORE], centers[source, SCORE], scales[source, SCORE], clip)
            channel = _one_hot_code(payload, one_hots.alert_channel)
            _read_alert(tally, payload, channel, now[decisions[item]] - time, score)
        elif kind == Kind.LINK_HEALTH:
            link = _one_hot_code(payload, one_hots.reported_link)
            tally.reports[link] += 1
            tally.loss_reports[link] += payload[Report.LOSS.value]
            if _is_latest(newest, REPORTS + link, time):
                tally.report_loss[link] = payload[Report.LOSS.value]
                tally.report_backup[link] = payload[Report.BACKUP.value]
        elif kind == Kind.TRACE_LINK:
            link = _one_hot_code(payload, one_hots.traced_link)
            if _is_latest(newest, TRACES + link, time):
                tally.trace_healthy[link], tally.trace_backup[link] = payload[HEALTHY], payload[Report.BACKUP.value]
        elif kind == Kind.OPERATOR_REPORT and _is_latest(newest, source, time):
            tally.operator_report = 1
            for cause in range(CAUSES):
                tally.operator_says[cause] = cause == _one_hot_code(payload, one_hots.cause)
        elif kind == Kind.RECEIPT:
            _read_receipt(tally, newest, payload, time, one_hots)


_read_items = entry_point(_read_each_item, boundscheck=True)  # a user may have made the arrays


@compiled
def _read_alert(tally: Record, payload: np.ndarray, channel: int, age: float, score: float) -> None:
    group, stale, deviation = CHANNEL_GROUP[channel], payload[Alert.STALE.value], payload[Alert.DEVIATION.value]
    tally.alerts += 1
    # The comparisons are negated so that they also hold while the value is still NaN.
    if not age <= tally.since_first_alert:
        tally.since_first_alert = age
    if not age >= tally.since_latest_alert:
        tally.since_latest_alert = age
    if not (np.isnan(score) or score <= tally.alert_score[group]):
        tally.alert_score[group] = score
    tally.stale_share[group] += stale > 0 and tally.measurement_stale_alerts[channel] == 0
    tally.stale_alerts[group] += stale
    tally.deviation_alerts[group] += deviation
    tally.measurement_stale_alerts[channel] += stale
    tally.measurement_deviation_alerts[channel] += deviation


@compiled
def _read_receipt(tally: Record, newest: np.ndarray, payload: np.ndarray, time: float, one_hots: OneHots) -> None:
    tool, target = _one_hot_code(payload, one_hots.tool), _one_hot_code(payload, one_hots.target)
    status = _one_hot_code(payload, one_hots.status)
    tally.receipts[target] += 1
    if status == Status.RUNNING:
        tally.running[target] = 1
    if _is_latest(newest, ACTION_RECEIPTS + tool * TARGETS + target, time):
        tally.latest_status[tool * TARGETS + target] = status
    if tool < TOOLS:
        tally.tool_receipts[tool] += 1
        if _is_latest(newest, TOOL_RECEIPTS + tool, time):
            tally.succeeded[tool] = status == Status.SUCCEEDED


@compiled
def _is_latest(newest: np.ndarray, topic: int, time: float) -> bool:
    """Return whether no newer item of this topic has been read, and if so record this item's time.

    Among equal times the item read last wins, which is the first in the list.
    """
    if time < newest[topic]:
        return False
    newest[topic] = time
    return True


@compiled
def _one_hot_code(payload: np.ndarray, one_hot: tuple[int, int]) -> int:
    """Return the code that a run of one-hot columns holds."""
    start, stop = one_hot
    named = start
    for column in range(start, stop):
        if payload[column] > payload[named]:
            named = column
    return named - start


@compiled
def _scaled(value: float, center: float, scale: float, clip: float) -> float:
    return min(max((value - center) / scale, -clip), clip)
