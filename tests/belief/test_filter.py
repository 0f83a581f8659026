"""The belief against the sampler, the exact posterior and the hidden truth."""

import pickle
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import tegva
from tegva.errors import InputError
from tegva.inference.algebra import eliminate, product
from tegva.inference.hypotheses import priors_of
from tegva.recipe import load_recipe
from tegva.simulation.planner import planner
from tegva.vocabulary import TARGETS, Cause
from tegva.world.incidents.scenario import sample_scenario

STRIPPER_LINK = TARGETS.index("sensor:stripper")


def played(run, after_onset):
    """Play `frugal` up to the first wake-up that is this many seconds after the onset."""
    while run.advance() and run.time < run.hidden.incident.onset + after_onset:
        run.submit(run.view().playbook("frugal"))
    return run


def test_the_priors_are_the_samplers():
    kinds = dict.fromkeys(["none", "link_fault", "io_module_fault", "sensor_fault", "disturbance", "replay"], 1)
    kinds |= {"forced_reading": 1, "forced_valve": 1}
    recipe = load_recipe("attack", {"incidents.kind": kinds, "incidents.background": {"IDV1": 1}})

    def key(each):
        return each.cause, each.cover, each.target, each.sensor_fault, each.disturbances, each.forced_valve

    draws, expected = 3000, Counter()
    for hypothesis, chance in priors_of(recipe, "IDV1").items():
        expected[key(hypothesis.scenario)] += chance * draws
    found = Counter(key(sample_scenario(recipe, seed)) for seed in range(draws))
    assert found.keys() <= expected.keys()
    assert expected.total() == pytest.approx(draws)
    assert all(abs(found[each] - count) < 4 * count**0.5 + 1 for each, count in expected.items())


def test_elimination_is_conditioning():
    spread = np.random.default_rng(0).standard_normal((40, 9))
    covariance = product(spread, spread)
    assert covariance == pytest.approx(spread.T @ spread)
    found = covariance.copy()
    eliminate(found, 4)
    assert found[:4] == pytest.approx(np.linalg.cholesky(covariance).T[:4])
    assert found[4:, 4:] == pytest.approx(np.linalg.inv(np.linalg.inv(covariance)[4:, 4:]))


@pytest.mark.parametrize("cause", [Cause.LINK_FAULT, Cause.LINK_ATTACK])
def test_a_held_group_gets_the_exact_posterior(settings, seed_of, cause):
    run = played(tegva.Simulation(settings, seed=seed_of(cause=cause, target=STRIPPER_LINK)), 120)
    gaps, weights = [], []
    while not run.over:
        view, worlds = run.view(), run.hidden.worlds
        chances = view.belief().probabilities
        gaps.append(max(abs(chances[each.cause, each.incident.target] - each.weight) for each in worlds))
        weights.append(worlds[0].weight)
        run.submit([*view.playbook("vigilant"), *["escalate(incident:1)"] * (len(gaps) == 2)])
        run.advance()
    assert min(weights) < 0.6 < 0.9 < max(weights)
    assert np.mean(gaps) < 0.01


def test_a_drifting_sensor_is_found_by_the_other_channels(settings, seed_of):
    seed = seed_of(cause=Cause.SENSOR_FAULT)
    truth, run = sample_scenario(settings.recipe, seed), tegva.Simulation(settings, seed=seed)
    run.advance(until=truth.onset - 10)
    assert run.view().belief().probabilities["none", None] > 0.9
    run.advance(until=truth.onset + 600)
    view = run.view()
    assert not [item for item in view.history if item.kind == "alert"]
    assert (
        sum(view.belief().probabilities[cause, "reactor_temperature"] for cause in ("sensor_fault", "link_attack"))
        > 0.999
    )
    found = view.belief().incidents[0]
    assert (found.how, found.still_open) == ("drift", 1)
    assert found.size == pytest.approx(truth.magnitude, abs=0.005)
    assert found.onset == pytest.approx(truth.onset, abs=40)
    assert "sensor_fault reactor_temperature drift" in str(view.belief())


