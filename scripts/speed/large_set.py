"""Time every command that reads a whole build, on 10,000 and on 100,000 episodes of large_set.toml.

    python scripts/speed/large_set.py FOLDER                   # about 80 CPU-minutes and 15 GB of disk
    python scripts/speed/large_set.py FOLDER check stats       # only these commands

The builds and the figures stay in FOLDER, so the table is complete after any number of partial runs. It exits with 1
if a command grows faster than the set, or takes too much memory.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from commands import REPOSITORY, Run, Version
from cyclopts import run

RECIPE = Path(__file__).with_suffix(".toml")
EXPORTS = ("npz", "hdf5", "parquet", "splits", "minari")
COMMANDS = ("status", "resume", "growth", "check", "stats", "epoch", "evaluate", "few_trees", *EXPORTS, "datasheet")
MOST_GROWTH = 1.2  # times that of the set
MOST_GIGABYTES = dict.fromkeys(COMMANDS, 2) | {"evaluate": 4, "few_trees": 4}
EPOCH = "import sys, tegva; print(sum(len(b['row']) for b in tegva.open(sys.argv[1]).train.batches(64, shuffle=True)))"
# `evaluate` with 50 trees in each boosted rule, in place of 300. All else that it does is the same.
FEW_TREES = (
    "import tegva.benchmark.rules.tree_fitting as fitting, tegva.cli, sys; fitting.TREES = 50; "
    "tegva.cli.main(['evaluate', sys.argv[1], '--json'])"
)


def measure(tegva: Version, command: str, build: Path, episodes: int, workers: int) -> Run:
    """Run one command. What it writes is deleted, and the build stays as it is."""
    written, shared = tegva.folder / "written", ("--workers", workers)
    try:
        match command:
            case "resume":
                return tegva.tegva("build", build, *shared)
            case "growth":
                shutil.copytree(build, written, copy_function=os.link)  # a build replaces files, and never edits one
                return tegva.tegva("build", written, "--episodes", episodes * 101 // 100, *shared)
            case "check":
                return tegva.tegva("check", build, *shared)
            case "epoch":
                return tegva.python("-c", EPOCH, build)
            case "few_trees":
                return tegva.python("-c", FEW_TREES, build)
            case "datasheet":
                return tegva.python("-m", "tegva", "datasheet", build, written, *shared)
            case "status" | "stats" | "evaluate":
                return tegva.tegva(command, build)
        return tegva.tegva("export", build, written, "--format", command, *shared)
    finally:
        shutil.rmtree(written, ignore_errors=True)


def report(figures: dict[str, dict], small: int, large: int) -> bool:
    """Print a table of the commands that have run at both sizes. Return whether all are within their limits."""
    print(f"| Command | CPU s at {small:,} | at {large:,} | Ratio | GB at {small:,} | at {large:,} |")
    print("|---|---:|---:|---:|---:|---:|")
    missed = []
    for command in COMMANDS:
        first, second = (figures.get(f"{command} {episodes}") for episodes in (small, large))
        if first and second:
            ratio = second["cpu"] / first["cpu"]
            times = f"{first['cpu']:,.1f} | {second['cpu']:,.1f} | {ratio:.1f}"
            print(f"| {command} | {times} | {first['gigabytes']:.2f} | {second['gigabytes']:.2f} |")
            if ratio > MOST_GROWTH * large / small or second["gigabytes"] > MOST_GIGABYTES[command]:
                missed.append(command)
    if missed:
        print(f"Beyond their limits: {', '.join(missed)}")
    return not missed


def main(folder: Path, /, *commands: str, small: int = 10_000, large: int = 100_000, workers: int = 1) -> None:
    """Time the commands. A size of 0 is left out."""
    if unknown := set(commands) - set(COMMANDS):
        sys.exit(f"There is no command {min(unknown)}. Choose from: {', '.join(COMMANDS)}.")
    tegva, record = Version("this tegva", REPOSITORY, folder.resolve()), folder / "figures.json"
    figures = json.loads(record.read_text()) if record.exists() else {}
    for episodes in filter(None, (small, large)):
        build = tegva.folder / str(episodes)
        if not (build / "manifest.json").exists():
            tegva.tegva("build", build, "--recipe", RECIPE, "--episodes", episodes, "--workers", workers)
        for command in commands or COMMANDS:
            timed = measure(tegva, command, build, episodes, workers)
            found = {"cpu": timed.cpu, "wall": timed.wall, "gigabytes": timed.peak_bytes / 1e9}
            figures[f"{command} {episodes}"] = found | {"size": timed.report.get("size")}
            record.write_text(json.dumps(figures, indent=1))
            print(f"{command}, {episodes:,} episodes: {timed.cpu:.1f} CPU s, {found['gigabytes']:.2f} GB", flush=True)
    if small and large and not report(figures, small, large):
        sys.exit(1)


if __name__ == "__main__":
    run(main)
