"""The compiled loop that runs episodes side by side, each with a lane, a desk and an evidence log.

An episode's results do not depend on which others run beside it.
"""

from enum import IntEnum

import numpy as np

from tegva.jit import Record, compiled, entry_point, inlined
from tegva.jit.bits import has, lowest
from tegva.jit.blocks import record
from tegva.jit.lanes import WIDTH
from tegva.jit.records import prefetch
from tegva.plant.controller import copy_commands
from tegva.plant.seam import CHANNELS
from tegva.plant.tape import WRITE_AHEAD
from tegva.vocabulary import ACTIONS, VALVES
from tegva.vocabulary.clock import NEVER, WARM_UP_STEPS, WINDOW_STEPS
from tegva.world.desk.events import attacker_returns, begin_step, end_step, post_alerts
from tegva.world.desk.evidence import log_receipts, log_results, log_window
from tegva.world.desk.follow_up_turn import follow_up
from tegva.world.desk.records import DeskContext
from tegva.world.incidents.attacker import has_let_go
from tegva.world.physical.injection import forge, record_loop
from tegva.world.physical.lanes import ADVANCE_LANES
from tegva.world.physical.meters import lost_production_hours
from tegva.world.physical.window_statistics import summarise
from tegva.world.shared_block import free_lane, leave_lane, take_lane
from tegva.world.state import State, context_of, describe, find_room, log_of, state_at
from tegva.world.summary_means import note_means

write_ahead, advance_lanes = WRITE_AHEAD.call, ADVANCE_LANES.call

ALL_LANES = (1 << WIDTH) - 1
LAST_WAKEUP = record(
    number="i8",  # -1 before the first. It seeds the rollouts, so wake-ups that are slept through count too
    reasons="i8",  # its Wake flags, or 0 if the episode does not stand at a wake-up
)
# An order to run one episode up to some step. The caller fills in the first four fields.
STRETCH = record(
    state="i8",  # the address of the episode's State
    last_step="i8",  # the step at which to stop, unless a wake-up or a trip comes first
    end_step="i8",  # the episode's last step
    rules="i8",  # an index into the call's RULES records, which may differ only in the follow-up
    last_wakeup=LAST_WAKEUP,
    first_step="i8",  # the episode's step when the call began
    waiting="?",  # whether it has yet to get a lane
    needs_room="?",  # whether it stopped because an array is full
)


class AtWakeup(IntEnum):
    """What a run does when the defender is woken."""

    STOP = 0  # count the wake-up, and return to the caller
    PASS = 1  # go on, and do nothing
    FOLLOW_UP = 2  # submit the follow-up policy's plan, and go on
    STOP_UNLESS_SILENCED = 3  # count it, and go on only if a monitor has silenced the defender
    COUNT = 4  # count it, and go on


@inlined
def _has_room(state: State, at_wakeup: int) -> bool:
    return find_room(state, len(ACTIONS) if at_wakeup == AtWakeup.FOLLOW_UP.value else 0)


@inlined
def _plan_next_call(shared: Record, lane: int, state: State, last_step: int) -> None:
    """Note the next step at which a lane's episode needs `_before_step` and `_after_step`."""
    step = state.desk[0].defender.step
    every_step = len(state.trajectory) or state.injection[0].channels
    next_close = step - step % WINDOW_STEPS + WINDOW_STEPS
    due = step + 1 if every_step else max(min(state.desk[0].next_event, last_step, next_close), step + 1)
    shared.next_call[lane] = shared.clock + due - step
    # The window's rows were written long ago. They can come from memory while the plant runs.
    window = step // WINDOW_STEPS
    if window - state.desk[0].first_window < len(state.window_draws):
        prefetch(state.window_draws[window - state.desk[0].first_window])
    if window < len(state.summary_means):
        prefetch(state.summary_means[window])


@inlined
def _fill_lanes(shared: Record, rules: Record, stretches: np.ndarray, rows: np.ndarray, first: int) -> tuple[int, int]:
    """Give free lanes to the waiting episodes of `rows[first:]`.

    Return the place of the first that is still waiting, and the next step at which one could take a lane that is left.
    """
    next_join = NEVER
    for place in range(first, len(rows)):
        if shared.tapes.mounted == ALL_LANES:
            break
        stretch = stretches[rows[place]]
        if stretch.waiting:
            if not shared.tapes.mounted:
                shared.clock, shared.samples_until = stretch.first_step, 0
            lead = stretch.first_step - shared.clock
            # The published numerics read the time off the block's clock.
            wait = lead if rules.summed_clock else lead % WINDOW_STEPS
            if wait == 0:
                lane, state = lowest(~shared.tapes.mounted), state_at(stretch.state)
                shared.episode[lane], stretch.waiting = rows[place], False
                take_lane(shared, lane, state)
                _plan_next_call(shared, lane, state, stretch.last_step)
            elif wait > 0:
                next_join = min(next_join, shared.clock + wait)
        if place == first and not stretch.waiting:
            first += 1
    return first, NEVER if shared.tapes.mounted == ALL_LANES else next_join


