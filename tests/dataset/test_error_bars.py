"""Builds whose decisions have unequal numbers of replicates, and the error bars of all builds."""

import json

import numpy as np
import pytest
import scipy.stats

import tegva
from tegva.dataset.replicates import block_means, block_sizes, standard_error
from tegva.errors import InputError
from tegva.recipe import load_recipe
from tegva.simulation import Simulation

ERROR_BARS = ("dec_replicates", "y_J_belief_error")


@pytest.fixture(scope="module")
def data(precise_build):
    return tegva.open(precise_build, hidden=True, test_labels=True)


def test_the_error_of_independent_replicates_is_scipys():
    values = np.random.default_rng(0).normal(size=(5, 7))
    sizes = block_sizes(7, stratified=False)
    np.testing.assert_allclose(standard_error(block_means(values, sizes), sizes), scipy.stats.sem(values, axis=1))
    assert np.isnan(standard_error(values[:, :1], block_sizes(1, stratified=True))).all()


@pytest.mark.parametrize("replicates", [2, 4, 7, 64])
def test_the_blocks_give_the_right_variance_on_average_even_if_they_are_unequal(replicates):
    values, sizes = np.random.default_rng(1).normal(size=(20_000, replicates)), block_sizes(replicates, stratified=True)
    assert np.mean(standard_error(block_means(values, sizes), sizes) ** 2) == pytest.approx(1 / replicates, rel=0.04)


