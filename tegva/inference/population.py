"""Adds particles for what may begin in a window, and drops or merges those that no longer matter."""

import math

import numpy as np

from tegva.inference.findings import IMPOSSIBLE, log_of
from tegva.inference.readings import ALL_UNCHANGED
from tegva.inference.records import HEALTHY, MEASURED, UNKNOWN, Stage, Work
from tegva.jit import Record, compiled, inlined
from tegva.jit.bits import lowest, without_lowest
from tegva.jit.elementary import exp
from tegva.jit.lanes import broadcast, first_lane
from tegva.jit.records import overwrite
from tegva.plant.noise import centred_uniform, random_word
from tegva.vocabulary import Attack, Fault
from tegva.vocabulary.clock import WARM_UP_STEPS
from tegva.world.desk.effects import come_back
from tegva.world.incidents.attacker import has_let_go, is_bypassed, is_injecting
from tegva.world.rules import CAUSE_FAULT

NEGLIGIBLE = 22.0  # A particle is dropped when its log weight is this far below the best.
# The readings surprise the filter when even its best particle has this misfit. It then keeps each hypothesis's best
# particle for much longer, and lets incidents begin at times that the recipe rules out.
SURPRISING_MISFIT = 3.0
NEGLIGIBLE_IF_SURPRISED, LOG_UNTIMELY_ONSET = 2 * IMPOSSIBLE, -30.0


@inlined
def full_log_weight(particle: Record, window: Record) -> float:
    """Return a particle's log weight after a window, given that the episode is still going on."""
    if particle.hypothesis == HEALTHY:
        return particle.log_weight + window.log_still_healthy
    return particle.log_weight - IMPOSSIBLE * (particle.desk.onset_step < window.earliest_onset)


@compiled
def best_particle(work: Work, window: Record) -> Record:
    """Return the particle with the most weight."""
    best = work.particles[work.order[0]]
    for place in range(1, work.in_use[0]):
        if full_log_weight(work.particles[work.order[place]], window) > full_log_weight(best, window):
            best = work.particles[work.order[place]]
    return best


@compiled
def _child_of(work: Work, parent: Record, log_chance: float) -> Record:
    """Add a copy of a particle, in which something with this chance is about to happen, and return it."""
    child = work.particles[work.order[work.in_use[0]]]
    work.in_use[0] += 1
    overwrite(child, parent)
    child.log_weight += log_chance
    return child


@compiled
def begin_incident(particle: Record, hypothesis: Record, onset_step: int) -> None:
    """Give a healthy particle an incident that begins in its next window."""
    desk, network, tape = particle.desk, particle.lane.network, particle.tape
    desk.cause, desk.cover, desk.target = hypothesis.cause, hypothesis.cover, hypothesis.target
    desk.sensor_freezes, desk.onset_step, desk.fault_step = hypothesis.sensor_freezes, onset_step, onset_step
    overwrite(desk.attacker, hypothesis.attacker)
    network.can_freeze[0], network.can_offset[0] = hypothesis.can_freeze, hypothesis.can_offset
    network.bias[0], network.drift_per_step[0] = hypothesis.bias, hypothesis.drift_per_step
    tape.incident, tape.moved, tape.onset_step = hypothesis.disturbances, tape.moved | hypothesis.moved, onset_step
    injection = particle.injection
    overwrite(injection, hypothesis.injection)
    injection.onset_step = onset_step
    network.can_inject[0], network.can_force[0] = injection.channels, injection.valves
    network.forced_command[0] = injection.value
    particle.drifts = hypothesis.drift_per_step != 0.0
    particle.stage, particle.age = Stage.QUIET.value if hypothesis.stir_chance else Stage.ACTING.value, 0


@inlined
def _steps_that_fit(hypothesis: Record, window: Record, first: int, last: int) -> tuple[int, int]:
    """Narrow a range of steps to those from which the hypothesis's channels can have stood still."""
    channels = hypothesis.holds
    while channels:
        unchanged = window.unchanged[lowest(channels)]
        still_from = window.last_step - unchanged + 1
        if unchanged != UNKNOWN and unchanged < ALL_UNCHANGED:
            first = max(first, still_from)
        if unchanged > 0 and lowest(channels) < MEASURED:
            last = min(last, still_from)
        channels = without_lowest(channels)
    return first, last


@inlined
def _adopt_forced_reading(injection: Record, holds: int, window: Record) -> None:
    """If an attacker forces a reading and a summary shows it, use that value from the start."""
    if holds and injection.channels and not math.isnan(window.last[lowest(holds)]):
        injection.value = window.last[lowest(holds)]


@compiled
def _begin_incidents(work: Work, parent: Record, window: Record, least: float, surprised: bool) -> None:
    """Add a particle for each incident that can begin in this window, unless its log weight is below `least`."""
    prior, may_be_untimely = work.prior[0], surprised and window.first_step > WARM_UP_STEPS
    log_timely_onset = -log_of(float(prior.last_onset - prior.first_onset + 1))
    for number in range(HEALTHY + 1, work.hypotheses.shape[1]):
        hypothesis, log_step_chance = work.hypotheses[parent.background, number], log_timely_onset
        # These are the steps at which the incident can first show.
        first = max(window.first_step, prior.first_onset + hypothesis.lead)
        last = min(window.last_step, prior.last_onset + hypothesis.lead)
        if first > last:
            if not may_be_untimely:
                continue
            first, last, log_step_chance = window.first_step, window.last_step, LOG_UNTIMELY_ONSET
        earliest, latest = _steps_that_fit(hypothesis, window, first, last)
        log_chance = hypothesis.log_prior + log_step_chance + log_of(float(latest - earliest + 1))
        if earliest <= latest and parent.log_weight + log_chance > least and work.in_use[0] < len(work.order):
            child = _child_of(work, parent, log_chance)
            child.hypothesis = number
            onset_step = (earliest + latest + 1) // 2 - hypothesis.lead
            begin_incident(child, hypothesis, max(onset_step, window.first_step))
            _adopt_forced_reading(child.injection, hypothesis.holds, window)


