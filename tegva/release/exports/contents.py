"""What the export formats share: the `Release` that they write, with its meta.json and its arrays."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tegva.dataset.fields import ARRAYS, ERROR_BAR_ARRAYS, PUBLISHED_ARRAYS
from tegva.dataset.reading.exported import ERROR_BAR_KEYS, WITHHELD
from tegva.dataset.reading.reader import Dataset
from tegva.dataset.reading.split import Split
from tegva.dataset.split_rule import FRACTIONS
from tegva.release.about import About
from tegva.release.credit import CREDIT
from tegva.release.exports.pieces import Readers
from tegva.vocabulary import PUBLISHED
from tegva.work.runners import Runner

LABEL_FORMAT = "tep-decision-labels/3"


@dataclass(frozen=True)
class Release:
    """A dataset that is being exported, together with what its makers say of it."""

    data: Dataset  # opened so that it shows everything that is to be written
    about: About
    withholds_test_labels: bool
    notify: Callable[[str], None]
    runner: Runner

    @cached_property
    def readers(self) -> Readers:
        return Readers.of(self.data, self.runner)

    @property
    def title(self) -> str:
        return self.about.title or "TE-GvA"

    @property
    def data_version(self) -> str:
        return self.about.data_version or "1.0.0"

    @property
    def provenance(self) -> dict[str, Any]:
        """The data's provenance and the makers' statements. The day is left out, so equal data give equal files."""
        stated = self.about._replace(published=None)._asdict() | {"authors": list(self.about.authors)}
        added = stated | {"credit": CREDIT, "notices": self.data.notices, WITHHELD: self.withholds_test_labels}
        return self.data.provenance | {key: value for key, value in added.items() if value}

    @property
    def known_faults(self) -> list[str]:
        """The notices of known faults, as sentences to add to a description."""
        return [f"Known fault: {notice}" for notice in self.data.notices]

    def meta(self) -> dict[str, Any]:
        """Return the contents of meta.json."""
        labels = [name.removeprefix("y_") for name in PUBLISHED_ARRAYS if ARRAYS[name].role == "label"]
        return {
            "root": ".",
            "provenance": self.provenance,
            "fractions": FRACTIONS,
            "vocab": self.data.vocab,
            "scaler": self.data.scaler.to_json(),
            "splits": {name: _split_meta(split) for name, split in self.data.items()},
            "label_format": LABEL_FORMAT,
            "label_keys": [name for name in labels if not name.endswith("_belief")],
            "belief_label_keys": [name for name in labels if name.endswith("_belief")],
            "belief_decision_keys": ["posterior", "family", "twin_ok", "belief_fallback"],
            ERROR_BAR_KEYS: [name for name in ERROR_BAR_ARRAYS if name in self.data.train.names],
        }


def _split_meta(split: Split) -> dict[str, Any]:
    seeds = np.unique(split.array("dec_episode_seed")).tolist()
    meta = split.counts | {"seeds": seeds, "action_columns": split.vocabulary.action_columns}
    if split.vocabulary.causes == PUBLISHED.causes and not split.vocabulary.has_follow_up_columns:
        return meta
    # The posterior of a link fault does not follow from the published arrays if more than two causes look alike, or
    # if all of an episode's decisions can come before its onset.
    return meta | {"link_beliefs": {name: values.tolist() for name, values in split._link_beliefs().items()}}


def published_arrays(split: Split) -> list[str]:
    """Return the names of the arrays to write. Withheld labels are left out, since NaN could pass for a label."""
    names = (*PUBLISHED_ARRAYS, *ERROR_BAR_ARRAYS, "dec_chance", "dec_operating_mode", "y_J_observer")
    return [name for name in names if name in split.names]


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
