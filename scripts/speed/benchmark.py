"""Time tegva against its last release and against tep-studio, in alternating rounds. See docs/results/speed.md.

Usage: python scripts/speed/benchmark.py [SECTION ...] [--rounds N] [--folder DIR]
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TypeVar

import psutil
from commands import ONE_THREAD, Version, versions
from llvmlite import binding
from stages import print_profile
from tep_studio import RickerMultiLoopController, TennesseeEastmanProcess

from tegva.jit.lanes import CPU_FEATURES, WIDTH
from tegva.kernel import fetch_kernel

FRESH_SEED = 2_000_000
HERE = Path(__file__).resolve().parent
Side = TypeVar("Side")


@dataclass
class Bench:
    release: Version
    today: Version
    rounds: int

    def in_turns(self, sides: Sequence[Side], cost: Callable[[Side], float]) -> list[list[float]]:
        """Return each side's cost in each round. Who goes first changes from round to round."""
        costs: dict[Side, list[float]] = {side: [] for side in sides}
        for number in range(self.rounds):
            for side in sides[:: -1 if number % 2 else 1]:
                costs[side].append(cost(side))
        return list(costs.values())

    def compare(self, what: str, unit: str, cost: Callable[[Version], float]) -> tuple[float, float]:
        """Print and return the median costs of the release and of today."""
        costs = self.in_turns((self.release, self.today), cost)
        before, now = map(statistics.median, costs)
        print(f"{what}: {before:.4g} {unit} in the release, {now:.4g} now. {ratios(*costs)}")
        return before, now

    def stress_set(self) -> Path:
        """Return the stress set that both versions score. The release builds it."""
        if not (self.release.folder / "stress" / "manifest.json").exists():
            self.release.build("--workers", 2, name="stress")
        return self.release.folder / "stress"


def ratios(first: list[float], second: list[float]) -> str:
    by_round = " ".join(f"{one / other:.2f}" for one, other in zip(first, second, strict=True))
    return f"Ratio {statistics.median(first) / statistics.median(second):.2f}; by round {by_round}"


def peer_seconds() -> float:
    """Return the CPU time of three closed-loop hours of tep-studio with its defaults."""
    plant, controller = TennesseeEastmanProcess(), RickerMultiLoopController()
    readings, _ = plant.reset()
    controller.reset(readings)
    started = time.process_time()
    for _ in range(6000):
        commands, _ = controller.compute_action(readings, time=plant.time)
        readings = plant.advance(commands, control_interval=0.0005).measurements
    return time.process_time() - started


def per_rollout(bench: Bench, what: str, episodes: int, *options: object) -> None:
    peers, hashes = [], {}

    def cost(version: Version) -> float:
        peers.append(peer_seconds())
        run = version.build("--episodes", episodes, *options)
        hashes[version] = run.report["content_hash"]
        return 1e3 * run.cpu / run.count("rollouts")

    bench.release.build("--episodes", 1, *options)  # Each compiles what it needs.
    bench.today.build("--episodes", 1, *options)
    costs, peer = bench.compare(f"{what}, {episodes} episodes", "ms a rollout", cost), statistics.median(peers)
    before, now = (1e3 * peer / each for each in costs)
    print(f"  tep-studio takes {peer:.3f} s: as long as {before:,.0f} rollouts in the release, and {now:,.0f} now")
    print(f"  the content is the release's: {hashes[bench.today] == hashes[bench.release]}")


def build(bench: Bench) -> None:
    per_rollout(bench, "Build", 300)


def stages(bench: Bench) -> None:
    print_profile(episodes=96)
    seconds = bench.today.build("--episodes", 96).report["seconds"]
    print("Of the command, in ms an episode:", *(f"{name} {1e3 * spent / 96:.1f}" for name, spent in seconds.items()))


def published(bench: Bench) -> None:
    per_rollout(bench, "Build with the published numerics", 48, "--set", "numerics=published")


def attack(bench: Bench) -> None:
    per_rollout(bench, "Build of the attack recipe", 48, "--recipe", "attack")


def kernel(bench: Bench) -> None:
    per_rollout(bench, "Build with --kernel", 16, "--kernel", fetch_kernel())


def environment(bench: Bench) -> None:
    def cost(version: Version) -> float:
        report = version.python(HERE / "vector_steps.py", 1500).report
        return 1e3 * report["seconds"] / report["episodes"]

    before, now = bench.compare("64 environments", "ms an episode", cost)
    print(f"  {1e3 / before:.0f} and {1e3 / now:.0f} episodes a second")


def play(bench: Bench) -> None:
    if not (saved := bench.release.folder / "rules").exists():
        bench.release.tegva("evaluate", bench.stress_set(), "--save", saved)

    def command(*options: object) -> Callable[[Version], float]:
        for version in (bench.release, bench.today):
            version.tegva("play", "stress", *options, "--episodes", 1)  # It compiles what it needs.
        return lambda version: version.tegva("play", "stress", *options).cpu

    def playbook(version: Version) -> float:
        return 1e3 * version.python(HERE / "played_policy.py", "act_first", 128).report["seconds"] / 128

    # The command also plays its four baselines.
    bench.compare("The whole of tegva play with a playbook", "s", command("--rule", "act_first"))
    bench.compare("The playbook's part of it", "ms an episode", playbook)
    boosted = command("--rule", "gbm_belief_trained", "--load", saved)
    bench.compare("The whole of tegva play with a boosted rule", "s", boosted)
    own = command("--rule", "act_first", "--policy", f"{HERE / 'played_policy.py'}:hesitant")
    bench.compare("The whole of tegva play with a function of a view", "s", own)


