"""Builds on Ray. Everything here stays on loopback."""

import dataclasses
import os
import re
import shutil
import signal
import socket
import tomllib
from contextlib import contextmanager, suppress

import psutil
import pytest
from packaging.requirements import Requirement

from tegva.errors import InputError
from tegva.store.manifest import PLAN, read_plan
from tegva.store.storage import LocalStorage, open_storage
from tegva.work.runners import WorkerLostError, open_runner, ray_loopback, ray_tasks
from tests.pipeline.helpers import (
    LONGER_OPTIONS,
    QUICK,
    REPOSITORY,
    assert_all_end,
    assert_not_finished,
    assert_same_build,
    build,
    descendants,
    ending,
    environment,
    posix_only,
    reserved_port,
    run,
    running,
    stored_parts,
    wait_for,
)

ray = pytest.importorskip("ray")
pytestmark = posix_only

BUSY_WORKER = "ray::tegva_task"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "the-token-of-these-tests")


class DriversDisk(LocalStorage):
    """A folder that only processes on the driver's node can see."""

    def __init__(self, path):
        super().__init__(str(path))
        self.node = ray.get_runtime_context().get_node_id()

    def _explained(self, verb, name):
        assert ray.get_runtime_context().get_node_id() == self.node
        return super()._explained(verb, name)


@contextmanager
def cluster_of(*cpus):
    from ray.cluster_utils import Cluster

    with pytest.MonkeyPatch.context() as patch, ray_loopback.without_dashboard():
        patch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
        ray_loopback.use_loopback_address()
        cluster = Cluster(enable_token_auth=True)
        quick_to_notice = {"health_check_period_ms": 500, "health_check_failure_threshold": 4}
        try:
            cluster.add_node(num_cpus=cpus[0], include_dashboard=False, _system_config=quick_to_notice)
            for count in cpus[1:]:
                cluster.add_node(num_cpus=count)
            patch.setenv("RAY_ADDRESS", cluster.address)  # as inside a Ray job
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


def busy_workers(node):
    return descendants(node.all_processes["raylet"][0].process.pid, BUSY_WORKER)


def socket_ends(process):
    with suppress(psutil.NoSuchProcess):
        yield from (end for link in process.net_connections() for end in (link.laddr, link.raddr) if end)


def test_a_lost_node_and_then_a_killed_worker(out, longer_build):
    with cluster_of(1, 1) as cluster, running("build", out, *LONGER_OPTIONS, "--ray", "auto") as driver:
        (second,) = cluster.worker_nodes
        wait_for(lambda: stored_parts(out) and busy_workers(second), driver)
        cluster.remove_node(second, allow_graceful=False)
        wait_for(lambda: busy_workers(cluster.head_node), driver)[0].kill()
        code, _, err = ending(driver)
    assert code == 0, err
    assert_same_build(out, longer_build)


def test_a_large_cluster_gets_batches_that_shrink_to_single_items():
    workers, waiting, sizes = 2000, 125_000, []
    while waiting:
        sizes.append(ray_tasks.batch_size(workers, waiting))
        waiting -= sizes[-1]
    assert sizes[0] == 20 and len(sizes) < 125_000 / 5 and sizes[-2 * workers :] == [1] * 2 * workers
    assert ray_tasks.batch_size(64, 125_000) == ray_tasks.batch_size(workers, 0) == 1


def test_workers_need_no_shared_disk_and_no_kernel_but_must_compute_alike(out, kernel_path, monkeypatch):
    options = {"overrides": QUICK | {"episodes": 3}, "kernel": kernel_path}
    with cluster_of(0, 1) as cluster:
        ray.init(cluster.address)
        on_ray = {"ray": cluster.address, "workers": None}
        build(DriversDisk(out), "stress", **options, **on_ray)
        build(out.with_name("here"), "stress", **options)
        assert_same_build(out, out.with_name("here"))

        def slow_policy(seed):
            error = TimeoutError("no answer")
            error.add_note(f"In episode {seed}.")
            raise error

        with open_runner(None, cluster.address) as runner, pytest.raises(TimeoutError, match="In episode 7"):
            list(runner.map(slow_policy, [7]))

        def dies_once(number):
            if number == 3 and not (marker := out.with_name("died")).exists():
                marker.touch()
                os._exit(1)
            return -number

        with open_runner(None, cluster.address) as runner, monkeypatch.context() as patch:
            patch.setattr(ray_tasks, "batch_size", lambda *_: 4)
            assert sorted(runner.completed(dies_once, range(10))) == [(number, -number) for number in range(10)]
            assert (runner.live_workers, runner.retries) == (1, 1)
            patch.setattr(ray_tasks, "ATTEMPTS", 2)
            with pytest.raises(WorkerLostError) as caught:
                list(runner.map(lambda number: number == 2 and os._exit(1), range(4)))
            assert caught.value.item == 2

        storage = open_storage(out)
        storage.write(PLAN, dataclasses.replace(read_plan(storage), canary="f00d").to_bytes())
        shutil.rmtree(out / "episodes")
        with pytest.raises(InputError, match=f"{socket.gethostname()} computes differently"):
            build(out, **on_ray)
        monkeypatch.setattr(ray_tasks, "__version__", "0.0.1")
        with pytest.raises(InputError, match=f"{socket.gethostname()} has tegva .* Install tegva 0.0.1"):
            build(out, **on_ray)
        assert not stored_parts(out)


