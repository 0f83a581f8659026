"""The statistics of a window's delivered values, which its summaries carry."""

import numpy as np

from tegva.jit import Record, compiled
from tegva.jit.blocks import floats, load, record, store
from tegva.jit.lanes import broadcast, sqrt, where
from tegva.plant.seam import CHANNELS
from tegva.vocabulary import STATS
from tegva.vocabulary.clock import STEP_SECONDS, WINDOW_STEPS

MIDDLE_SAMPLE = (WINDOW_STEPS - 1) / 2
SLOPE_DIVISOR = STEP_SECONDS * WINDOW_STEPS * (WINDOW_STEPS**2 - 1) / 12

WINDOW = record(samples=floats(WINDOW_STEPS * CHANNELS))  # by step, and then by channel


@compiled
def summarise(window: Record, stats: np.ndarray) -> None:
    """Write a window's statistics to the rows of `stats`, ordered by channel and then as in STATS."""
    for channel in range(CHANNELS):
        first = last = load(window.samples, channel)
        distance_sum = trend = squares = unchanged = broadcast(0.0)
        for index in range(1, WINDOW_STEPS):
            previous, last = last, load(window.samples, index * CHANNELS + channel)
            distance_sum = distance_sum + (last - first)
            trend = trend + (index - MIDDLE_SAMPLE) * (last - first)
            unchanged = unchanged + where(last == previous, 1.0, 0.0)
        mean = first + distance_sum * (1 / WINDOW_STEPS)
        for index in range(WINDOW_STEPS):
            distance = load(window.samples, index * CHANNELS + channel) - mean
            squares = squares + distance * distance
        row = channel * len(STATS)
        store(stats, row, last)
        store(stats, row + 1, mean)
        store(stats, row + 2, sqrt(squares / WINDOW_STEPS))
        store(stats, row + 3, trend / SLOPE_DIVISOR)
        store(stats, row + 4, unchanged / (WINDOW_STEPS - 1))
