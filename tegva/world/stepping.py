"""The compiled side of an episode: one lane, one desk and an evidence log, stepped together."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tegva.clock import WINDOW_STEPS
from tegva.dataset.schema import table_dtypes
from tegva.jit import Record, by_reference, entry_point, expanded, inlined
from tegva.jit.blocks import record
from tegva.plant.seam import CHANNELS
from tegva.plant.tape import WRITE_AHEAD
from tegva.vocabulary import ACTIONS, LINKS, VALVES
from tegva.world.attacker import has_let_go
from tegva.world.desk import DeskContext, backup_steps_through
from tegva.world.events import attacker_returns, begin_step, end_step, post_alerts
from tegva.world.evidence import MOST_ITEMS_PER_WINDOW, Log, log_outbox, log_window
from tegva.world.executor import submit, wait_out
from tegva.world.following import follow_up
from tegva.world.injection import loop_ahead, record_loop
from tegva.world.items import RELEVANT_SOURCE
from tegva.world.lanes import ADVANCE_LANES, lost_production_hours
from tegva.world.permissions import admissible
from tegva.world.plans import AMENDMENT, POLICY, new_plan
from tegva.world.rules import is_valid

write_ahead, advance_lanes, call_policy = WRITE_AHEAD.call, ADVANCE_LANES.call, POLICY.call
call_amend = AMENDMENT.call

NEEDS_ROOM = -1
SPARE_ENTRIES = 2 * len(LINKS) + 1  # a window's link and intrusion reports, and a reminder
# The hidden state as a window's close found it, which is what the likelihoods read.
WINDOW_STATE = record(
    lossy="i2",  # sets of links
    backup="i2",
    attacked="i2",
    let_go="?",
    returned="?",
    repaired_step="i4",
    results_before_repair="i4",
)
# A row of the wakeups table for every tool, with bytes for its booleans, which numba cannot hold in a record's array.
_WAKEUPS = table_dtypes(1, len(ACTIONS))["wakeups"]
WAKEUP = np.dtype([(name, "u1" if name == "admissible" else kind, *shape) for name, kind, *shape in _WAKEUPS.descr])
TRAJECTORY = np.dtype(
    [("field", "f8", (CHANNELS,)), ("delivered", "f8", (CHANNELS,)), ("valves", "f8", (len(VALVES),))]
)


class AtWakeup(IntEnum):
    STOP = 0
    PASS = 1
    FOLLOW_UP = 2


class State(NamedTuple):
    """Everything about an episode. The first seven hold one record each."""

    rules: np.ndarray
    lanes: np.ndarray
    tapes: np.ndarray
    injection: np.ndarray
    desk: np.ndarray
    recorder: np.ndarray
    plan: np.ndarray
    agenda: np.ndarray
    outbox: np.ndarray
    window_draws: np.ndarray
    tool_draws: np.ndarray
    items: np.ndarray
    submissions: np.ndarray
    windows: np.ndarray  # WINDOW_STATE rows
    loop: np.ndarray  # what a replay sends, by step and channel
    warm_up_means: np.ndarray  # by window and channel
    trajectory: np.ndarray  # by step; empty unless asked for


@expanded
def _context(state: State) -> DeskContext:
    desk, rules = state.desk[0], state.rules[0]
    return by_reference(DeskContext(desk, rules, state.agenda, state.outbox, state.window_draws, state.tool_draws))


@expanded
def _log(state: State) -> Log:
    return by_reference(Log(state.recorder[0], state.items, state.submissions))


@inlined
def _has_room(state: State, submissions: int) -> bool:
    """For the most that one step can add: a result and a receipt for each entry, and one window's telemetry."""
    desk, items = state.desk[0], state.recorder[0].size
    entries = desk.agenda_size + submissions
    return (
        entries + SPARE_ENTRIES <= len(state.agenda)
        and items + 2 * entries + MOST_ITEMS_PER_WINDOW <= len(state.items)
        and desk.submissions + submissions <= len(state.tool_draws)
    )


@inlined
def _record_step(state: State, block: Record, step: int) -> None:
    recorder = state.recorder[0]
    if step <= recorder.summaries_until:
        for channel in range(CHANNELS):
            recorder.samples[channel, (step - 1) % WINDOW_STEPS] = block.network.delivered[channel, 0]
    record_loop(state.loop, block.network.delivered, step)
    if len(state.trajectory):
        row = state.trajectory[step]
        for channel in range(CHANNELS):
            row.field[channel], row.delivered[channel] = (
                block.plant.field[channel, 0],
                block.network.delivered[channel, 0],
            )
        for valve in range(len(VALVES)):
            row.valves[valve] = block.plant.process.valves[valve, 0]


