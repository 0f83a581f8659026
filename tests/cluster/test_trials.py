"""The cluster job for real: separate hosts, Ray's job server, S3, Slurm, and faults in mid-build.

Every build must end with the files of a plain local one, leave no process behind, and aim at no other address than
the test hosts' and loopback. To keep the builds small, a trial suspends the workers while it arranges a fault.
"""

import json
import re
import shutil
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import tegva
from tegva.jit.numba_internals import WIDTH
from tegva.store.storage import checksum
from tests.cluster import hosts
from tests.cluster.services import RayCluster, Slurm, Store, copy_compiled_code, write_script
from tests.pipeline.helpers import QUICK, REPOSITORY, assert_same_build, run, wait_for
from tests.pipeline.s3_server import BUCKET

pytestmark = pytest.mark.long

PLAIN = QUICK | {"episodes": 192}
PRECISE = QUICK | {"episodes": 64, "replicates": 2, "labels.most_replicates": 8}
PARTS = 24
BUSY_WORKER = "^ray::tegva_task"
# Ray keeps a few idle workers ready for the next job. Those have not loaded the simulator.
OF_A_JOB = r"bin/tegva |-m tegva |tegva\.work|^ray::(?!IDLE|DashboardAgent|RuntimeEnvAgent)|^slurmstepd"


def options(overrides):
    return ["--recipe=stress", *(f"--set={key}={value}" for key, value in overrides.items())]


def require(*programs):
    if reason := hosts.missing(*programs):
        pytest.skip(reason)


@pytest.fixture(scope="module")
def plain(shared_build):
    return shared_build("trials-plain", "stress", overrides=PLAIN)


@pytest.fixture(scope="class")
def network(tmp_path_factory):
    require()
    with tempfile.TemporaryDirectory() as folder:
        network = hosts.Network(Path(folder))
        try:
            yield network
        finally:
            network.close()
            kept = tmp_path_factory.mktemp("logs")
            for name, host in network.hosts.items():
                shutil.copytree(host.disk / "logs", kept / name)


@pytest.fixture(autouse=True)
def nothing_left_and_nothing_aimed_elsewhere(network):
    yield
    aimed_at = set().union(*(host.addresses_aimed_at() for host in network.hosts.values()))
    assert aimed_at & set(hosts.ADDRESSES.values()), "strace saw nothing"
    assert aimed_at <= {*hosts.ADDRESSES.values(), "127.0.0.1", "::1"}
    with suppress(AssertionError):
        wait_for(lambda: not leftovers(network), seconds=60, pause=1)
    assert not leftovers(network)


def leftovers(network):
    found = []
    for host in network.hosts.values():
        for process, line in host.namespace.processes().items():
            with suppress(OSError):
                if re.search(OF_A_JOB, line) or "llvmlite" in Path(f"/proc/{process.pid}/maps").read_text():
                    found.append(f"{host.name}: {line}")
    return found


