"""Whatever stops a build, the same command then ends with the bytes of an undisturbed one. These are real processes."""

import json
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import psutil
import pytest

import tegva
from tegva.errors import TegvaError
from tegva.work.runners import WorkerLostError
from tegva.work.runners.pool import Pool
from tests.pipeline.helpers import (
    LONGER,
    LONGER_OPTIONS,
    QUICK,
    QUICK_OPTIONS,
    assert_all_end,
    assert_not_finished,
    assert_same_build,
    build,
    descendants,
    ending,
    posix_only,
    run,
    running,
    stored_parts,
    wait_for,
)


@pytest.fixture(scope="module")
def killed():
    """Runs a build to the step at which it is killed, and says whether it got that far."""
    with running(launcher=[sys.executable, "-m", "tests.pipeline.killing"], stdin=subprocess.PIPE) as killer:

        def attempt(out, episodes, name, count=1):
            print(json.dumps([str(out), episodes, name, count]), file=killer.stdin, flush=True)
            code = int(killer.stdout.readline())
            assert code in (0, -signal.SIGKILL)
            return code != 0

        yield attempt


@posix_only
def test_sigkill_in_every_phase(out, quick_build, killed):
    steps = [("plan.json", 1), (".h5", 1), (".h5", 2), ("zarr.json", 9), ("/payload/c.", 1), (".parquet", 5)]
    for name, count in [*steps, ("manifest.json", 2)]:  # it is withdrawn once, then written
        assert killed(out, 20, name, count)
        assert_not_finished(out)
    assert build(out).episodes_simulated == 0
    assert_same_build(out, quick_build)


@posix_only
def test_sigkill_in_every_phase_of_growth(out, quick_build, killed):
    small = build(out, "stress", overrides=QUICK | {"episodes": 11})
    assert killed(out, 20, "plan.json")
    assert tegva.status(out).content_hash == small.content_hash
    for name in ("000500015.h5", "000500010.h5", "manifest.json", "/payload/c."):
        assert killed(out, 20, name)
        assert_not_finished(out)
    assert build(out).episodes_simulated == 0
    assert_same_build(out, quick_build)


@posix_only
@pytest.mark.long
def test_sigkill_at_random_steps_many_times_over(tmp_path, quick_build, killed):
    chance, kills = random.Random(0), 0
    for number in range(12):
        out = tmp_path / str(number)
        for episodes in sorted(chance.choices([5, 11, 20], k=5)):
            kills += killed(out, episodes, "", round(2 ** chance.uniform(0, 9.7)))
            with suppress(TegvaError):
                tegva.open(out)
                assert tegva.status(out).finished  # whatever opens is whole
        build(out, "stress", overrides=QUICK)
        assert_same_build(out, quick_build)
    assert kills >= 40


@pytest.mark.long
def test_sigkill_of_a_pool_at_random_times(out, longer_build):
    chance = random.Random(0)
    started = time.monotonic()
    assert run("build", out.with_name("timed"), *LONGER_OPTIONS, "--workers", 2)[0] == 0
    whole = time.monotonic() - started
    for _ in range(10):
        with running("build", out, *LONGER_OPTIONS, "--workers", 2) as driver:
            time.sleep(chance.uniform(0.1, 0.9) * whole)
            family = [psutil.Process(driver.pid), *descendants(driver.pid)]
        assert_all_end(family)
        if (out / "manifest.json").exists():
            assert_same_build(out, longer_build)
            shutil.rmtree(out)
    build(out, "stress", overrides=LONGER)
    assert_same_build(out, longer_build)


@pytest.mark.long
def test_no_worker_outlives_a_killed_driver(out, longer_build):
    with running("build", out, *LONGER_OPTIONS, "--workers", 2) as driver:
        wait_for(lambda: stored_parts(out), driver)
        workers = descendants(driver.pid)
        driver.kill()
        assert_all_end(workers)
    assert_not_finished(out)
    assert build(out).episodes_simulated < 48
    assert_same_build(out, longer_build)


@posix_only
@pytest.mark.long
@pytest.mark.parametrize("workers", [2, 1])
def test_ctrl_c_says_how_to_go_on(out, longer_build, workers):
    with running("build", out, *LONGER_OPTIONS, "--workers", workers) as driver:
        wait_for(lambda: stored_parts(out), driver)
        family = [psutil.Process(driver.pid), *descendants(driver.pid)]
        os.killpg(driver.pid, signal.SIGINT)
        code, _, err = ending(driver)
    assert code == 130 and "run the same command again" in err
    assert_all_end(family)
    assert_not_finished(out)
    assert build(out).episodes_simulated > 0  # it did not first work off its queue
    assert_same_build(out, longer_build)


