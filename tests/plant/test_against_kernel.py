"""The two process models, a step at a time and in the labels."""

import numpy as np
import pytest

import tegva
from tegva.jit.lanes import WIDTH
from tegva.plant.agreement import compare_models, model_agreement
from tegva.plant.seam import PROCESS
from tegva.recipe import load_recipe
from tests.simulating import prepare, recording


def assert_agree(agreement):
    print(agreement)
    assert agreement["rates"] < 1e-9
    assert agreement["readings"] < 1e-9
    assert agreement["trips_agree"]


def test_one_step_agrees_under_every_disturbance(kernel):
    assert_agree(model_agreement(kernel))


def states_on_the_way_to_a_trip(engine, seed):
    """Of an incident that nobody answers: every 100th step, and each of the last 40."""
    episode = recording(engine, seed).episode
    rehearsal = episode.copy()
    rehearsal.run_to(episode.scenario.end_step)
    last = rehearsal.step
    states = []
    for step in [*range(episode.scenario.onset_step, last - 40, 100), *range(last - 39, last + 1)]:
        episode.run_to(step - 1)
        guesses = episode.state.lane["plant"]["process"]["temperatures"].copy()
        episode.run_to(step)
        states.append(episode.state.lane["plant"]["process"].copy())
        states[-1]["temperatures"] = guesses
    return states, rehearsal.trip_code


def test_one_step_agrees_in_real_incidents_up_to_the_trip(kernel):
    engine = prepare(load_recipe("stress"))
    runs = [states_on_the_way_to_a_trip(engine, seed) for seed in range(500000, 500040)]
    assert len({trip_code for _, trip_code in runs} - {0}) >= 3
    lanes = np.concatenate([state.view(np.float64) for states, _ in runs for state in states])
    states = np.repeat(lanes, WIDTH).view(PROCESS)
    assert_agree(compare_models(states, kernel))


@pytest.mark.parametrize("episodes", [3, pytest.param(20, marks=pytest.mark.long)])
def test_both_models_give_the_same_labels(episodes, kernel_path, tmp_path):
    labels = []
    for name, options in {"built-in": {}, "kernel": {"kernel": kernel_path}}.items():
        tegva.build(tmp_path / name, "stress", episodes=episodes, workers=1, progress=False, **options)
        tegva.export(tmp_path / name, tmp_path / f"{name}-npz", "npz")
        files = sorted((tmp_path / f"{name}-npz").glob("*.npz"))
        labels.append(np.concatenate([np.load(file)["y_J_belief"] for file in files]))
    differences = np.abs(labels[0] - labels[1])
    print(f"{len(differences)} labels, {np.mean(differences <= 1e-6):.2%} within 1e-6, largest {differences.max():.1e}")
    assert np.mean(differences <= 1e-6) >= 0.99
    assert differences.max() > 0  # the kernel really ran
