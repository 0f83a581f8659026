"""The stale and deviation detectors, which watch each channel's delivered values a window at a time.

A channel is stale once its value has not changed for some windows, and deviates when its mean is far from normal.
`desk/events.py` delivers the alerts to the defender.
"""

import numpy as np

from tegva.jit import Record, inlined
from tegva.jit.bits import lowest, without_lowest
from tegva.jit.blocks import floats, load, record, simd, store, words
from tegva.jit.lanes import Lanes, any_lane, bits_of, broadcast, from_bits, where
from tegva.jit.packs import any_entry
from tegva.plant.seam import CHANNELS
from tegva.vocabulary.clock import WARM_UP_STEPS, WINDOW_STEPS
from tegva.world.rules import CHANNEL_BIT

FIRST_CALIBRATION_WINDOW = 16  # the first to end after 600 s
WARM_UP_WINDOWS = WARM_UP_STEPS // WINDOW_STEPS

DETECTORS = record(
    # Samples are summed as distances from the window's first, so a channel that does not move needs no work.
    first=floats(CHANNELS),  # each channel's first sample in this window
    distance_sum=floats(CHANNELS),  # the sum of the samples' distances from it
    moved=words(),  # the set of channels that have had a sample unlike the first
    mean=floats(CHANNELS),  # the mean over the window that closed last
    normal_mean=floats(CHANNELS),  # the mean of the windows' means in the warm-up
    # Their standard deviation; infinite until calibrated, and for a channel that never moves.
    normal_deviation=floats(CHANNELS),
    unchanged_windows=floats(CHANNELS),  # for how many windows in a row the channel has not moved
    deviant_windows=floats(CHANNELS),  # for how many windows in a row its mean has been far from normal
    stale_repeats_in=floats(CHANNELS),  # the windows until its stale alert is repeated
    deviation_repeats_in=floats(CHANNELS),  # the windows until its deviation alert is repeated
    suspect=words(),  # the set of channels that were stale, or far from normal, in the last window
    stale_alerts=floats(),  # the set of channels with a stale alert in the last window, held as a float
    deviation_alerts=floats(),  # the same for deviation alerts
)


def start_detectors(detectors: Record, readings: np.ndarray) -> None:
    detectors["first"][:] = readings
    detectors["normal_deviation"][:] = np.inf


def calibrate(detectors: Record, warm_up_means: np.ndarray, floor: float) -> None:
    """Set each channel's normal mean and deviation from the warm-up. The deviation is at least `floor` of the mean."""
    # NumPy adds along the slow axis one row after another, so the order is the same on every machine.
    means = np.ascontiguousarray(warm_up_means[FIRST_CALIBRATION_WINDOW:])
    mean = means.sum(axis=0) / len(means)
    variance = np.square(means - mean).sum(axis=0) / len(means)
    deviation = np.maximum(np.sqrt(variance), floor * np.abs(mean))
    detectors["normal_mean"][:] = mean[:, None]
    detectors["normal_deviation"][:] = np.where(deviation > 0, deviation, np.inf)[:, None]


@inlined
def _next_four(channels: int) -> tuple[tuple[int, int, int, int], int]:
    """Return a set's four lowest members, and the rest of it. If there are fewer, the first is repeated."""
    first = lowest(channels)
    from_second = without_lowest(channels)
    from_third = without_lowest(from_second)
    from_fourth = without_lowest(from_third)
    four = (
        first,
        lowest(from_second) if from_second else first,
        lowest(from_third) if from_third else first,
        lowest(from_fourth) if from_fourth else first,
    )
    return four, without_lowest(from_fourth)


@inlined
def observe(detectors: Record, channels: int, samples: np.ndarray, start: int, count: int, opens_window: bool) -> None:
    """Add samples to the window of a set of channels. They are `count` rows of the ring `samples`, from `start` on.

    Four channels go together, so that the CPU can overlap their additions.
    """
    moved = simd(detectors).moved
    while channels:
        four, channels = _next_four(channels)
        first = load(samples[start].values if opens_window else detectors.first, four)
        # `any_bits` unites the bits of the distances. Read as a float, it is zero only if all of them are.
        distance_sum, any_bits, row = load(detectors.distance_sum, four), bits_of(first) & 0, np.uint64(start)
        for _ in range(count):
            distance = load(samples[row].values, four) - first
            distance_sum, any_bits = distance_sum + distance, any_bits | bits_of(distance)
            row = row + np.uint64(1) if row + np.uint64(1) < np.uint64(len(samples)) else np.uint64(0)
        store(detectors.first, four, first)
        store(detectors.distance_sum, four, distance_sum)
        moved = moved | any_entry(where(from_bits(any_bits) == 0.0, 0, broadcast(1) << four))
    simd(detectors).moved = moved


@inlined
def _count_run(runs: np.ndarray, channel: int, continues: Lanes) -> Lanes:
    """Add one to a channel's count of windows in a row where the run continues, reset it elsewhere, and return it."""
    run = where(continues, load(runs, channel) + 1.0, 0.0)
    store(runs, channel, run)
    return run


@inlined
def _alert(repeats_in: np.ndarray, channel: int, condition: Lanes, repeat_windows: float) -> Lanes:
    """Return the channel's bit in the lanes where a condition has just begun or is due to be reported again."""
    wait = load(repeats_in, channel)
    due = wait <= 1.0
    store(repeats_in, channel, where(condition, where(due, repeat_windows, wait - 1.0), 0.0))
    return where(condition & due, float(1 << channel), 0.0)


@inlined
def close_window(detectors: Record, delivered: np.ndarray, rules: Record, step: Lanes) -> None:
    """Raise the stale and deviation alerts of the window that has just ended, note its means, and begin the next."""
    watching = step > WARM_UP_STEPS  # until then nothing is calibrated, so nothing deviates
    stale_alerts = deviation_alerts = broadcast(0.0)
    lanes, suspect = simd(detectors), broadcast(0)
    still = lanes.moved ^ -1
    for channel in range(CHANNELS):
        bit = broadcast(CHANNEL_BIT[channel])
        mean = load(detectors.first, channel) + load(detectors.distance_sum, channel) * (1 / WINDOW_STEPS)
        unchanged = _count_run(detectors.unchanged_windows, channel, still & bit != 0)
        store(detectors.mean, channel, mean)
        store(detectors.first, channel, load(delivered, channel))
        store(detectors.distance_sum, channel, 0.0)
        tolerance = rules.deviation_score * load(detectors.normal_deviation, channel)
        far = abs(mean - load(detectors.normal_mean, channel)) > tolerance
        stale = watching & (unchanged >= rules.stale_windows[channel])
        if any_lane(far | stale | (lanes.suspect & bit != 0)):  # otherwise the three counts are 0, and stay so
            suspect = suspect | where(far | stale, bit, 0)
            deviant = _count_run(detectors.deviant_windows, channel, far) >= rules.deviation_windows
            stale_alerts = stale_alerts + _alert(detectors.stale_repeats_in, channel, stale, rules.repeat_windows)
            deviation_alerts = deviation_alerts + _alert(
                detectors.deviation_repeats_in, channel, deviant, rules.repeat_windows
            )
    lanes.moved, lanes.suspect = broadcast(0), suspect
    lanes.stale_alerts, lanes.deviation_alerts = stale_alerts, deviation_alerts
