"""The process tapes, which hold the plant's randomness: measurement noise and the course of the disturbances.

A tape depends on nothing that the plant or the defender does, so it is written a window ahead and several lanes can
read it. A PROCESS_TAPES record has room for as many tapes as a block has lanes. To *mount* a tape is to load it there.
"""

from collections.abc import Collection

import numpy as np

from tegva.jit import Record, compiled, entry_point, inlined
from tegva.jit.bits import as_set, lowest, size, without_lowest
from tegva.jit.blocks import allocate, floats, load, record, simd, store, words
from tegva.jit.calls import Signature
from tegva.jit.lanes import WIDTH, bits_of, broadcast, from_bits
from tegva.jit.records import overwrite, room_on_stack
from tegva.plant.disturbances import (
    A_FEED_LOST,
    SEGMENT,
    condition_at,
    condition_value,
    first_segments,
    moved_conditions,
)
from tegva.plant.noise import NOISE_LEVELS, keys_ahead, keys_beside, measurement_noise, random_word
from tegva.plant.seam import CHANNELS, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER, Condition
from tegva.vocabulary.clock import NEVER, STEP_HOURS, WINDOW_STEPS

RESTORED_A_FEED = len(Condition)  # an extra row: what the A feed would supply without the incident
GAS_ANALYSER_STEPS, PRODUCT_ANALYSER_STEPS = 200, 500

WALKS = record(segments=(SEGMENT, (len(Condition),)))
# One tape, as it stands after some step.
TAPE = record(
    key="u8",  # the key of its noise. Under the published numerics, the state of the kernel's generator
    no_segment_before="f8",  # hours. No walk begins a segment before then, so the published tape need not look
    onset_step="f8",  # the step from which the incident's disturbances act
    noise_scale="f8",  # the recipe's plant.noise_scale
    background="i8",  # the set of disturbances that act from the start
    incident="i8",  # the set of those that begin at the onset
    moved="i8",  # the set of conditions that either of those sets moves
    walks=WALKS,  # the present segment of each condition's random walk
)
TAPE_STEP = record(noise=floats(FIRST_GAS_ANALYSER), conditions=floats(len(Condition) + 1))
# The mounted tapes, side by side. They are written on a common clock. Each also has a clock of its own, which is a
# whole number of windows ahead of the common one or behind it.
PROCESS_TAPES = record(
    ahead=(TAPE_STEP, (WINDOW_STEPS,)),  # the noise and conditions of each step, by step modulo the window
    # The conditions in the middle of each step, which only the published integrator reads.
    halfway=(record(conditions=floats(len(Condition) + 1)), (WINDOW_STEPS,)),
    analyser_noise=floats(CHANNELS),  # of the analysers' latest reports. Each reports at most once in a window
    gas_report_step=floats(),  # the step of the gas analysers' latest report, on the tape's own clock
    product_report_step=floats(),  # the same for the product analyser
    lead=words(),  # the tape's own clock minus the common one, in steps
    begins_after=floats(),  # the step at which the tape was mounted, or NEVER
    # These are the fields of TAPE, for each tape.
    key=words(),
    no_segment_before=floats(),
    onset_step=floats(),
    background=words(),
    incident=words(),
    moved=words(),
    walks=(WALKS, (WIDTH,)),
    noise_scale="f8",  # all tapes share it
    # These sets cover all mounted tapes.
    mounted="i8",  # the places that hold a tape
    all_disturbances="i8",  # the disturbances that some tape has
    all_moved="i8",  # the conditions that some tape moves
)


@inlined
def place_in_window(step: int) -> int:
    """Return the step modulo the window. Unsigned arithmetic is shorter than Python's, which allows for signs."""
    return int(np.int64(np.uint64(step) % np.uint64(WINDOW_STEPS)))


