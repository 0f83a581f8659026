"""Measure the error that the default integrator leaves in the labels, against one with more sub-steps.

Usage: python scripts/studies/integration_error.py [EPISODES]

Each stress episode is simulated with both integrators in turn, so that a busy machine slows them alike.
"""

import sys
import time

import numpy as np

from tegva.dataset.labels import label_arrays
from tegva.recipe import load_recipe
from tegva.simulation import raw_tables
from tegva.simulation.settings import Settings

SUBSTEPS, FAR = 8, 10


def labels_and_seconds(settings, seed):
    started = time.process_time()
    tables = raw_tables(settings, [seed])
    seconds = time.process_time() - started
    keys = tables["candidates"][["step", "action"]].tolist()
    return dict(zip(keys, label_arrays(tables, settings.recipe)["y_J"] if keys else (), strict=True)), seconds


def report(errors, labels):
    """Print the errors' statistics. `errors` has an array for each episode; the standard error is over episodes."""
    pooled = np.concatenate(errors)
    residuals = [(each - pooled.mean()).sum() for each in errors]
    print(
        f"{len(pooled):,} of {labels:,} labels shared; mean error {pooled.mean():+.2f} ± "
        f"{np.linalg.norm(residuals) / len(pooled):.2f}, median size {np.median(np.abs(pooled)):.1g}, "
        f"{np.mean(np.abs(pooled) > FAR):.2%} off by more than {FAR}, largest {np.abs(pooled).max():.0f}"
    )


def main(episodes=200):
    default = Settings(load_recipe("stress"))
    converged = Settings(load_recipe("stress", {"plant.substeps": SUBSTEPS}))
    seeds = default.recipe.seeds[:episodes]
    labels_and_seconds(converged, seeds[0])  # loads the compiled code
    errors, labels, default_seconds, converged_seconds = [], 0, 0.0, 0.0
    for seed in seeds:
        ours, seconds = labels_and_seconds(default, seed)
        default_seconds += seconds
        right, seconds = labels_and_seconds(converged, seed)
        converged_seconds += seconds
        labels += len(right)
        errors.append(np.array([cost - right[key] for key, cost in ours.items() if key in right]))
    print(f"{SUBSTEPS} sub-steps take {converged_seconds / default_seconds:.1f} times the default's CPU time.")
    report(errors, labels)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