def test_a_killed_worker_is_replaced(out, longer_build):
    with running("build", out, *LONGER_OPTIONS, "--workers", 2) as driver:
        wait_for(lambda: stored_parts(out), driver)
        descendants(driver.pid, "serve()")[0].kill()
        assert ending(driver)[0] == 0
    assert_same_build(out, longer_build)


def test_a_task_that_kills_every_worker_is_given_up(monkeypatch):
    monkeypatch.setattr("tegva.work.runners.pool.ATTEMPTS", 2)
    with Pool(2) as pool, pytest.raises(WorkerLostError) as lost:
        list(pool.map(os._exit, [7]))
    assert lost.value.item == 7


def die_once_in_mid_reply(folder, number):
    """Task 0 sends half a reply and dies, while task 1 is running. Gives how often the task has been started."""
    with (folder / str(number)).open("a") as starts:
        starts.write(".")
    if number == 0 and (folder / "0").read_text() == ".":
        wait_for((folder / "1").exists)
        sys._getframe(2).f_locals["replies"].raw.write(pickle.dumps((bytes(1000), None))[:500])
        os._exit(9)
    wait_for(lambda: (folder / "0").exists() and (folder / "0").read_text() == "..")
    return number, len((folder / str(number)).read_text())


def test_a_worker_killed_in_mid_reply_costs_only_its_own_task(tmp_path):
    with Pool(2) as pool:
        assert dict(pool.map(partial(die_once_in_mid_reply, tmp_path), [0, 1])) == {0: 2, 1: 1}


def test_a_pool_keeps_few_tasks_in_flight_and_ignores_what_they_print():
    taken = []
    with Pool(2) as pool:
        for done, result in enumerate(pool.map(print, (taken.append(n) or "" for n in range(30)))):
            assert result is None and len(taken) - done <= 4
    assert done == 29


def test_two_builds_at_once(out, quick_build):
    arguments = ("build", out, *QUICK_OPTIONS, "--workers", 1)
    with running(*arguments) as first, running(*arguments) as second:
        assert [ending(first)[0], ending(second)[0]] == [0, 0]
    assert_same_build(out, quick_build)


@pytest.mark.long
def test_of_two_builds_at_once_with_other_settings_one_is_refused(out):
    arguments = ("build", out, *QUICK_OPTIONS, "--workers", 1)
    with running(*arguments, "--set=costs.trip=1") as first, running(*arguments, "--set=costs.trip=2") as second:
        codes = [ending(first)[0], ending(second)[0]]
    assert sorted(codes) == [0, 2]
    assert tegva.open(out).recipe.costs.trip == 1 + codes.index(0)


def small_disk(folder, size):
    """A launcher for which `folder` is a disk of that size. What the build leaves there is copied to `folder`.left."""
    script = 'mount -t tmpfs -o size=$1 tmpfs "$0" || exit 99; shift; "$@"; code=$?; cp -r "$0" "$0.left"; exit $code'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder), str(size)]
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"], capture_output=True).returncode:
        return None
    folder.with_suffix(".left").rmdir()
    return [*launcher, sys.executable, "-m", "tegva"]


@posix_only
@pytest.mark.parametrize("share", [0.75, pytest.param(0.3, marks=pytest.mark.long)], ids=["assembly", "parts"])
def test_a_full_disk(tmp_path, quick_build, share):
    disk = tmp_path / "disk"
    disk.mkdir()
    if launcher := small_disk(disk, int(share * tegva.status(quick_build).size)):
        left, reason = disk.with_suffix(".left"), "No space left on device"
    else:  # where no disk can be mounted, a limit on the size of a file makes a write fail half-way just as well
        launcher = ["sh", "-c", 'ulimit -f 100; exec "$@"', "sh", sys.executable, "-m", "tegva"]
        left, reason = disk, "File too large"
    code, _, err = run("build", disk, *QUICK_OPTIONS, "--workers", 1, launcher=launcher)
    assert code == 1 and reason in err and "same command again" in err
    assert not list(left.rglob("*.tmp"))
    assert_not_finished(left)
    build(left)
    assert_same_build(left, quick_build)