def test_labels_and_errors_equal_those_that_pandas_gets_from_the_tables(data):
    decision, split = ["seed", "step"], data.train
    rollouts, worlds, candidates = (split.table(name).to_pandas() for name in ("rollouts", "worlds", "candidates"))
    rollouts = rollouts.merge(worlds[[*decision, "world", "weight"]])
    replicates = rollouts.groupby(decision)["replicate"].max() + 1
    np.testing.assert_array_equal(split.array("dec_replicates"), replicates)
    assert len(set(replicates)) >= 3 and set(replicates) <= {2, 4, 8, 12}

    rollouts["weighted"] = rollouts["cost"] * rollouts["weight"]
    for (seed, step), own in rollouts.groupby(decision):
        stored = candidates[(candidates["seed"] == seed) & (candidates["step"] == step)].set_index("action")
        costs = own.pivot_table("weighted", "replicate", "action", "sum", observed=True)[list(stored.index)]
        differences = costs.sub(costs.mean(axis=1), axis=0)
        blocks = differences.groupby(costs.index * min(4, len(costs)) // len(costs)).mean()
        np.testing.assert_allclose(stored["y_J_belief"], costs.mean(), atol=1e-9)
        np.testing.assert_allclose(stored["y_J_belief_error"], blocks.sem(), atol=1e-9)


def test_the_first_replicates_are_those_of_a_build_without_a_precision(data, tmp_path):
    recipe = load_recipe(data.recipe, {"labels.precision": "none", "episodes": 6})
    tegva.build(tmp_path, recipe, workers=1, progress=False)
    plain = tegva.open(tmp_path).train
    rows = slice(0, len(plain))
    for name in ("y_trip_event", "y_trip_time", "y_duration_time"):
        np.testing.assert_array_equal(data.train.array(name, rows), plain.array(name))
    assert (plain.array("dec_replicates") == 2).all() and data.train.array("dec_replicates", rows).max() > 2


def test_a_simulation_gives_the_same_labels(data):
    row = int(data.train.array("dec_replicates").argmax())
    labels = Simulation.from_build(data, data.train[row].seed, data.train[row].step).hidden.label()
    for name in ("y_J_belief", "y_J_belief_error"):
        np.testing.assert_array_equal(labels[name], data.train.array(name, [row]))


def test_it_passes_its_checks(precise_build):
    assert tegva.check(precise_build, sample=2).ok


def test_relabelling_changes_the_errors_and_keeps_the_replicates(data):
    doubled = data.relabel(costs={name: 2 * weight for name, weight in data.recipe.costs}).train
    np.testing.assert_allclose(doubled.array("y_J_belief_error"), 2 * data.train.array("y_J_belief_error"))
    np.testing.assert_array_equal(
        data.relabel(horizon=1800).train.array("dec_replicates"), doubled.array("dec_replicates")
    )


@pytest.mark.parametrize("kind", ["npz", "hdf5", "parquet"])
def test_an_export_has_them_and_withholds_them_with_the_test_labels(data, precise_build, tmp_path, kind):
    tegva.export(precise_build, tmp_path, format=kind, withhold_test_labels=True)
    exported = tegva.open(tmp_path, test_labels=True)
    for name in (*ERROR_BARS, "y_J_belief", "y_trip_event"):
        np.testing.assert_array_equal(exported.train.array(name), data.train.array(name))
    assert set(ERROR_BARS).isdisjoint(exported.test.names)
    figures = tegva.stats(tmp_path)
    assert 2 < figures["dev.replicates.mean"] < 12 and "all.rollouts" not in figures


def test_stats_count_every_rollout_and_say_how_much_is_settled(data, precise_build):
    figures = tegva.stats(precise_build)
    assert figures["all.rollouts"] + figures["all.twin_rollouts"] == data.manifest.counts["rollouts"]
    assert 0 < figures["dev.belief.best_settled_share"] <= figures["dev.belief.gather_settled_share"] < 1
    rollouts = np.concatenate([data[split].records("rollouts") for split in ("train", "val")])
    assert figures["dev.rollouts.trips"] + figures["dev.twin_rollouts.trips"] == np.count_nonzero(rollouts["trip_code"])
    assert 2 < figures["dev.replicates.mean"] < 12


def test_explain_shows_the_errors_and_what_they_leave_open(data, precise_build, cli):
    seed = int(data.train.array("dec_episode_seed")[data.train.array("dec_replicates").argmax()])
    text = cli("explain", precise_build, "--seed", seed)[1]
    story = json.loads(cli("explain", precise_build, "--seed", seed, "--json")[1])
    stored = {each.action: each.labels["J_belief_error"] for each in data.decision(seed, story["decision"]).candidates}
    assert {each["action"]: each["belief_error"] for each in story["candidates"]} == stored
    assert ("The best action is within the errors" in text) == any(each["belief_rival"] for each in story["candidates"])


def test_the_datasheet_gives_the_range_of_replicates(precise_build, tmp_path):
    text = tegva.datasheet(precise_build, tmp_path, sample=0).markdown.read_text("utf-8")
    assert (
        "2 to 12 replicates of up to" in text and "trip. The plot shows those among each candidate's first 2." in text
    )


def test_a_sweep_with_a_precision_builds_each_cost_on_its_own(tmp_path):
    small = {"replicates": 1, "labels.most_replicates": 2, "labels.precision": 1, "horizon": 1800}
    tegva.sweep(
        tmp_path, "stress", vary={"costs.trip": [1, 1000]}, episodes=2, overrides=small, workers=1, progress=False
    )
    counts = {
        tegva.open(each).recipe.costs.trip: tegva.open(each).train.array("dec_replicates")
        for each in (tmp_path / "builds").iterdir()
    }
    assert (counts[1] == 1).all() and (counts[1000] == 2).all()


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--precision", "0"], "a number of points above 0"),
        (["--precision", "1", "--replicates", "64"], "could add none"),
        (["--set", "labels.most_replicates=8"], "Set labels.precision"),
        (["--set", "numerics=published", "--set", "labels.sampling=stratified"], "always samples independently"),
    ],
)
def test_settings_that_cannot_work_are_refused(cli, tmp_path, options, advice):
    code, _, err = cli("build", tmp_path / "out", *options)
    assert code == 2 and advice in err and not (tmp_path / "out").exists()


def test_the_option_can_turn_a_recipes_precision_off(cli, tmp_path):
    small = ["--episodes=1", "--replicates=1", "--set=horizon=1800", "--workers=1"]
    assert cli("build", tmp_path, "--recipe=operations", "--precision=none", *small)[0] == 0
    assert tegva.open(tmp_path).recipe.labels.precision == "none"


def test_the_replicates_of_the_test_split_are_as_sealed_as_its_labels(precise_build):
    with pytest.raises(InputError, match="test_labels=True"):
        tegva.open(precise_build).test.array("dec_replicates")


def test_evaluate_says_how_much_of_a_regret_is_noise(results):
    noise, regret = (results[key]["always_wait"]["belief"]["all"] for key in ("noise", "regret"))
    assert 0 < noise < regret["mean"] and "belief_oracle" not in results["noise"]
