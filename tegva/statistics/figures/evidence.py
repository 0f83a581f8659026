"""Figures of the evidence tensors and their scaler."""

import numpy as np

from tegva.dataset.evidence import VALIDITY_ARRAYS
from tegva.dataset.files.zarr_chunks import EVIDENCE_CHUNK_ROWS
from tegva.dataset.labels import Arrays
from tegva.dataset.reading.split import Split
from tegva.dataset.scaler import Scaler
from tegva.dataset.schema import is_valid
from tegva.statistics.reductions import Figures, count, mean, prefixed, ratio
from tegva.vocabulary import GROUP_CHANNELS, GROUPS, MEASUREMENTS, Vocabulary

BLOCK = EVIDENCE_CHUNK_ROWS  # decisions read at a time
# The source and column behind each scaling that the paper reports.
_SCALED_COLUMNS = {
    "alert_score": ("alert", "score"),
    "feed_A_flow:last": ("window:feeds", "feed_A_flow:last"),
    "reactor_pressure:last": ("window:reactor", "reactor_pressure:last"),
    "reactor_pressure:std": ("window:reactor", "reactor_pressure:std"),
    "reactor_temperature:last": ("window:reactor", "reactor_temperature:last"),
    "stripper_level:last": ("window:stripper", "stripper_level:last"),
    "stripper_underflow:last": ("window:stripper", "stripper_underflow:last"),
}


def invalid_slot_share(split: Split) -> float:
    """Return the share of filled slots whose item is invalid. The split must have its look-ahead slots."""
    present = valid = 0
    times = split.array("decision_time")
    for start in range(0, len(split), BLOCK):
        items = split.evidence(slice(start, start + BLOCK), VALIDITY_ARRAYS)
        present += len(items["row"])
        valid += count(is_valid(items, times[items["row"]]))
    return ratio(present - valid, present)


def scaler_figures(scaler: Scaler, vocabulary: Vocabulary) -> Figures:
    """Return how many items the scaler was fitted on, and its scaling of the columns that the paper reports."""
    items = {name: scaler.sources[name]["count"] for name in vocabulary.sources}
    items["field_check_all_groups"] = sum(items.pop(f"field_check:{group}") for group in GROUPS)
    figures = prefixed("stored_items", items)
    for name, (source, column) in _SCALED_COLUMNS.items():
        index = vocabulary.columns_of(source).index(column)
        figures |= {f"scaler.{name}.{part}": scaler.sources[source][part][index] for part in ("center", "scale")}
    return figures


def stale_groups(split: Split) -> np.ndarray:
    """Return [decisions, groups]: whether valid stale alerts cover half of the group's channels, and at least two."""
    stale = np.zeros((len(split), len(MEASUREMENTS)), bool)
    vocabulary = split.vocabulary
    source, flag = vocabulary.sources.index("alert"), vocabulary.columns_of("alert").index("stale")
    for start in range(0, len(split), BLOCK):
        items = split.evidence(slice(start, start + BLOCK), ["source", "payload"])
        alerts = (items["source"] == source) & (items["payload"][:, flag] > 0)
        channels = items["payload"][alerts, vocabulary.one_hot("alert", "measurement")].argmax(axis=1)
        stale[items["row"][alerts], channels] = True
    return np.column_stack([stale[:, group].sum(axis=1) >= max(2, len(group) / 2) for group in GROUP_CHANNELS])


def staleness_figures(decisions: Arrays, stale: np.ndarray) -> Figures:
    """Return how often the incident's own group is stale, and how often another group is."""
    own = decisions["pair_group"][:, None] == np.arange(len(GROUPS))
    return {
        "amb.groupwide_staleness_share": mean((stale & own).any(axis=1)[decisions["ambiguous"]]),
        "groupwide_staleness_outside_pair": count((stale & ~own).any(axis=1)),
    }
