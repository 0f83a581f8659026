"""Times whole builds against tep-studio, and profiles one by stage. See docs/results/speed.md.

Usage: python scripts/speed/builds.py [SECTION ...] [--folder DIR]. All sections take about 50 minutes on two cores.
"""

import argparse
import json
import multiprocessing
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import psutil
from llvmlite import binding
from stages import kernel_step_seconds, print_profile
from tep_studio import RickerMultiLoopController, TennesseeEastmanProcess

from tegva.kernel import fetch_kernel, load_kernel
from tegva.simulation import warm_up

EPISODES = 300
FRESH_SEED = 2_000_000


def peer_run(_: object = None) -> float:
    """Three closed-loop hours of tep-studio with its defaults."""
    plant, controller = TennesseeEastmanProcess(), RickerMultiLoopController()
    readings, _ = plant.reset()
    controller.reset(readings)
    started = time.process_time()
    for _ in range(6000):
        commands, _ = controller.compute_action(readings, time=plant.time)
        readings = plant.advance(commands, control_interval=0.0005).measurements
    return time.process_time() - started


@dataclass
class Build:
    wall: float
    cpu: float
    peak_bytes: int
    disk_bytes: int
    report: dict

    def per(self, what: str, seconds: float | None = None) -> float:
        return (seconds or self.wall) / self.report["counts"][what]


def build(out: Path, *options: object, verb: str = "build") -> Build:
    """The whole command, start-up included, into an empty folder."""
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-m", "tegva", verb, str(out), "--json", *map(str, options)]
    started, peak, cpu = time.perf_counter(), 0, {}
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as driver:
        while True:
            with suppress(psutil.Error):
                for process in [driver, *driver.children(recursive=True)]:
                    peak = max(peak, process.memory_info().rss)
                    cpu[process.pid] = sum(process.cpu_times()[:2])
            with suppress(subprocess.TimeoutExpired):
                output, _ = driver.communicate(timeout=0.25)
                break
    wall = time.perf_counter() - started
    if driver.returncode:
        sys.exit(f"This failed: {' '.join(command)}")
    disk = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    return Build(wall, sum(cpu.values()), peak, disk, json.loads(output))


def against_peer(name: str, out: Path, *options: object) -> tuple[Build, float]:
    peers = [peer_run() for _ in range(3)]
    result = build(out, "--recipe", "stress", "--episodes", EPISODES, "--workers", 1, *options)
    peer = statistics.median(peers + [peer_run() for _ in range(3)])
    print(
        f"{name}: {result.report['counts']['rollouts']:,} rollouts in {result.wall:.1f} s, "
        f"{result.per('rollouts') * 1e3:.3f} ms each; tep-studio {peer:.3f} s; "
        f"ratio {peer / result.per('rollouts'):,.0f}, and by CPU time {peer / result.per('rollouts', result.cpu):,.0f}"
    )
    return result, peer


def built_in(folder: Path) -> None:
    result, peer = against_peer("Built-in model", folder / "timed")
    stages = result.report["seconds"]
    print(
        "  of the command, in ms an episode:",
        *(f"{name} {1e3 * spent / EPISODES:.1f}" for name, spent in stages.items()),
    )
    steps_per_rollout = print_profile(episodes=60)
    scalar = kernel_step_seconds(load_kernel(fetch_kernel())) * steps_per_rollout
    print(
        f"The C kernel alone in a compiled loop, one lane, no sharing: {scalar * 1e3:.2f} ms a rollout; "
        f"ratio {peer / scalar:,.0f}; the whole build is {scalar / result.per('rollouts'):.1f} times as fast"
    )


def kernel(folder: Path) -> None:
    load_kernel(fetch_kernel()).address()  # compiled beforehand
    against_peer("With --kernel", folder / "timed", "--kernel", fetch_kernel())


def published(folder: Path) -> None:
    build(folder / "timed", "--episodes", 1, "--set", "numerics=published")  # compiled beforehand
    against_peer("With numerics=published", folder / "timed", "--set", "numerics=published")


