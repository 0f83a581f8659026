"""The evidence of some decisions, as rules read it."""

from typing import NamedTuple

import numpy as np

from tegva.dataset.lookups import KIND_OF_SOURCE


class Items(NamedTuple):
    """Evidence in one flat list, by decision and then by slot."""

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
