"""Looking things up in an evidence log."""

from typing import NamedTuple

import numpy as np

from tegva.dataset.layouts import KIND_OF_SOURCE
from tegva.vocabulary import RELEVANT_KINDS, Kind
from tegva.world.memory import alert_part, item_key

RELEVANT_SOURCE = np.isin(KIND_OF_SOURCE, RELEVANT_KINDS)


class Citation(NamedTuple):
    subjects: int  # a set of targets
    valid_until: float
    keys: np.ndarray


NO_CITATION = Citation(0, np.inf, np.zeros(0, np.int64))


def kinds_of(items: np.ndarray) -> np.ndarray:
    return KIND_OF_SOURCE[items["source"]]


def keys_of(items: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Identifiers, which match between an episode and its twin where their rows may not."""
    source, subject, detail, finding, serial = (
        items[name][rows].astype(np.int64) for name in ("source", "subject", "detail", "finding", "serial")
    )
    kinds = KIND_OF_SOURCE[source]
    by_subject = (kinds == Kind.WINDOW_SUMMARY) | (kinds == Kind.LINK_HEALTH) | (kinds == Kind.INTRUSION_REPORT)
    parts = np.where(kinds == Kind.ALERT, alert_part.py_func(finding, detail), subject * by_subject)
    return item_key.py_func(kinds, parts, serial)


def newest_first(items: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """By arrival; among equals, in log order."""
    return rows[np.argsort(-items["arrival_time"][rows], kind="stable")]


def newest_relevant(items: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return newest_first(items, rows[RELEVANT_SOURCE[items["source"][rows]]])


def citation_of(items: np.ndarray, rows: np.ndarray) -> Citation:
    if not len(rows):
        return NO_CITATION
    subjects = sum(1 << subject for subject in set(items["subject"][rows].tolist()))
    return Citation(subjects, float(items["valid_until"][rows].min()), keys_of(items, rows))
