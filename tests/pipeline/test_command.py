"""What `tegva build` and `tegva status` say, and what they refuse."""

import json
import shutil
import sys

import pytest

import tegva
from tests.pipeline.helpers import LONGER_OPTIONS, QUICK, assert_same_build, build, reserved_port, run, snapshot


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--episodes", 0], "episodes"),
        (["--episodes", "many"], "episodes"),
        (["--episodes", 5, "--set", "episodes=6"], "twice"),
        (["--set", "cost.trip=5"], "Did you mean costs"),
        (["--set", "costs.trip=nan"], "costs.trip"),
        (["--set", "follow_up=nowhere.py:plan"], "nowhere.py"),
        (["--recipe", "stres"], "Did you mean stress"),
        (["--kernel", "nowhere"], "nowhere"),
        (["--workers", 0], "--workers"),
        (["--workers", 5000], "--workers"),
        (["--shard", "4/4"], "0/4 to 3/4"),
        (["--shard", "1"], "I/N"),
        (["--shard", "0/0"], "I/N"),
        (["--ray", "head"], "HOST:PORT"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(out, cli, options, message):
    code, text, err = cli("build", out, *options)
    assert (code, text, out.exists()) == (2, "", False)
    assert message in err


@pytest.mark.parametrize("name", ["thesis.tex", "plan.json", "manifest.json", "episodes/000001000-000001007.h5"])
def test_a_folder_of_other_files_is_never_written_to(out, cli, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text('{"format": 1, "mine": true}')
    before = snapshot(out)
    code, _, err = cli("build", out, "--episodes", 1)
    assert (code, snapshot(out)) == (2, before)
    assert name in err


def test_a_file_managers_litter_does_not_count_as_other_files(out):
    (out / "lost+found").mkdir(parents=True)
    (out / ".DS_Store").touch()
    assert build(out, overrides=QUICK | {"episodes": 1}).finished


@pytest.mark.parametrize("command", ["build", "status"])
def test_out_must_be_a_folder_or_an_s3_address(tmp_path, cli, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    for path in ("file", "file/below", "gs://bucket/x", "s3:/bucket", "s3://", ""):
        assert cli(command, path)[0] == 2
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_status_of_no_build_exits_2(out, cli):
    code, _, err = cli("status", out)
    assert (code, out.exists()) == (2, False)
    assert "holds no build" in err


def test_status_prints_the_hash_or_the_damage(copy, cli):
    code, text, _ = cli("status", copy, "--json")
    status = json.loads(text)
    assert (code, status["state"], status["path"]) == (0, "finished", str(copy))
    assert status["content_hash"] in cli("status", copy)[1]
    assert status["counts"]["decisions"] == sum(len(split) for split in tegva.open(copy).values())
    shutil.rmtree(copy / "tables" / "worlds")
    code, text, _ = cli("status", copy, "--quick")
    assert code == 1 and "tables/worlds/" in text and status["content_hash"] not in text


def test_a_dry_run_estimates_and_writes_nothing(out, longer_build, cli):
    code, text, _ = cli("build", out, *LONGER_OPTIONS, "--dry-run", "--json")
    estimate = json.loads(text)
    assert (code, out.exists(), estimate["episodes_to_simulate"]) == (0, False, 48)
    assert estimate["size"] == pytest.approx(tegva.status(longer_build).size, rel=0.25)
    assert estimate["cpu_seconds"] > 0


def test_a_dry_run_counts_only_what_is_left(copy, cli):
    before = snapshot(copy)
    code, text, _ = cli("build", copy, "--episodes", 30, "--dry-run")
    assert (code, snapshot(copy)) == (0, before)
    assert "10 to simulate" in text


def test_a_dead_ray_address_is_refused(out, cli):
    with reserved_port() as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        code, _, err = cli("build", out, "--ray", address)
    assert (code, out.exists()) == (2, False)
    assert address in err


def test_a_port_of_something_other_than_ray_is_refused(out, cli, monkeypatch):
    monkeypatch.setattr("tegva.work.runners.ray_cluster.CONNECT_SECONDS", 0.2)
    with reserved_port() as holder:
        holder.listen()
        assert cli("build", out, "--ray", f"127.0.0.1:{holder.getsockname()[1]}")[0] == 2


def test_two_workers_from_a_script_with_no_main_guard_give_the_same_build_as_one(out, quick_build):
    script = out.with_name("script.py")
    script.write_text(
        f"import sys, tegva\ntegva.build({out.name!r}, 'stress', overrides={QUICK}, workers=2)\n"
        "assert 'numba' not in sys.modules, 'the driver of a pool has no use for the compiler'\n",
        encoding="utf-8",
    )
    code, _, err = run(script, launcher=[sys.executable], cwd=out.parent)
    assert code == 0, err
    assert_same_build(out, quick_build)
