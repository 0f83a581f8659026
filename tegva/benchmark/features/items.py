"""The items of evidence at some decisions, as rules read them."""

from typing import NamedTuple

import numpy as np

from tegva.dataset.lookups import KIND_OF_SOURCE


class Items(NamedTuple):
    """Items in one flat list, ordered by decision and then by slot. The fields after `decision` are the dataset's."""

    decision: np.ndarray
    source: np.ndarray
    event_start: np.ndarray
    event_time: np.ndarray
    arrival_time: np.ndarray
    valid_until: np.ndarray
    payload: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Items":
        return Items(*(column[rows] for column in self))

    def of_kind(self, kind: int) -> "Items":
        return self.take(np.flatnonzero(KIND_OF_SOURCE[self.source] == kind))


ITEM_ARRAYS = Items._fields[1:]
