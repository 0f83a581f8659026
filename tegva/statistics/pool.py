"""Reads a dataset once into the columns that all statistics are computed from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tegva.dataset.action_features import actions_of
from tegva.dataset.labels import LABEL_TABLES, Arrays
from tegva.dataset.menus import Menus
from tegva.dataset.reading.reader import Dataset, Location, open_dataset
from tegva.dataset.reading.sources import BuildSource
from tegva.dataset.reading.split import Split
from tegva.recipe import Recipe
from tegva.statistics.build_columns import record_columns
from tegva.statistics.choices import Choices

DEVELOPMENT = ("train", "val")


@dataclass(frozen=True)
class Pool:
    """A pool of decisions, as columns by name with a row for each decision, candidate or episode.

    An npz or HDF5 export gives no episodes, and none of the columns in build_columns.py.
    """

    decisions: Arrays
    candidates: Arrays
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
        return Pool(_rows(self.decisions, chosen), _rows(self.candidates, chosen[self.menus.decision]), self.episodes)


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
    return join_pools([read_pool(data, name) for name in DEVELOPMENT])


def read_pool(data: Dataset, name: str) -> Pool:
    """Return the pool of one split of a dataset that was opened with `open_for_statistics`."""
    split = data[name]
    decisions, candidates = _decision_columns(split), _candidate_columns(split)
    if "dec_replicates" in split.names:
        decisions["replicates"] = split.array("dec_replicates")
        candidates["belief_error"] = split.array("y_J_belief_error")
    if data.recipe is None:
        return Pool(decisions, candidates, {})
    records = _record_pool(split, data.recipe)
    return Pool(decisions | records.decisions, candidates | records.candidates, records.episodes)


def join_pools(pools: Sequence[Pool]) -> Pool:
    return Pool(*(_joined([getattr(pool, part) for pool in pools]) for part in ("decisions", "candidates", "episodes")))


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
    }


def lead_actions_of(split: Split) -> np.ndarray:
    """Return each candidate's action. `nothing` and `follow_up` count as the actions that they begin with."""
    blocks = (block["cand_features"] for block in split.blocks(["cand_features"], 4096))
    return np.concatenate([np.empty(0, np.int64), *(actions_of(each, split.vocabulary) for each in blocks)])


def _record_pool(split: Split, recipe: Recipe) -> Pool:
    # Rollouts are reduced a block at a time, so they are never all in memory.
    return join_pools([Pool(*record_columns(tables, recipe)) for tables in split.record_blocks(*LABEL_TABLES)])


def _rows(columns: Arrays, chosen: np.ndarray) -> Arrays:
    return {name: column[chosen] for name, column in columns.items()}


def _joined(blocks: list[Arrays]) -> Arrays:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
