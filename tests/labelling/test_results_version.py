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
from tegva.versions import RESULTS_VERSION

# When a change alters this hash, raise RESULTS_VERSION and add a line. Never edit a line that has been released.
CONTENT_HASHES = {
    1: "d795bedbade4c1b1d88bbeafdc153f209b9558474e3e35f282ae39c72903ebaa",
    2: "d795bedbade4c1b1d88bbeafdc153f209b9558474e3e35f282ae39c72903ebaa",  # its mends touch none of these episodes
}
EPISODES = 6


def build(path):
    return tegva.build(path, "stress", episodes=EPISODES, workers=1, progress=False).content_hash


def test_the_content_hash_is_that_of_the_results_version(tmp_path):
    assert build(tmp_path) == CONTENT_HASHES[RESULTS_VERSION]


def test_the_content_hash_is_the_same_without_lane_sharing(tmp_path, monkeypatch):
    monkeypatch.setattr(simulation, "raw_tables", partial(simulation.raw_tables, share_lanes=False))
    assert build(tmp_path) == CONTENT_HASHES[RESULTS_VERSION]


@pytest.mark.long
def test_the_content_hash_is_the_same_when_compiled_for_a_generic_cpu(tmp_path):
    command = ["-m", "tegva", "build", str(tmp_path), "--recipe=stress", f"--episodes={EPISODES}", "--json"]
    output = subprocess.check_output([sys.executable, *command], env=os.environ | {"NUMBA_CPU_NAME": "generic"})
    assert json.loads(output)["content_hash"] == CONTENT_HASHES[RESULTS_VERSION]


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
