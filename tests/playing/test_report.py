"""What `play` tells an owner, on which episodes, and on which seeds."""

import json

import numpy as np
import pytest

import tegva
from tegva.benchmark import play
from tegva.cli import main
from tegva.errors import InputError
from tegva.playing.tables import results_text
from tegva.statistics.bootstrap import episode_mean

SHORT = {"incidents.onset": [300, 600], "incidents.duration": 1800}


def means(estimates):
    return {key: each["mean"] for key, each in estimates.items()}


def two_checks(view):
    """The second check finds the only crew taken, and is rejected at its start."""
    return "nothing" if view.submissions else ["verify_sensor(source:feeds)", "verify_sensor(source:reactor)"]


@pytest.fixture(scope="module")
def results():
    return play(
        "operations", rules=["do_nothing"], policies={"mine": two_checks}, episodes=12, overrides=SHORT, by="cause"
    )


def test_the_terms_add_up_to_the_cost_and_open_faults_are_those_of_the_incidents(results):
    for name, terms in results["cost_terms"].items():
        score = means(results["scores"][name])
        assert sum(means(terms).values()) == pytest.approx(score["cost"])
        assert terms["trip"]["mean"] == pytest.approx(100 * score["trip_rate"])
        assert terms["open_fault"]["mean"] == pytest.approx(10 * score["open_fault_share"])
    incidents = [tegva.Simulation("operations", SHORT, seed=seed).hidden.incident for seed in results["seeds"]]
    left = np.array([each.target is not None for each in incidents]) & ~np.array(results["episode_trips"]["do_nothing"])
    assert 0 < results["scores"]["do_nothing"]["open_fault_share"]["mean"] == pytest.approx(left.mean())
    counts = {value: part["episodes"] for value, part in results["by"]["values"].items()}
    assert counts == {each.cause: sum(other.cause == each.cause for other in incidents) for each in incidents}


def test_field_work_is_needless_only_in_healthy_episodes_and_counts_when_it_starts(results):
    for cause, part in results["by"]["values"].items():
        score, needless = means(part["scores"]["mine"]), 1 if cause == "none" else None
        assert (score["field_work"], score["needless_field_work"], score["needless_share"]) == (1, needless, needless)
    assert results["scores"]["do_nothing"]["needless_share"]["mean"] == 0
    assert "cause=none: " in results_text(results)
    assert {row["cause"] for row in results.table().records()} == {"all", *results["by"]["values"]}


def test_the_intervals_are_those_of_each_figure_alone(results):
    alone = episode_mean(results["episode_costs"]["frugal"], results["seeds"])
    assert results["scores"]["frugal"]["cost"] == pytest.approx(alone._asdict())


def test_where_plays_the_episodes_of_one_group_of_by(results, capsys):
    settings = "--set incidents.onset=[300,600] --set incidents.duration=1800"
    main(f"play operations --rule seer --episodes 12 {settings} --where cause=none --json".split())
    chosen, group = json.loads(capsys.readouterr().out), results["by"]["values"]["none"]
    assert chosen["episodes"] == len(chosen["seeds"]) == group["episodes"]
    assert means(chosen["scores"]["act_first"]) == pytest.approx(means(group["scores"]["act_first"]))
    assert "with cause=none among 12" in results_text(chosen)


def test_secret_seeds_are_fresh_and_reported_and_a_folder_resumes_with_its_own(tmp_path):
    options, lines = {"rules": [], "episodes": 1, "overrides": SHORT}, []
    first, again = (play("stress", secret_seeds=True, keep=tmp_path, notify=lines.append, **options) for _ in range(2))
    assert again["seeds"] == first["seeds"] != play("stress", secret_seeds=True, **options)["seeds"]
    assert lines[-1].endswith("1 are kept") and str(first["first_seed"]) not in "".join(lines)
    assert f"--first-seed {first['first_seed']}" in results_text(first)
    assert play("stress", first_seed=first["first_seed"], **options)["episode_costs"] == first["episode_costs"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"secret_seeds": True, "first_seed": 3}, "draws the first seed itself"),
        ({"where": "seed<5"}, "None of the 200 episodes has seed<5"),
        ({"by": "seed"}, "Break down by one of"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        play("stress", **options)
