"""No change to a result goes unnoticed, and nothing but the plan decides one."""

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
from tegva.recipe.value_types import NUMERICS
from tegva.store.versions import RESULTS_VERSION

# When a change alters this hash, raise RESULTS_VERSION and add a line. Never edit a line that has been released.
CONTENT_HASHES = {
    1: "d795bedbade4c1b1d88bbeafdc153f209b9558474e3e35f282ae39c72903ebaa",
    2: "d795bedbade4c1b1d88bbeafdc153f209b9558474e3e35f282ae39c72903ebaa",  # its mends touch none of these episodes
}
RELEASED = {"episodes": 6, "numerics": "euler"}
# For the other numerics, by results version. The second episode runs hot, so its lanes take unlike sub-steps.
LATER = {"first_seed": 500009, "episodes": 2}
LATER_HASHES = {
    ("stable", 2): "efc8bc40d8add199126b8c823055a0ad096c5a346570f3985e03fc98fe1aaf64",
    ("published", 2): "fff2a955ba7b81d43db13a74bc535bbf07f8166999b66a047373e38cfb453f5d",
}
BUILDS = [
    pytest.param(RELEASED, CONTENT_HASHES[RESULTS_VERSION], id="euler"),
    *(
        pytest.param(LATER | {"numerics": numerics}, expected, id=numerics)
        for (numerics, version), expected in LATER_HASHES.items()
        if version == RESULTS_VERSION
    ),
]


def build(path, overrides):
    return tegva.build(path, "stress", overrides=overrides, workers=1, progress=False).content_hash


@pytest.mark.parametrize(("overrides", "expected"), BUILDS)
def test_the_content_hash_is_that_of_the_results_version(overrides, expected, tmp_path):
    assert len(BUILDS) == len(NUMERICS)
    assert build(tmp_path, overrides) == expected


@pytest.mark.parametrize(
    ("overrides", "expected"), [pytest.param(*BUILDS[0].values, id="euler", marks=pytest.mark.long), *BUILDS[1:]]
)
def test_the_content_hash_is_the_same_without_lane_sharing(overrides, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(simulation, "raw_tables", partial(simulation.raw_tables, share_lanes=False))
    assert build(tmp_path, overrides) == expected


@pytest.mark.long
@pytest.mark.parametrize(("overrides", "expected"), BUILDS)
@pytest.mark.parametrize(
    "cpu", [{"NUMBA_CPU_NAME": "generic"}, {"TEGVA_LANES": str(12 - WIDTH)}], ids=["generic", "width"]
)
def test_the_content_hash_is_the_same_when_compiled_for_another_cpu(overrides, expected, cpu, tmp_path):
    options = recipe_options(load_recipe("stress", overrides))
    command = [sys.executable, "-m", "tegva", "build", str(tmp_path), *options, "--workers=1", "--json"]
    output = subprocess.check_output(command, env=os.environ | cpu)
    assert json.loads(output)["content_hash"] == expected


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
