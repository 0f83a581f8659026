"""The actions on offer at a decision: those that the newest evidence points at, and those on no particular target."""

import numpy as np

from tegva.dataset.layouts import ACTION_TARGET, KIND_OF_SOURCE
from tegva.vocabulary import FIRST_MEASUREMENT, FIRST_MODULE, PLANT, TARGET_GROUP, TARGETS, TICKET, Kind
from tegva.world.items import newest_relevant

GROUP_OF_TARGET = np.array(TARGET_GROUP)


def candidates_of(items: np.ndarray, valid_rows: np.ndarray, admissible: np.ndarray, newest: int) -> np.ndarray:
    rows = newest_relevant(items, valid_rows)[:newest]
    kinds, subjects = KIND_OF_SOURCE[items["source"][rows]], items["subject"][rows]
    groups = subjects[(kinds == Kind.ALERT) | (kinds == Kind.FIELD_CHECK)] - FIRST_MODULE

    targets = np.zeros(len(TARGETS), bool)
    targets[:FIRST_MEASUREMENT] = np.isin(GROUP_OF_TARGET[:FIRST_MEASUREMENT], groups)  # their links and modules
    targets[FIRST_MEASUREMENT + items["detail"][rows[kinds == Kind.ALERT]]] = True
    targets[subjects] = True
    targets[[PLANT, TICKET]] = True
    return np.flatnonzero(admissible & targets[ACTION_TARGET[: len(admissible)]])
