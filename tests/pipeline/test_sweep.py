"""Sweeps, against the plain builds and the commands that they stand for."""

import json
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tegva
from tegva.benchmark import evaluate, play
from tegva.errors import InputError
from tegva.learning.policy import LearnedPolicy
from tegva.recipe import load_recipe
from tegva.sweeps.grid import cells_of, parse_grid, sharing_builds
from tests.pipeline.helpers import QUICK, QUICK_OPTIONS, build, posix_only, rewritten, run, snapshot

ACCURACY, VALUE = "results.trace_accuracy", "dev.amb.belief.value_of_gathering"
USUAL = load_recipe("stress").results.trace_accuracy
GRID = {ACCURACY: [USUAL, 0.6], "costs.trip": [300, 100], "horizon": [1800, 3600]}
SETTINGS = {key: value for key, value in QUICK.items() if key != "horizon"}
OPTIONS = [option for option in QUICK_OPTIONS if "horizon" not in option]
OPTIONS += [f"--vary={key}={','.join(map(str, values))}" for key, values in GRID.items()]
KILLED = """
import sys
from tegva.cli import main
from tests.pipeline.killing import die_before
die_before(sys.argv[1], int(sys.argv[2]))
main(sys.argv[3:])
"""


def sweep(path, **options):
    return tegva.sweep(path, **{"workers": 1, "progress": False, **options})


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("sweep") / "out", recipe="stress", vary=GRID, overrides=SETTINGS)


@pytest.fixture
def again(swept, out):
    return shutil.copytree(swept.path, out)


def assert_is_the_plain_build(cell, plain):
    own, expected = cell.open(hidden=True, test_labels=True), tegva.open(plain, hidden=True, test_labels=True)
    assert own.recipe == expected.recipe
    assert (cell.content_hash == expected.manifest.content_hash) != cell.relabelled
    for split in expected:
        for name in (name for name in expected[split].names if name.startswith(("y_", "dec_", "cand_"))):
            np.testing.assert_array_equal(own[split].array(name), expected[split].array(name), name, strict=True)
    figures = tegva.stats(expected)
    np.testing.assert_allclose([each.mean for each in cell.figures.values()], [figures[key] for key in cell.figures])


def test_a_cell_has_the_hash_or_the_labels_of_the_plain_build(swept, quick_build, tmp_path):
    assert swept.episodes_simulated == 2 * QUICK["episodes"]
    assert [cell.relabelled for cell in swept.cells] == [True, False, True, True] * 2
    assert_is_the_plain_build(swept.cells[2], quick_build)
    build(tmp_path, "stress", overrides=SETTINGS | swept.cells[5].values)
    assert_is_the_plain_build(swept.cells[5], tmp_path)


@pytest.mark.long
def test_every_cell_is_the_plain_build(swept, tmp_path):
    for number, cell in enumerate(swept.cells):
        build(tmp_path / str(number), "stress", overrides=SETTINGS | cell.values)
        assert_is_the_plain_build(cell, tmp_path / str(number))


def test_the_files_hold_each_figure_and_the_differences_that_compare_gives(swept):
    figures, differences = (pd.read_csv(f"{swept.path}/{name}.csv") for name in ("sweep", "differences"))
    assert list(figures) == [*GRID, "figure", "mean", "low", "high"]
    assert len(figures) == 8 * figures.figure.nunique() == len(differences) + figures.figure.nunique()
    compared = tegva.compare(swept.cells[0].open(), swept.cells[-1].open()).figures
    for key in (VALUE, "dev.J.mean"):
        for frame, expected in ((figures, compared[key].b), (differences, compared[key].difference)):
            row = frame[frame.figure == key].iloc[-1]
            assert row[list(GRID)].tolist() == [0.6, 100, 3600]
            assert row[["mean", "low", "high"]].tolist() == pytest.approx(expected[:3], nan_ok=True)
    assert compared["dev.J.mean"].difference.low > 0
    assert len(swept.plot().axes) == 4


@posix_only
@pytest.mark.long
@pytest.mark.parametrize(("name", "count"), [("episodes", 5), ("sweep.json", 1), ("sweep.png", 1)])
def test_a_killed_sweep_resumes(swept, out, cli, name, count):
    arguments = ["sweep", out, *OPTIONS, "--workers=1"]
    assert run(name, count, *arguments, launcher=(sys.executable, "-c", KILLED))[0] == -signal.SIGKILL
    assert not (out / "sweep.csv").exists()
    kept = {file: stamp for file, stamp in snapshot(out).items() if "/episodes/" in file and ".tmp" not in file}
    assert kept or name == "sweep.json"
    code, printed, _ = cli(*arguments, "--json")
    assert code == 0
    assert (json.loads(printed)["episodes_simulated"] < 40) == bool(kept)
    assert not rewritten(out, kept) & kept.keys()
    assert not list(out.rglob("*.tmp"))
    for file in ("sweep.csv", "differences.csv", "cells.csv"):
        assert (out / file).read_bytes() == Path(swept.path, file).read_bytes()


