import json
import math
import shutil

import numpy as np
import pandas as pd
import pytest
import zarr
from sklearn.metrics import brier_score_loss

import tegva
from tegva.cli import main
from tegva.recipe import load_recipe
from tegva.statistics.agreement import SETS, published_figures
from tegva.statistics.headlines import headlines
from tegva.statistics.pool import development_pool, open_for_statistics
from tests.dataset.random_tables import random_tables, write_build

DECISION = ["seed", "step"]


@pytest.fixture(scope="module")
def figures(stress_build):
    return tegva.stats(stress_build)


def table(build, name):
    return pd.read_parquet(build / "tables" / name).query("split != 'test'")


def test_every_published_figure_is_computed(stress_build):
    keys = tegva.stats(stress_build, test_labels=True).keys()
    assert all(published_figures(name).keys() <= keys for name in SETS)


def test_figures_equal_those_of_pandas_on_the_parquet_tables(stress_build, figures):
    episodes, rollouts, worlds = (table(stress_build, name) for name in ("episodes", "rollouts", "worlds"))
    candidates = table(stress_build, "candidates").merge(episodes[["seed", "ambiguous", "target"]], on="seed")
    lowest = candidates.groupby(DECISION).y_J_belief.transform("min")
    ambiguous = candidates.assign(best=candidates.y_J_belief <= lowest + 1e-9).query("ambiguous")
    sides = ambiguous.groupby([*DECISION, "y_observe"]).y_J_belief.min().unstack().dropna()
    own_trace = ambiguous.action == "trace_link(sensor:" + ambiguous.target_y.str.partition(":")[2] + ")"
    link = worlds[worlds.seed.isin(ambiguous.seed)].query("cause == 'link_fault'")
    sampled, twin = rollouts.query("world == 'sampled'"), rollouts.query("world == 'twin'")
    expected = {
        "dev.episodes.io_module_fault": (episodes.cause == "io_module_fault").sum(),
        "dev.episodes.trip_rate_under_behaviour": (episodes.trip_reason != "none").mean(),
        "dev.rollouts": len(sampled),
        "dev.twin_rollouts": len(twin),
        "dev.J.mean": sampled.cost.mean(),
        "dev.rollouts.trips_within_1h": len(sampled.query("trip_reason != 'none' and steps <= 2000")),
        "dev.twin_rollouts.trips": (twin.trip_reason != "none").sum(),
        "dev.twin_replicate_sample_sd.median": twin.groupby([*DECISION, "action"]).cost.std().median(),
        "dev.decisions.high_stakes": (candidates.groupby(DECISION).y_p_trip.nunique() > 1).sum(),
        "dev.amb.belief.gather_optimal_share": (sides[True] < sides[False] - 1e-9).mean(),
        "dev.amb.class.trace_pair.belief.co_optimal_share": (own_trace & ambiguous.best).sum() / len(link),
        "dev.amb.twin_excluded": worlds.excluded.sum(),
        "dev.amb.brier": brier_score_loss(link.world == "sampled", link.weight),
        "dev.amb.ece": (link.weight - (link.world == "sampled"))
        .groupby((link.weight * 10).astype(int).clip(0, 9))
        .sum()
        .abs()
        .sum()
        / len(link),
    }
    assert all(expected.values())
    assert {key: figures[key] for key in expected} == pytest.approx(expected)


def test_other_trip_costs_equal_a_relabelling(stress_build, figures):
    relabelled = tegva.stats(tegva.open(stress_build).relabel(costs={"trip": 400}))
    for key in ("amb.belief.gather_optimal_share", "amb.belief_regret_of_hindsight_best.mean"):
        assert figures[f"dev.trip_cost_400.{key}"] == pytest.approx(relabelled[f"dev.{key}"])
        assert figures[f"dev.trip_cost_25.{key}"] == pytest.approx(relabelled[f"dev.trip_cost_25.{key}"])


def test_headlines_are_the_figures_of_the_same_keys(stress_build, figures):
    estimates = headlines(development_pool(open_for_statistics(stress_build)))
    assert {key: each.mean for key, each in estimates.items()} == pytest.approx(
        {key: figures[key] for key in estimates}
    )


def test_the_test_splits_labels_are_not_read(stress_build, figures, tmp_path):
    copy = shutil.copytree(stress_build, tmp_path / "copy", ignore=shutil.ignore_patterns("*.h5"))
    for folder in (copy / "dataset.zarr" / "test").glob("y_*"):
        shutil.rmtree(folder)
    for name in ("candidates", "rollouts"):
        for file in (copy / "tables" / name).glob("test-*"):
            file.unlink()

    assert tegva.stats(copy) == pytest.approx(figures, nan_ok=True)
    assert figures["test.rollouts"] > 0
    with pytest.raises(tegva.errors.TegvaError, match="is missing"):
        tegva.stats(copy, test_labels=True)


def test_published_arrays_give_the_figures_that_they_can(stress_build, figures, tmp_path):
    tegva.export(stress_build, tmp_path / "npz", "npz")
    found = tegva.stats(tmp_path / "npz")
    assert {"dev.amb.belief.gather_optimal_share", "dev.amb.ece", "train.invalid_slot_share"} <= found.keys()
    unknown = {key: np.nan for key in found if key.endswith(".trace_share_of_optimal_observations")}
    assert found == pytest.approx({key: figures[key] for key in found} | unknown, nan_ok=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", [{"episodes": 1}, {"episodes": 6, "replicates": 1}])
def test_a_figure_without_data_is_null(settings, tmp_path, capsys):
    recipe = load_recipe("stress", settings)
    write_build(tmp_path, random_tables(recipe), recipe)
    main(["stats", str(tmp_path), "--json"])
    printed = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert printed["all.episodes"] == settings["episodes"]
    assert printed["dev.crn_variance_ratio"] is None


def test_the_command_prints_flat_unrounded_json(stress_build, figures, capsys):
    main(["stats", str(stress_build), "--json"])
    assert json.loads(capsys.readouterr().out) == {k: None if math.isnan(v) else v for k, v in figures.items()}
    assert not any(isinstance(value, np.generic) for value in figures.values())


def test_the_share_of_invalid_slots_is_that_of_the_stored_arrays(stress_build, figures):
    filled = zarr.open_array(stress_build / "dataset.zarr/train/present", mode="r")[:].sum()
    visible = tegva.open(stress_build).train.array("present").sum()
    assert 0 < figures["train.invalid_slot_share"] == pytest.approx(1 - visible / filled)