def evaluate(bench: Bench) -> None:
    bench.today.tegva("evaluate", bench.stress_set())  # It compiles what it needs.
    bench.compare("Evaluate on one thread", "s", lambda version: version.tegva("evaluate", bench.stress_set()).cpu)
    threads = dict.fromkeys(ONE_THREAD, str(psutil.cpu_count()))
    bench.compare(
        "Evaluate on all cores, by the wall clock",
        "s",
        lambda version: version.tegva("evaluate", bench.stress_set(), **threads).wall,
    )


def check(bench: Bench) -> None:
    """Time three more episodes, which leaves start-up out. The check simulates each again, which is the worst case."""

    def cost(version: Version) -> float:
        builds, checks = [], []
        for episodes in (1, 4):
            builds.append(version.build("--episodes", episodes, "--set", "decisions.per_episode=200").cpu)
            checks.append(version.tegva("check", version.folder / "timed").cpu)
        return (checks[1] - checks[0]) / (builds[1] - builds[0])

    bench.compare("Check with up to 200 decisions an episode", "times the build", cost)


def compilation(bench: Bench) -> None:
    later = []

    def cost(version: Version) -> float:
        with tempfile.TemporaryDirectory() as cache:
            builds = [version.build("--episodes", 1, TEGVA_CACHE=cache).cpu for _ in range(2)]
            if version is bench.today:
                first, second = (version.tegva("play", "stress", "--episodes", 1, TEGVA_CACHE=cache) for _ in range(2))
                later.append(first.cpu - second.cpu)
        return builds[0] - builds[1]

    bench.compare("Compilation in the first build", "s", cost)
    print(f"  the first play then compiles for {statistics.median(later):.1f} s more")


def workers(bench: Bench) -> None:
    hashes = set()

    def wall(count: int) -> float:
        run = bench.today.build("--workers", count)
        hashes.add(run.report["content_hash"][:8])
        return run.wall

    walls = bench.in_turns((1, 2), wall)
    print("Stress set: {:.0f} s on one worker, {:.0f} s on two.".format(*map(statistics.median, walls)), ratios(*walls))
    disk = sum(path.stat().st_size for path in (bench.today.folder / "timed").rglob("*") if path.is_file())
    print(f"  {disk / 1e9:.2f} GB; content hashes: {', '.join(hashes)}")
    print(f"Natural set: {bench.today.build('--recipe', 'natural', '--workers', 2).wall:.0f} s on two workers")


def scale(bench: Bench) -> None:
    bench.today.tegva("evaluate", bench.stress_set())  # It compiles what it needs.
    for episodes in (1000, 10_000):
        run = bench.today.build("--first-seed", FRESH_SEED, "--workers", 2, "--episodes", episodes, name="large")
        print(
            f"{episodes:,} episodes: {1e3 * run.cpu / episodes:.0f} CPU ms each; at most {run.peak_bytes / 1e9:.2f} GB"
        )
    run = bench.today.tegva("evaluate", bench.today.folder / "large")
    print(f"Evaluate on them: {run.cpu:.0f} s, {run.peak_bytes / 1e9:.2f} GB")


def sweep(bench: Bench) -> None:
    grid = {"results.trace_accuracy": ("0.6", "0.8", "0.97"), "tools.trace_link.median": ("120", "240")}
    varied = [f"--vary={key}={','.join(values)}" for key, values in grid.items()]
    swept = bench.today.build("--episodes", 200, *varied, verb="sweep")
    plain = [
        bench.today.build("--episodes", 200, *(f"--set={key}={value}" for key, value in zip(grid, cell, strict=True)))
        for cell in product(*grid.values())
    ]
    same = [cell["content_hash"] for cell in swept.report["cells"]] == [each.report["content_hash"] for each in plain]
    print(f"Six cells against six builds: {swept.cpu / sum(each.cpu for each in plain):.2f}; same content: {same}")


SECTIONS = {
    each.__name__: each
    for each in (
        *(build, environment, play, evaluate, check, compilation),
        *(published, attack, kernel, stages, workers, scale, sweep),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument(
        "--folder", type=Path, help="keeps the builds, in a folder tegva-benchmark there, for the next run"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section is called {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    sys.stdout.reconfigure(line_buffering=True)
    bits = 512 if "+avx512f" in CPU_FEATURES else 256 if "+avx2" in CPU_FEATURES else 128
    print(f"{binding.get_host_cpu_name()}, {psutil.cpu_count()} cores, {bits}-bit vectors, {WIDTH} lanes")
    print("Times are CPU times, unless they are of workers or by the wall clock.")
    print(f"Load at the start: {psutil.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.folder or Path(scratch)).resolve() / "tegva-benchmark"
        folder.mkdir(parents=True, exist_ok=True)
        bench = Bench(*versions(folder), arguments.rounds)
        for version in (bench.release, bench.today):
            version.build("--episodes", 1)
        for name in arguments.sections or SECTIONS:
            SECTIONS[name](bench)


if __name__ == "__main__":
    main()
