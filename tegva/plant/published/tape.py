"""Fills the process tapes from the kernel's generator, in the kernel's order of draws.

A tape's key is the generator's state. No draw depends on the plant or on an action, so one tape serves every rollout of
a replicate.
"""

import math

import numpy as np

from tegva.jit import Record, compiled, entry_point, inlined
from tegva.jit.bits import as_set, has, lowest, without_lowest
from tegva.jit.blocks import simd, store
from tegva.jit.lanes import WIDTH, broadcast, where
from tegva.plant.disturbances import begin_segment, burst_falls, bursts, condition_value
from tegva.plant.noise import NOISE_LEVELS
from tegva.plant.published.clock import summed_hours
from tegva.plant.published.generator import DRAWS_PER_NOISE, signed_uniform, states_after, unit_noise
from tegva.plant.seam import CHANNELS, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER, Condition, single
from tegva.plant.tape import active_disturbances, write_restored_feed
from tegva.vocabulary.clock import WINDOW_STEPS

GAS_ANALYSER_HOURS, PRODUCT_ANALYSER_HOURS = single(0.1), 0.25
# The kernel's additional outputs, which nobody reads, take their noise after the instruments and the gas analysers.
UNREAD_INSTRUMENTS, UNREAD_ANALYSERS = 8, 24
WALK_ORDER = np.array(sorted(Condition, key=bursts.py_func))


@compiled
def _begin_due_segments(tapes: Record, tape: int, hours: float, disturbances: int) -> None:
    """Begin the next segment of each walk that is due. Every walk draws, even if no disturbance lets it move."""
    state, next_due = tapes.key[tape], np.inf
    for condition in WALK_ORDER:
        segment, for_length, for_goal = tapes.walks[tape].segments[condition], 0.0, 0.0
        if hours >= segment.end:
            if not burst_falls(segment, condition):
                state, for_length = signed_uniform(state)
            if not bursts(condition):
                state, for_goal = signed_uniform(state)
                state, _ = signed_uniform(state)  # for a final slope, whose range is zero
            begin_segment(segment, condition, disturbances, for_length, for_goal)
        next_due = min(next_due, segment.end)
    tapes.key[tape], tapes.no_segment_before[tape] = state, next_due


@inlined
def _write_conditions(tapes: Record, conditions: np.ndarray, step: int, hours: float) -> None:
    for tape in range(WIDTH):
        if not has(tapes.mounted, tape):
            continue
        moved, disturbances = as_set(tapes.moved[tape]), active_disturbances(tapes, tape, step)
        if hours >= tapes.no_segment_before[tape] and step > tapes.begins_after[tape]:
            _begin_due_segments(tapes, tape, hours, disturbances)
        while moved:
            segment = tapes.walks[tape].segments[lowest(moved)]
            conditions[lowest(moved), tape] = condition_value(hours, lowest(moved), segment, disturbances)
            moved = without_lowest(moved)
        write_restored_feed(tapes, conditions, tape, hours, disturbances)


@compiled
def _write_noise(tapes: Record, noise: np.ndarray, step: int, first: int, end: int, unread: int) -> None:
    """Write the noise of the channels from `first` up to `end`, and then skip the draws of `unread` outputs."""
    lanes = simd(tapes)
    begun = lanes.begins_after < step
    states = where(begun, lanes.key, 0)
    for channel in range(first, end):
        states, values = unit_noise(states)
        store(noise, channel, values * (NOISE_LEVELS[channel] * tapes.noise_scale))
    lanes.key = where(begun, states_after(states, unread * DRAWS_PER_NOISE), lanes.key)


@inlined
def _passes_a_multiple(start: float, end: float, period: float) -> bool:
    return math.floor(end / period) > math.floor(start / period)


@entry_point
def write_published(tapes: Record, first_step: int, last_step: int) -> None:
    """Write these steps as `write_ahead` does, but with the published draws. All tapes must be on the common clock."""
    for step in range(first_step, last_step + 1):
        ahead, start, end = tapes.ahead[step % WINDOW_STEPS], summed_hours(step - 1), summed_hours(step)
        _write_conditions(tapes, tapes.halfway[step % WINDOW_STEPS].conditions, step, start + 0.5 * (end - start))
        _write_conditions(tapes, ahead.conditions, step, end)
        _write_noise(tapes, ahead.noise, step, 0, FIRST_GAS_ANALYSER, UNREAD_INSTRUMENTS)
        if _passes_a_multiple(start, end, GAS_ANALYSER_HOURS):
            simd(tapes).gas_report_step = broadcast(float(step))
            _write_noise(
                tapes, tapes.analyser_noise, step, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER, UNREAD_ANALYSERS
            )
        if _passes_a_multiple(start, end, PRODUCT_ANALYSER_HOURS):
            simd(tapes).product_report_step = broadcast(float(step))
            _write_noise(tapes, tapes.analyser_noise, step, FIRST_PRODUCT_ANALYSER, CHANNELS, 0)
