"""Runs a batch of rollouts, a window at a time.

A lane tells its desks only of a trip, and of alerts at a window's end. So each window takes three passes. First the
desks run ahead. Then a lane is forked wherever its rollouts need different settings. Last, each block of lanes runs
through the whole window while it is in the CPU's cache.
"""

import numpy as np

from tegva.jit import Record, by_reference, entry_point, inlined
from tegva.jit.blocks import lane_rows
from tegva.jit.lanes import WIDTH
from tegva.jit.records import overwrite
from tegva.labelling.batch import FIRST_TRIAL, NO_ACTION, NO_LANE, Batch, context_of, place_of
from tegva.labelling.sharing import close_empty_lanes, fork_lanes, leave_lane, open_lane
from tegva.plant.tape import WRITE_AHEAD
from tegva.vocabulary.candidates import FOLLOW_UP, NOTHING
from tegva.vocabulary.clock import CHECKPOINT_STEPS, NEVER, WINDOW_STEPS
from tegva.world.desk.events import begin_step, end_step, post_alerts
from tegva.world.desk.executor import submit, wait_out
from tegva.world.desk.follow_up_turn import follow_up
from tegva.world.desk.records import DeskContext, backup_steps_through
from tegva.world.physical.injection import forge
from tegva.world.physical.lanes import ADVANCE_LANES
from tegva.world.physical.meters import lost_production_hours

write_ahead, advance_lanes = WRITE_AHEAD.call, ADVANCE_LANES.call


@inlined
def _begin_with_whole_move(context: DeskContext, plan: Record, follows: bool) -> None:
    """Submit the follow-up's own move, or else nothing. An empty move counts as an action that succeeds at once."""
    desk = context.desk
    if follows:
        follow_up(context, plan)
    if desk.submissions == desk.watched:
        desk.watched, desk.watched_started, desk.watched_completed = -1, desk.defender.step, desk.defender.step


@inlined
def _start_origin(batch: Batch, origin: Record) -> None:
    """Start an origin's rollouts: copy its snapshot into a new lane and their desks, and submit each first action."""
    work = batch.work
    lane = open_lane(work, batch.usage[0], origin.end_rollout - origin.first_rollout)
    block, position = place_of(work, lane)
    rows = lane_rows(block)
    for row in range(len(rows)):
        rows[row, position] = batch.snapshot_lanes[origin.snapshot, row]
    block.plant.tape[position] = origin.tape
    block.meters.near_limit_steps[position] = block.meters.lost_production[position] = 0.0

    for index in range(origin.first_rollout, origin.end_rollout):
        rollout, notes = batch.rollouts[index], work.notes[index]
        overwrite(work.desks[index], batch.snapshot_desks[origin.snapshot])
        for row in range(work.desks[index].agenda_size):
            overwrite(work.agendas[index, row], batch.snapshot_agendas[origin.snapshot, row])
        notes.past_count = 0
        if rollout.action >= FIRST_TRIAL:
            work.plans[0].trial = rollout.action - FIRST_TRIAL + 1
            follow_up(context_of(batch, index), work.plans[0])
        elif rollout.action >= NOTHING:
            _begin_with_whole_move(context_of(batch, index), work.plans[0], rollout.action == FOLLOW_UP)
        elif rollout.action != NO_ACTION:
            context, action = context_of(batch, index), np.int64(rollout.action)
            submit(context, action, origin.cited_subjects, origin.cited_until, False)
            wait_out(context, action)
        rollout.lane, rollout.next_event = lane, work.desks[index].next_event


@inlined
def _run_ahead(context: DeskContext, notes: Record, plan: Record, last_step: int) -> bool:
    """Run a desk under the follow-up up to `last_step`. Return whether it scheduled a new setting for its lane."""
    desk, changed = context.desk, False
    notes.past_count = 0
    for index in range(WINDOW_STEPS):
        notes.schedule[index] = 0
    while desk.next_event <= last_step:
        step = desk.next_event
        past = notes.past[notes.past_count]
        past.until_step = step
        overwrite(past.tally, desk.tally)
        notes.past_count += 1
        setting = begin_step(context, step)
        notes.schedule[step % WINDOW_STEPS] = setting
        changed |= setting != 0
        if end_step(context, step):
            follow_up(context, plan)
    return changed


@inlined
def _run_desks(batch: Batch, last_step: int) -> None:
    """Run every desk that has an event by `last_step`, and fork the lanes whose rollouts need different settings."""
    work, changed_count = batch.work, 0
    for index in range(len(batch.rollouts)):
        rollout = batch.rollouts[index]
        if rollout.next_event <= last_step:
            if _run_ahead(context_of(batch, index), work.notes[index], work.plans[0], last_step):
                work.changed[changed_count] = index
                changed_count += 1
            rollout.next_event = work.desks[index].next_event
    if changed_count:
        fork_lanes(work, batch.rollouts, batch.usage[0], changed_count)