@pytest.mark.long
def test_a_missing_or_wrong_token_is_explained(out, tmp_path, monkeypatch):
    with cluster_of(1) as cluster:
        monkeypatch.setenv("HOME", str(tmp_path))
        for token in ("", "another-token"):
            monkeypatch.setenv("RAY_AUTH_TOKEN", token)
            code, _, err = run("build", out, "--ray", cluster.address)
            assert (code, out.exists()) == (2, False)
            assert "ray get-auth-token" in err and "--head" not in err


def test_ray_local_keeps_to_loopback_and_ends_with_its_driver(out, longer_build):
    with running("build", out, *LONGER_OPTIONS, "--ray", "local", "--workers", 2) as driver:
        wait_for(lambda: stored_parts(out), driver)
        family = descendants(driver.pid)
        assert not descendants(driver.pid, "dashboard.py")  # which would ask the clouds' metadata services
        addresses = {end.ip for process in family for end in socket_ends(process)}
        driver.kill()
        assert_all_end(family)
    assert addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert_not_finished(out)
    build(out)
    assert_same_build(out, longer_build)


@pytest.mark.long
def test_ctrl_c_on_ray_local_and_then_the_same_command(out, longer_build):
    arguments = ("build", out.name, *LONGER_OPTIONS, "--ray", "local", "--workers", 2)
    with running(*arguments, cwd=out.parent) as driver:
        wait_for(lambda: stored_parts(out), driver)
        family = descendants(driver.pid)
        os.killpg(driver.pid, signal.SIGINT)
        code, _, err = ending(driver)
    assert code == 130 and "run the same command again" in err
    assert_all_end(family)
    with running(*arguments, cwd=out.parent) as driver:
        assert ending(driver)[0] == 0
    assert_same_build(out, longer_build)


def test_one_module_uses_private_parts_of_ray_and_the_version_is_bounded():
    sources = {file.name: file.read_text(encoding="utf-8") for file in (REPOSITORY / "tegva").rglob("*.py")}
    assert [name for name, text in sources.items() if re.search(r"\bray\._|_node_ip", text)] == ["ray_loopback.py"]
    extra = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"]["ray"]
    (versions,) = (each.specifier for each in map(Requirement, extra) if each.name == "ray")
    assert ray.__version__ in versions and "2.999" not in versions


def test_auto_means_the_cluster_that_was_last_started(out, cli, tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    (tmp_path / "ray").mkdir()
    with reserved_port() as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        (tmp_path / "ray" / "ray_current_cluster").write_text(address)
        code, _, err = cli("build", out, "--ray", "auto")
    assert (code, out.exists()) == (2, False)
    assert f"cluster at {address}" in err


@pytest.mark.long
def test_learning_on_ray_gives_what_one_process_does(tmp_path):
    options = ("--episodes=4", "--rounds=1", "--set=incidents.duration=1800", "--workers=1")
    assert (
        run("learn", tmp_path / "ray", *options, "--ray=local")[0] == run("learn", tmp_path / "here", *options)[0] == 0
    )
    on_ray, here = (open_storage(tmp_path / name) for name in ("ray", "here"))
    assert len(here.sizes()) == 4
    assert {name: on_ray.read(name) for name in on_ray.sizes()} == {name: here.read(name) for name in here.sizes()}


@pytest.mark.parametrize("where", ["--workers=2", pytest.param("--ray=local", marks=pytest.mark.long)])
def test_a_users_policy_plays_on_workers_as_in_one_process(tmp_path, where):
    (tmp_path / "advice.py").write_text("def playbook(): return 'vigilant'")
    (tmp_path / "mine.py").write_text("import advice\ndef mine(view): return view.playbook(advice.playbook())")
    command = ("play", "stress", "--rule=seer", "--episodes=3", f"--policy={tmp_path / 'mine.py'}:mine", "--json")
    spread, alone = run(*command, where, f"--keep={tmp_path / 'kept'}"), run(*command)
    assert spread[:2] == alone[:2] and alone[0] == 0, spread
    assert len(list(tmp_path.glob("kept/results/mine-*/*"))) == 3