def attack(folder: Path) -> None:
    options = ("--episodes", EPISODES // 2, "--workers", 1)
    costs = {"stress": [], "attack": []}
    for name in [*costs] * 2:
        result = build(folder / "timed", "--recipe", name, *options)
        costs[name].append(result.per("rollouts", result.cpu) * 1e3)
        print(f"{name}: {costs[name][-1]:.3f} ms of CPU a rollout; largest process {result.peak_bytes / 1e9:.2f} GB")
    print(f"Attack against stress, per rollout: {sum(costs['attack']) / sum(costs['stress']):.2f}")


def full_size(folder: Path) -> None:
    one = build(folder / "timed", "--recipe", "stress", "--workers", 1)
    stress, natural = (build(folder / name, "--recipe", name, "--workers", 2) for name in ("stress", "natural"))
    print(f"Stress set: {one.wall:.0f} s on one worker, {stress.wall:.0f} s on two; ratio {one.wall / stress.wall:.2f}")
    alone = statistics.median(peer_run() for _ in range(5))
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        paired = statistics.median(pool.map(peer_run, range(10)))
    print(f"  what this machine gives two independent runs of tep-studio: {2 * alone / paired:.2f}")
    print(f"Natural set: {natural.wall:.0f} s on two workers")
    print(f"Disk, both sets: {(stress.disk_bytes + natural.disk_bytes) / 1e9:.2f} GB")
    print("Same content with one and two workers:", one.report["content_hash"] == stress.report["content_hash"])


def scale(folder: Path) -> None:
    options = ("--recipe", "stress", "--first-seed", FRESH_SEED, "--workers", 2)
    small = build(folder / "timed", *options, "--episodes", 1000)
    large = build(folder / "stress-10k", *options, "--episodes", 10_000)
    for result in (small, large):
        print(
            f"{result.report['counts']['episodes']:,} episodes: {result.per('episodes') * 1e3:.1f} ms each "
            f"({result.per('episodes', result.cpu) * 1e3:.1f} ms of CPU); "
            f"largest process {result.peak_bytes / 1e9:.2f} GB"
        )
    print(
        f"  time per episode, 10,000 against 1,000: {large.per('episodes') / small.per('episodes'):.2f} "
        f"({large.per('episodes', large.cpu) / small.per('episodes', small.cpu):.2f} in CPU time)"
    )


def sweep(folder: Path) -> None:
    """The sweep runs beside the plain builds, since even CPU time drifts with what else the machine is doing."""
    options = ("--recipe", "stress", "--episodes", 200, "--workers", 1)
    grid = {"results.trace_accuracy": ("0.6", "0.8", "0.97"), "tools.trace_link.median": ("120", "240")}
    cells = [
        [f"--set={key}={value}" for key, value in zip(grid, each, strict=True)] for each in product(*grid.values())
    ]
    varied = [f"--vary={key}={','.join(values)}" for key, values in grid.items()]
    with ThreadPoolExecutor(1) as beside:
        sweeping = beside.submit(build, folder / "sweep", *options, *varied, verb="sweep")
        plain = [build(folder / "timed", *options, *cell) for cell in cells]
    swept = sweeping.result()
    cpu = sum(each.cpu for each in plain)
    print(f"Six cells: {swept.cpu:.1f} s of CPU; their six builds: {cpu:.1f} s; ratio {swept.cpu / cpu:.3f}")
    hashes = [cell["content_hash"] for cell in swept.report["cells"]]
    print("Same content:", hashes == [each.report["content_hash"] for each in plain])


SECTIONS = {
    "built-in": built_in,
    "kernel": kernel,
    "published": published,
    "attack": attack,
    "full-size": full_size,
    "scale": scale,
    "sweep": sweep,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--folder", type=Path, help="a new or empty folder to keep the builds in")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section is called {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    if arguments.folder and arguments.folder.exists() and any(arguments.folder.iterdir()):
        parser.error(f"{arguments.folder} is not empty, and the benchmark replaces what it finds; name a new folder")
    features = binding.get_host_cpu_features()
    bits = 512 if features.get("avx512f") else 256 if features.get("avx2") else 128
    print(f"{platform.machine()} {binding.get_host_cpu_name()}, {bits}-bit vectors, {psutil.cpu_count()} cores")
    warm_up(print)
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.sections or SECTIONS:
            SECTIONS[name](arguments.folder or Path(scratch))
            sys.stdout.flush()


if __name__ == "__main__":
    main()