@inlined
def _run_lanes(batch: Batch, first_step: int, last_step: int) -> bool:
    """Run all lanes through these steps. Return whether any has tripped or has raised an alert."""
    rules, tapes, usage = batch.rules[0], batch.tapes[0], batch.usage[0]
    blocks, steps = (usage.lanes + WIDTH - 1) // WIDTH, last_step - first_step + 1
    write_ahead(rules.write_ahead, tapes, first_step, last_step)
    injection, traffic = batch.injection[0], batch.work.traffic[0]
    for step in range(first_step, last_step + 1 if injection.channels else 0):
        for tape in range(WIDTH):
            forge(traffic.forged, tape, injection, batch.loop, step)
    for index in range(blocks):
        advance_lanes(rules.advance_lanes, batch.work.blocks[index], tapes, traffic, rules, first_step, last_step)
    usage.tape_steps += steps
    usage.vector_steps += blocks * steps
    usage.lane_steps += usage.lanes * steps

    news = 0.0
    for lane in range(usage.lanes):
        block, position = place_of(batch.work, lane)
        news += block.meters.trip_code[position]
        news += block.detectors.stale_alerts[position] + block.detectors.deviation_alerts[position]
    return news > 0


@inlined
def _tally_at(desk: Record, notes: Record, step: int) -> Record:
    """Return a desk's tally as it was at a step, although the desk may have run past that step."""
    for index in range(notes.past_count):
        if step < notes.past[index].until_step:
            return notes.past[index].tally
    return desk.tally


@inlined
def _steps_until(event_step: int, origin: Record, stop_step: int) -> int:
    """Return the steps from the decision to an event, or -1 if the event had not happened by `stop_step`."""
    return event_step - origin.step if event_step <= stop_step else -1


@inlined
def _take_checkpoint(batch: Batch, index: int, step: int, trip_code: int) -> None:
    """Record a rollout's costs. If it ends here, also record its outcome and take it out of its lane."""
    work, rollout = batch.work, batch.rollouts[index]
    origin, desk = batch.origins[rollout.origin], work.desks[index]
    block, position = place_of(work, rollout.lane)
    tally = _tally_at(desk, work.notes[index], step)
    # Fill the later checkpoints too, in case the rollout ends here. A step past the horizon counts to the last one.
    count = batch.checkpoints.shape[1]
    for later in range(min((step - origin.step - 1) // CHECKPOINT_STEPS, count - 1), count):
        checkpoint = batch.checkpoints[rollout.row, later]
        checkpoint.near_limit_steps = block.meters.near_limit_steps[position]
        checkpoint.lost_production_hours = lost_production_hours(block.meters, position)
        checkpoint.backup_steps = backup_steps_through(tally, step - 1 if trip_code else step)
        checkpoint.resource_units = tally.resource_units
        checkpoint.resolved, checkpoint.mitigated = tally.resolved, tally.mitigated
    woken = desk.defender.step == step and desk.wake != 0
    if trip_code or step == origin.end_step or (woken and step == origin.end_if_woken):
        outcome = batch.outcomes[rollout.row]
        outcome.steps, outcome.trip_code = step - origin.step, trip_code
        outcome.first_rejected = _steps_until(desk.watched_rejected, origin, step)
        outcome.first_started = _steps_until(desk.watched_started, origin, step)
        outcome.first_completed = _steps_until(desk.watched_completed, origin, step)
        rollout.next_event = NEVER
        leave_lane(work, rollout)


@inlined
def _next_checkpoint(origin: Record, after_step: int) -> int:
    """Return the origin's next start, checkpoint or end after a step, or NEVER if it has ended."""
    if after_step < origin.step:
        return origin.step
    if after_step >= origin.end_step:
        return NEVER
    return min(after_step + CHECKPOINT_STEPS - (after_step - origin.step) % CHECKPOINT_STEPS, origin.end_step)


@inlined
def _collect_from_lanes(batch: Batch, step: int) -> None:
    """Pass each lane's alerts to its rollouts, take the checkpoints that are due, and close the lanes left empty."""
    work = batch.work
    for index in range(len(batch.rollouts)):
        rollout = batch.rollouts[index]
        if rollout.lane == NO_LANE:
            continue
        block, position = place_of(work, rollout.lane)
        stale, deviant = int(block.detectors.stale_alerts[position]), int(block.detectors.deviation_alerts[position])
        if (stale or deviant) and step % WINDOW_STEPS == 0 and rollout.action != NO_ACTION:
            post_alerts(work.desks[index], batch.rules[0], step, stale, deviant)
            rollout.next_event = work.desks[index].next_event
        trip_code = int(block.meters.trip_code[position])
        if trip_code or _next_checkpoint(batch.origins[rollout.origin], step - 1) == step:
            _take_checkpoint(batch, index, int(block.meters.trip_step[position]) if trip_code else step, trip_code)
    close_empty_lanes(work, batch.rollouts, batch.usage[0])


@inlined
def _next_milestone(origins: np.ndarray, after_step: int) -> int:
    """Return the next step at which any origin starts, takes a checkpoint or ends."""
    milestone = NEVER
    for index in range(len(origins)):
        milestone = min(milestone, _next_checkpoint(origins[index], after_step))
    return milestone


@entry_point
def run_batch(given: Batch) -> None:
    """Run all rollouts of a batch, and fill in their outcomes and checkpoints.

    Each ROLLOUT must come with NO_LANE as its lane, and NEVER as its next event.
    """
    batch = by_reference(given)
    step, milestone = 0, _next_milestone(batch.origins, 0)
    while milestone < NEVER:
        while step < milestone and batch.usage[0].lanes:
            last_step = min(step - step % WINDOW_STEPS + WINDOW_STEPS, milestone)
            _run_desks(batch, last_step)
            if _run_lanes(batch, step + 1, last_step) or last_step == milestone:
                _collect_from_lanes(batch, last_step)
            step = last_step
        step = milestone
        for index in range(len(batch.origins)):
            if batch.origins[index].step == step:
                _start_origin(batch, batch.origins[index])
        milestone = _next_milestone(batch.origins, step)
