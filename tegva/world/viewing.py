"""Copies items out of an evidence log for a view, without what would tell of anything hidden.

The seed would give the incident away, and the log's own numbers would tell of items that are still on their way.
"""

import numpy as np

from tegva.dataset.schema import ITEMS
from tegva.jit import entry_point
from tegva.jit.records import overwrite
from tegva.world.state import state_at


def copy_valid(address: int, count: int) -> np.ndarray:
    """Return the `count` valid items of an episode that has just been surveyed, numbered in order of arrival."""
    items = np.empty(count, ITEMS)
    _copy_valid(address, items)
    return items


def copy_arrived(log: np.ndarray, since: float, before: float) -> tuple[np.ndarray, int]:
    """Return the items that arrived in a span of time, in order of arrival and without their numbers or retractions.

    Also returns how many rows at the start of the log hold no item that arrives later.
    """
    rows = np.empty(len(log), np.int64)
    count, settled = _list_arrived(log, since, before, rows)
    items = np.empty(count, ITEMS)
    _copy_rows(log, rows, items)
    return items, settled


@entry_point
def _copy_valid(address: int, items: np.ndarray) -> None:
    for index in range(len(items)):
        state = state_at(address)
        overwrite(items[index], state.items[state.live[index].row])
        items[index].seed, items[index].item = 0, index


@entry_point
def _list_arrived(log: np.ndarray, since: float, before: float, rows: np.ndarray) -> tuple[int, int]:
    """Sort the rows into `rows` by insertion, which is quick since a log is nearly in order of arrival."""
    count, settled = 0, len(log)
    for row in range(len(log)):
        arrival = log[row].arrival_time
        if arrival >= before:
            settled = min(settled, row)
        elif arrival >= since:
            place = count
            while place and log[rows[place - 1]].arrival_time > arrival:
                rows[place] = rows[place - 1]
                place -= 1
            rows[place] = row
            count += 1
    return count, settled


@entry_point
def _copy_rows(log: np.ndarray, rows: np.ndarray, items: np.ndarray) -> None:
    for index in range(len(items)):
        item = items[index]
        overwrite(item, log[rows[index]])
        item.seed, item.item, item.retracted_at = 0, 0, np.inf
