"""Find the published labels that the published integrator gets wrong.

Usage: python scripts/studies/hot_labels.py [CSV]

The script looks for the published episodes whose reactor gets hot or swings if nobody answers. It labels each twice on
the published noise and clock: with the published integrator, and with a converged one. The labels that differ are
written to CSV.
"""

import csv
import sys
from pathlib import Path

import numpy as np

import tegva
from tegva.dataset.labels import label_arrays
from tegva.dataset.split_rule import split_of
from tegva.labelling.branching import Brancher
from tegva.recipe import load_recipe
from tegva.simulation.recording.episode import Recording
from tegva.simulation.recording.tables import tables_of
from tegva.simulation.settings import Settings
from tegva.simulation.warming import start_engine
from tegva.statistics.formatting import aligned
from tegva.vocabulary import ACTION_NAMES, MEASUREMENTS

SUBSTEPS, WRONG_POINTS = 20, 10
HOT_DEGREES, SWING_DEGREES = 130, 0.1
TEMPERATURE = MEASUREMENTS.index("reactor_temperature")


def engines(name):
    """Return the published engine, and the same with a converged integrator, which no recipe can ask for."""
    published, converged = (start_engine(Settings(load_recipe(name, {"numerics": "published"}))) for _ in range(2))
    audit = start_engine(Settings(load_recipe(name, {"plant.substeps": SUBSTEPS})))
    converged.rules["integrator"] = audit.rules["integrator"]
    return published, converged


def heat_and_swing(settings, seed):
    """Return the highest reactor temperature with nobody answering, and its largest swing from step to step."""
    run = tegva.Simulation(settings, seed=seed, keep_trajectory=True)
    run.advance(np.inf)
    degrees = run.hidden.trajectory()["field"][:, TEMPERATURE]
    return degrees.max(), np.abs(np.diff(degrees, 6)).max() / 2**6


def labels(engine, seed):
    """Return an episode's hindsight costs, by step and action."""
    (tables,) = tables_of([Recording.start(engine, seed).play()], Brancher(engine))
    keys = tables["candidates"][["step", "action"]].tolist()
    return dict(zip(keys, label_arrays(tables, engine.recipe)["y_J"] if keys else (), strict=True))


def main(dest=None):
    wrong_labels = [("set", "seed", "step", "action", "published", "converged")]
    for name in ("stress", "natural"):
        published, converged = engines(name)
        settings = Settings(published.recipe)
        rows = [(name, "split", "°C", "swing", "labels", "shared", f"off by over {WRONG_POINTS}", "largest")]
        for seed in published.recipe.seeds:
            heat, swing = heat_and_swing(settings, seed)
            if heat < HOT_DEGREES and swing < SWING_DEGREES:
                continue
            theirs, right = labels(published, seed), labels(converged, seed)
            errors = {key: cost - right[key] for key, cost in theirs.items() if key in right}
            wrong = [key for key, error in errors.items() if abs(error) > WRONG_POINTS]
            wrong_labels += [
                (name, seed, key[0], ACTION_NAMES[key[1]], f"{theirs[key]:.1f}", f"{right[key]:.1f}") for key in wrong
            ]
            counts = map(str, map(len, (theirs, errors, wrong)))
            largest = max(errors.values(), key=abs, default=0.0)
            rows.append((str(seed), split_of(seed), f"{heat:.0f}", f"{swing:.2f}", *counts, f"{largest:+.2f}"))
        print(aligned(rows), end="\n\n", flush=True)
    if dest:
        with Path(dest).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(wrong_labels)


if __name__ == "__main__":
    main(*sys.argv[1:])
