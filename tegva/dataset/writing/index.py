"""The index of a build, with one small row per episode. It is enough to lay out the derived files in advance."""

import numpy as np

from tegva.dataset.evidence import EXCLUSION_COUNTERS, exclusion_counts
from tegva.dataset.labels import decision_arrays
from tegva.dataset.split_rule import SPLITS, split_codes
from tegva.store.parts import Tables

_TWIN_COUNTERS = {
    "family_decisions": "dec_family",
    "twin_labelled_decisions": "dec_twin_ok",
    "belief_fallback_decisions": "dec_belief_fallback",
}
_COUNTED_TABLES = ("decisions", "candidates", "rollouts", "wakeups")
_SUMMED = ("decisions", "candidates", *EXCLUSION_COUNTERS, *_TWIN_COUNTERS)
INDEX = np.dtype(
    [
        ("seed", "<i8"),
        ("split", "i1"),
        *((name, "<i4") for name in (*_COUNTED_TABLES, *EXCLUSION_COUNTERS, *_TWIN_COUNTERS)),
    ]
)


def index_episodes(tables: Tables) -> np.ndarray:
    """Return the index rows of a part, given all its raw tables."""
    seeds, decisions = tables["episodes"]["seed"], tables["decisions"]
    index = np.zeros(len(seeds), INDEX)
    index["seed"], index["split"] = seeds, split_codes(seeds)
    for name in _COUNTED_TABLES:
        index[name] = np.diff(np.searchsorted(tables[name]["seed"], seeds, side="right"), prepend=0)
    arrays = decision_arrays(tables)
    counts = dict(zip(EXCLUSION_COUNTERS, exclusion_counts(tables["items"], decisions).T, strict=True))
    counts |= {name: arrays[flag] for name, flag in _TWIN_COUNTERS.items()}
    for name, per_decision in counts.items():
        index[name] = np.bincount(np.searchsorted(seeds, decisions["seed"]), per_decision, len(seeds))
    return index


def split_counts(index: np.ndarray) -> dict[str, dict[str, int]]:
    """Return each split's counts, as meta.json has them under `splits`. `episodes` counts those with decisions."""
    by_split = {split: index[index["split"] == code] for code, split in enumerate(SPLITS)}
    return {
        split: {"episodes": int(np.count_nonzero(rows["decisions"]))}
        | {name: int(rows[name].sum(dtype=np.int64)) for name in _SUMMED}
        for split, rows in by_split.items()
    }
