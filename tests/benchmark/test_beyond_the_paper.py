"""The script behind the figures on precise labels in docs/results/benchmark.md."""

import pytest

import tegva
from scripts.studies import beyond_the_paper as script
from tegva.benchmark import evaluate
from tegva.statistics.pool import development_pool, open_for_statistics


def test_every_answer_to_gather_survives_on_the_same_labels(precise_build):
    pool = development_pool(open_for_statistics(precise_build))
    last_row = script.gathering(pool, pool).splitlines()[-1]
    assert last_row.startswith("still best") and last_row.count("100.0 %") == 2


@pytest.mark.long
def test_it_scores_the_rules_of_evaluate_without_their_training_episodes(stress_build, results, saved_rules, capsys):
    table = script.training_and_scoring({"itself": tegva.open(stress_build)}, stress_build)
    assert capsys.readouterr().err.count("Fitting") == 4  # the three experiments share their fits
    expected = evaluate(stress_build, split="all", load=saved_rules)["difference"]["gbm_belief_trained"]
    interval = "{mean:+.3f} [{low:+.3f}, {high:+.3f}]".format(**expected["gbm_hindsight_trained"]["belief"]["all"])
    assert "Table 7" in table.splitlines()[1] and interval in table.splitlines()[1]
