"""The statistics of a window's delivered values, which its summaries carry."""

import numpy as np

from tegva.jit import Record, compiled, inlined
from tegva.jit.blocks import load, record, store
from tegva.jit.lanes import broadcast, sqrt, where
from tegva.plant.seam import CHANNELS
from tegva.plant.tape import place_in_window
from tegva.vocabulary import STATS
from tegva.vocabulary.clock import STEP_SECONDS, WINDOW_STEPS
from tegva.world.physical.network import READINGS

MIDDLE_SAMPLE = (WINDOW_STEPS - 1) / 2
SLOPE_DIVISOR = STEP_SECONDS * WINDOW_STEPS * (WINDOW_STEPS**2 - 1) / 12

WINDOW = record(samples=(READINGS, (WINDOW_STEPS,)))  # the delivered values of each step


@inlined
def sample_at(window: Record, step: int) -> Record:
    """Return the place of a step's values. A window ends with a step that is a multiple of its length."""
    return window.samples[place_in_window(step - 1)]


@compiled
def summarise(window: Record, stats: np.ndarray) -> None:
    """Write a window's statistics to the rows of `stats`, ordered by channel and then as in STATS."""
    for channel in range(CHANNELS):
        first = last = load(window.samples[0].values, channel)
        distance_sum = trend = squares = unchanged = broadcast(0.0)
        for index in range(1, WINDOW_STEPS):
            previous, last = last, load(window.samples[index].values, channel)
            distance_sum = distance_sum + (last - first)
            trend = trend + (index - MIDDLE_SAMPLE) * (last - first)
            unchanged = unchanged + where(last == previous, 1.0, 0.0)
        mean = first + distance_sum * (1 / WINDOW_STEPS)
        for index in range(WINDOW_STEPS):
            distance = load(window.samples[index].values, channel) - mean
            squares = squares + distance * distance
        row = channel * len(STATS)
        store(stats, row, last)
        store(stats, row + 1, mean)
        store(stats, row + 2, sqrt(squares / WINDOW_STEPS))
        store(stats, row + 3, trend / SLOPE_DIVISOR)
        store(stats, row + 4, unchanged / (WINDOW_STEPS - 1))
