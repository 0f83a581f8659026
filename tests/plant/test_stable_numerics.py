"""The default integrator is right up to every trip, also where a single step of Euler's method is unstable."""

import csv
import random
from pathlib import Path

import numpy as np
import pytest

import tegva
from tegva.vocabulary import DISTURBANCES, MEASUREMENTS, TRIP_REASONS

# From tep-studio, by scripts/upkeep/converged_trips.py.
with (Path(__file__).parents[1] / "fixtures" / "converged_trips.csv").open() as table:
    CONVERGED = {(row["fault"], row["background"]): row for row in csv.DictReader(table)}
HOT = ("reactor_temperature:drift=-0.0575", "")
ONSET_STEP = 2334
TEMPERATURE, PRESSURE = (MEASUREMENTS.index(name) for name in ("reactor_temperature", "reactor_pressure"))


def run(case, **options):
    return tegva.simulate(case[0], background=case[1], noise=0, **options)


def trip_error(case, trajectory):
    """As a share of the time since the onset."""
    return (len(trajectory.field) - 1 - ONSET_STEP) / (int(CONVERGED[case]["last_step"]) - ONSET_STEP) - 1


@pytest.mark.parametrize("model", ["built-in", "kernel"])
@pytest.mark.parametrize(
    "cases",
    [
        pytest.param([HOT, ("source:reactor", "")], id="hot and frozen"),
        pytest.param(CONVERGED, id="all", marks=pytest.mark.long),
    ],
)
def test_faults_end_as_in_a_converged_tep_studio(cases, model, kernel):
    errors = []
    for case in cases:
        ours, theirs = run(case, kernel=kernel if model == "kernel" else None), CONVERGED[case]
        assert (ours.trip.reason if ours.trip else "none") == TRIP_REASONS[int(theirs["trip_code"])], case
        for channel, name in ((TEMPERATURE, "temperature"), (PRESSURE, "pressure")):
            assert ours.field[-1, channel] == pytest.approx(float(theirs[name]), rel=0.01), case
        errors.append(abs(trip_error(case, ours)))
        assert errors[-1] < 0.01, case
    print(f"{len(errors)} faults; the largest error of a trip is {max(errors):.2%}")


def test_a_hot_reactor_trips_on_time_with_the_default_substeps_and_with_many():
    for substeps in (1, 25):
        assert abs(trip_error(HOT, run(HOT, substeps=substeps))) < 0.001


def test_substeps_converge_at_first_order():
    coarse, middle, fine = (run(("IDV1", ""), duration=600, substeps=count).field[-1] for count in (1, 2, 4))
    assert (coarse - middle)[PRESSURE] / (middle - fine)[PRESSURE] == pytest.approx(2, rel=0.05)


def swings(recipe, overrides, seed):
    """The largest amplitudes from step to step of the reactor's temperature and pressure, with nobody answering."""
    episode = tegva.Simulation(recipe, overrides, seed=seed, keep_trajectory=True)
    episode.advance(np.inf)
    readings = episode.hidden.trajectory()["field"][:, [TEMPERATURE, PRESSURE]]
    return np.abs(np.diff(readings, 6, axis=0)).max(axis=0) / 2**6


def random_overrides(seed):
    rng = random.Random(seed)
    sensors = rng.choice([["reactor_temperature"], ["reactor_level", "separator_temperature"], MEASUREMENTS[:25]])
    largest = rng.choice([0.08, 0.3, 1])
    return {
        "incidents.kind": {"sensor_fault": 4, "link_fault": 1, "io_module_fault": 1, "disturbance": 1},
        "incidents.sensor_fault": {"drift": 3, "bias": 1, "frozen": 1},
        "incidents.background": {"none": 1, rng.choice(list(DISTURBANCES)): 1},
        "incidents.sensors": list(sensors),
        "incidents.drift": [largest / 2, largest],
        "incidents.bias": [largest / 2, largest],
        "plant.noise_scale": rng.choice([0, 0.3, 1]),
    }


STARVED_OF_C = 432
LARGEST_SWINGS = (0.1, 2.0)  # °C and kPa; measurement noise alone reaches a third of each


@pytest.mark.parametrize(
    "seeds", [(12, 13, 14, 15, STARVED_OF_C), pytest.param(range(600), marks=pytest.mark.long)], ids=str
)
@pytest.mark.filterwarnings("ignore:numerics = published is meant for")
def test_no_run_of_a_random_recipe_swings_from_step_to_step(seeds):
    found = np.array([swings("natural", random_overrides(seed), seed) for seed in seeds])
    print("largest swings:", found.max(axis=0))
    assert (found < LARGEST_SWINGS).all()
    # The published integrator has no sub-steps, so it shows that these seeds reach the unstable states.
    published = (swings("natural", random_overrides(seed) | {"numerics": "published"}, seed) for seed in seeds)
    assert any((each > LARGEST_SWINGS).any() for each in published)
