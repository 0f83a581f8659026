"""Small builds and scores keep their exact results, so that no change to a result goes unnoticed.

If a change is meant to alter results, raise the results version. `python -m tests.test_pinned_results` renews the pins.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import tegva
from tegva.benchmark import play

PINS = Path(__file__).with_name("pinned_results.json")
STORED = Path(__file__).parent / "fixtures" / "stored-by-d226fb8.zip"
PLAYBOOKS = ("act_first", "investigate_first", "informed", "vigilant", "frugal")
SHORT = {"replicates": 2, "decisions.per_episode": 4}
BUILDS = {
    "stress": ("stress", {"episodes": 16}),
    "natural": ("natural", {"episodes": 16}),
    "attack": ("attack", {"episodes": 16}),
    "published": ("stress", {"episodes": 4, "numerics": "published"}),
    **{f"follow_up={name}": ("attack", SHORT | {"episodes": 8, "follow_up": name}) for name in PLAYBOOKS},
    **{f"behaviour={name}": ("attack", SHORT | {"episodes": 8, "behaviour": name}) for name in PLAYBOOKS[2:]},
}
BUILDS = {  # These were pinned before sampling was stratified. The published numerics imply as much.
    name: (recipe, overrides if "numerics" in overrides else overrides | {"labels.sampling": "independent"})
    for name, (recipe, overrides) in BUILDS.items()
} | {
    "stratified": ("attack", SHORT | {"episodes": 8}),
    "precise": ("stress", {"episodes": 6, "labels.precision": 3, "labels.redraw_running": True}),
}
PLAYS = ("stress", "attack")


def content_hash(name, folder):
    recipe, overrides = BUILDS[name]
    return tegva.build(folder, recipe, overrides=overrides, workers=1, progress=False).content_hash


def hesitant(view):
    plan = view.playbook("frugal")
    return {plan: 0.8, "nothing": 0.2} if plan else "nothing"


def first_candidate(view):
    return view.candidates[view.step % len(view.candidates)] if view.is_decision and not view.at_work else "nothing"


def rotating(batch):
    """A model whose choice changes from one decision to the next."""
    return np.sin(batch["cand_action"] + batch["decision_time"][:, None])


def episode_costs(recipe, folder):
    shutil.unpack_archive(STORED, folder)
    results = play(
        recipe,
        load=[folder / "rules", folder / "full_policy.json"],
        models={"rotating": rotating},
        scaler=folder / "build",
        policies={"hesitant": hesitant, "first_candidate": first_candidate},
        episodes=12,
        overrides={"follow_up": "act_first"},
        hand_over=8,
    )
    return results["episode_costs"]


@pytest.fixture(scope="module")
def pins():
    return json.loads(PINS.read_text())


@pytest.mark.parametrize("name", BUILDS)
def test_a_build_has_its_pinned_hash(name, pins, tmp_path):
    assert content_hash(name, tmp_path) == pins["builds"][name]


@pytest.mark.parametrize("recipe", PLAYS)
def test_play_gives_the_pinned_costs(recipe, pins, tmp_path):
    assert episode_costs(recipe, tmp_path) == pins["play"][recipe]


def test_the_pinned_builds_tell_the_playbooks_apart(pins):
    assert len(set(pins["builds"].values())) == len(BUILDS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        builds = {name: content_hash(name, Path(scratch, name)) for name in BUILDS}
        plays = {recipe: episode_costs(recipe, Path(scratch, f"play-{recipe}")) for recipe in PLAYS}
    PINS.write_text(json.dumps({"builds": builds, "play": plays}, indent=1) + "\n")
