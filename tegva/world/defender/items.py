"""Looking things up in an evidence log."""

from typing import NamedTuple

import numpy as np

from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.jit import Record, entry_point, inlined
from tegva.vocabulary import KINDS, RELEVANT_KINDS, Kind
from tegva.world.defender.memory import alert_part, item_key

RELEVANT_SOURCE = np.isin(KIND_OF_SOURCE, RELEVANT_KINDS)
_KEYED_BY_SUBJECT = np.isin(range(len(KINDS)), (Kind.WINDOW_SUMMARY, Kind.LINK_HEALTH, Kind.INTRUSION_REPORT))


class Citation(NamedTuple):
    subjects: int  # a set of targets
    valid_until: float
    keys: np.ndarray


NO_CITATION = Citation(0, np.inf, np.zeros(0, np.int64))


def kinds_of(items: np.ndarray) -> np.ndarray:
    return KIND_OF_SOURCE[items["source"]]


@inlined
def key_of(item: Record) -> int:
    """Its identifier, which matches between an episode and its twin where their rows may not."""
    kind = np.int64(KIND_OF_SOURCE[item.source])
    part = alert_part(item.finding, item.detail) if kind == Kind.ALERT.value else item.subject * _KEYED_BY_SUBJECT[kind]
    return item_key(kind, part, np.int64(item.serial))


@entry_point
def _find_keys(items: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> None:
    for index in range(len(rows)):
        keys[index] = key_of(items[rows[index]])


def keys_of(items: np.ndarray, rows: np.ndarray) -> np.ndarray:
    keys = np.empty(len(rows), np.int64)
    _find_keys(items, rows, keys)
    return keys


def newest_first(items: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """By arrival; among equals, in log order."""
    return rows[np.argsort(-items["arrival_time"][rows], kind="stable")]


def citation_of(items: np.ndarray, rows: np.ndarray) -> Citation:
    if not len(rows):
        return NO_CITATION
    subjects = sum(1 << subject for subject in set(items["subject"][rows].tolist()))
    return Citation(subjects, float(items["valid_until"][rows].min()), keys_of(items, rows))