def test_an_unfinished_sweep_simulates_only_what_it_lacks(swept, again):
    built = again / "builds" / Path(swept.cells[-1].build).name
    for file in (again / "sweep.csv", built / "manifest.json", max(built.glob("episodes/*.h5"))):
        file.unlink()
    assert 0 < sweep(again).episodes_simulated < QUICK["episodes"]
    assert (again / "sweep.csv").read_bytes() == Path(swept.path, "sweep.csv").read_bytes()


def test_a_subset_is_named_in_captions_and_remembered_until_the_grid_is_given_again(again):
    grid = {"costs.trip": [100, 200], "horizon": [3600]}
    subset = sweep(again, vary=grid, where="cause=link_fault")
    assert "cause=link_fault" in subset.table().markdown()
    measured = (again / "sweep.csv").read_bytes()
    with pytest.raises(InputError, match="Widen"):
        sweep(again, where="seed=1")
    assert (again / "sweep.csv").read_bytes() == measured
    sweep(again)
    assert (again / "sweep.csv").read_bytes() == measured
    assert "cause" not in sweep(again, vary=grid).table().markdown()
    assert (again / "sweep.csv").read_bytes() != measured


def test_on_the_summed_clock_each_horizon_is_simulated():
    grid = {"horizon": [1800, 3600], "costs.trip": [100, 300]}
    assert len(sharing_builds(cells_of(load_recipe("stress", {"numerics": "published"}), grid, 4))) == 2


