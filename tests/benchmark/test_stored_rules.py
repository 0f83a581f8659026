"""Rules that release d226fb8 saved, with the attack features, still load and predict what they did then."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import tegva
from tegva.benchmark import Decisions, load_rule


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "stored-by-d226fb8.zip", folder)
    return folder


@pytest.mark.parametrize("name", ["action_prior", "threshold_estimated", "gbm_belief_trained", "gbm_margin"])
def test_a_saved_rule_predicts_what_it_did(stored, name):
    data = tegva.open(stored / "build", scaled=False)
    decisions = Decisions.from_batch(data.train.batches(4)[0], vocabulary=data.vocabulary)
    with np.load(stored / "rule_costs.npz") as costs:
        np.testing.assert_array_equal(load_rule(stored / "rules" / f"{name}.rule.npz").costs(decisions), costs[name])
