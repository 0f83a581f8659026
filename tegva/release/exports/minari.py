"""The Minari export: each split's whole episodes as a dataset in Minari's HDF5 layout.

The episodes are played again, without rollouts. The files are written here and not by Minari's own storage class, which
crashes the process on a full disk and needs file locks. The tests compare their metadata with Minari's own.
"""

import io
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tegva.dataset.labels import Arrays, rollout_cost
from tegva.dataset.reading.split import Split
from tegva.dataset.schema import COST_QUANTITIES, rollout_dtype
from tegva.dataset.split_rule import SPLITS
from tegva.errors import InputError, TegvaError
from tegva.recipe import Recipe, load_recipe
from tegva.release.credit import CREDIT, SUMMARY
from tegva.release.exports.contents import Release
from tegva.simulation.recording.transitions import transitions
from tegva.simulation.settings import Settings, without_own_follow_up
from tegva.simulation.view import LARGEST, observation_names
from tegva.simulation.warming import start_engine
from tegva.statistics.pool import build_of

_DATA, _METADATA, _NAMESPACE = "main_data.hdf5", "metadata.json", "tegva/namespace_metadata.json"
FILES = (*(f"tegva/{split}-v0/data/{name}" for name in (_DATA, _METADATA) for split in SPLITS), _NAMESPACE)
LAYOUT_VERSION = "0.5.3"  # the version of Minari whose layout is written; later versions read it too
_REWARD_STATISTICS = ("sum", "mean", "std", "max", "min")  # which Minari's collector stores for each episode


def write(release: Release, folder: Path) -> None:
    if release.withholds_test_labels:
        raise InputError("Whole episodes need their rewards. Leave out --withhold-test-labels, and share two splits.")
    build = build_of(release.data, "whole episodes")
    settings = Settings.of_build(build, None)
    recipe = load_recipe(without_own_follow_up(build.built_recipe), {"costs": build.recipe.costs.model_dump()})
    engine = start_engine(replace(settings, recipe=recipe))
    for name, split in release.data.items():
        place = folder / "tegva" / f"{name}-v0" / "data"
        place.mkdir(parents=True)
        episodes, steps = split.records("episodes"), 0
        stored = _stored_chances(split) if recipe.own_behaviour else None
        content = io.BytesIO()  # HDF5 crashes the process if the disk fills while it writes many small arrays
        with h5py.File(content, "w", track_order=True) as file:
            for number, (episode, cost) in enumerate(zip(episodes, _stored_costs(episodes, recipe), strict=True)):
                release.notify(f"{name}: episode {number + 1:,} of {len(episodes):,}")
                seed = int(episode["seed"])
                rows = transitions(engine, settings, seed)
                if rows["step"][-1] != episode["last_step"] or not np.isclose(rows["cost"][-1], cost, rtol=1e-9):
                    raise TegvaError(f"The episode with seed {seed} does not end as it was stored. Run `tegva check`.")
                if stored is not None:
                    rows["chance"] = stored["chance"][stored["seed"] == seed]
                steps += _write_episode(
                    file.create_group(f"episode_{number}"), number, seed, rows, episode["trip_code"] > 0
                )
        megabytes = round((place / _DATA).write_bytes(content.getbuffer()) / 1e6, 1)
        sizes = {"total_episodes": len(episodes), "total_steps": steps, "dataset_size": megabytes}
        (place / _METADATA).write_bytes(json.dumps(_metadata(release, recipe, name) | sizes).encode())
    namespace = {"display_name": release.title, "description": " ".join([SUMMARY, *release.known_faults, CREDIT])}
    (folder / _NAMESPACE).write_bytes(json.dumps(namespace).encode())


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


def _stored_chances(split: Split) -> Arrays:
    """Return the seed of each wake-up, and the chance of the move that a user's behaviour policy made at it.

    Each of a move's submissions is stored with the chance of the whole move.
    """
    wakeups, submissions = split.records("wakeups"), split.records("submissions")
    chance = wakeups["idle_propensity"].copy()
    chance[np.searchsorted(wakeups["seed"], submissions["seed"]) + submissions["wakeup"]] = submissions["propensity"]
    return {"seed": wakeups["seed"], "chance": chance}


def _write_episode(group: h5py.Group, number: int, seed: int, rows: Arrays, tripped: bool) -> int:
    """Write one episode's arrays and metadata into `group`, and return its number of steps."""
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
    for name, values in arrays.items():
        group.create_dataset(name, data=values, compression="gzip" if values.ndim > 1 else None)
    statistics = {f"rewards_{name}": getattr(np, name)(arrays["rewards"]) for name in _REWARD_STATISTICS}
    group.attrs.update(id=number, seed=seed, total_steps=count, **statistics)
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
