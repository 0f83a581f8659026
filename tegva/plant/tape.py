"""Eight tapes of process randomness, written a window ahead. Each lane names the tape that it reads."""

from collections.abc import Collection

import numpy as np

from tegva.clock import NEVER, STEP_HOURS, WINDOW_STEPS
from tegva.errors import InputError
from tegva.jit import Record, entry_point, inlined
from tegva.jit.blocks import allocate, floats, record, simd, store, words
from tegva.jit.calls import Signature
from tegva.jit.lanes import WIDTH
from tegva.plant.disturbances import (
    A_FEED_LOST,
    SEGMENT,
    condition_at,
    condition_value,
    first_segments,
    moved_conditions,
)
from tegva.plant.noise import measurement_noise
from tegva.plant.seam import CHANNELS, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER, Condition

MOST_MOVED = 4  # a background and an incident move two conditions each, at most
RESTORED_A_FEED = MOST_MOVED  # one more row: what the A feed would supply had the incident not shut it
GAS_ANALYSER_STEPS, PRODUCT_ANALYSER_STEPS = 200, 500

TAPE_STEP = record(noise=floats(FIRST_GAS_ANALYSER), moved=floats(MOST_MOVED + 1), moved_halfway=floats(MOST_MOVED + 1))
PROCESS_TAPES = record(
    ahead=(TAPE_STEP, (WINDOW_STEPS,)),
    analyser_noise=floats(CHANNELS),  # an analyser reports once in a window, at most
    key=words(),
    begins_after=floats(),  # the step at which each tape's key and segments were taken
    no_segment_before=floats(),  # hours; spares the published tape a look at all its walks
    onset_step=floats(),  # when each tape's incident joins the background
    segments=(SEGMENT, (WIDTH, len(Condition))),
    gas_report_step="i8",  # of the last reports written
    product_report_step="i8",
    in_use="i8",
    noise_scale="f8",
    background="i8",
    incident="i8",
    moved_count="i8",
    moved=("i8", (MOST_MOVED,)),  # the conditions that either of them moves
)


def new_process_tape(
    key: int, noise_scale: float, background: Collection[int], incident: Collection[int], onset_step: int
) -> np.ndarray:
    """One tape at time 0. `background` and `incident` hold IDV numbers."""
    tapes = allocate(PROCESS_TAPES)
    masks = [sum(1 << idv for idv in numbers) for numbers in (background, incident)]
    moved = moved_conditions(masks[0] | masks[1])
    if len(moved) > MOST_MOVED:
        raise InputError(
            f"These disturbances move {len(moved)} of the plant's outside conditions, and one run can move "
            f"{MOST_MOVED}. Leave some out; IDV2, IDV8 and IDV13 move two each."
        )
    tapes["key"] = key
    tapes["onset_step"] = onset_step if incident else NEVER
    tapes["in_use"] = 1
    tapes["noise_scale"] = noise_scale
    tapes["background"], tapes["incident"] = masks
    tapes["moved_count"] = len(moved)
    tapes["moved"][0, : len(moved)] = moved
    tapes["segments"][0, 0] = first_segments()
    return tapes


def continue_tape(tapes: np.ndarray, tape: int, source: np.ndarray, step: int) -> None:
    """Makes one of `tapes` go on from where the first of `source` stands after `step`."""
    tapes["begins_after"][0, tape] = step
    for name in ("key", "no_segment_before"):
        tapes[name][0, tape] = source[name][0, 0]
    tapes["segments"][0, tape].view(np.uint8)[:] = source["segments"][0, 0].view(np.uint8)


@inlined
def active_disturbances(tapes: Record, tape: int, step: int) -> int:
    return tapes.background | (tapes.incident if step >= tapes.onset_step[tape] else 0)


@inlined
def write_restored_feed(tapes: Record, moved: np.ndarray, tape: int, hours: float, disturbances: int) -> None:
    if tapes.incident & A_FEED_LOST:
        feed = Condition.A_FEED_RANGE.value
        others = disturbances & ~A_FEED_LOST | tapes.background
        moved[RESTORED_A_FEED, tape] = condition_value(hours, feed, tapes.segments[tape, feed], others)


@inlined
def _analyser_reports(step: int, period: int) -> bool:
    """The kernel's single-precision schedule makes a report fall one step after its nominal time."""
    return step % period == 1 and step > period


@inlined
def _write_noise(tapes: Record, noise: np.ndarray, step: int, first_channel: int, end_channel: int) -> None:
    keys, scale = simd(tapes).key, tapes.noise_scale
    for channel in range(first_channel, end_channel):
        store(noise, channel, measurement_noise(keys, step, channel, scale))


@entry_point
def write_ahead(tapes: Record, first_step: int, last_step: int) -> None:
    """Writes these steps, which lie in one window and follow those written last."""
    for step in range(first_step, last_step + 1):
        ahead = tapes.ahead[step % WINDOW_STEPS]
        _write_noise(tapes, ahead.noise, step, 0, FIRST_GAS_ANALYSER)
        if _analyser_reports(step, GAS_ANALYSER_STEPS):
            tapes.gas_report_step = step
            _write_noise(tapes, tapes.analyser_noise, step, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER)
        if _analyser_reports(step, PRODUCT_ANALYSER_STEPS):
            tapes.product_report_step = step
            _write_noise(tapes, tapes.analyser_noise, step, FIRST_PRODUCT_ANALYSER, CHANNELS)
        for tape in range(tapes.in_use):
            active = active_disturbances(tapes, tape, step)
            for slot in range(tapes.moved_count):
                condition = tapes.moved[slot]
                segment = tapes.segments[tape, condition]
                ahead.moved[slot, tape] = condition_at(step, condition, segment, tapes.key[tape], active)
            write_restored_feed(tapes, ahead.moved, tape, step * STEP_HOURS, active)


WRITE_AHEAD = Signature(PROCESS_TAPES, int, int)
