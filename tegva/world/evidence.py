"""The evidence log of an episode: telemetry, tool results and receipts, with payloads in the build's layout."""

import math
from typing import NamedTuple

import numpy as np

from tegva.clock import STEP_SECONDS, WINDOW_STEPS
from tegva.dataset.layouts import ACTION_TARGET, ACTION_TOOL
from tegva.jit import Record, compiled, inlined
from tegva.jit.blocks import record
from tegva.plant.seam import CHANNELS
from tegva.vocabulary import (
    FIRST_MODULE,
    GROUPS,
    KINDS,
    LINKS,
    PUBLISHED,
    SOURCE_KIND,
    STATS,
    Alert,
    Attack,
    Kind,
    Result,
    Status,
)
from tegva.world.bits import has, lowest, without_lowest
from tegva.world.desk import BufferFull, DeskContext
from tegva.world.events import intruded_links, report_finding, reporting_links, window_draws
from tegva.world.network import LINE_LENGTH
from tegva.world.rules import ACTION_RESULT, GROUP_CHANNEL_BITS, GROUP_SIZE, RESULT_KIND, UNMARKED, seconds
from tegva.world.tape import log_normal, report_delay
from tegva.world.ties import expiry

FIRST_SOURCE = np.array([SOURCE_KIND.index(kind) for kind in range(len(KINDS))])
SCORE = PUBLISHED.columns_of("alert").index("score")
HEALTHY, ON_BACKUP = map(PUBLISHED.columns_of("trace_link").index, ("healthy", "backup"))  # in every verdict
MOST_ITEMS_PER_WINDOW = len(GROUPS) + 2 * len(LINKS) + len(Alert) * CHANNELS
MIDDLE_SAMPLE = (WINDOW_STEPS - 1) / 2
SLOPE_DIVISOR = STEP_SECONDS * WINDOW_STEPS * (WINDOW_STEPS**2 - 1) / 12

RECORDER = record(
    size="i8",
    receipts="i8",
    seed="i8",
    summaries_until="i8",  # the step after which nobody will read summaries
    samples=("f8", (CHANNELS, WINDOW_STEPS)),  # this window's delivered values
)


SUBMISSION = record(running_receipt="i8", result_forged="?")  # the first is a row of the log


class Log(NamedTuple):
    recorder: Record
    items: np.ndarray  # ITEMS rows, zero beyond the recorder's size
    submissions: np.ndarray  # SUBMISSION rows


@compiled
def _add_item(
    log: Log, rules: Record, source: int, subject: int, serial: int, step: int, delay: float, lifetime: float
) -> Record:
    if log.recorder.size == len(log.items):
        raise BufferFull("the evidence log is full")
    item = log.items[log.recorder.size]
    item.seed, item.item = log.recorder.seed, log.recorder.size
    log.recorder.size += 1
    item.source, item.subject, item.serial, item.issued_step = source, subject, serial, step
    item.detail = item.finding = item.submission = item.submitted_step = -1
    item.event_start = item.event_time = seconds(step)
    item.arrival_time, item.valid_until = seconds(step, delay), expiry(rules, step, delay, lifetime)
    item.retracted_at = np.inf
    return item


@compiled
def _mark_codes(item: Record, rules: Record) -> None:
    """Repeats the item's codes in its payload's one-hot columns."""
    first = rules.one_hots[item.source]
    for column, code in ((first.subject, item.subject), (first.detail, item.detail), (first.finding, item.finding)):
        if column != UNMARKED:
            item.payload[column + code] = 1


