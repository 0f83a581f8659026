"""What the stable numerics cost, and the error that they leave in the labels.

Usage: python scripts/studies/integration_error.py [EPISODES]

Each stress episode is simulated with each integrator in turn, so that a busy machine slows them alike.
"""

import sys
import time
from collections import Counter

import numpy as np

from tegva.dataset.labels import label_arrays
from tegva.recipe import load_recipe
from tegva.simulation import raw_tables
from tegva.simulation.settings import Settings

SUBSTEPS, FAR = 8, 10
VARIANTS = {"euler": {"numerics": "euler"}, "stable": {}, "converged": {"plant.substeps": SUBSTEPS}}


def labels_and_seconds(settings, seed):
    started = time.process_time()
    tables = raw_tables(settings, [seed])
    seconds = time.process_time() - started
    keys = tables["candidates"][["step", "action"]].tolist()
    return dict(zip(keys, label_arrays(tables, settings.recipe)["y_J"] if keys else (), strict=True)), seconds


def report(name, errors, labels):
    """`errors` has an array for each episode, and the standard error is over episodes."""
    pooled = np.concatenate(errors)
    residuals = [(each - pooled.mean()).sum() for each in errors]
    print(
        f"{name}: {len(pooled):,} of {labels:,} labels shared; mean error {pooled.mean():+.2f} ± "
        f"{np.linalg.norm(residuals) / len(pooled):.2f}, median size {np.median(np.abs(pooled)):.1g}, "
        f"{np.mean(np.abs(pooled) > FAR):.2%} off by more than {FAR}, largest {np.abs(pooled).max():.0f}"
    )


def main(episodes=200):
    variants = {name: Settings(load_recipe("stress", overrides)) for name, overrides in VARIANTS.items()}
    seeds, seconds, errors, count = (
        variants["stable"].recipe.seeds[:episodes],
        Counter(),
        {"euler": [], "stable": []},
        0,
    )
    labels_and_seconds(variants["converged"], seeds[0])  # loads the compiled code
    for seed in seeds:
        labels = {}
        for name in ("euler", "stable", "converged") if seed % 2 else ("stable", "euler", "converged"):
            labels[name], spent = labels_and_seconds(variants[name], seed)
            seconds[name] += spent
        right = labels["converged"]
        count += len(right)
        for name, found in errors.items():
            found.append(np.array([cost - right[key] for key, cost in labels[name].items() if key in right]))
    print({name: f"{spent:.1f} s, {spent / seconds['euler']:.3f} of euler's" for name, spent in seconds.items()})
    for name, found in errors.items():
        report(name, found, count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
