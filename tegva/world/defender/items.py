"""Functions that look up items in an evidence log, and make citations of them."""

from typing import NamedTuple

import numpy as np

from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.jit import Record, entry_point, inlined
from tegva.vocabulary import KINDS, RELEVANT_KINDS, Kind
from tegva.world.defender.memory import alert_part, item_key

RELEVANT_SOURCE = np.isin(KIND_OF_SOURCE, RELEVANT_KINDS)
_KEYED_BY_SUBJECT = np.isin(range(len(KINDS)), (Kind.WINDOW_SUMMARY, Kind.LINK_HEALTH, Kind.INTRUSION_REPORT))


class Citation(NamedTuple):
    """The evidence that an action cites as its grounds."""

    subjects: int  # the set of targets that the items are about
    valid_until: float  # the time at which the first of them expires
    keys: np.ndarray  # their identifiers; see `key_of`


NO_CITATION = Citation(0, np.inf, np.zeros(0, np.int64))


def kinds_of(items: np.ndarray) -> np.ndarray:
    """Return the kind of evidence of each item."""
    return KIND_OF_SOURCE[items["source"]]


@inlined
def key_of(item: Record) -> int:
    """Return an item's identifier. It is the same in an episode and its twin, where the item's row may differ."""
    kind = np.int64(KIND_OF_SOURCE[item.source])
    part = alert_part(item.finding, item.detail) if kind == Kind.ALERT.value else item.subject * _KEYED_BY_SUBJECT[kind]
    return item_key(kind, part, np.int64(item.serial))


@entry_point
def _find_keys(items: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> None:
    for index in range(len(rows)):
        keys[index] = key_of(items[rows[index]])


def keys_of(items: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the identifiers of the items in these rows."""
    keys = np.empty(len(rows), np.int64)
    _find_keys(items, rows, keys)
    return keys


def newest_first(items: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the rows sorted by arrival, newest first. Items that arrived together keep their order."""
    return rows[np.argsort(-items["arrival_time"][rows], kind="stable")]


def citation_of(items: np.ndarray, rows: np.ndarray) -> Citation:
    """Return the citation of the items in these rows."""
    if not len(rows):
        return NO_CITATION
    subjects = sum(1 << subject for subject in set(items["subject"][rows].tolist()))
    return Citation(subjects, float(items["valid_until"][rows].min()), keys_of(items, rows))
