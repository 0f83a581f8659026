"""The Minari export: each split's whole episodes as a dataset in Minari's HDF5 layout.

Workers play the episodes again, without rollouts, and the driver copies them into the files. Minari's own storage class
is not used, since it crashes the process on a full disk and needs file locks. The tests compare the metadata with its.
"""

import io
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from tegva.dataset.labels import Arrays, rollout_cost
from tegva.dataset.reading.split import Split
from tegva.dataset.schema import COST_QUANTITIES, rollout_dtype
from tegva.dataset.split_rule import SPLITS
from tegva.errors import InputError, TegvaError
from tegva.recipe import Recipe, load_recipe
from tegva.release.credit import CREDIT, SUMMARY
from tegva.release.exports import hdf5_writing
from tegva.release.exports.contents import Release
from tegva.simulation.driver import MOST_AT_ONCE
from tegva.simulation.recording.transitions import transitions
from tegva.simulation.settings import Settings, needs_own_follow_up, without_own_follow_up
from tegva.simulation.view import LARGEST, observation_names
from tegva.simulation.warming import start_engine
from tegva.statistics.pool import build_of
from tegva.store.parts import Tables, select_seeds
from tegva.work.progress import counted
from tegva.work.runners.ordered import in_order

_DATA, _METADATA, _NAMESPACE = "main_data.hdf5", "metadata.json", "tegva/namespace_metadata.json"
FILES = (*(f"tegva/{split}-v0/data/{name}" for name in (_DATA, _METADATA) for split in SPLITS), _NAMESPACE)
LAYOUT_VERSION = "0.5.3"  # the version of Minari whose layout is written; later versions read it too
_REWARD_STATISTICS = ("sum", "mean", "std", "max", "min")  # which Minari's collector stores for each episode


class _Batch(NamedTuple):
    """Some consecutive episodes of a split, with the stored rows that playing them again needs."""

    first_number: int
    tables: Tables


def write(release: Release, folder: Path) -> None:
    if release.withholds_test_labels:
        raise InputError("Whole episodes need their rewards. Leave out --withhold-test-labels, and share two splits.")
    build = build_of(release.data, "whole episodes")
    recipe = load_recipe(without_own_follow_up(build.built_recipe), {"costs": build.recipe.costs.model_dump()})
    # Each batch brings its own logs, so the workers never read the build.
    settings = replace(Settings.of_build(build, None), recipe=recipe, logged=None, logged_decisions=None)
    tables = ["episodes", *(["wakeups", "submissions"] if recipe.own_behaviour else [])]
    tables += ["decisions"] if needs_own_follow_up(build.built_recipe) else []
    for name, split in release.data.items():
        place = folder / "tegva" / f"{name}-v0" / "data"
        place.mkdir(parents=True)
        episodes = steps = 0
        with hdf5_writing.new_file(place / _DATA) as (file, raise_failure):
            for content, sizes in in_order(release.runner, partial(_played, settings), _batches(split, tables)):
                with h5py.File(io.BytesIO(content)) as played:
                    for number in range(episodes, episodes + len(sizes)):
                        h5py.h5o.copy(played.id, _group_name(number), file.id, _group_name(number))
                raise_failure()
                episodes, steps = episodes + len(sizes), steps + sum(sizes)
                release.notify(f"{name}: {counted(episodes, 'episode')}")
        megabytes = round((place / _DATA).stat().st_size / 1e6, 1)
        totals = {"total_episodes": episodes, "total_steps": steps, "dataset_size": megabytes}
        (place / _METADATA).write_bytes(json.dumps(_metadata(release, recipe, name) | totals).encode())
    namespace = {"display_name": release.title, "description": " ".join([SUMMARY, *release.known_faults, CREDIT])}
    (folder / _NAMESPACE).write_bytes(json.dumps(namespace).encode())


def _group_name(number: int) -> bytes:
    return f"episode_{number}".encode()


def _batches(split: Split, names: list[str]) -> Iterator[_Batch]:
    number = 0
    for tables in split.record_blocks(*names):
        for start in range(0, len(tables["episodes"]), MOST_AT_ONCE):
            seeds = tables["episodes"]["seed"][start : start + MOST_AT_ONCE]
            yield _Batch(number, select_seeds(tables, range(seeds[0], seeds[-1] + 1)))
            number += len(seeds)