@pytest.mark.long
@pytest.mark.parametrize("where", ["--workers=2", "--ray=local"])
def test_the_pool_and_ray_give_the_same_sweep(swept, out, where):
    assert run("sweep", out, *OPTIONS, where)[0] == 0
    for file in ("sweep.csv", "cells.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(out / file), pd.read_csv(f"{swept.path}/{file}"))


@pytest.mark.long
def test_another_grid_uses_the_builds_again(again, swept):
    result = sweep(again, vary={"costs.trip": [100, 200], "horizon": [3600]})
    assert result.episodes_simulated == 0
    assert result.cells[0].figures["dev.J.mean"] == swept.cells[3].figures["dev.J.mean"]
    assert len(pd.read_csv(again / "cells.csv")) == 2


@pytest.mark.long
def test_a_model_plays_in_each_cell_under_its_costs(again):
    models, grid = {"=first": lambda batch: batch["cand_action"]}, {"costs.effort": [0, 5], "horizon": [3600]}
    result = sweep(again, vary=grid, models=models, play=1, figures="play.act_first.cost")
    free, dear = (cell.figures["play.act_first.cost"].mean for cell in result.cells)
    assert free < dear
    assert "play.=first.cost" in result.cells[0].figures
    with pytest.raises(InputError, match="=first, which its new results would lack"):
        sweep(again)


@pytest.mark.long
def test_scores_and_costs_are_those_of_evaluate_and_play(again):
    result = sweep(again, vary={"costs.effort": [0, 5], "horizon": [3600]}, evaluate=True, play=6)
    for cell in result.cells:
        for rule, regrets in evaluate(cell.open())["regret"].items():
            assert cell.figures[f"val.{rule}.belief_regret"].mean == pytest.approx(regrets["belief"]["all"]["mean"])
        played = play(cell.open(), rules=[], episodes=6)["scores"]["act_first"]["cost"]
        assert cell.figures["play.act_first.cost"][:3] == pytest.approx([played[k] for k in ("mean", "low", "high")])
    before = snapshot(again)
    assert sweep(again).to_json() == result.to_json()
    assert not any(name.startswith(("results", "builds")) for name in rewritten(again, before))


@pytest.mark.long
def test_a_dry_run_counts_what_is_left_and_writes_nothing(again, cli):
    before = snapshot(again)
    code, printed, _ = cli("sweep", again, "--episodes=25", "--dry-run", "--json")
    estimate = json.loads(printed)
    assert (code, estimate["cells"], estimate["builds"]) == (0, 8, 2)
    assert 10 <= estimate["episodes_to_simulate"] < 50 and estimate["cpu_seconds"] > 0
    assert snapshot(again) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "needs values to vary"),
        (["--vary=costs.trip"], "KEY=VALUE,VALUE"),
        (["--vary=costs.trap=1,2"], "Did you mean trip"),
        (["--vary=costs.trip=1,1.0"], "the same recipe"),
        (["--vary=episodes=1,2"], "same seeds"),
        (["--vary=costs.trip=1,2", "--set=costs.trip=3"], "both set and varied"),
        ([f"--vary=costs.{key}=1,2,3,4,5" for key in ("trip", "backup", "effort")], "--max-cells 125"),
        (["--vary=costs.trip=1,2", "--where=group=striper"], "stripper"),
        (["--vary=costs.trip=1,2", "--figure=value"], "Cannot show"),
        (["--vary=costs.trip=1,2", "--rule=random"], "--play"),
        (["--vary=costs.trip=1,2", "--play=20000000"], "from 0 to 10000000"),
        (["--vary=costs.trip=1,2", "--play=1", "--hand-over=-1"], "hand-over"),
        (["--vary=costs.trip=1,2", "--load=nowhere"], "nowhere"),
        (["--recipe=stress", "--vary=attacks.forgery=0.1,0.9"], "no effect"),
        (["--vary=costs.trip=1,2", "--table=table.txt"], ".tex"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(out, cli, options, message):
    code, _, error = cli("sweep", out, *options)
    assert code == 2 and message in " ".join(error.split())
    assert not out.exists()


def test_a_folder_with_other_files_is_left_alone(copy):
    before = snapshot(copy)
    with pytest.raises(InputError, match=r"no readable sweep\.json"):
        sweep(copy, vary=GRID)
    assert snapshot(copy) == before


def test_commas_inside_a_value_do_not_separate_it():
    kinds = "incidents.kind={link_fault=1,io_module_fault=2}, {link_fault=1}"
    grid = parse_grid([kinds, " follow_up = act_first,informed,"])
    assert grid == {
        "incidents.kind": [{"link_fault": 1, "io_module_fault": 2}, {"link_fault": 1}],
        "follow_up": ["act_first", "informed"],
    }
    assert len(sharing_builds(cells_of(load_recipe(), grid, 4))) == 4


@pytest.mark.long
def test_a_rules_mistyped_figure_costs_no_results(again):
    with pytest.raises(InputError, match=r"val\.nope"):
        sweep(again, vary={"costs.trip": [100], "horizon": [3600]}, evaluate=True, figures="val.nope")
    assert "val.random.belief_regret" in set(pd.read_csv(again / "sweep.csv").figure)


@pytest.fixture(scope="module")
def small_sweep(tmp_path_factory):
    path = tmp_path_factory.mktemp("small-sweep") / "out"
    return sweep(path, recipe="stress", vary={"costs.trip": [100, 300]}, overrides=QUICK | {"episodes": 3}).path


@pytest.fixture
def small(small_sweep, out):
    return shutil.copytree(small_sweep, out)


def result_files(path):
    return {name: (path / name).read_bytes() for name in ("sweep.json", "sweep.csv", "differences.csv", "cells.csv")}


def test_naming_the_recipe_again_resumes_and_naming_another_is_refused(small):
    before = result_files(small)
    for options in ({}, {"vary": {"costs.trip": [100, 300]}}):
        assert sweep(small, recipe="stress", **options).episodes_simulated == 0
        assert result_files(small) == before
    with pytest.raises(InputError, match=r"incidents\.backup_missing: 0\.5 -> 0"):
        sweep(small, recipe="natural")
    assert result_files(small) == before


def test_old_results_stay_until_new_ones_replace_them(small, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = result_files(small)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tegva.sweeps.running._measure_all", interrupt)
        sweep(small, vary={"costs.trip": [1, 2, 3]})
    assert result_files(small) == before
    assert len(sweep(small).cells) == len(pd.read_csv(small / "cells.csv")) == 3
    assert not (small / "pending.json").exists()


def test_the_advice_for_damaged_settings_works(small):
    (small / "sweep.json").write_text((small / "sweep.json").read_text().replace("300", "301"))
    with pytest.raises(InputError, match="Delete it and give all the options"):
        sweep(small)
    (small / "sweep.json").unlink()
    again = sweep(small, recipe="stress", vary={"costs.trip": [100, 300]}, overrides=QUICK | {"episodes": 3})
    assert again.episodes_simulated == 0


def test_a_learned_policy_plays_and_unusable_answers_and_hidden_state_are_shown(small, tmp_path, cli):
    (tmp_path / "learned").mkdir()
    (tmp_path / "learned" / "policy.json").write_text(LearnedPolicy().model_dump_json())
    code, _, err = cli("sweep", small, "--load", tmp_path / "learned")
    assert code == 2 and "Add --play" in err

    policies = {"mumbling": lambda view: "no such action" if view.is_decision else "nothing"}
    result = sweep(small, play=1, load=tmp_path / "learned", policies=policies)
    cell = result.cells[0]
    assert cell.figures["play.learned.cost"].mean == cell.figures["play.frugal.cost"].mean
    played = play(cell.open(), rules=[], policies=policies, episodes=1)
    count = len(played["unusable"])
    assert count and result.to_json()["cells"][0]["unusable"]["mumbling"] == count
    assert result.table().records()[0]["mumbling: unusable answers"] == count
    stored = pd.read_csv(small / "sweep.csv").groupby("figure")["mean"].first()
    assert stored[["play.mumbling.unusable_answers", "play.frugal.unusable_answers"]].tolist() == [count, 0]
    assert stored[["play.seer.reads_hidden", "play.frugal.reads_hidden"]].tolist() == [1, 0]
    for shown in (result.text(), result.table().csv()):
        assert "seer: cost in whole episodes (reads hidden state)" in shown and "unusable answers" in shown
