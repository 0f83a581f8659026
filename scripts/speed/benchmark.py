"""Time tegva against its last release and against tep-studio, in alternating rounds. See docs/results/speed.md.

Usage: python scripts/speed/benchmark.py [SECTION ...] [--rounds N] [--folder DIR]
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import further
import psutil
from commands import ALL_THREADS, Version, versions
from llvmlite import binding
from rounds import HERE, Bench, per_rollout, ratios
from stages import print_profile

import tegva
from tegva.jit.lanes import CPU_FEATURES, WIDTH
from tegva.statistics.formatting import aligned

sys.path.append(str(HERE.parent / "studies"))
import label_precision


def build(bench: Bench) -> None:
    per_rollout(bench, "Build", 300)


def environment(bench: Bench) -> None:
    def cost(version: Version) -> float:
        report = version.python(HERE / "vector_steps.py", 1500).report
        return 1e3 * report["seconds"] / report["episodes"]

    before, now = bench.after_one_run("64 environments", "ms an episode", cost)
    print(f"  {1e3 / before:.0f} and {1e3 / now:.0f} episodes a second")


def simulation(bench: Bench) -> None:
    def cost(version: Version) -> float:
        report = version.python(HERE / "one_simulation.py", 100).report
        return 1e3 * report["seconds"] / report["episodes"]

    bench.after_one_run("One Simulation", "ms an episode", cost)


def _on_one_core(bench: Bench, what: str, verb: str, *arguments: object) -> None:
    """Compare a command on the stress set. The release has no option for the workers, and always uses one."""

    def run(version: Version, episodes: int) -> float:
        workers = ("--workers", 1) if version is bench.today else ()
        return version.python("-m", "tegva", verb, bench.stress_set(version, episodes), *arguments, *workers).cpu

    for version in (bench.release, bench.today):
        run(version, 200)  # It compiles what it needs.
    bench.compare(what, "s", lambda version: run(version, 1000))


def minari(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _on_one_core(bench, "Export to Minari", "export", Path(scratch, "out"), "--format=minari", "--overwrite")


def behaviour(bench: Bench) -> None:
    def cost(version: Version, episodes: int = 200, **threads: str) -> float:
        return version.tegva("behaviour", "compare", bench.stress_set(version, episodes), **threads).cpu

    for version in (bench.release, bench.today):
        cost(version, 40)  # It compiles what it needs.
    bench.compare("Behaviour compare, 200 episodes", "s", cost)
    bench.compare("The same with a thread for each core", "s", lambda version: cost(version, **ALL_THREADS))


def datasheet(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _on_one_core(bench, "Datasheet", "datasheet", Path(scratch, "out"), "--overwrite")


def check(bench: Bench) -> None:
    _on_one_core(bench, "Check", "check")


def first_build(bench: Bench) -> None:
    def cost(version: Version) -> float:
        with tempfile.TemporaryDirectory() as cache:
            return version.build("--episodes", 40, "--workers", 2, TEGVA_CACHE=cache).wall

    bench.compare("First build, 40 episodes on two workers", "s by the wall clock", cost)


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


def efficiency(bench: Bench) -> None:
    """Compare the price of accuracy, as docs/results/labels.md defines it. Each build runs once."""
    first_seed, episodes = label_precision.SAMPLES["stress"]
    sample = {"first_seed": first_seed, "episodes": episodes, "replicates": label_precision.REFERENCE_REPLICATES}
    folder, baseline = bench.today.folder / "reference", label_precision.BASELINE_REPLICATES
    tegva.build(folder, "stress", overrides=sample | {"labels.sampling": "independent"})
    reference, prices = label_precision.read_reference(folder), []
    for name, version, options, first_unused in (
        (f"The release with {baseline} replicates", bench.release, [f"--replicates={baseline}"], baseline),
        ("Today's default", bench.today, [], 0),
        (f"--precision {label_precision.PRECISION}", bench.today, [f"--precision={label_precision.PRECISION}"], 0),
    ):
        seconds = version.build("--first-seed", first_seed, "--episodes", episodes, *options).cpu
        labels = label_precision.read_labels(version.folder / "timed")
        error = label_precision.squared_errors(labels, reference.replicates(slice(first_unused, None))).mean()
        prices.append(error * seconds)
        print(f"{name}: mean squared error {error:.2f} in {seconds:.1f} s; efficiency {prices[0] / prices[-1]:.1f}")


def stages(bench: Bench) -> None:
    print_profile(episodes=96)
    seconds = bench.today.build("--episodes", 96).report["seconds"]
    print("Of the command, in ms an episode:", *(f"{name} {1e3 * spent / 96:.1f}" for name, spent in seconds.items()))


USUAL = (build, environment, simulation, minari, behaviour, datasheet, check, first_build, workers, efficiency, stages)
SECTIONS = {each.__name__: each for each in (*USUAL, *further.SECTIONS)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default those up to stages")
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
        for section in [SECTIONS[name] for name in arguments.sections] or USUAL:
            section(bench)
    print(aligned([["", "", "release", "today", "ratio", "by round"], *bench.rows]))


if __name__ == "__main__":
    main()