def _played(settings: Settings, batch: _Batch) -> tuple[bytes, list[int]]:
    """Play a batch. Return an HDF5 file with a group for each episode, and each episode's number of steps."""
    episodes, recipe = batch.tables["episodes"], settings.recipe

    def rows_of(table: str, seed: int) -> np.ndarray:
        return batch.tables[table][batch.tables[table]["seed"] == seed]

    logs = {"logged": "submissions", "logged_decisions": "decisions"}
    readers: dict[str, Any] = {key: partial(rows_of, table) for key, table in logs.items() if table in batch.tables}
    played = transitions(start_engine(settings), replace(settings, **readers), episodes["seed"].tolist())
    content = io.BytesIO()
    sizes: list[int] = []
    with h5py.File(content, "w", libver=("v110", "v110")) as file:  # the older format adds 7 kB to each episode
        for episode, cost, rows in zip(episodes, _stored_costs(episodes, recipe), played, strict=True):
            seed, number = int(episode["seed"]), batch.first_number + len(sizes)
            if rows["step"][-1] != episode["last_step"] or not np.isclose(rows["cost"][-1], cost, rtol=1e-9):
                raise TegvaError(f"The episode with seed {seed} does not end as it was stored. Run `tegva check`.")
            if recipe.own_behaviour:
                rows["chance"] = _stored_chances(rows_of("wakeups", seed), rows_of("submissions", seed))
            sizes.append(_write_episode(file, number, seed, rows, episode["trip_code"] > 0))
    return content.getvalue(), sizes


def _stored_costs(episodes: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Return each episode's cost under the recipe's weights, from the totals that the build stored."""
    rollouts = np.zeros(len(episodes), rollout_dtype(1))
    rollouts["trip_code"] = episodes["trip_code"]
    resolved = (episodes["target"] < 0) | (episodes["repaired_step"] >= 0)
    if recipe.has_attacks:
        resolved = np.where(episodes["attacked_link"] >= 0, episodes["secured_step"] >= 0, resolved)
    rollouts["resolved"][:, 0] = resolved
    for name, _ in COST_QUANTITIES:
        rollouts[name][:, 0] = episodes[name]
    return rollout_cost(rollouts, recipe.costs)


def _stored_chances(wakeups: np.ndarray, submissions: np.ndarray) -> np.ndarray:
    """Return the chance of the move that a user's behaviour policy made at each of an episode's wake-ups.

    Each of a move's submissions is stored with the chance of the whole move.
    """
    chance = wakeups["idle_propensity"].copy()
    chance[submissions["wakeup"]] = submissions["propensity"]
    return chance


def _write_episode(file: h5py.File, number: int, seed: int, rows: Arrays, tripped: bool) -> int:
    """Write one episode's arrays and metadata into a new group, and return its number of steps."""
    count, wakeup = len(rows["action"]) - 1, rows["wakeup"][:-1]
    last, begins_move = np.arange(count) == count - 1, np.diff(wakeup, prepend=-1) > 0
    rows["cost"][0] = 0  # the first reward also has what accrued before the first wake-up
    arrays = {
        "observations": rows["observation"],
        "actions": rows["action"][:-1],
        "rewards": -np.diff(rows["cost"]),
        "terminations": last & tripped,
        "truncations": last & ~tripped,
        "infos/action_mask": rows["mask"].view(np.int8),
        "infos/propensity": np.append(np.where(begins_move, rows["chance"][wakeup], 1.0), 1.0),
        "infos/step": rows["step"],
    }
    group = file.create_group(_group_name(number))
    group.create_group("infos")
    for name, values in arrays.items():
        hdf5_writing.add_array(group.id, name, values)
    statistics = {f"rewards_{name}": getattr(np, name)(arrays["rewards"]) for name in _REWARD_STATISTICS}
    for name, value in {"id": number, "seed": seed, "total_steps": count, **statistics}.items():
        hdf5_writing.add_attribute(group.id, name, value)
    return count


def _metadata(release: Release, recipe: Recipe, split: str) -> dict[str, Any]:
    names, actions = observation_names(recipe.vocabulary), (*recipe.vocabulary.actions, "nothing")
    bounds = {"low": [-LARGEST] * len(names), "high": [LARGEST] * len(names)}
    played = load_recipe(recipe, {"behaviour": "act_first"})  # an environment needs no user's file
    options = {"recipe": played.model_dump(mode="json"), "monitor_silences": False}
    spec = {"id": "tegva/IncidentResponse-v1", "entry_point": "tegva.environment.flat:FlatIncidentResponseEnv"}
    description = (
        f"{release.title}: whole episodes of the {split} split. Consecutive steps with the same infos['step'] are one "
        "move: to replay an episode, give their actions to the environment together, as one list."
    )
    return {
        "dataset_id": f"tegva/{split}-v0",
        "minari_version": LAYOUT_VERSION,
        "data_format": "hdf5",
        "observation_space": json.dumps({"type": "Box", "dtype": "float32", "shape": [len(names)], **bounds}),
        "action_space": json.dumps({"type": "Discrete", "dtype": "int64", "start": 0, "n": len(actions)}),
        "env_spec": json.dumps(spec | {"kwargs": options, "additional_wrappers": []}),
        "jpeg_encoding": False,
        "description": " ".join([description, *release.known_faults]),
        "algorithm_name": ", ".join(dict.fromkeys(recipe.behaviours)),
        "author": list(release.about.authors),
        "observation_names": names,
        "action_names": actions,
        "provenance": release.provenance,
    }