@inlined
def _split(work: Work, particle: Record, chance: float) -> Record:
    """Add a copy of a particle whose incident starts to act in this window, and return it."""
    child = _child_of(work, particle, log_of(chance))
    child.stage, child.age = Stage.ACTING.value, 0
    particle.log_weight += log_of(1.0 - chance)
    return child


@compiled
def add_particles(work: Work, window: Record) -> None:
    """Add the particles in which an incident begins, an attacker comes back, or a walk stirs in this window."""
    best = best_particle(work, window)
    surprised = best.misfit > SURPRISING_MISFIT
    least = full_log_weight(best, window) - (NEGLIGIBLE_IF_SURPRISED if surprised else NEGLIGIBLE)
    for place in range(work.in_use[0]):
        particle = work.particles[work.order[place]]
        if particle.hypothesis == HEALTHY:
            _begin_incidents(work, particle, window, least, surprised)
        elif work.in_use[0] == len(work.order):
            return
        elif has_let_go(particle.desk):
            come_back(_split(work, particle, work.rules[0].return_chance).desk, window.first_step - 1)
        elif particle.stage == Stage.QUIET.value:
            _split(work, particle, work.hypotheses[particle.background, particle.hypothesis].stir_chance)


@inlined
def _is_acting(desk: Record) -> bool:
    """Return whether the incident disturbs the plant or its readings now."""
    if desk.attacker.attack > Attack.IMITATION.value:
        return is_injecting(desk)
    return desk.faulty and not (CAUSE_FAULT[desk.cover] == Fault.HOLDS_LINK.value and is_bypassed(desk))


@inlined
def grow_older(particle: Record) -> None:
    """Count a window, or enter the stage that the desk has reached."""
    stage = Stage.ACTING.value if _is_acting(particle.desk) else Stage.OVER.value
    if particle.stage == Stage.QUIET.value or particle.stage == stage:
        particle.age += 1
    else:
        particle.stage, particle.age = stage, 0


@inlined
def _group_of(particle: Record) -> int:
    """Return a number that particles share if they differ only in their onset, by less than a factor of two in age."""
    octave, desk = 0, particle.desk
    while particle.age >> octave:
        octave += 1
    state = particle.stage + 4 * desk.faulty + 8 * (desk.attacker.links != 0) + 16 * desk.attacker.holds_backup
    return (particle.hypothesis << 8 | particle.background) << 16 | state << 8 | octave


@inlined
def _merge(work: Work, kept: int, other: int, step: int) -> None:
    """Give one of two particles, drawn by weight, the weight of both. It takes the place `kept` in the order."""
    top = max(work.weights[kept], work.weights[other])
    own = first_lane(exp(broadcast(max(work.weights[kept] - top, -IMPOSSIBLE))))
    total = own + first_lane(exp(broadcast(max(work.weights[other] - top, -IMPOSSIBLE))))
    # All hypotheses share the draw, so that those which look alike keep the same onsets.
    draw = 0.5 + first_lane(centred_uniform(random_word(broadcast(np.uint64(0)), step, work.groups[kept] & 127)))
    if draw * total > own:
        work.order[kept], work.order[other] = work.order[other], work.order[kept]
        work.weights[kept] = work.weights[other]
    work.particles[work.order[kept]].log_weight += top + log_of(total) - work.weights[kept]
    work.weights[kept], work.weights[other] = top + log_of(total), -math.inf


@inlined
def _leads_its_hypothesis(work: Work, place: int, margin: float) -> bool:
    """Return whether no particle of the same hypothesis is ahead of this one by more than a margin."""
    for other in range(work.in_use[0]):
        if work.groups[other] >> 24 == work.groups[place] >> 24 and work.weights[other] > work.weights[place] + margin:
            return False
    return True


@compiled
def thin_out(work: Work, window: Record) -> None:
    """Merge the particles that are alike, and drop the negligible ones. A healthy one always stays."""
    best, count = best_particle(work, window), work.in_use[0]
    top, surprised = full_log_weight(best, window), best.misfit > SURPRISING_MISFIT
    for place in range(count):
        particle = work.particles[work.order[place]]
        work.groups[place], work.weights[place] = _group_of(particle), full_log_weight(particle, window) - top
        particle.log_weight -= top
        for earlier in range(place):
            if work.groups[earlier] == work.groups[place]:
                _merge(work, earlier, place, window.last_step)
                break
    kept = 0
    for place in range(count):
        particle, weight = work.particles[work.order[place]], work.weights[place]
        if weight > -NEGLIGIBLE:
            stays = True
        elif particle.hypothesis == HEALTHY:
            stays = _leads_its_hypothesis(work, place, NEGLIGIBLE)
        else:
            stays = surprised and weight > -NEGLIGIBLE_IF_SURPRISED and not particle.tripped
            stays = stays and _leads_its_hypothesis(work, place, 0.0)
        if stays:
            work.order[kept], work.order[place] = work.order[place], work.order[kept]
            kept += 1
    work.in_use[0] = kept
