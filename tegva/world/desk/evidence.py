"""Writes an episode's evidence log: telemetry, tool results and receipts, with payloads in the build's layout."""

import math
from typing import NamedTuple

import numpy as np

from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.jit import Record, compiled, inlined
from tegva.jit.bits import has, lowest, without_lowest
from tegva.jit.blocks import one_lane, record
from tegva.jit.records import erase, overwrite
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
from tegva.vocabulary.clock import WINDOW_STEPS
from tegva.world.desk.events import intruded_links, report_finding, reporting_links, window_draws
from tegva.world.desk.records import BufferFull, DeskContext, Phase
from tegva.world.desk.tape import log_normal, report_delay
from tegva.world.physical.network import published_at
from tegva.world.physical.window_statistics import WINDOW
from tegva.world.published_clock import expiry
from tegva.world.rules import ACTION_RESULT, GROUP_CHANNEL_BITS, GROUP_SIZE, RESULT_KIND, UNMARKED, is_valid, seconds

FIRST_SOURCE = np.array([SOURCE_KIND.index(kind) for kind in range(len(KINDS))])
SCORE = PUBLISHED.columns_of("alert").index("score")
HEALTHY, ON_BACKUP = map(PUBLISHED.columns_of("trace_link").index, ("healthy", "backup"))  # the same for any verdict
MOST_ITEMS_PER_WINDOW = len(GROUPS) + 2 * len(LINKS) + len(Alert) * CHANNELS

# The counters and options of an evidence log.
RECORDER = record(
    size="i8",  # the number of items in the log
    surveyed="i8",  # how many of them the last survey had seen
    live="i8",  # how many of those were valid or on their way
    forgets="?",  # whether a full log drops the items that will never be valid again
    unread_from="f8",  # even then it keeps those that arrive from this time on, which a history has yet to take
    receipts="i8",  # the number of receipts issued, which is the last one's serial number
    seed="i8",  # the episode's seed, which each item carries
    summaries_until="i8",  # the last step for which window summaries are logged
    wakeups="i8",  # the number of rows in the state's `wakeups`
    window=one_lane(WINDOW),  # the values delivered so far in this window, kept here while the episode has no lane
)
# `running_receipt` is a row of the log.
SUBMISSION = record(
    step="i8",  # the step at which it was submitted
    action="i8",  # an index into ACTIONS
    running_receipt="i8",  # the log's row of its "running" receipt, which is retracted when it completes
    cited_subjects="i8",  # the set of targets that its cited items are about, if it was accepted
    cited_until="f8",  # the time at which the first of those items expires
    accepted="?",  # whether it passed the checks at submission
    result_forged="?",  # whether an attacker forged its result
)


class Log(NamedTuple):
    """An episode's evidence log, with its counters and its submissions."""

    recorder: Record
    items: np.ndarray  # ITEMS rows, zero beyond the recorder's size
    submissions: np.ndarray  # SUBMISSION rows


@compiled
def _add_item(
    log: Log, rules: Record, source: int, subject: int, serial: int, step: int, delay: float, lifetime: float
) -> Record:
    """Add an item that is issued at `step`, arrives after `delay`, and then stays valid for `lifetime`. Return it."""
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
    """Repeat the item's subject, detail and finding in its payload's one-hot columns."""
    first = rules.one_hots[item.source]
    for column, code in ((first.subject, item.subject), (first.detail, item.detail), (first.finding, item.finding)):
        if column != UNMARKED:
            item.payload[column + code] = 1


