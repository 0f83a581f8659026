"""The two passes over the evidence log that every step needs. In NumPy they took longer than the plant."""

from functools import cache

import numpy as np

from tegva.cache import machine_lock
from tegva.dataset.schema import ITEMS
from tegva.jit import entry_point
from tegva.vocabulary import PAYLOAD_WIDTH
from tegva.world.items import KIND_OF_SOURCE, RELEVANT_SOURCE

CODES = ("source", "kind")
TIMES = ("event_start", "event_time", "arrival_time", "valid_until")
LATEST_TIME = 1e7  # later than anything expires. It stands for infinity, which would turn a network's output into NaN


@entry_point
def survey(items: np.ndarray, first: int, now: float, cited_until: float, rows: np.ndarray) -> tuple[int, int, bool]:
    """Lists the valid rows from `first` on, by arrival and then as logged.

    Gives their number, the first row that is or will be valid, and whether a relevant one outlasts `cited_until`.
    """
    count, can_cite = 0, False
    for row in range(first, len(items)):
        item = items[row]
        if now >= item.valid_until or now >= item.retracted_at:
            first += row == first
        elif item.arrival_time <= now:
            place = count
            while place and items[rows[place - 1]].arrival_time > item.arrival_time:
                rows[place] = rows[place - 1]
                place -= 1
            rows[place] = row
            count += 1
            can_cite |= RELEVANT_SOURCE[item.source] and cited_until < item.valid_until
    return count, first, can_cite


@entry_point
def fill_slots(items: np.ndarray, rows: np.ndarray, codes: np.ndarray, times: np.ndarray, payload: np.ndarray) -> None:
    """`codes` and `times` have a row for each of CODES and TIMES."""
    for slot in range(len(rows)):
        item = items[rows[slot]]
        codes[0, slot], codes[1, slot] = item.source, KIND_OF_SOURCE[item.source]
        times[0, slot], times[1, slot], times[2, slot] = item.event_start, item.event_time, item.arrival_time
        times[3, slot] = min(item.valid_until, LATEST_TIME)
        for column in range(PAYLOAD_WIDTH):
            payload[slot, column] = item.payload[column]


@cache
def compile_scans() -> None:
    """Under the lock, since the processes of a vector environment start together."""
    items, rows, empty = np.zeros(0, ITEMS), np.zeros(0, np.int64), np.zeros((0, 0))
    with machine_lock("compile"):
        survey(items, 0, 0.0, 0.0, rows)
        fill_slots(items, rows, empty.astype(np.int64), empty, empty.astype(np.float32))
