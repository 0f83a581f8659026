"""Reads a dataset once into the columns that all statistics are computed from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tegva.dataset.action_features import actions_of
from tegva.dataset.labels import LABEL_TABLES, Arrays
from tegva.dataset.menus import Menus
from tegva.dataset.reading.reader import Dataset, Location, open_dataset
from tegva.dataset.reading.sources import BuildSource
from tegva.dataset.reading.split import Split
from tegva.statistics.build_columns import record_columns
from tegva.statistics.choices import Choices

DEVELOPMENT = ("train", "val")


@dataclass(frozen=True)
class Pool:
    """A pool of decisions, as columns by name with a row for each decision, candidate or episode.

    An npz or HDF5 export gives no episodes, and none of the columns in build_columns.py.
    """

    decisions: Arrays
    candidates: Mapping[str, np.ndarray]
    episodes: Arrays

    def __len__(self) -> int:
        return len(self.decisions["seed"])

    @cached_property
    def menus(self) -> Menus:
        return Menus(np.repeat(np.arange(len(self)), self.decisions["n_candidates"]))

    @cached_property
    def hindsight(self) -> Choices:
        return self.under(self.candidates["cost"])

    @cached_property
    def belief(self) -> Choices:
        return self.under(self.candidates["belief_cost"])

    @cached_property
    def ambiguous(self) -> "Pool":
        return self.where(self.decisions["ambiguous"])

    @cached_property
    def with_backup(self) -> "Pool":
        return self.where(self.decisions["backup"])

    @cached_property
    def without_backup(self) -> "Pool":
        return self.where(~self.decisions["backup"])

    def under(self, costs: np.ndarray) -> Choices:
        """Return the best choices under these costs, which have a row for each candidate."""
        return Choices(self.menus, self.candidates["action"], costs)

    def where(self, chosen: np.ndarray) -> "Pool":
        """Return the pool of the decisions in the mask `chosen`. It keeps every episode."""
        return Pool(
            _rows(self.decisions, chosen), _ChosenRows(self.candidates, chosen[self.menus.decision]), self.episodes
        )


class _ChosenRows(Mapping[str, np.ndarray]):
    """Some rows of a pool's columns. A column is copied each time it is asked for, so that a part holds no memory."""

    def __init__(self, columns: Mapping[str, np.ndarray], chosen: np.ndarray) -> None:
        self._columns, self._chosen = columns, chosen

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[name][self._chosen]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def open_for_statistics(data: Dataset | Location, test_labels: bool = False) -> Dataset:
    """Open a dataset with its hidden fields, and with unscaled payloads if it stores those."""
    data = data if isinstance(data, Dataset) else open_dataset(data)
    unscaled = {} if data.stored_scaled else {"scaled": False, "scaler": None}
    return data.reopen(hidden=True, look_ahead=False, test_labels=test_labels, **unscaled)


def build_of(data: Dataset, purpose: str) -> BuildSource:
    """Return the build behind a dataset. An export is refused, with `purpose` named as what needs a build."""
    return data._source.build(purpose)


def development_pool(data: Dataset) -> Pool:
    """Return the pool of the train and val splits."""
    return read_pool(data, *DEVELOPMENT)


def read_pool(data: Dataset, *names: str) -> Pool:
    """Return the pool of some splits, one after the other, of a dataset that was opened with `open_for_statistics`."""
    splits = [data[name] for name in names]
    decisions, candidates = (_joined(list(map(read, splits))) for read in (_decision_columns, _candidate_columns))
    if data.recipe is None:
        return Pool(decisions, candidates, {})
    # Rollouts are reduced a block at a time, so they are never all in memory.
    blocks = [record_columns(tables, data.recipe) for split in splits for tables in split.record_blocks(*LABEL_TABLES)]
    more_decisions, more_candidates, episodes = map(_joined, zip(*blocks, strict=True))
    return Pool(decisions | more_decisions, candidates | more_candidates, episodes)


def _decision_columns(split: Split) -> Arrays:
    return {
        "seed": split.array("dec_episode_seed"),
        "n_candidates": split.array("dec_n_candidates"),
        "ambiguous": split.array("dec_family"),
        "backup": split.array("dec_backup_available"),
        "before_onset": ~split.array("dec_onset"),
        "has_deadline": ~np.isnan(split.array("dec_oracle_tts")),
        "posterior": split.array("dec_posterior"),
        "cause": split._causes(),
        **split._link_beliefs(),
        **({"replicates": split.array("dec_replicates")} if "dec_replicates" in split.names else {}),
    }


def _candidate_columns(split: Split) -> Arrays:
    is_stored = "cand_action" in split.names and not split.vocabulary.has_follow_up_columns
    tripped = split.array("y_trip_event") > 0
    return {
        "action": split.array("cand_action") if is_stored else lead_actions_of(split),
        "cost": split.array("y_J"),
        "belief_cost": split.array("y_J_belief"),
        "p_trip": split.array("y_p_trip"),
        "belief_p_trip": split.array("y_p_trip_belief"),
        "trip_time": np.where(tripped, split.array("y_trip_time"), np.nan).astype(np.float32),
        **({"belief_error": split.array("y_J_belief_error")} if "dec_replicates" in split.names else {}),
    }


def lead_actions_of(split: Split) -> np.ndarray:
    """Return each candidate's action. `nothing` and `follow_up` count as the actions that they begin with."""
    blocks = (block["cand_features"] for block in split.blocks(["cand_features"], 4096))
    return np.concatenate([np.empty(0, np.int64), *(actions_of(each, split.vocabulary) for each in blocks)])


def _rows(columns: Arrays, chosen: np.ndarray) -> Arrays:
    return {name: column[chosen] for name, column in columns.items()}


def _joined(blocks: Sequence[Arrays]) -> Arrays:
    """Join the blocks' columns. They are taken out of the blocks, so that none is held twice."""
    return {name: np.concatenate([block.pop(name) for block in blocks]) for name in list(blocks[0])}
