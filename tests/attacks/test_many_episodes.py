"""The posterior on 5,000 episodes, whose seeds were fixed beforehand, and the study's other sections on a few."""

import os
from pathlib import Path

import numpy as np
import pytest

import tegva
from scripts.studies import attacks as study
from tegva.benchmark.sample import Sample

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def many(shared_folder):
    folder = Path(os.environ.get("TEGVA_FULL_BUILDS") or shared_folder / "full-builds")
    return study.built(folder, "attack-many", overrides=study.MANY)


def test_each_cause_is_calibrated_also_after_a_repair(many):
    errors = study.calibration_errors(many)
    assert [len(by_cause) for by_cause in errors.values()] == [5, 5]
    assert max(error for by_cause in errors.values() for error in by_cause.values()) <= 0.02


def test_belief_labels_are_unbiased_for_every_tool(many):
    biases = study.label_biases(many)
    assert len(biases) == 1 + len(many.vocabulary.tools)
    assert [name for name, each in biases.items() if not each.low <= 0 <= each.high] == []


def test_a_wrong_belief_fails_both(many):
    wrong = many.relabel(attack_share=0.6)
    assert next(iter(study.calibration_errors(wrong).values()))["link_attack"] > 0.02
    assert study.label_biases(wrong)["all"].low > 0


def test_a_builds_own_weights_give_its_labels(attack_build):
    data = tegva.open(attack_build, hidden=True)
    train = Sample(data, "train")
    np.testing.assert_allclose(study.believed_costs(train, data), train.cost["belief"])
