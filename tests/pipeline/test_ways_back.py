"""After a mistyped size or a faulty follow-up file, the advice works and nothing is lost."""

import dataclasses
import os
import shlex
import signal
from contextlib import nullcontext

import pytest

import tegva
from tegva.errors import InputError, TegvaError
from tegva.pipeline import assembly, planning, status
from tegva.store import parts
from tegva.store.manifest import MANIFEST, read_plan
from tegva.store.storage import open_storage
from tegva.work.runners import Runner
from tests.pipeline.helpers import (
    QUICK,
    QUICK_OPTIONS,
    assert_all_end,
    assert_same_build,
    build,
    descendants,
    ending,
    posix_only,
    running,
    snapshot,
    stored_parts,
)

IDLE = "def follow_up(defender, plan):\n    pass\n"
LOOPING = "def follow_up(defender, plan):\n    print('looping')\n    while defender.now >= 0:\n        pass\n"


def interrupt(*_, **__):
    raise KeyboardInterrupt


def without_spare_parts(path):
    listed = tegva.open(path).manifest.files
    spare = [name for name in stored_parts(path) if name not in listed]
    for name in spare:
        (path / name).unlink()
    return spare


def test_the_advised_command_undoes_a_mistyped_growth(copy, quick_build, cli):
    build(copy, episodes=4000, shard="2/500")  # which replaces the short last part
    with pytest.raises(TegvaError, match="add --episodes 20"):
        tegva.open(copy)
    with pytest.raises(InputError, match=r"episodes: 20 -> 19.*--episodes 20"):
        build(copy, episodes=19)
    advice = cli("status", copy)[1].splitlines()[-1].partition(": tegva ")[2]
    code, _, err = cli(*shlex.split(advice), "--workers", 1)
    assert code == 0 and "Kept 1 part" in err
    assert tegva.status(copy).parts_stored == 3
    assert without_spare_parts(copy) == ["episodes/000500016-000500023.h5"]
    assert_same_build(copy, quick_build)


def test_going_back_from_the_end_of_assembly_leaves_no_derived_file_behind(out, tmp_path, monkeypatch):
    for name, value in [("files.zarr_chunks.EVIDENCE_CHUNK_ROWS", 2), ("writing.jobs._TABLE_JOB_ROWS", 100)]:
        monkeypatch.setattr(f"tegva.dataset.{name}", value)  # many files, as in a large build
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(assembly, "_close", interrupt)
        build(out, "stress", overrides=QUICK | {"episodes": 4})
    before = snapshot(out)
    build(out, episodes=1)
    assert {name.partition("/")[0] for name in before.keys() - snapshot(out).keys()} >= {"dataset.zarr", "tables"}
    build(tmp_path / "at once", "stress", overrides=QUICK | {"episodes": 1})
    assert without_spare_parts(out)
    assert_same_build(out, tmp_path / "at once")


def test_a_build_never_undoes_a_growth_that_began_after_it(copy):
    storage = open_storage(copy)
    seen = read_plan(storage)
    planning.commit(storage, dataclasses.replace(seen, recipe=seen.recipe | {"episodes": 30}), seen)
    with pytest.raises(InputError, match="episodes: 30 -> 20"):
        planning.commit(storage, seen, seen)


def test_readers_of_a_growing_build_call_nothing_damaged(copy, monkeypatch):
    data, read_records = tegva.open(copy), status.read_records
    with monkeypatch.context() as patch:

        def grow_first(*arguments):
            patch.undo()
            build(copy, episodes=24)
            return read_records(*arguments)

        patch.setattr(status, "BATCH_FILES", 10**6)
        patch.setattr(status, "read_records", grow_first)
        found = tegva.status(copy)
    assert (found.state, found.episodes) == ("finished", 24)
    for read in (
        lambda: [split.array("payload") for split in data.values()],
        lambda: [split.records("episodes") for split in data.values()],
        lambda: status.damaged_files(open_storage(copy), data.manifest),
        lambda: parts.read_part(open_storage(copy), data.manifest.plan.parts()[-1], ""),
    ):
        with pytest.raises(TegvaError, match="has grown"):
            read()


def test_a_corrected_follow_up_starts_an_unfinished_build_again(out, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tegva.pipeline.build.open_runner", lambda *_, **__: nullcontext(Runner()))
    policy = tmp_path / "policy.py"
    settings = QUICK | {"episodes": 2, "follow_up": f"{policy}:follow_up"}
    policy.write_text(IDLE)
    first = build(out, "stress", overrides=settings)
    policy.write_text("from tegva.world.follow_up import act_first as follow_up\n")
    before = snapshot(out)
    with pytest.raises(InputError, match="restore the follow-up file"):
        build(out)
    assert snapshot(out) == before

    corrected = policy.read_text()
    policy.write_text(IDLE)
    build(out, episodes=9, shard="1/2")
    policy.write_text(corrected)
    with pytest.raises(InputError, match="replicates"):
        build(out, replicates=2)
    second = build(out)
    (kept,) = (out / "superseded").iterdir()
    assert kept.name in capsys.readouterr().err
    assert (tegva.status(kept).content_hash, len(stored_parts(kept))) == (first.content_hash, 2)
    build(tmp_path / "at once", "stress", overrides=settings | {"episodes": 9})
    assert second.episodes_simulated == 9
    assert (out / MANIFEST).read_bytes() == (tmp_path / "at once" / MANIFEST).read_bytes()


@posix_only
@pytest.mark.parametrize(
    ("stop", "option"),
    [("Ctrl-C", "--json"), ("kill", "--json"), pytest.param("Ctrl-C", "--dry-run", marks=pytest.mark.long)],
)
def test_a_looping_follow_up_can_be_stopped(out, tmp_path, monkeypatch, stop, option):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    (tmp_path / "policy.py").write_text(LOOPING)
    follow_up = f"--set=follow_up={tmp_path / 'policy.py'}:follow_up"
    with running("build", out, *QUICK_OPTIONS, follow_up, "--workers", 1, option) as driver:
        assert "looping\n" in driver.stderr
        family = descendants(driver.pid)
        if stop == "kill":
            driver.kill()
        else:
            os.killpg(driver.pid, signal.SIGINT)
            code, _, err = ending(driver)
            assert code == 130 and "run the same command again" in err
        assert_all_end(family)
