"""Measure the plant alone in each operating mode: its deadlines, the integrator's error under noise, and its speed.

Usage: python scripts/studies/plant_in_modes.py
"""

import time
from itertools import product

import numpy as np

from tegva.recipe import load_recipe
from tegva.simulation.fault_names import with_chosen
from tegva.simulation.settings import Settings
from tegva.simulation.warming import start_engine
from tegva.vocabulary import OPERATING_MODES, Cause
from tegva.vocabulary.clock import NEVER, STEP_HOURS
from tegva.world.episode import Episode, warmed_up
from tegva.world.incidents.scenario import Scenario
from tegva.world.running import run_stretches, stretches_of
from tegva.world.stepping import AtWakeup

ONSET_STEP, HOURS, SEEDS = 2335, 24, 40
LINKS = ("sensor:reactor", "actuator:reactor", "sensor:stripper", "sensor:feeds")


def unanswered(mode, runs, hours=HOURS, substeps=1):
    """Run (seed, fault, background) side by side. Return the hours to each trip, or inf, and the CPU time."""
    engine = start_engine(Settings(load_recipe("natural", {"plant.mode": mode, "plant.substeps": substeps})))
    times, number = (0, ONSET_STEP, ONSET_STEP + round(hours / STEP_HOURS)), OPERATING_MODES.index(mode)
    scenarios = [
        with_chosen(Scenario(seed, (), Cause.NONE, *times, False, operating_mode=number), *rest) for seed, *rest in runs
    ]
    episodes = warmed_up([Episode(engine, each, keeps_log=False, summarised=False) for each in scenarios])
    started = time.process_time()
    run_stretches(engine.rules, episodes, stretches_of(episodes, NEVER), AtWakeup.PASS)
    seconds = time.process_time() - started
    return np.array([(each.step - ONSET_STEP) * STEP_HOURS if each.trip_code else np.inf for each in episodes]), seconds


def print_deadlines():
    print(f"Hours to the trip over {SEEDS} seeds: median (10th to 90th percentile)\n")
    print(f"| Mode | {' | '.join(LINKS)} |")
    for mode in OPERATING_MODES:
        cells = []
        for link in LINKS:
            hours, _ = unanswered(mode, [(seed, link, ()) for seed in range(SEEDS)])
            found = np.percentile(hours, [50, 10, 90], method="nearest")
            cells.append("{} ({} to {})".format(*(f"{each:.1f}" if each < HOURS else f">{HOURS}" for each in found)))
        print(f"| `{mode}` | {' | '.join(cells)} |")


def print_errors_under_noise():
    print("\nError of the time to a trip with noise, against 64 sub-steps: runs, median, share above 1 %, largest.")
    print("The last two columns are that share and the largest for 16 sub-steps, which show the convergence.\n")
    runs = list(product(range(4), (link for link in LINKS if link.startswith("sensor")), ((), "IDV1", "IDV8")))
    for mode in OPERATING_MODES:
        hours = np.array([unanswered(mode, runs, 12, substeps)[0] for substeps in (1, 16, 64)])
        hours = hours[:, np.isfinite(hours).any(axis=0)].clip(max=12)
        default, fine = np.abs(hours[:2] / hours[2] - 1)
        tails = " | ".join(f"{np.mean(errors > 0.01):.0%} | {errors.max():.1%}" for errors in (default, fine))
        print(f"| `{mode}` | {len(default)} | {np.median(default):.2%} | {tails} |")


def print_speeds():
    print("\nCPU time of a step, as a multiple of the base case's\n")
    for background in ("none", "IDV8", "IDV1"):
        runs = [(seed, (), background) for seed in range(8)]
        best = np.min([[unanswered(mode, runs, 4)[1] for mode in OPERATING_MODES] for _ in range(5)], axis=0)
        print(background, dict(zip(OPERATING_MODES, (best / best[0]).round(2).tolist(), strict=True)))


if __name__ == "__main__":
    print_deadlines()
    print_errors_under_noise()
    print_speeds()
