"""Runs episodes side by side, each with a lane, a desk and an evidence log. Each gets the bits that it gets alone."""

from enum import IntEnum

import numpy as np

from tegva.jit import Record, compiled, entry_point, inlined
from tegva.jit.bits import has, lowest
from tegva.jit.blocks import load, record, store
from tegva.jit.lanes import WIDTH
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
from tegva.world.physical.lanes import ADVANCE_LANES, lost_production_hours
from tegva.world.physical.window_statistics import summarise
from tegva.world.shared_block import leave_lane, take_lane
from tegva.world.state import NEEDS_ROOM, State, context_of, describe, find_room, log_of, state_at

write_ahead, advance_lanes = WRITE_AHEAD.call, ADVANCE_LANES.call

ALL_LANES = (1 << WIDTH) - 1
# One episode's part in a call. The caller fills the first four.
STRETCH = record(
    state="i8",  # its address
    last_step="i8",
    end_step="i8",  # of the episode
    rules="i8",  # which of the call's. They differ only in the follow-up
    reasons="i8",  # to wake where it stopped, or NEEDS_ROOM before a step
    first_step="i8",
    waiting="?",
)


class AtWakeup(IntEnum):
    STOP = 0
    PASS = 1
    FOLLOW_UP = 2


@inlined
def _has_room(state: State, at_wakeup: int) -> bool:
    return find_room(state, len(ACTIONS) if at_wakeup == AtWakeup.FOLLOW_UP.value else 0)


@inlined
def _plan_next_call(shared: Record, lane: int, state: State, last_step: int) -> None:
    step = state.desk[0].defender.step
    every_step = len(state.trajectory) or state.injection[0].channels
    next_close = step - step % WINDOW_STEPS + WINDOW_STEPS
    due = step + 1 if every_step else max(min(state.desk[0].next_event, last_step, next_close), step + 1)
    shared.next_call[lane] = shared.clock + due - step


@inlined
def _fill_lanes(shared: Record, rules: Record, stretches: np.ndarray, first: int) -> int:
    """With those from `first` on that can join now. Gives the first that still waits."""
    for index in range(first, len(stretches)):
        stretch = stretches[index]
        if stretch.waiting and shared.tapes.mounted != ALL_LANES:
            if not shared.tapes.mounted:
                shared.clock, shared.samples_until = stretch.first_step, 0
            lead = stretch.first_step - shared.clock
            # The published numerics read the time off the block's clock.
            if lead == 0 or (lead % WINDOW_STEPS == 0 and not rules.summed_clock):
                lane, state = lowest(~shared.tapes.mounted), state_at(stretch.state)
                shared.episode[lane], stretch.waiting = index, False
                take_lane(shared, lane, state)
                _plan_next_call(shared, lane, state, stretch.last_step)
        first += index == first and not stretch.waiting
    return first


@inlined
def _record_step(state: State, block: Record, lane: int, step: int) -> None:
    record_loop(state.loop, block.network.delivered, lane, step)
    if len(state.trajectory):
        row = state.trajectory[step]
        for channel in range(CHANNELS):
            row.field[channel] = block.plant.field[channel, lane]
            row.delivered[channel] = block.network.delivered[channel, lane]
        for valve in range(len(VALVES)):
            row.valves[valve] = block.plant.process.valves[valve, lane]


