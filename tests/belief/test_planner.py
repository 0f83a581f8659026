"""The planner in `play` and `evaluate`, and the observer's labels in a build."""

import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import tegva
from tegva.benchmark import evaluate, play
from tegva.errors import InputError
from tegva.simulation.belief import Belief
from tegva.simulation.planner import planner
from tegva.vocabulary import Cause


def test_a_plant_that_is_known_to_be_healthy_costs_the_planner_no_rollouts(settings, seed_of, monkeypatch):
    monkeypatch.delattr(Belief, "rollouts")
    run = tegva.Simulation(settings, seed=seed_of(cause=Cause.NONE))
    run.advance(until=6600)  # The last onset is at 5,400 s.
    while run.advance():
        assert planner(run.view()) == run.view().playbook("frugal")


def test_the_planner_mends_a_drift_that_frugal_misses(small, seed_of):
    world = {key: small[key] for key in small if key.startswith(("incidents", "attacks", "horizon"))}
    results = play(
        "operations", overrides=world, rules="planner", episodes=1, first_seed=seed_of(cause=Cause.SENSOR_FAULT)
    )
    assert results["episode_costs"]["planner"][0] < results["episode_costs"]["frugal"][0] - 1
    assert "planner" not in results["reads_hidden"]


def test_the_planner_gives_a_view_the_same_answer_again(settings, seed_of):
    run = tegva.Simulation(settings, seed=seed_of(cause=Cause.SENSOR_FAULT))
    while run.advance() and (move := planner(run.view())) == run.view().playbook("frugal"):
        run.submit(move)
    assert not run.over
    assert planner(run.view()) == move


def test_the_planner_is_refused_at_once_where_there_is_no_belief():
    with pytest.raises(InputError, match="planner cannot play here"):
        play("stress", overrides={"plant.noise_scale": 0}, rules="planner")


@pytest.fixture(scope="module")
def observed(small, tmp_path_factory):
    chances = {f"decisions.chance_if_{key}": 0.2 for key in ("acting", "new_alert")}
    world, folder = small | chances | {"labels.observer": True}, tmp_path_factory.mktemp("observed") / "build"
    tegva.build(folder, recipe="operations", overrides=world, episodes=6, workers=1)
    return tegva.open(folder, test_labels=True), world


def test_an_observers_label_is_the_cost_under_the_views_belief(observed):
    data, _ = observed
    assert tegva.check(data.path).ok
    decision = data.decision(int(data.train.array("dec_episode_seed")[-1]), 0)
    run = tegva.Simulation.from_build(data, decision.seed, decision.step)
    stored = [each.labels["J_observer"] for each in decision.candidates]
    assert stored == pytest.approx(run.view().belief().costs([each.action for each in decision.candidates], 4).mean)
    assert stored == run.hidden.label()["y_J_observer"].tolist()
    story = tegva.explain(data, decision.seed, 0)
    assert sum(each["chance"] for each in story["observer"]["probabilities"]) == pytest.approx(1)
    assert all("observer" in each for each in story["candidates"])


def test_observer_labels_are_relabelled_as_they_would_be_built(observed, tmp_path):
    data, world = observed
    changed = world | {"horizon": 1800, "costs.effort": 3}
    tegva.build(tmp_path / "build", recipe="operations", overrides=changed, episodes=3, workers=1)
    built, relabelled = tegva.open(tmp_path / "build").train, data.relabel(horizon=1800, costs={"effort": 3})
    count = len(built.array("y_J_observer"))
    assert count
    assert relabelled.train.array("y_J_observer")[:count] == pytest.approx(built.array("y_J_observer"))
    tegva.export(relabelled, tmp_path / "set", format="parquet")
    exported = tegva.open(tmp_path / "set").train.records("candidates")
    assert np.array_equal(
        exported["observer_resource_units"][:count], built.records("candidates")["observer_resource_units"]
    )


@pytest.mark.parametrize("format", ["npz", "hdf5", "parquet"])
def test_exports_keep_the_observers_labels_and_withhold_them_with_the_others(observed, tmp_path, format):
    data, _ = observed
    place = tmp_path / ("set.h5" if format == "hdf5" else "set")
    tegva.export(data.path, place, format=format, withhold_test_labels=True)
    assert np.array_equal(tegva.open(place).train.array("y_J_observer"), data.train.array("y_J_observer"))
    assert "y_J_observer" not in tegva.open(place).test.names
    if format == "npz":
        assert "y_J_observer" not in np.load(place / "test.npz")
    elif format == "parquet":
        stored = pq.read_table(place / "candidates/test.parquet")
        assert {stored[name].null_count for name in stored.column_names if "observer" in name} == {len(stored)} != {0}


@pytest.mark.long
def test_a_network_can_be_trained_on_a_set_with_an_observer(observed):
    pytest.importorskip("torch")
    assert "direct_summary_only" in evaluate(observed[0], networks="summary_only", epochs=1)["regret"]


def test_evaluate_scores_the_planner_beside_the_boosted_rule(observed):
    results = evaluate(observed[0], planner=True, workers=1)
    regrets = {name: results["regret"][name]["belief"]["all"]["mean"] for name in ("planner", "random")}
    assert regrets["planner"] < regrets["random"]
    with pytest.raises(InputError, match="Add --planner"):
        evaluate(observed[0], workers=2)


@pytest.mark.long
def test_the_guides_programs_run(capsys):
    guide = (Path(__file__).parents[2] / "docs/guides/belief.md").read_text("utf-8")
    exec("".join(re.findall(r"^```python\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)), {})
    printed = capsys.readouterr().out
    assert "100.0%  sensor_fault reactor_temperature drift" in printed
    assert "mine" in printed