@contextmanager
def suspended(processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def busy_worker(job, host):
    return job.runs_until(lambda: host.processes(BUSY_WORKER), pause=0.1)


def checksums(folder):
    return {file.relative_to(folder): checksum(file.read_bytes()) for file in folder.rglob("*") if file.is_file()}


def stored(folder):
    return len(list(folder.glob("episodes/*.h5")))


@pytest.fixture(scope="class")
def store(network, plain):
    require("weed", "ray")
    network.hosts["south"].variables |= {"TEGVA_LANES": str(12 - WIDTH)}
    for name in ("head", "north", "south"):
        copy_compiled_code(network.hosts[name])
    return Store(network.hosts["store"])


@pytest.fixture(scope="class")
def cluster(network, store):
    cluster = RayCluster(network, store)
    cluster.start_head()
    return cluster


@pytest.fixture
def workers(network, cluster):
    both = network.hosts["north"], network.hosts["south"]
    for host in both:
        cluster.join(host)
    return both


@pytest.fixture
def assert_same_on_s3(cluster, store, plain):
    def check(name):
        status = json.loads(cluster.head.run("tegva", "status", f"s3://{BUCKET}/{name}", "--json").splitlines()[-1])
        assert status["content_hash"] == tegva.status(plain).content_hash
        assert store.read(f"{name}/manifest.json") == (plain / "manifest.json").read_bytes()

    return check


class TestRay:
    """The trials share one cluster, in which `south` uses the other number of lanes."""

    def test_a_host_is_cut_off_and_comes_back_and_another_joins(self, network, cluster, store, assert_same_on_s3):
        north, south = network.hosts["north"], network.hosts["south"]
        cluster.join(north)
        job = cluster.submit(f"s3://{BUCKET}/faults", *options(PLAIN))

        def wait_for_parts(count):
            wanted = store.count("faults/episodes") + count
            job.runs_until(lambda: store.count("faults/episodes") >= wanted, pause=0.1)

        wait_for_parts(1)
        with north.cut_off():
            started = time.monotonic()
            job.runs_until(lambda: re.search(r"Simulating .*; 0 workers, [1-9]\d* retr", job.output), pause=1)
            assert time.monotonic() - started < 200, "with Ray's own settings, the task waits for seven minutes"
        # Ray ends a node that it has given up. Whatever started Ray there must start it again.
        job.runs_until(lambda: not north.processes(), pause=1)
        cluster.join(north)
        wait_for_parts(2)
        with suspended(busy_worker(job, north)):
            cluster.join(south)
            wait_for_parts(2)
            assert busy_worker(job, south)
        log = job.succeeds()
        print(log)
        assert re.search(r"Simulating \d+ of 192 episodes, [\d.]+ a \w+, [\d.]+ \w+ left; \d workers?, ", log)
        assert_same_on_s3("faults")

    def test_a_precise_build_in_a_folder_of_the_head_outlasts_a_short_cut(
        self, network, cluster, workers, shared_build
    ):
        name = 'it\'s $HOME; a "set"'
        out = cluster.head.disk / name
        job = cluster.submit(network.folder / name, *options(PRECISE), "--precision=2.5")
        north, south = workers
        job.runs_until(lambda: stored(out))
        with suspended(busy_worker(job, north)):
            before = stored(out)
            job.runs_until(lambda: stored(out) >= before + 2)  # so one at least has the other number of lanes
            with south.cut_off():
                time.sleep(5)
        job.succeeds()
        compiled_for = [{folder.name for folder in host.disk.glob("cache/compiled/*")} for host in workers]
        assert compiled_for[0].isdisjoint(compiled_for[1]), "both used the same number of lanes"
        assert_same_build(out, shared_build("trials-precise", "stress", overrides=PRECISE, precision=2.5))
        assert not any((host.disk / name).exists() for host in workers)

    def test_the_link_to_s3_turns_slow_and_loses_packets(self, cluster, workers, store, assert_same_on_s3):
        require("vde_switch", "wirefilter")
        job = cluster.submit(f"s3://{BUCKET}/slow", *options(PLAIN))
        job.runs_until(lambda: store.count("slow/episodes"), pause=0.1)
        with store.host.bad_link(round_trip_ms=100, loss_percent=2):
            assert store.count("slow/episodes") < PARTS
            print(job.succeeds())
            started = time.monotonic()
            cluster.head.run("bash", "-c", f"for _ in $(seq 20); do : </dev/tcp/{store.host.address}/8333; done")
            assert time.monotonic() - started > 2, "the link was not slow"
        assert_same_on_s3("slow")

    def test_a_sweep(self, cluster, workers, tmp_path):
        varied = (*options(QUICK), "--vary=results.trace_accuracy=0.6,0.9")
        cluster.head.run("tegva", "sweep", "sweep", *varied, f"--ray={cluster.address}")
        assert run("sweep", tmp_path / "sweep", *varied, "--workers=1")[0] == 0
        here = [manifest.parent for manifest in tmp_path.rglob("manifest.json")]
        assert len(here) == 2
        for build in here:
            assert_same_build(cluster.head.disk / build.relative_to(tmp_path), build)

    def test_a_play(self, cluster, workers):
        command = ("play", "stress", "--rule=act_first", "--episodes=8", "--json")
        code, alone, _ = run(*command)
        spread = cluster.head.run("tegva", *command, "--keep=kept", "--ray=auto")
        assert code == 0 and alone in spread
        assert len(list(cluster.head.disk.glob("kept/results/act_first-*/*"))) == 8

    def test_a_check_and_a_minari_export(self, cluster, workers, plain, tmp_path):
        head = cluster.head
        shutil.copytree(plain, head.disk / "plain")
        check = ("--sample=2", "--json")
        code, alone, _ = run("check", plain, *check)
        assert code == 0 and alone in head.run("tegva", "check", "plain", *check, "--ray=auto")
        assert run("export", plain, tmp_path / "minari", "--format=minari")[0] == 0
        head.run("tegva", "export", "plain", "minari", "--format=minari", "--ray=auto")
        assert checksums(head.disk / "minari") == checksums(tmp_path / "minari") != {}

    def test_the_head_dies_and_the_job_is_submitted_again(self, cluster, workers, store, assert_same_on_s3):
        job = cluster.submit(f"s3://{BUCKET}/again", *options(PLAIN))
        job.runs_until(lambda: store.count("again/episodes") >= 4, pause=0.1)
        cluster.head.crash()
        for process in store.host.processes("ray job submit"):  # it would wait for the dead head's log
            process.kill()
        cluster.start_head()
        wait_for(lambda: not any(host.processes() for host in workers), pause=1)
        kept = store.count("again/episodes")
        assert kept < PARTS
        for host in workers:
            cluster.join(host)
        log = cluster.submit(f"s3://{BUCKET}/again", *options(PLAIN)).succeeds()
        assert f"{8 * (PARTS - kept)} episodes simulated" in log
        assert_same_on_s3("again")


class TestSlurm:
    @pytest.fixture
    def slurm(self, network, request):
        """Slurm on the head. Array task 2 finds a `tegva` that runs under the newest Python."""
        require("munged", "slurmctld", "slurmd", "sbatch")
        host, python = network.hosts["head"], request.getfixturevalue("newest_python")
        copy_compiled_code(host)
        copy_compiled_code(host, python)
        write_script(host.disk / "newest" / "tegva", f'#!/bin/sh\n{python} -V\nexec {python} -m tegva "$@"\n')
        path = f"{network.folder}/newest:{hosts.PATH}"
        return Slurm(host, f'#!/bin/sh\n[ "$SLURM_ARRAY_TASK_ID" != 2 ] || echo "export PATH={path}"\n')

    def test_one_task_is_cancelled_one_runs_out_of_time_and_one_has_another_python(self, plain, slurm):
        host, out = slurm.host, slurm.host.disk / "out"
        script = (REPOSITORY / "pipelines" / "slurm_array.sh").read_text()
        write_script(host.disk / "slurm_array.sh", script.replace("--cpus-per-task=8", "--cpus-per-task=2"))
        last_job = host.run("./slurm_array.sh", "3", "out", *options(PLAIN)).split()[-1]
        array, first_seed = int(last_job) - 1, tegva.status(plain).first_seed

        def in_mid_build(shard):
            """Return the processes of a shard once it has stored a part."""
            wait_for(
                lambda: any((int(part.name[:9]) - first_seed) // 8 % 3 == shard for part in out.glob("episodes/*.h5"))
            )
            return host.processes(r"bin/tegva |tegva\.work")

        with suspended(in_mid_build(0)):
            host.run("scancel", f"{array}_0")
        with suspended(in_mid_build(1)):
            host.run("scontrol", "update", f"JobId={array}_1", "TimeLimit=1")
            wait_for(lambda: slurm.states()[f"{array}_1"] != "RUNNING", pause=2)
        wait_for(lambda: slurm.states()[last_job] not in ("PENDING", "RUNNING", "COMPLETING"), pause=2)

        logs = {log.stem.removeprefix("slurm-"): log.read_text() for log in host.disk.glob("slurm-*.out")}
        print(*logs.values(), sep="\n")
        ends = {f"{array}_0": "CANCELLED", f"{array}_1": "TIMEOUT", f"{array}_2": "COMPLETED", last_job: "COMPLETED"}
        assert slurm.states() == ends
        assert "64 episodes simulated" in logs[f"{array}_2"] and "Python 3." in logs[f"{array}_2"]
        assert 0 < int(re.search(r"(\d+) episodes simulated", logs[last_job])[1]) <= 128 - 16
        assert_same_build(out, plain)
