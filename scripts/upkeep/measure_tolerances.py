"""Measure how much each published figure moves with `noise_seed`, and rewrite the tolerance table.

    python scripts/upkeep/measure_tolerances.py FOLDER

It builds both sets at full size for each noise seed, as FOLDER/natural-0 and so on (1.3 GB). A finished build is
reused and an unfinished one resumed. It then prints the figures whose mean misses the published value.
"""

import argparse
import csv
import statistics
from pathlib import Path

import tegva
from tegva.statistics import agreement
from tegva.statistics.agreement_report import KIND_LABELS
from tegva.statistics.formatting import aligned, number

TABLE = Path(agreement.__file__).with_name("tolerances.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--noise-seeds", type=int, default=5, help="how many, from 0 (default and least: 5)")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    if options.noise_seeds < 5:
        parser.error("a standard deviation needs at least 5 noise seeds")
    rows = []
    for name in agreement.SETS:
        runs = [figures_of(options.folder, name, seed, options.workers) for seed in range(options.noise_seeds)]
        rows += table_rows(name, runs)
    with TABLE.open("w", encoding="utf-8", newline="") as file:
        file.write(f"# By scripts/upkeep/measure_tolerances.py, from noise seeds 0 to {options.noise_seeds - 1}.\n")
        csv.writer(file, lineterminator="\n").writerows([("set", "key", "mean", "sd", "tolerance"), *rows])
    for name in agreement.SETS:
        print_agreement(name)


def figures_of(folder: Path, name: str, noise_seed: int, workers: int | None) -> dict[str, float]:
    path = folder / f"{name}-{noise_seed}"
    tegva.build(path, name, overrides={"noise_seed": noise_seed}, workers=workers)
    return tegva.stats(path, test_labels=True)


def table_rows(name: str, runs: list[dict[str, float]]) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for key, figure in agreement.published_figures(name).items():
        values = [run[key] for run in runs]
        mean, deviation = statistics.mean(values), statistics.stdev(values)
        rows.append((name, key, f"{mean:.8g}", f"{deviation:.4g}", f"{agreement.tolerance(figure, deviation):.6g}"))
    return rows


def print_agreement(name: str) -> None:
    figures, deviations = agreement.agreement(agreement.measured(name, "mean"), name), agreement.measured(name, "sd")
    rows: list[tuple[str, ...]] = [(name, "published", "mean", "sd", "tolerance", "verdict")]
    for key, row in figures.items():
        if row.kind == "headline" or row.verdict == "miss":
            numbers = (row.published, row.ours, deviations[key], row.tolerance)
            rows.append((key, *map(number, numbers), row.verdict))
    print(aligned(rows))
    for kind, tally in agreement.tallies(figures.values()).items():
        print(f"{KIND_LABELS[kind]}: {tally.matched} of {tally.compared} match.")


if __name__ == "__main__":
    main()