@inlined
def _after_window(state: State, context: DeskContext, detectors: Record, step: int) -> None:
    log_window(_log(state), context, detectors, step)
    desk, found = context.desk, state.windows[step // WINDOW_STEPS - 1]
    found.lossy, found.backup, found.attacked = desk.lossy_links, desk.defender.backup_links, desk.attacker.links
    found.let_go, found.returned = has_let_go(desk), attacker_returns(context, step)
    found.repaired_step, found.results_before_repair = desk.repaired_step, desk.results_before_repair
    stale, deviant = int(detectors.stale_alerts[0]), int(detectors.deviation_alerts[0])
    if stale or deviant:
        post_alerts(context.desk, context.rules, step, stale, deviant)
    if step // WINDOW_STEPS <= len(state.warm_up_means):
        for channel in range(CHANNELS):
            state.warm_up_means[step // WINDOW_STEPS - 1, channel] = detectors.mean[channel, 0]
    # Keeps the desk's link reports current, so that one step never adds more than one window's.
    context.desk.next_event = step


@entry_point
def run(given: State, last_step: int, at_wakeup: int) -> int:
    """Runs to a wake-up, a trip or `last_step`. Gives the reasons to wake there, or NEEDS_ROOM before a step."""
    state = by_reference(given)
    context, block, tapes = _context(state), state.lanes[0], state.tapes[0]
    desk, rules = context.desk, context.rules
    while desk.defender.step < last_step and block.meters.trip_code[0] == 0:
        if not _has_room(state, len(ACTIONS) if at_wakeup == AtWakeup.FOLLOW_UP.value else 0):
            return NEEDS_ROOM
        step = desk.defender.step + 1
        block.schedule[step % WINDOW_STEPS, 0] = begin_step(context, step)
        write_ahead(rules.write_ahead, tapes, step, step)
        loop_ahead(state.injection[0], state.loop, step, step)
        advance_lanes(rules.advance_lanes, block, tapes, state.injection[0], rules, step, step)
        _record_step(state, block, step)
        if step % WINDOW_STEPS == 0:
            _after_window(state, context, block.detectors, step)
        if step >= desk.next_event:
            reasons = end_step(context, step)
            if reasons and at_wakeup == AtWakeup.FOLLOW_UP.value:
                follow_up(context, state.plan[0])
            log_outbox(_log(state), context, block)
            if reasons and at_wakeup == AtWakeup.STOP.value:
                return reasons
    return 0


@entry_point
def submit_logged(
    state: State, action: int, cited_subjects: int, cited_until: float, escalates: bool, waits: bool
) -> bool:
    context = _context(state)
    accepted = submit(context, action, cited_subjects, cited_until, escalates)
    if accepted and waits:
        wait_out(context, action)
    log_outbox(_log(state), context, state.lanes[0])
    return accepted


@entry_point
def make_plan(policy: int, defender: np.ndarray, plans: np.ndarray) -> int:
    new_plan(plans[0])
    call_policy(policy, defender[0], plans[0])
    return plans[0].size


@entry_point
def amend_plan(amend: int, departures: np.ndarray, defender: np.ndarray, plans: np.ndarray) -> int:
    plans[0].trial = 0
    call_amend(amend, departures[0], defender[0], plans[0])
    return plans[0].size


@entry_point
def describe(state: State, wakeups: np.ndarray, index: int) -> None:
    """Fills a WAKEUP row with the step, the admissible actions and the costs so far."""
    row, desk, meters = wakeups[index], state.desk[0], state.lanes[0].meters
    row.step, row.reasons = desk.defender.step, desk.wake
    for action in range(len(ACTIONS)):
        row.admissible[action] = admissible(desk.defender, action)
    row.near_limit_steps = meters.near_limit_steps[0]
    row.lost_production_hours = lost_production_hours(meters, 0)
    row.backup_steps = backup_steps_through(desk.tally, desk.defender.step - int(meters.trip_code[0] > 0))
    row.resource_units = desk.tally.resource_units


@entry_point
def find_valid(
    items: np.ndarray, first: int, now: float, cited_until: float, rows: np.ndarray
) -> tuple[int, int, bool]:
    """Lists the valid rows from `first` on, by arrival and then as logged.

    Gives their number, the first row that is or will be valid, and whether a relevant one outlasts `cited_until`.
    """
    count, can_cite = 0, False
    for row in range(first, len(items)):
        item = items[row]
        if is_valid(item, now):
            place = count
            while place and items[rows[place - 1]].arrival_time > item.arrival_time:
                rows[place] = rows[place - 1]
                place -= 1
            rows[place] = row
            count += 1
            can_cite |= RELEVANT_SOURCE[item.source] and cited_until < item.valid_until
        elif item.arrival_time <= now:
            first += row == first
    return count, first, can_cite
