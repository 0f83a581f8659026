"""A build of format 1 opens whole. Every later release must pass this with the fixture as it is.

What the fixture holds is learned from it with zarr and pyarrow, not from today's schema.
"""

import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr

import tegva
from tegva.recipe import load_recipe
from tegva.store import parts
from tegva.store.manifest import content_hash
from tegva.store.storage import open_storage
from tests.pipeline.helpers import REPOSITORY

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


def test_it_checks_and_explains_under_its_own_rules_with_a_notice(old, data, cli):
    assert data.recipe.numerics == data.relabel(horizon=1800).recipe.numerics == "euler"
    unchecked = {each.name for each in tegva.check(old).results if each.state != "passed"}
    assert unchecked == {"kernel_hash", "kernel_labels"}  # which need the kernel
    for command in (["check", old, "--sample", 0], ["explain", old]):
        code, out, err = cli(*command)
        assert code == 0 and "keeps the rules of results version 1, so its posterior is wrong" in out + err
        assert "unstable in a hot reactor" in out + err


@pytest.mark.parametrize("lost", [["episodes", "manifest.json"], ["plan.json"], ["plan.json", "manifest.json"]])
def test_it_resumes_and_grows_with_its_original_command(old, data, cli, tmp_path, lost):
    out = shutil.copytree(old, tmp_path / "out", ignore=shutil.ignore_patterns(*lost))
    code, _, err = cli("build", out, *ITS_OPTIONS, "--episodes=3")
    assert code == 0 and "results version 1" in err and "hot reactor" in err
    assert tegva.open(out).manifest.plan.settings_digest == data.manifest.plan.settings_digest
    assert tegva.open(out).manifest.plan.canary == data.manifest.plan.canary
    assert tegva.open(out).recipe == data.recipe
    assert tegva.status(out).content_hash == data.manifest.content_hash
    assert cli("build", out, *ITS_OPTIONS, "--episodes=4")[0] == 0
    assert (tegva.status(out).episodes, tegva.status(out).results_version) == (4, 1)


def test_it_resumes_untouched_but_not_with_other_numerics(old, data, cli, tmp_path):
    shutil.copytree(old, out := tmp_path / "out")
    (file := tmp_path / "mine.toml").write_text('base = "stress"')
    again = ["build", out, f"--recipe={file}", *ITS_OPTIONS[1:], "--episodes=3"]
    assert cli(*again)[0] == 0
    assert tegva.build(out, load_recipe("stress", ITS_SETTINGS | {"episodes": 3}), workers=1).files_written == 0
    refusals = [cli(*again, "--set=numerics=stable")]
    file.write_text('base = "stress"\nnumerics = "stable"')
    refusals.append(cli(*again))
    assert all(code == 2 and 'numerics: "euler" -> "stable"' in error for code, _, error in refusals)
    assert (out / "manifest.json").read_bytes() == (old / "manifest.json").read_bytes()
