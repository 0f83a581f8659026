"""A build of format 1 opens whole. Every later release must pass this with the fixture as it is.

It has results version 1 and numerics = euler, so nothing is simulated for it.

What the fixture holds is learned from it with zarr and pyarrow, not from today's schema.
"""

import json
import shlex
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr

import tegva
from tegva.dataset.reading.sources import TableSource
from tegva.pipeline.checks import running
from tegva.recipe import load_recipe
from tegva.store import parts
from tegva.store.manifest import content_hash
from tegva.store.storage import open_storage
from tests.pipeline.helpers import REPOSITORY, snapshot

SPLITS = ("train", "val", "test")
ITS_SETTINGS = {"replicates": 2, "horizon": 3600, "decisions.per_episode": 2}
ITS_OPTIONS = ["--recipe=stress", "--workers=1", *(f"--set={key}={value}" for key, value in ITS_SETTINGS.items())]


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    shutil.unpack_archive(REPOSITORY / "tests" / "fixtures" / "format-1.zip", folder)
    return folder


@pytest.fixture(scope="module")
def data(old):
    return tegva.open(old, hidden=True, look_ahead=True, test_labels=True, scaled=False)


def test_it_is_finished_and_its_parts_give_its_hash(old, data):
    status, plan = tegva.status(old), data.manifest.plan
    assert (status.finished, status.episodes, data.recipe.replicates) == (True, 3, 2)
    tables = parts.read_part(open_storage(old), plan.seeds, plan.settings_digest)
    assert content_hash(parts.episode_digests(tables), plan.recipe["costs"]) == status.content_hash


@pytest.mark.parametrize("split", SPLITS)
def test_every_array_reads_as_stored(old, data, split):
    group = zarr.open_group(old / "dataset.zarr", mode="r")[split]
    stored = dict(group.arrays()) | dict(group["hidden"].arrays())
    assert len(data[split]) == 2 and {"payload", "y_J_belief", "dec_posterior"} <= stored.keys()
    for name, array in stored.items():
        np.testing.assert_array_equal(data[split].array(name), array[:], err_msg=name, strict=True)


@pytest.mark.parametrize("split", SPLITS)
def test_every_table_reads_as_stored(old, data, split):
    files = list(old.glob(f"tables/*/{split}-*.parquet"))
    assert {"episodes", "decisions", "rollouts"} <= {file.parent.name for file in files}
    for file in files:
        stored = pq.read_table(file)
        assert data[split].table(file.parent.name).select(stored.column_names).to_pandas().equals(stored.to_pandas())


def test_it_can_be_used(old, data, cli, tmp_path):
    assert np.isfinite(next(iter(tegva.open(old).train.batches(2)))["payload"]).all()
    np.testing.assert_array_equal(data.relabel().train.array("y_J_belief"), data.train.array("y_J_belief"))
    assert cli("export", old, tmp_path / "npz", "--format", "npz")[0] == 0


def test_its_stored_checks_pass_and_the_others_say_why_they_are_skipped(old, data, cli):
    assert data.recipe.numerics == data.relabel(horizon=1800).recipe.numerics == "euler"
    unchecked = {each.name: each.note for each in tegva.check(old).results if each.state != "passed"}
    assert unchecked.keys() == {"kernel_hash", "replay", "reproduction", "kernel_labels"}
    assert "results version 1 and numerics = euler" in unchecked["replay"]
    code, _, err = cli("check", old)
    assert code == 0 and "results version 1, so its posterior is wrong" in err and "unstable in a hot reactor" in err


def test_the_checks_ask_for_no_array_that_it_lacks(old, monkeypatch):
    # A worker sees only one block's tables, so what it worked out from them would lie in the wrong rows.
    monkeypatch.delattr(TableSource, "_worked_out")
    monkeypatch.setattr(running, "check_hidden_fields", lambda *_: None)  # this one reads the whole build
    assert tegva.check(old).ok


@pytest.mark.parametrize("command", [["status"], ["check"], ["build", "--workers=1"]])
def test_the_json_of_each_command_has_its_known_faults(old, cli, command):
    first, second = json.loads(cli(command[0], old, *command[1:], "--json")[1])["notices"]
    assert "its posterior is wrong" in first and "hot reactor" in second


def test_its_parquet_export_keeps_its_numerics(old, cli, tmp_path):
    assert cli("export", old, tmp_path / "parquet", "--format", "parquet")[0] == 0
    assert tegva.open(tmp_path / "parquet").recipe.numerics == "euler"


@pytest.mark.parametrize("lost", [[], ["tables"], ["manifest.json", "dataset.zarr"], ["plan.json"]])
def test_it_is_mended_from_its_parts_by_its_original_command(old, data, cli, tmp_path, lost):
    out = shutil.copytree(old, tmp_path / "out", ignore=shutil.ignore_patterns(*lost))
    code, _, err = cli("build", out, *(["--workers=1"] if lost == ["plan.json"] else ITS_OPTIONS), "--episodes=3")
    assert code == 0 and "results version 1" in err and "hot reactor" in err
    assert tegva.open(out).manifest.plan == data.manifest.plan
    assert tegva.status(out).content_hash == data.manifest.content_hash


@pytest.mark.parametrize(
    ("lost", "command"),
    [
        (["episodes", "manifest.json"], ["build"]),
        (["episodes", "plan.json"], ["build"]),
        ([], ["build", "--episodes=4"]),
        ([], ["build", *ITS_OPTIONS, "--episodes=9", "--shard=1/2"]),
        ([], ["build", "--set=numerics=stable"]),
        ([], ["build", "--dry-run"]),
        ([], ["explain"]),
        ([], ["play"]),
        ([], ["export", "minari", "--format=minari"]),
    ],
)
def test_what_needs_the_simulator_is_refused_before_any_write(old, cli, tmp_path, monkeypatch, lost, command):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(old, "out", ignore=shutil.ignore_patterns(*lost))
    before = snapshot(tmp_path)
    code, _, err = cli(command[0], "out", *command[1:])
    assert (code, snapshot(tmp_path)) == (2, before)
    assert "  tegva build out-rebuilt --recipe stress --set episodes=" in err


def test_the_offered_command_builds_the_same_recipe_anew(old, data, cli, tmp_path):
    out = shutil.copytree(old, tmp_path / "my set")
    offered = cli("explain", out)[2].splitlines()[-1]
    assert offered.strip() in cli("status", out)[1]
    assert cli(*shlex.split(offered)[1:], "--workers=1")[0] == 0
    anew = tmp_path / "my set-rebuilt"
    assert tegva.open(anew).recipe == load_recipe(data.recipe, {"numerics": "stable", "labels.sampling": "stratified"})
    assert tegva.status(anew).rebuild_command is None


@pytest.mark.parametrize("command", [["build"], ["learn"], ["sweep", "--vary=costs.trip=1,2"]])
def test_nothing_new_is_made_with_its_numerics(cli, out, command):
    code, _, err = cli(command[0], out, *command[1:], "--set=numerics=euler")
    assert (code, out.exists()) == (2, False)
    assert "numerics = stable" in err
