"""Nothing but the plan decides a result: neither lane sharing nor the CPU does."""

import json
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import tegva
from tegva import simulation
from tegva.jit.lanes import WIDTH
from tegva.recipe import load_recipe, recipe_options

# The second episode runs hot, so its lanes take different sub-steps. tests/test_pinned_results.py has the other pins.
SEEDS = {"first_seed": 500009, "episodes": 2}
CONTENT_HASHES = {
    "stratified": "7a37e0ba1c418a1432852b4893f7491dc4590361d67d2b6fbf789a06c7a993ad",
    "independent": "efc8bc40d8add199126b8c823055a0ad096c5a346570f3985e03fc98fe1aaf64",
    "published": "fff2a955ba7b81d43db13a74bc535bbf07f8166999b66a047373e38cfb453f5d",
}
SETTINGS = {"independent": {"labels.sampling": "independent"}, "stratified": {}, "published": {"numerics": "published"}}
BUILDS = [pytest.param(SEEDS | SETTINGS[name], expected, id=name) for name, expected in CONTENT_HASHES.items()]
on_other_cpus = pytest.mark.parametrize(
    "cpu", [{"NUMBA_CPU_NAME": "generic"}, {"TEGVA_LANES": str(12 - WIDTH)}], ids=["generic", "width"]
)


def content_hash_on(cpu, overrides, folder):
    options = recipe_options(load_recipe("stress", overrides))
    command = [sys.executable, "-m", "tegva", "build", str(folder), *options, "--workers=1", "--json"]
    return json.loads(subprocess.check_output(command, env=os.environ | cpu))["content_hash"]


@pytest.mark.parametrize(("overrides", "expected"), BUILDS)
@pytest.mark.parametrize("share_lanes", [True, False])
def test_the_content_hash_is_the_same_without_lane_sharing(overrides, expected, share_lanes, tmp_path, monkeypatch):
    monkeypatch.setattr(simulation, "raw_tables", partial(simulation.raw_tables, share_lanes=share_lanes))
    assert tegva.build(tmp_path, "stress", overrides=overrides, workers=1, progress=False).content_hash == expected


@pytest.mark.long
@pytest.mark.parametrize(("overrides", "expected"), BUILDS)
@on_other_cpus
def test_the_content_hash_is_the_same_when_compiled_for_another_cpu(overrides, expected, cpu, tmp_path):
    assert content_hash_on(cpu, overrides, tmp_path) == expected


@pytest.mark.long
@on_other_cpus
def test_an_observers_labels_are_the_same_when_compiled_for_another_cpu(cpu, tmp_path):
    overrides = SEEDS | {"labels.observer": True, "replicates": 1, "horizon": 1800}
    here = tegva.build(tmp_path / "here", "stress", overrides=overrides, workers=1, progress=False)
    assert content_hash_on(cpu, overrides, tmp_path / "there") == here.content_hash


def test_belief_equals_hindsight_once_the_twin_is_excluded(stress_build):
    split = tegva.open(stress_build, hidden=True).train
    decisions, worlds = split.records("decisions"), split.records("worlds")
    excluded = set(worlds[worlds["excluded"]][["seed", "step"]].tolist())
    settled = np.array([key in excluded for key in decisions[["seed", "step"]].tolist()])
    labels = split.arrays(["cand_decision", "y_J", "y_J_belief", "dec_family"])
    same = labels["y_J"] == labels["y_J_belief"]
    assert settled.any()
    assert same[settled[labels["cand_decision"]]].all()
    assert not same[(labels["dec_family"] & ~settled)[labels["cand_decision"]]].all()