@inlined
def _add_telemetry(
    log: Log, rules: Record, source: int, subject: int, step: int, delay: float, lifetime: float
) -> Record:
    """Add an item about the window that closes at `step`, and return it."""
    item = _add_item(log, rules, source, subject, step // WINDOW_STEPS - 1, step, delay, lifetime)
    item.event_start = seconds(step - WINDOW_STEPS)
    return item


@inlined
def summary_delay(rules: Record, group: int, normal: float) -> float:
    """Return the seconds that a group's summary takes to arrive, given its standard normal draw."""
    return log_normal(rules.summary_delay[group], rules.summary_spread, normal)


@compiled
def _log_summary(log: Log, rules: Record, stats: np.ndarray, lane: int, step: int, group: int, normal: float) -> None:
    delay = summary_delay(rules, group, normal)
    source = FIRST_SOURCE[Kind.WINDOW_SUMMARY.value] + group
    item = _add_telemetry(log, rules, source, FIRST_MODULE + group, step, delay, rules.summary_lifetime[group])
    channels = GROUP_CHANNEL_BITS[group]
    for position in range(GROUP_SIZE[group]):
        for stat in range(len(STATS)):
            item.payload[position * len(STATS) + stat] = stats[lowest(channels) * len(STATS) + stat, lane]
        channels = without_lowest(channels)


@compiled
def _log_alert(log: Log, rules: Record, step: int, group: int, channel: int, finding: int, score: float) -> None:
    source = FIRST_SOURCE[Kind.ALERT.value]
    item = _add_telemetry(log, rules, source, FIRST_MODULE + group, step, rules.alert_delay, rules.alert_lifetime)
    item.detail, item.finding = channel, finding
    item.payload[SCORE] = score
    _mark_codes(item, rules)


@compiled
def log_window(log: Log, context: DeskContext, detectors: Record, stats: np.ndarray, lane: int, step: int) -> None:
    """Log the summaries, reports and alerts of the window that closes at this step."""
    rules, draws = context.rules, window_draws(context, step // WINDOW_STEPS - 1)
    if step <= log.recorder.summaries_until:
        for group in range(len(GROUPS)):
            if not math.isnan(draws.summary_normal[group]):
                _log_summary(log, rules, stats, lane, step, group, draws.summary_normal[group])

    links = reporting_links(context.desk, draws)
    while links:
        source, link = FIRST_SOURCE[Kind.LINK_HEALTH.value], lowest(links)
        item = _add_telemetry(log, rules, source, link, step, report_delay(draws, link), rules.report_lifetime)
        item.finding = report_finding(context.desk, link)
        _mark_codes(item, rules)
        links = without_lowest(links)

    links = intruded_links(context.desk, draws)
    while links:
        source, delay = FIRST_SOURCE[Kind.INTRUSION_REPORT.value], np.float64(draws.intrusion_delay[lowest(links)])
        _mark_codes(_add_telemetry(log, rules, source, lowest(links), step, delay, rules.report_lifetime), rules)
        links = without_lowest(links)
    log_alerts(log, rules, detectors, lane, step)


@inlined
def log_alerts(log: Log, rules: Record, detectors: Record, lane: int, step: int) -> None:
    """Log the alerts of the window that closed at this step."""
    stale, deviant = int(detectors.stale_alerts[lane]), int(detectors.deviation_alerts[lane])
    for group in range(len(GROUPS)):
        channels = (stale | deviant) & GROUP_CHANNEL_BITS[group]
        while channels:
            channel = lowest(channels)
            if has(stale, channel):
                _log_alert(
                    log, rules, step, group, channel, Alert.STALE.value, detectors.unchanged_windows[channel, lane]
                )
            if has(deviant, channel):
                distance = abs(detectors.mean[channel, lane] - detectors.normal_mean[channel, lane])
                score = distance / detectors.normal_deviation[channel, lane]
                _log_alert(log, rules, step, group, channel, Alert.DEVIATION.value, score)
            channels = without_lowest(channels)


@inlined
def _add_for_submission(
    log: Log, rules: Record, event: Record, source: int, serial: int, step: int, lifetime: float
) -> Record:
    """Add a result or a receipt that belongs to the event's submission, and return it."""
    item = _add_item(log, rules, source, ACTION_TARGET[event.action], serial, step, 0.0, lifetime)
    item.submission, item.submitted_step, item.finding = event.submission, event.submitted_step, event.finding
    return item


@inlined
def _copy_readings(
    payload: np.ndarray, block: Record, lane: int, clock: int, group: int, in_field: bool, sound: bool
) -> None:
    """Write a group's readings to a payload.

    The historian gives the delivered values. A field check (`in_field`) gives the field values, the published ones and
    their differences. If the module is `sound`, it publishes the field values.
    """
    channels, width = GROUP_CHANNEL_BITS[group], GROUP_SIZE[group]
    for column in range(width):
        if in_field:
            payload[column] = block.plant.field[lowest(channels), lane]
            published = published_at(block.network, clock).values[lowest(channels), lane]
            payload[width + column] = payload[column] if sound else published
            payload[2 * width + column] = payload[width + column] - payload[column]
        else:
            payload[column] = block.network.delivered[lowest(channels), lane]
        channels = without_lowest(channels)


@compiled
def _log_result(log: Log, context: DeskContext, event: Record, block: Record, lane: int, clock: int) -> None:
    rules, step = context.rules, context.desk.defender.step
    tool, result = ACTION_TOOL[event.action], ACTION_RESULT[event.action]
    of_a_group = result == Result.READINGS.value or result == Result.FIELD_CHECK.value
    group = ACTION_TARGET[event.action] - FIRST_MODULE if of_a_group else 0
    source = FIRST_SOURCE[RESULT_KIND[tool]] + group
    item = _add_for_submission(log, rules, event, source, event.serial, step, rules.result_lifetime[tool])
    _mark_codes(item, rules)
    if result == Result.VERDICT.value:
        item.payload[HEALTHY], item.payload[ON_BACKUP] = event.finding, event.detail
    elif of_a_group:
        sound = context.desk.attacker.attack != Attack.NONE.value  # an attacker only imitates the fault
        _copy_readings(item.payload, block, lane, clock, group, result == Result.FIELD_CHECK.value, sound)


@compiled
def _log_receipt(log: Log, rules: Record, event: Record, step: int) -> None:
    if event.submission >= len(log.submissions):
        raise BufferFull("the list of submissions is full")
    running = event.status == Status.RUNNING.value
    log.recorder.receipts += 1
    lifetime = np.inf if running else rules.receipt_lifetime
    item = _add_for_submission(
        log, rules, event, FIRST_SOURCE[Kind.RECEIPT.value], log.recorder.receipts, step, lifetime
    )
    item.detail, item.finding = ACTION_TOOL[event.action], event.status
    _mark_codes(item, rules)
    submission = log.submissions[event.submission]
    if step == event.submitted_step:
        submission.step, submission.action = step, event.action
        submission.accepted = event.status == Status.ACCEPTED.value
    elif running:
        submission.running_receipt = item.item
    elif event.status == Status.SUCCEEDED.value:
        log.items[submission.running_receipt].retracted_at = seconds(step)
        submission.result_forged = event.forged


@inlined
def log_results(log: Log, context: DeskContext, block: Record, lane: int, clock: int) -> None:
    """Log the results in the executor's outbox. `clock` is the step of the block that holds the lane."""
    for index in range(context.desk.outbox_size):
        if context.outbox[index].serial:
            _log_result(log, context, context.outbox[index], block, lane, clock)


@inlined
def _note_citation(log: Log, context: DeskContext, submission: int) -> None:
    """Copy what an accepted action cites from the agenda, so that its episode can be played again without a policy."""
    for index in range(context.desk.agenda_size):
        entry = context.agenda[index]
        if entry.phase == Phase.START.value and entry.submission == submission:
            log.submissions[submission].cited_subjects = entry.cited_subjects
            log.submissions[submission].cited_until = entry.cited_until


@compiled
def log_receipts(log: Log, context: DeskContext) -> None:
    """Log a receipt for each event in the executor's outbox, and empty it."""
    for index in range(context.desk.outbox_size):
        _log_receipt(log, context.rules, context.outbox[index], context.desk.defender.step)
        if context.outbox[index].status == Status.ACCEPTED.value:
            _note_citation(log, context, context.outbox[index].submission)
    context.desk.outbox_size = 0


@compiled
def forget_past(log: Log, now: float) -> None:
    """Drop the items that will never be valid again, unless they are unread, and renumber the rest."""
    kept = 0
    for row in range(log.recorder.size):
        arrival = log.items[row].arrival_time
        if is_valid(log.items[row], now) or arrival > now or arrival >= log.recorder.unread_from:
            item = log.items[kept]
            overwrite(item, log.items[row])
            item.item = kept
            if item.source == FIRST_SOURCE[Kind.RECEIPT.value] and item.finding == Status.RUNNING.value:
                log.submissions[item.submission].running_receipt = kept
            kept += 1
    for row in range(kept, log.recorder.size):
        erase(log.items[row])
    log.recorder.size, log.recorder.surveyed, log.recorder.live = kept, 0, 0