LANE_NUMBERS = np.arange(WIDTH, dtype=np.uint64)
new_row_of_noise = room_on_stack(record(values=("f8", (-(-FIRST_GAS_ANALYSER // WIDTH) * WIDTH,))))


def new_tape(
    key: int, noise_scale: float, background: Collection[int], incident: Collection[int], onset_step: int
) -> np.ndarray:
    """Return an array of one TAPE record at time 0. `background` and `incident` hold IDV numbers."""
    masks = [sum(1 << idv for idv in numbers) for numbers in (background, incident)]
    moved, walks = moved_conditions(masks[0] | masks[1]), (first_segments(),)
    return np.array([(key, 0.0, onset_step if incident else NEVER, noise_scale, *masks, moved, walks)], TAPE)


def process_tapes(tapes: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Mount TAPE records on one clock, and return them as PROCESS_TAPES. Each goes on after its entry in `steps`."""
    mounted = allocate(PROCESS_TAPES)
    _mount_all(mounted, tapes, steps)
    return mounted


@entry_point
def _mount_all(mounted: np.ndarray, tapes: np.ndarray, steps: np.ndarray) -> None:
    mounted[0].begins_after.fill(NEVER)
    for index in range(len(tapes)):
        mount(mounted[0], index, tapes[index], steps[index], 0)


@compiled
def _update_totals(tapes: Record) -> None:
    """Work out again which disturbances and conditions the mounted tapes have between them."""
    tapes.all_disturbances = tapes.all_moved = 0
    for tape in range(WIDTH):
        if tapes.mounted >> tape & 1:
            tapes.all_disturbances |= as_set(tapes.background[tape] | tapes.incident[tape])
            tapes.all_moved |= as_set(tapes.moved[tape])


@compiled
def mount(tapes: Record, index: int, tape: Record, step: int, lead: int) -> None:
    """Load a tape into place `index`, to go on after `step` of its own clock, which leads the common one by `lead`."""
    tapes.key[index], tapes.no_segment_before[index] = tape.key, tape.no_segment_before
    tapes.background[index], tapes.incident[index], tapes.moved[index] = tape.background, tape.incident, tape.moved
    tapes.onset_step[index], tapes.begins_after[index], tapes.lead[index] = tape.onset_step, step, lead
    tapes.gas_report_step[index] = tapes.product_report_step[index] = 0
    overwrite(tapes.walks[index], tape.walks)
    tapes.noise_scale = tape.noise_scale
    tapes.mounted |= 1 << index
    _update_totals(tapes)


@compiled
def unmount(tapes: Record, index: int, tape: Record) -> None:
    """Free place `index`, and store in `tape` the point that the writing has reached."""
    tape.key, tape.no_segment_before = tapes.key[index], tapes.no_segment_before[index]
    overwrite(tape.walks, tapes.walks[index])
    tapes.begins_after[index] = NEVER
    tapes.mounted &= ~(1 << index)
    _update_totals(tapes)


@inlined
def active_disturbances(tapes: Record, tape: int, step: int) -> int:
    """Return the set of disturbances that act on a tape at a step of its own clock."""
    return as_set(tapes.background[tape]) | (as_set(tapes.incident[tape]) if step >= tapes.onset_step[tape] else 0)


@inlined
def write_restored_feed(tapes: Record, conditions: np.ndarray, tape: int, hours: float, disturbances: int) -> None:
    """If the incident shuts the A feed, also write what the feed would supply without it."""
    if as_set(tapes.incident[tape]) & A_FEED_LOST:
        feed = Condition.A_FEED_RANGE.value
        others = disturbances & ~A_FEED_LOST | as_set(tapes.background[tape])
        conditions[RESTORED_A_FEED, tape] = condition_value(hours, feed, tapes.walks[tape].segments[feed], others)


@inlined
def _analyser_reports(step: int, period: int) -> bool:
    """Return whether an analyser reports at a step. As in the kernel, that is one step after its nominal time."""
    return step % period == 1 and step > period


@inlined
def _write_noise(tapes: Record, noise: np.ndarray, step: int, first_channel: int, end_channel: int) -> None:
    """Write the noise of some channels for all tapes at once. Two short loops let the CPU overlap more channels."""
    keys = keys_ahead(simd(tapes).key, simd(tapes).lead)
    for channel in range(first_channel, end_channel):
        store(noise, channel, from_bits(random_word(keys, step, channel)))
    for channel in range(first_channel, end_channel):
        word, level = bits_of(load(noise, channel)), NOISE_LEVELS[channel]
        store(noise, channel, measurement_noise(word, level, tapes.noise_scale))


@inlined
def _write_noise_of_one(tapes: Record, noise: np.ndarray, step: int, tape: int) -> None:
    """Write one tape's noise of the channels that are read at every step, with a channel in each lane."""
    own = new_row_of_noise().values
    keys = keys_beside(keys_ahead(broadcast(tapes.key[tape]), broadcast(tapes.lead[tape])), load(LANE_NUMBERS, 0))
    for row in range(len(own) // WIDTH):
        word = random_word(keys, step, row * WIDTH)
        store(own, row, measurement_noise(word, load(NOISE_LEVELS, row), tapes.noise_scale))
    for channel in range(FIRST_GAS_ANALYSER):
        noise[channel, tape] = own[channel]


@inlined
def _write_conditions(tapes: Record, tape: int, first_step: int, last_step: int) -> None:
    """Write the conditions that one tape's disturbances move, for these steps of the common clock."""
    moved, lead = as_set(tapes.moved[tape]), np.int64(tapes.lead[tape])
    while moved:
        condition = lowest(moved)
        segment = tapes.walks[tape].segments[condition]
        for step in range(first_step + lead, last_step + lead + 1):
            conditions, active = tapes.ahead[place_in_window(step)].conditions, active_disturbances(tapes, tape, step)
            conditions[condition, tape] = condition_at(step, condition, segment, tapes.key[tape], active)
            if condition == Condition.A_FEED_RANGE.value:
                write_restored_feed(tapes, conditions, tape, step * STEP_HOURS, active)
        moved = without_lowest(moved)


@inlined
def _write_analyses(tapes: Record, step: int) -> None:
    """Note which tapes' analysers report at this step of the common clock, and write the noise of those reports."""
    gas = product = False
    for tape in range(WIDTH):
        own_step = step + np.int64(tapes.lead[tape])
        if _analyser_reports(own_step, GAS_ANALYSER_STEPS):
            tapes.gas_report_step[tape], gas = own_step, True
        if _analyser_reports(own_step, PRODUCT_ANALYSER_STEPS):
            tapes.product_report_step[tape], product = own_step, True
    first, end = FIRST_GAS_ANALYSER if gas else FIRST_PRODUCT_ANALYSER, CHANNELS if product else FIRST_PRODUCT_ANALYSER
    _write_noise(tapes, tapes.analyser_noise, step, first, end)


@entry_point
def write_ahead(tapes: Record, first_step: int, last_step: int) -> None:
    """Write these steps of the common clock. They must lie in one window, and follow the steps written last."""
    for step in range(first_step, last_step + 1):
        ahead = tapes.ahead[place_in_window(step)]
        by_channel = tapes.mounted if size(tapes.mounted) <= WIDTH // 2 else 0  # quicker while most places are empty
        if not by_channel:
            _write_noise(tapes, ahead.noise, step, 0, FIRST_GAS_ANALYSER)
        while by_channel:
            _write_noise_of_one(tapes, ahead.noise, step, lowest(by_channel))
            by_channel = without_lowest(by_channel)
        if place_in_window(step) == 1:
            _write_analyses(tapes, step)
    mounted = tapes.mounted if tapes.all_moved else 0
    while mounted:
        _write_conditions(tapes, lowest(mounted), first_step, last_step)
        mounted = without_lowest(mounted)


WRITE_AHEAD = Signature(PROCESS_TAPES, int, int)
