"""The script behind the E1 figures of docs/results/benchmark.md."""

import pytest

from scripts.studies import beyond_the_paper as script
from tegva.benchmark import evaluate
from tegva.errors import InputError


def test_builds_that_share_seeds_are_refused(stress_build):
    with pytest.raises(InputError, match="shares seeds"):
        script.experiments(stress_build, stress_build)


@pytest.mark.long
def test_it_scores_the_rules_of_evaluate(stress_build, natural_build, results, saved_rules, capsys):
    found = script.experiments(stress_build, natural_build)
    assert capsys.readouterr().err.count("Fitting") == 4  # the three experiments share their fits
    expected = evaluate(natural_build, split="all", load=saved_rules)["difference"]["gbm_belief_trained"]
    assert ("all", "belief") in found["Table 7"]
    for (subset, labels), cell in found["Table 7"].items():
        for key in ("mean", "low", "high", "p"):
            assert cell[key] == pytest.approx(expected["gbm_hindsight_trained"][labels][subset][key])
    assert len(script.table(found["Table 7"]).splitlines()) == 1 + len(found["Table 7"])
