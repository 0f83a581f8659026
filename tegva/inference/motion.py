"""Moves particles through one window, with the simulator's own desks and lanes.

The defender's actions take effect when its receipts say that they did. Their results and the window's link reports are
weighed on the way, since their chances depend on the incident's state at that step.
"""

import numpy as np

from tegva.inference.findings import weigh_reports, weigh_result
from tegva.inference.records import MEASURED, Work
from tegva.jit import Record, by_reference, compiled, entry_point, expanded, inlined
from tegva.jit.bits import as_set, has
from tegva.jit.blocks import lane_rows
from tegva.jit.calls import call_c
from tegva.jit.lanes import WIDTH
from tegva.plant.disturbances import BASE_CONDITIONS
from tegva.plant.tape import WRITE_AHEAD, mount, unmount
from tegva.vocabulary.clock import NEVER, STEP_HOURS, WINDOW_STEPS
from tegva.world.desk.effects import respond
from tegva.world.desk.events import begin_step
from tegva.world.desk.records import DeskContext
from tegva.world.physical.injection import forge
from tegva.world.physical.lanes import ADVANCE_LANES
from tegva.world.physical.network import published_at
from tegva.world.rules import ACTION_RESPONDS

write_ahead, advance_lanes = WRITE_AHEAD.call, ADVANCE_LANES.call


@expanded
def _context_of(work: Work, particle: Record) -> DeskContext:
    return by_reference(
        DeskContext(particle.desk, work.rules[0], work.agenda, work.outbox, work.window_draws, work.tool_draws)
    )


@compiled
def _run_desk(work: Work, particle: Record, window: Record, completions: np.ndarray) -> None:
    """Run a particle's desk through the window, and schedule the settings of its lane."""
    context, next_completion = _context_of(work, particle), window.first_completion
    for step in range(window.first_step, window.last_step + 1):
        particle.lane.schedule[step % WINDOW_STEPS, 0] = begin_step(context, step)
        if step % WINDOW_STEPS == 0:
            weigh_reports(particle, window)
        while next_completion < window.end_completion and completions[next_completion].step == step:
            completion = completions[next_completion]
            if ACTION_RESPONDS[completion.action]:
                respond(context, completion.action)
                particle.desk.agenda_size = 0  # Its reminders concern only the defender.
            weigh_result(particle, work.rules[0], completion)
            next_completion += 1


@compiled
def _load(work: Work, lane: int, particle: Record, window: Record) -> None:
    """Put a particle into a lane of the block. Its plant runs on even if it has tripped, since the real one has not."""
    block = work.block[0]
    rows, own = lane_rows(block), lane_rows(particle.lane)
    for row in range(len(rows)):
        rows[row, lane] = own[row, 0]
    block.plant.tape[lane], block.plant.process.live[lane] = lane, 1.0
    mount(work.tapes[0], lane, particle.tape, window.first_step - 1, 0)
    for step in range(window.first_step, window.last_step + 1 if particle.injection.channels else 0):
        loop = work.loop[: 0 if particle.injection.value else len(work.loop)]
        forge(work.traffic[0].forged, lane, particle.injection, loop, step)


@compiled
def _unload(work: Work, lane: int, particle: Record) -> None:
    block = work.block[0]
    particle.tripped = block.meters.trip_code[lane] > 0
    block.meters.trip_code[lane], block.plant.process.live[lane] = 0.0, 1.0
    rows, own = lane_rows(block), lane_rows(particle.lane)
    for row in range(len(rows)):
        own[row, 0] = rows[row, lane]
    block.plant.process.live[lane] = 0.0
    unmount(work.tapes[0], lane, particle.tape)


@compiled
def _take_in_corrections(work: Work, step: int) -> None:
    """Make the block's rates and newest readings agree with its states, which have been corrected since `step`."""
    plant, network, earlier = work.block[0].plant, work.block[0].network, work.earlier_readings
    for channel in range(MEASURED):
        for lane in range(WIDTH):
            earlier[channel, lane] = plant.process.readings[channel, lane]
    call_c(work.rules[0].integrator.model, plant.process)
    newest = published_at(network, step).values
    for channel in range(MEASURED):
        for lane in range(WIDTH):
            change = plant.process.readings[channel, lane] - earlier[channel, lane]
            plant.field[channel, lane] += change
            newest[channel, lane] += 0.0 if has(as_set(network.frozen[lane]), channel) else change


@inlined
def _restate_trends(work: Work, particle: Record, step: int) -> None:
    """Express the walks and a drift by their values at this step, so that the same gains serve at any time."""
    for index in range(len(work.walks)):
        walk = work.walks[index]
        segment = particle.tape.walks.segments[walk.condition]
        hours, away = step * STEP_HOURS - segment.start, segment.value - BASE_CONDITIONS[walk.condition]
        segment.start, segment.value = step * STEP_HOURS, segment.value + hours * segment.slope
        segment.slope -= hours * walk.rate * (2.0 * segment.slope + walk.rate * away)
    network = particle.lane.network
    if particle.drifts and network.offset[0]:
        network.bias[0] += network.drift_per_step[0] * (step - network.drift_from_step[0])
        network.drift_from_step[0] = step
    elif particle.drifts:
        network.bias[0] = 0.0


@compiled
def move_particles(work: Work, window: Record, completions: np.ndarray) -> None:
    """Move all particles through a window. One without steps only makes them take in their corrections."""
    rules, block, tapes, count = work.rules[0], work.block[0], work.tapes[0], work.in_use[0]
    tapes.mounted = 0
    for lane in range(WIDTH):
        tapes.begins_after[lane], block.plant.process.live[lane] = NEVER, 0.0
    for first in range(0, count, WIDTH):
        lanes = min(WIDTH, count - first)
        for lane in range(lanes):
            particle = work.particles[work.order[first + lane]]
            _run_desk(work, particle, window, completions)
            _load(work, lane, particle, window)
        _take_in_corrections(work, window.first_step - 1)
        if window.first_step <= window.last_step:
            write_ahead(rules.write_ahead, tapes, window.first_step, window.last_step)
            advance_lanes(
                rules.advance_lanes, block, tapes, work.traffic[0], rules, window.first_step, window.last_step
            )
        for lane in range(lanes):
            particle = work.particles[work.order[first + lane]]
            _unload(work, lane, particle)
            _restate_trends(work, particle, window.last_step)


@entry_point
def move_blindly(given: Work, windows: np.ndarray, completions: np.ndarray) -> None:
    """Move all particles through some windows, without correcting, adding or dropping any."""
    work = by_reference(given)
    for index in range(len(windows)):
        move_particles(work, windows[index], completions)