@inlined
def _after_window(state: State, context: DeskContext, shared: Record, lane: int, step: int) -> None:
    detectors = shared.block.detectors
    log_window(log_of(state), context, detectors, shared.stats, lane, step)
    desk, found = context.desk, state.windows[step // WINDOW_STEPS - 1]
    found.lossy, found.backup, found.attacked = desk.lossy_links, desk.defender.backup_links, desk.attacker.links
    found.let_go, found.returned = has_let_go(desk), attacker_returns(context, step)
    found.repaired_step, found.results_before_repair = desk.repaired_step, desk.results_before_repair
    stale, deviant = int(detectors.stale_alerts[lane]), int(detectors.deviation_alerts[lane])
    if stale or deviant:
        post_alerts(desk, context.rules, step, stale, deviant)
    if step <= WARM_UP_STEPS:
        for channel in range(CHANNELS):
            state.warm_up_means[step // WINDOW_STEPS - 1, channel] = detectors.mean[channel, lane]
    # Keeps the desk's link reports current, so that one step never adds more than one window's.
    desk.next_event = step


@inlined
def _note_wakeup(state: State, meters: Record, lane: int) -> None:
    recorder = state.recorder[0]
    if not recorder.forgets:
        row, lost_hours = state.wakeups[recorder.wakeups], lost_production_hours(meters, lane)
        describe(row, state.desk[0], meters.near_limit_steps[lane], lost_hours, False)
        recorder.wakeups += 1


@compiled
def _before_step(shared: Record, lane: int, rules: Record, state: State) -> None:
    step = shared.clock + np.int64(shared.tapes.lead[lane])
    shared.block.schedule[step % WINDOW_STEPS, lane] = begin_step(context_of(state, rules), step)
    forge(shared.forged, lane, state.injection[0], state.loop, step)


@compiled
def _after_step(shared: Record, lane: int, rules: Record, stretch: Record, at_wakeup: int) -> None:
    state, block = state_at(stretch.state), shared.block
    context = context_of(state, rules)
    desk, step, tripped = context.desk, context.desk.defender.step, block.meters.trip_code[lane] > 0
    _record_step(state, block, lane, step)
    if step % WINDOW_STEPS == 0:
        _after_window(state, context, shared, lane, step)
    if step >= desk.next_event:
        if end_step(context, step) and not tripped and step < stretch.end_step and at_wakeup != AtWakeup.PASS.value:
            _note_wakeup(state, block.meters, lane)
            if at_wakeup == AtWakeup.STOP.value:
                stretch.reasons = desk.wake
            else:
                follow_up(context, state.plan[0])
        log_results(log_of(state), context, block, lane, shared.clock)
        log_receipts(log_of(state), context)

    stops = tripped or step == stretch.last_step or stretch.reasons != 0
    if not stops and not _has_room(state, at_wakeup):
        stops, stretch.reasons = True, NEEDS_ROOM
    if stops:
        leave_lane(shared, lane, state)
        shared.next_call[lane] = NEVER
    else:
        _plan_next_call(shared, lane, state, stretch.last_step)


@inlined
def _step(shared: Record, all_rules: np.ndarray, stretches: np.ndarray, at_wakeup: int) -> None:
    shared.clock += 1
    block, clock, rules = shared.block, shared.clock, all_rules[0]
    for lane in range(WIDTH):
        if shared.next_call[lane] == clock:
            _before_step(shared, lane, rules, state_at(stretches[shared.episode[lane]].state))
    write_ahead(rules.write_ahead, shared.tapes, clock, clock)
    advance_lanes(rules.advance_lanes, block, shared.tapes, shared.forged, rules, clock, clock)
    if clock <= shared.samples_until:
        place = (clock - 1) % WINDOW_STEPS
        for channel in range(CHANNELS):
            store(shared.window.samples, place * CHANNELS + channel, load(block.network.delivered, channel))
        if clock % WINDOW_STEPS == 0:
            summarise(shared.window, shared.stats)
    for lane in range(WIDTH):
        called = shared.next_call[lane] == clock
        if called or (block.meters.trip_code[lane] and has(shared.tapes.mounted, lane)):
            stretch = stretches[shared.episode[lane]]
            if not called:  # nothing was due, so this only sets the desk's clock
                _before_step(shared, lane, rules, state_at(stretch.state))
            _after_step(shared, lane, all_rules[stretch.rules], stretch, at_wakeup)


@entry_point
def run(shared_blocks: np.ndarray, all_rules: np.ndarray, stretches: np.ndarray, at_wakeup: int) -> int:
    """Runs each to a wake-up, a trip or its last step, and gives the number that need room."""
    shared = shared_blocks[0]
    shared.tapes.mounted = 0
    for lane in range(WIDTH):  # an error may have left the lanes taken
        shared.next_call[lane] = shared.tapes.begins_after[lane] = NEVER
        shared.block.plant.process.live[lane] = 0.0
    for index in range(len(stretches)):
        stretch = stretches[index]
        state = state_at(stretch.state)
        stretch.first_step, stretch.last_step = state.desk[0].defender.step, min(stretch.last_step, stretch.end_step)
        runs = stretch.first_step < stretch.last_step and state.lane[0].meters.trip_code[0] == 0
        stretch.waiting = runs and _has_room(state, at_wakeup)
        stretch.reasons = NEEDS_ROOM if runs and not stretch.waiting else 0

    first = 0
    while first < len(stretches) or shared.tapes.mounted:
        if first < len(stretches) and shared.tapes.mounted != ALL_LANES:
            first = _fill_lanes(shared, all_rules[0], stretches, first)
        if shared.tapes.mounted:
            _step(shared, all_rules, stretches, at_wakeup)
    short = 0
    for index in range(len(stretches)):
        short += stretches[index].reasons == NEEDS_ROOM
    return short