@inlined
def _add_telemetry(
    log: Log, rules: Record, source: int, subject: int, step: int, delay: float, lifetime: float
) -> Record:
    item = _add_item(log, rules, source, subject, step // WINDOW_STEPS - 1, step, delay, lifetime)
    item.event_start = seconds(step - WINDOW_STEPS)
    return item


@inlined
def _summarise(samples: np.ndarray, channel: int, payload: np.ndarray, column: int) -> None:
    first = samples[channel, 0]
    distance_sum = trend = squares = unchanged = 0.0
    for index in range(1, WINDOW_STEPS):
        distance_sum += samples[channel, index] - first
        trend += (index - MIDDLE_SAMPLE) * (samples[channel, index] - first)
        unchanged += samples[channel, index] == samples[channel, index - 1]
    mean = first + distance_sum * (1 / WINDOW_STEPS)
    for index in range(WINDOW_STEPS):
        squares += (samples[channel, index] - mean) * (samples[channel, index] - mean)
    payload[column] = samples[channel, WINDOW_STEPS - 1]
    payload[column + 1] = mean
    payload[column + 2] = math.sqrt(squares / WINDOW_STEPS)
    payload[column + 3] = trend / SLOPE_DIVISOR
    payload[column + 4] = unchanged / (WINDOW_STEPS - 1)


@compiled
def _log_summary(log: Log, rules: Record, step: int, group: int, normal: float) -> None:
    delay = log_normal(rules.summary_delay[group], rules.summary_spread, normal)
    source = FIRST_SOURCE[Kind.WINDOW_SUMMARY.value] + group
    item = _add_telemetry(log, rules, source, FIRST_MODULE + group, step, delay, rules.summary_lifetime[group])
    channels = GROUP_CHANNEL_BITS[group]
    for position in range(GROUP_SIZE[group]):
        _summarise(log.recorder.samples, lowest(channels), item.payload, position * len(STATS))
        channels = without_lowest(channels)


@compiled
def _log_alert(log: Log, rules: Record, step: int, group: int, channel: int, finding: int, score: float) -> None:
    source = FIRST_SOURCE[Kind.ALERT.value]
    item = _add_telemetry(log, rules, source, FIRST_MODULE + group, step, rules.alert_delay, rules.alert_lifetime)
    item.detail, item.finding = channel, finding
    item.payload[SCORE] = score
    _mark_codes(item, rules)


@compiled
def log_window(log: Log, context: DeskContext, detectors: Record, step: int) -> None:
    """The items of the window that closes at this step, from the first lane."""
    rules, draws = context.rules, window_draws(context, step // WINDOW_STEPS - 1)
    for group in range(len(GROUPS)):
        if step <= log.recorder.summaries_until and not math.isnan(draws.summary_normal[group]):
            _log_summary(log, rules, step, group, draws.summary_normal[group])

    for link in range(len(LINKS)):
        if has(reporting_links(context.desk, draws), link):
            source = FIRST_SOURCE[Kind.LINK_HEALTH.value]
            item = _add_telemetry(log, rules, source, link, step, report_delay(draws, link), rules.report_lifetime)
            item.finding = report_finding(context.desk, link)
            _mark_codes(item, rules)

    links = intruded_links(context.desk, draws)
    while links:
        source, delay = FIRST_SOURCE[Kind.INTRUSION_REPORT.value], np.float64(draws.intrusion_delay[lowest(links)])
        _mark_codes(_add_telemetry(log, rules, source, lowest(links), step, delay, rules.report_lifetime), rules)
        links = without_lowest(links)

    stale, deviant = int(detectors.stale_alerts[0]), int(detectors.deviation_alerts[0])
    for group in range(len(GROUPS)):
        channels = (stale | deviant) & GROUP_CHANNEL_BITS[group]
        while channels:
            channel = lowest(channels)
            if has(stale, channel):
                _log_alert(log, rules, step, group, channel, Alert.STALE.value, detectors.unchanged_windows[channel, 0])
            if has(deviant, channel):
                distance = abs(detectors.mean[channel, 0] - detectors.normal_mean[channel, 0])
                score = distance / detectors.normal_deviation[channel, 0]
                _log_alert(log, rules, step, group, channel, Alert.DEVIATION.value, score)
            channels = without_lowest(channels)


@inlined
def _add_owned(log: Log, rules: Record, event: Record, source: int, serial: int, step: int, lifetime: float) -> Record:
    item = _add_item(log, rules, source, ACTION_TARGET[event.action], serial, step, 0.0, lifetime)
    item.submission, item.submitted_step, item.finding = event.submission, event.submitted_step, event.finding
    return item


@inlined
def _copy_readings(payload: np.ndarray, block: Record, group: int, step: int, in_field: bool, sound: bool) -> None:
    channels, width = GROUP_CHANNEL_BITS[group], GROUP_SIZE[group]
    for column in range(width):
        if in_field:
            payload[column] = block.plant.field[lowest(channels), 0]
            published = block.network.line[step % LINE_LENGTH].values[lowest(channels), 0]
            payload[width + column] = payload[column] if sound else published
            payload[2 * width + column] = payload[width + column] - payload[column]
        else:
            payload[column] = block.network.delivered[lowest(channels), 0]
        channels = without_lowest(channels)


@compiled
def _log_result(log: Log, rules: Record, event: Record, block: Record, step: int, attacked: bool) -> None:
    tool, result = ACTION_TOOL[event.action], ACTION_RESULT[event.action]
    of_a_group = result == Result.READINGS.value or result == Result.FIELD_CHECK.value
    group = ACTION_TARGET[event.action] - FIRST_MODULE if of_a_group else 0
    source = FIRST_SOURCE[RESULT_KIND[tool]] + group
    item = _add_owned(log, rules, event, source, event.serial, step, rules.result_lifetime[tool])
    _mark_codes(item, rules)
    if result == Result.VERDICT.value:
        item.payload[HEALTHY], item.payload[ON_BACKUP] = event.finding, event.detail
    elif of_a_group:
        _copy_readings(item.payload, block, group, step, result == Result.FIELD_CHECK.value, attacked)


@compiled
def _log_receipt(log: Log, rules: Record, event: Record, step: int) -> None:
    if event.submission >= len(log.submissions):
        raise BufferFull("the list of submissions is full")
    running = event.status == Status.RUNNING.value
    log.recorder.receipts += 1
    lifetime = np.inf if running else rules.receipt_lifetime
    item = _add_owned(log, rules, event, FIRST_SOURCE[Kind.RECEIPT.value], log.recorder.receipts, step, lifetime)
    item.detail, item.finding = ACTION_TOOL[event.action], event.status
    _mark_codes(item, rules)
    if running:
        log.submissions[event.submission].running_receipt = item.item
    elif event.status == Status.SUCCEEDED.value:
        log.items[log.submissions[event.submission].running_receipt].retracted_at = seconds(step)
        log.submissions[event.submission].result_forged = event.forged


@compiled
def log_outbox(log: Log, context: DeskContext, block: Record) -> None:
    """Empties the executor's outbox into the log: results first, then receipts."""
    desk = context.desk
    attacked = desk.attacker.attack != Attack.NONE.value  # then the modules are sound, whatever the lane imitates
    for index in range(desk.outbox_size):
        if context.outbox[index].serial:
            _log_result(log, context.rules, context.outbox[index], block, desk.defender.step, attacked)
    for index in range(desk.outbox_size):
        _log_receipt(log, context.rules, context.outbox[index], desk.defender.step)
    desk.outbox_size = 0