def test_an_outage_of_the_analysers_is_not_taken_for_a_fault(small):
    outages = {"summaries.outage_probability": 0.01, "summaries.outage_windows": 12}
    healthy = {"incidents.link": {"actuator:feeds": 1}, "incidents.kind": {"none": 1, "link_fault": 1}}
    world = {key: small[key] for key in ("incidents.background", "incidents.duration")} | healthy | outages
    run, chances = tegva.Simulation("operations", world, seed=1, incident="none"), []
    while run.advance():
        chances.append(run.view().belief().probabilities["none", None])
    analyses = [int(item.event_start) // 360 for item in run.view().history if item.subject == "source:analyzers"]
    assert max(np.diff(analyses)) > 1
    assert min(chances) > 0.05


def test_the_belief_recovers_from_an_onset_that_the_recipe_rules_out(settings, seed_of):
    seed, late = seed_of(cause=Cause.IO_MODULE_FAULT), load_recipe(settings.recipe, {"incidents.onset": [3000, 3000]})
    view = played(tegva.Simulation(replace(settings, recipe=late), seed=seed), 900).view()
    view._common = tegva.Simulation(settings).view()._common
    assert view.belief().probabilities["none", None] < 1e-6
    assert view.belief().incidents[0].target in ("source:stripper", "sensor:stripper")


@pytest.mark.parametrize("onset", [500, 34])  # The second is the last step of a window.
def test_a_module_that_freezes_at_the_last_onset_is_no_surprise(small, seed_of, onset):
    run = tegva.Simulation(
        "operations", small | {"incidents.onset": [onset, onset]}, seed=seed_of(cause=Cause.IO_MODULE_FAULT)
    )
    run.advance(until=run.hidden.incident.onset + 200)
    belief = run.view().belief()
    assert belief.fits
    assert belief.probabilities["io_module_fault", "source:stripper"] > 0.5


def test_a_forced_reading_is_dated_to_its_step(small):
    world = {key: small[key] for key in ("incidents.background", "incidents.sensors")}
    run = tegva.Simulation(
        "operations", world | {"incidents.kind": {"forced_reading": 1}, "incidents.onset": [504, 504]}
    )
    run.advance(until=run.hidden.incident.onset + 80)
    assert run.view().belief().incidents[0].onset == pytest.approx(run.hidden.incident.onset)


def test_the_belief_says_when_nothing_fits(settings):
    run = played(tegva.Simulation(settings, seed=0, incident="IDV7"), 200)
    belief = run.view().belief()
    assert not belief.fits
    assert "None of these predicts" in str(belief)
    assert sum(belief.probabilities.values()) == pytest.approx(1)


def test_the_belief_table_is_obeyed_and_the_true_values_are_out_of_reach(small, seed_of):
    world = small | {"attacks.share": 0.987654321, "belief.attacks.share": 0, "noise_seed": 123456789}
    world |= {"incidents.kind": {"io_module_fault": 1, "link_fault": 1e-9, "sensor_fault": 1e-9}}
    view = played(tegva.Simulation("operations", world, seed=3), 400).view()
    assert view.belief().probabilities["io_module_fault", "source:stripper"] > 0.9999
    assert view.belief().probabilities["link_attack", "source:stripper"] == 0
    assert "secure_link(sensor:stripper)" in view.belief().sample(0).action_names
    assert not any(pickle.dumps(secret)[-6:-1] in pickle.dumps(view) for secret in (0.987654321, 123456789))


ANSWER = """
import pickle, sys
from tegva.simulation.planner import planner
view = pickle.load(sys.stdin.buffer)
costs = view.belief().costs(["nothing", "set_production(0.9)"], 4).by_replicate.tolist()
pickle.dump((view.belief().probabilities, costs, planner(view)), sys.stdout.buffer)
"""


def answer(view):
    costs = view.belief().costs(["nothing", "set_production(0.9)"], 4).by_replicate.tolist()
    return view.belief().probabilities, costs, planner(view)


def test_a_view_gives_the_same_answers_in_another_process_and_in_a_twin(settings, seed_of):
    run = tegva.Simulation(settings, seed=seed_of(cause=Cause.LINK_FAULT, target=STRIPPER_LINK))
    earlier = []
    while run.advance() and not run.view().playbook("frugal"):
        earlier.append((run.view(), run.view().belief().probabilities))
    twin = run.hidden.sample(0, world=1)
    elsewhere = subprocess.run(
        [sys.executable, "-c", ANSWER], input=pickle.dumps(run.view()), stdout=subprocess.PIPE, check=True
    )
    assert twin.hidden.incident.cause == "io_module_fault"
    twin._position.progress.estimate = None
    assert answer(run.view()) == pickle.loads(elsewhere.stdout) == answer(twin.view())
    view, chances = earlier[1]
    view._belief = None  # The filter has gone past this view.
    assert view.belief().probabilities == chances


def test_a_belief_goes_on_from_the_one_before(settings, monkeypatch):
    from tegva.inference import filtering

    run = tegva.Simulation(settings, seed=0)
    run.advance(until=7200)
    run.view().belief()
    take_windows, taken = filtering.take_windows, []
    monkeypatch.setattr(filtering, "take_windows", lambda *given: taken.append(len(given[1])) or take_windows(*given))
    run.advance(until=7560)
    run.view().belief()
    assert 10 <= sum(taken) <= 15


@pytest.mark.parametrize(
    ("change", "remedy"), [({"numerics": "published"}, "numerics = stable"), ({"plant.noise_scale": 0}, "noise_scale")]
)
def test_a_world_without_a_belief_says_why(change, remedy):
    with pytest.raises(InputError, match=remedy):
        load_recipe("stress", change | {"labels.observer": True})


def test_a_view_of_such_a_world_says_so_too():
    with pytest.raises(InputError, match="noise_scale above 0"):
        tegva.Simulation("stress", {"plant.noise_scale": 0}).view().belief()
