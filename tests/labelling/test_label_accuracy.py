"""Precise labels against a long independent reference, by the methods of scripts/studies/label_precision.py."""

import numpy as np
import pytest

import tegva
from scripts.studies import label_precision as study
from tegva.dataset.menus import Menus


def test_the_test_of_bias_fails_a_naive_stopping_rule_and_passes_a_fixed_number():
    decisions, candidates = 1500, 5
    chances = np.tile(np.linspace(0.0, 0.1, candidates), decisions)
    trips = np.random.default_rng(0).random((len(chances), 128)) < chances[:, None]
    menus = Menus(np.repeat(np.arange(decisions), candidates))
    reference = study.Reference(menus, np.zeros(len(chances), int), 100.0 * trips, trips)
    naive = study.naive_labels(reference.replicates(slice(study.MOST)))
    assert {"cost, all", "trip, fewest replicates"} <= set(study.beyond_zero(study.biases(naive, reference)))
    counts = np.full(decisions, study.FEWEST)
    fixed = study.Labels(100 * trips[:, :4].mean(axis=1), trips[:, :4].mean(axis=1), counts, counts)
    assert not study.beyond_zero(study.biases(fixed, reference))


@pytest.mark.long
def test_precise_labels_are_unbiased_and_more_accurate_than_16_independent_replicates(tmp_path):
    sample = {"first_seed": 9_400_000, "episodes": 32, "progress": False}
    tegva.build(tmp_path / "reference", "stress", replicates=64, overrides={"labels.sampling": "independent"}, **sample)
    tegva.build(tmp_path / "precise", "stress", precision=1.5, **sample)
    reference, labels = study.read_reference(tmp_path / "reference"), study.read_labels(tmp_path / "precise")
    assert not study.beyond_zero(study.biases(labels, reference))
    squared = study.squared_errors(labels, reference)
    assert squared[labels.replicates < study.MOST].mean() < 1.5**2
    of_sixteen = reference.per_decision(reference.differences.var(axis=1, ddof=1)).mean() / 16
    assert squared.mean() < of_sixteen / 2 and labels.replicates.mean() < 20
