"""Eight tapes of process randomness, written a window ahead. Each lane names the tape that it reads."""

from collections.abc import Collection

import numpy as np

from tegva.clock import NEVER, WINDOW_STEPS
from tegva.errors import InputError
from tegva.jit import Record, entry_point
from tegva.jit.blocks import allocate, floats, record, simd, store, words
from tegva.jit.calls import Signature
from tegva.jit.lanes import WIDTH
from tegva.plant.disturbances import SEGMENT, condition_at, first_segments, moved_conditions
from tegva.plant.noise import measurement_noise
from tegva.plant.seam import FIRST_GAS_ANALYSER

MOST_MOVED = 4  # a background and an incident move two conditions each, at most

TAPE_STEP = record(noise=floats(FIRST_GAS_ANALYSER), moved=floats(MOST_MOVED))
PROCESS_TAPES = record(
    ahead=(TAPE_STEP, (WINDOW_STEPS,)),
    key=words(),
    onset_step=floats(),  # when each tape's incident joins the background
    segments=(SEGMENT, (WIDTH, MOST_MOVED)),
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
    tapes["segments"][0, 0, : len(moved)] = first_segments()[moved]
    return tapes


@entry_point
def write_ahead(tapes: Record, first_step: int, last_step: int) -> None:
    """Writes these steps, which lie in one window and follow those written last."""
    keys = simd(tapes).key
    for step in range(first_step, last_step + 1):
        ahead = tapes.ahead[step % WINDOW_STEPS]
        for channel in range(FIRST_GAS_ANALYSER):
            store(ahead.noise, channel, measurement_noise(keys, step, channel, tapes.noise_scale))
        for tape in range(tapes.in_use):
            active = tapes.background | (tapes.incident if step >= tapes.onset_step[tape] else 0)
            for slot in range(tapes.moved_count):
                segment = tapes.segments[tape, slot]
                ahead.moved[slot, tape] = condition_at(step, tapes.moved[slot], segment, tapes.key[tape], active)


WRITE_AHEAD = Signature(PROCESS_TAPES, int, int)