@inlined
def _record_step(state: State, block: Record, lane: int, step: int) -> None:
    """Record this step for a replay attack's loop and for the trajectory, if the episode has those."""
    record_loop(state.loop, block.network.delivered, lane, step)
    if len(state.trajectory):
        row = state.trajectory[step]
        for channel in range(CHANNELS):
            row.field[channel] = block.plant.field[channel, lane]
            row.delivered[channel] = block.network.delivered[channel, lane]
        for valve in range(len(VALVES)):
            row.valves[valve] = block.plant.process.valves[valve, lane]
        copy_commands(block.controller, lane, row.commands)


@inlined
def _after_window(state: State, context: DeskContext, shared: Record, lane: int, step: int) -> None:
    """Log a closed window's telemetry, note its hidden state, and send its alerts to the desk."""
    detectors = shared.block.detectors
    log_window(log_of(state), context, detectors, shared.stats, lane, step)
    desk, found = context.desk, state.windows[step // WINDOW_STEPS - 1]
    found.lossy, found.backup, found.attacked = desk.lossy_links, desk.defender.backup_links, desk.attacker.links
    found.let_go, found.returned = has_let_go(desk), attacker_returns(context, step)
    found.repaired_step, found.results_before_repair = desk.repaired_step, desk.results_before_repair
    stale, deviant = int(detectors.stale_alerts[lane]), int(detectors.deviation_alerts[lane])
    if stale or deviant:
        post_alerts(desk, context.rules, step, stale, deviant)
    if len(state.summary_means):
        note_means(state.summary_means, context, detectors, lane, step)
    if step <= WARM_UP_STEPS:
        for channel in range(CHANNELS):
            state.warm_up_means[step // WINDOW_STEPS - 1, channel] = detectors.mean[channel, lane]
    # Make the desk handle this window's link reports now, so that one step never adds more than one window's.
    desk.next_event = step


@inlined
def _note_wakeup(state: State, meters: Record, lane: int) -> None:
    recorder = state.recorder[0]
    if not recorder.forgets:
        row, lost_hours = state.wakeups[recorder.wakeups], lost_production_hours(meters, lane)
        describe(row, state.desk[0], meters.near_limit_steps[lane], lost_hours, False)
        recorder.wakeups += 1


@inlined
def _count_wakeup(stretch: Record, desk: Record, at_wakeup: int) -> None:
    """Count a wake-up, and note its reasons if the episode stops there."""
    stretch.last_wakeup.number += 1
    step = desk.defender.step
    if at_wakeup == AtWakeup.COUNT.value:
        stops = step == stretch.last_step
    else:
        stops = at_wakeup == AtWakeup.STOP.value or step >= desk.silent_until
    stretch.last_wakeup.reasons = desk.wake if stops else 0


@compiled
def _before_step(shared: Record, lane: int, rules: Record, state: State, clock: int) -> None:
    """Begin the desk's part of the block's step `clock`, and hand the lane any new setting and any forged readings."""
    step = clock + np.int64(shared.tapes.lead[lane])
    shared.block.schedule[step % WINDOW_STEPS, lane] = begin_step(context_of(state, rules), step)
    forge(shared.traffic.forged, lane, state.injection[0], state.loop, step)


@compiled
def _after_step(shared: Record, lane: int, rules: Record, stretch: Record, at_wakeup: int) -> None:
    """Finish the desk's step and handle a wake-up. Free the lane if the episode stops here."""
    state, block = state_at(stretch.state), shared.block
    context = context_of(state, rules)
    desk, step, tripped = context.desk, context.desk.defender.step, block.meters.trip_code[lane] > 0
    _record_step(state, block, lane, step)
    if step % WINDOW_STEPS == 0:
        _after_window(state, context, shared, lane, step)
    if step >= desk.next_event:
        if end_step(context, step) and not tripped and step < stretch.end_step and at_wakeup != AtWakeup.PASS.value:
            _note_wakeup(state, block.meters, lane)
            if at_wakeup == AtWakeup.FOLLOW_UP.value:
                follow_up(context, state.plan[0])
            else:
                _count_wakeup(stretch, desk, at_wakeup)
        log_results(log_of(state), context, block, lane, shared.clock)
        log_receipts(log_of(state), context)

    stops = tripped or step == stretch.last_step or stretch.last_wakeup.reasons != 0
    if not stops and not _has_room(state, at_wakeup):
        stops = stretch.needs_room = True
    if stops:
        leave_lane(shared, lane, state)
    else:
        _plan_next_call(shared, lane, state, stretch.last_step)


@inlined
def _advance(shared: Record, rules: Record, last: int) -> None:
    """Advance every lane to a step that is on the tapes already, or to a trip. Summarise a window that has closed."""
    traffic = shared.traffic
    traffic.keeps_samples, traffic.stops_at_trip = shared.clock < shared.samples_until, True
    advance_lanes(rules.advance_lanes, shared.block, shared.tapes, traffic, rules, shared.clock + 1, last)
    shared.clock = traffic.last_step
    if shared.clock <= shared.samples_until and shared.clock % WINDOW_STEPS == 0:
        summarise(traffic.window, shared.stats)


@inlined
def _changes_lane(shared: Record, lane: int, state: State) -> bool:
    """Return whether the next call of a lane's episode hands it a new setting or forged readings."""
    desk, step = state.desk[0], shared.next_call[lane] + np.int64(shared.tapes.lead[lane])
    return desk.setting != desk.sent_setting or step == desk.onset_step or state.injection[0].channels != 0


@inlined
def _run_to_next_call(shared: Record, all_rules: np.ndarray, stretches: np.ndarray, at_wakeup: int, last: int) -> None:
    """Advance the block to the next step at which an episode has more to do than step the plant, or to step `last`."""
    meters, rules, changed = shared.block.meters, all_rules[0], 0
    for lane in range(WIDTH):
        last = min(last, shared.next_call[lane])
    for lane in range(WIDTH):
        if shared.next_call[lane] == last:
            changed |= _changes_lane(shared, lane, state_at(stretches[shared.episode[lane]].state)) << lane
    write_ahead(rules.write_ahead, shared.tapes, shared.clock + 1, last)
    while shared.clock < last and shared.tapes.mounted:
        # A desk that changes its lane must not begin its step until the plant has got there without a trip.
        until = last - 1 if changed and shared.clock + 1 < last else last
        begun = changed & shared.tapes.mounted if until == last else 0
        for lane in range(WIDTH):
            if has(begun, lane):
                _before_step(shared, lane, rules, state_at(stretches[shared.episode[lane]].state), last)
        _advance(shared, rules, until)
        for lane in range(WIDTH):
            if shared.next_call[lane] == shared.clock or meters.trip_code[lane]:
                stretch = stretches[shared.episode[lane]]
                if not has(begun, lane):  # this only sets the desk's clock
                    _before_step(shared, lane, rules, state_at(stretch.state), shared.clock)
                _after_step(shared, lane, all_rules[stretch.rules], stretch, at_wakeup)


@entry_point
def run(blocks: np.ndarray, all_rules: np.ndarray, stretches: np.ndarray, rows: np.ndarray, at_wakeup: int) -> int:
    """Run the STRETCH in each of these rows to a wake-up, a trip or its last step. Return how many need room first."""
    shared = blocks[0]
    shared.tapes.mounted = 0
    for lane in range(WIDTH):  # an error may have left the lanes taken
        free_lane(shared, lane)
        shared.tapes.begins_after[lane] = NEVER
    for place in range(len(rows)):
        stretch = stretches[rows[place]]
        state = state_at(stretch.state)
        stretch.first_step, stretch.last_step = state.desk[0].defender.step, min(stretch.last_step, stretch.end_step)
        runs = stretch.first_step < stretch.last_step and state.lane[0].meters.trip_code[0] == 0
        stretch.waiting = runs and _has_room(state, at_wakeup)
        stretch.needs_room, stretch.last_wakeup.reasons = runs and not stretch.waiting, 0

    first = 0
    while first < len(rows) or shared.tapes.mounted:
        first, next_join = _fill_lanes(shared, all_rules[0], stretches, rows, first)
        if shared.tapes.mounted:
            _run_to_next_call(shared, all_rules, stretches, at_wakeup, next_join)
    short = 0
    for place in range(len(rows)):
        short += stretches[rows[place]].needs_room
    return short
