"""The script behind the published E1 figures."""

import numpy as np
import pytest

from scripts.studies import beyond_the_paper as script
from tegva.benchmark import evaluate
from tegva.benchmark.rules.boosted import Boosting
from tegva.benchmark.sample import Sample
from tegva.benchmark.scoring.metrics import LABEL_SETS
from tegva.errors import InputError
from tegva.statistics.bootstrap import episode_mean


def test_one_training_set_has_the_usual_interval():
    random = np.random.default_rng(0)
    episode, values = np.repeat(np.arange(80), 3), random.normal(size=240)
    rows = random.random(240) < 0.6
    expected = episode_mean(np.where(rows, values, np.nan), episode)
    assert script.crossed_mean(values[None], episode, rows) == pytest.approx(expected)


def test_the_interval_covers_both_sources_of_spread():
    random = np.random.default_rng(0)
    of_sets, of_episodes = random.normal(size=40), 3 * random.normal(size=360)
    found = script.crossed_mean(of_sets[:, None] + of_episodes, np.arange(360), np.ones(360, bool))
    error = np.sqrt(of_sets.var() / 40 + of_episodes.var() / 360)  # either term alone gives about 0.7 of this
    assert found.high - found.low == pytest.approx(2 * 1.96 * error, rel=0.08)


def test_builds_that_share_seeds_are_refused(stress_build, natural_build, tmp_path):
    with pytest.raises(InputError, match="shares seeds"):
        script.experiments(stress_build, natural_build, stress_build, tmp_path)


def test_several_samples_are_scored_as_one(stress_build, tmp_path):
    train = Sample(stress_build, "train")
    trained_on = script.TrainingSet(train, train.episodes[:5])
    splits = [Sample(stress_build, split) for split in ("train", "val", "test")]

    def e1(scored):
        boosting = Boosting(True, 0.1, 3)
        taken = {labels: [script.choices(trained_on, labels, boosting, scored, tmp_path)] for labels in LABEL_SETS}
        return script.e1(scored, taken)["belief"]

    pooled, whole = e1(splits), e1([Sample(stress_build, "all")])
    assert pooled.keys() == whole.keys()
    assert whole["all"]["low"] < whole["all"]["high"]
    for subset, cell in whole.items():
        for key in ("mean", "low", "high", "belief_trained"):
            assert pooled[subset][key] == pytest.approx(cell[key])


@pytest.mark.long
def test_it_scores_the_rules_of_evaluate_and_resumes(
    shared_build, stress_build, results, saved_rules, tmp_path, capsys
):
    fresh, further = (
        shared_build(f"stress-{lot}", "stress", episodes=30, first_seed=first_seed)
        for lot, first_seed in script.FIRST_SEEDS["stress"].items()
    )
    found = script.experiments(stress_build, fresh, further, tmp_path)
    expected = evaluate(fresh, split="all", load=saved_rules)["difference"]["gbm_belief_trained"]
    for labels, by_subset in found["the published seeds: Table 7"].items():
        for subset, cell in by_subset.items():
            for key in ("mean", "low", "high", "p"):
                assert cell[key] == pytest.approx(expected["gbm_hindsight_trained"][labels][subset][key])
    assert capsys.readouterr().err.count("Fitting") == 4 * 3

    assert script.experiments(stress_build, fresh, further, tmp_path) == found
    assert "Fitting" not in capsys.readouterr().err
    assert script.experiments(stress_build, fresh, None, tmp_path) == dict(list(found.items())[:3])
    script.experiments(stress_build, further, fresh, tmp_path)
    assert capsys.readouterr().err.count("Fitting") == 4 * 3  # nothing kept for other builds is used

    script.draw({"stress": found}, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
