"""`costs.open_fault` and healthy episodes, from a live episode to a stored build."""

import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import tegva
from tegva.benchmark.decisions import Decisions
from tegva.dataset.split_rule import SPLITS
from tegva.recipe import load_recipe, recipe_options
from tegva.report.explain.text import story_text
from tegva.vocabulary import Cause, Kind
from tegva.world.defender.items import kinds_of
from tegva.world.incidents.scenario import look_alikes, sample_scenario

SHORT = {"incidents.onset": [600, 900], "incidents.duration": 7200, "attacks.share": 0.3}
SMALL = SHORT | {"replicates": 2, "horizon": 3600, "labels.precision": "none"}


def cost_of_idling(weight, **options):
    run = tegva.Simulation(load_recipe("operations", SHORT | {"costs.open_fault": weight}), seed=3, **options)
    costs = []
    while run.advance():
        costs.append(run.hidden.cost)
    return np.array([*costs, run.hidden.cost]), run.trip


@pytest.mark.parametrize(
    ("incident", "charged"),
    [
        ("actuator:recycle", True),
        ("source:analyzers", True),
        ("stripper_level:bias=0.02", True),
        ("IDV6:attack", True),
        ("sensor:recycle:replay", True),
        ("IDV6", False),
        ("none", False),
    ],
)
def test_a_fault_is_charged_once_at_the_end(incident, charged):
    (free, _), (priced, trip) = (cost_of_idling(weight, incident=incident, background="none") for weight in (0, 7))
    assert trip is None
    assert priced - free == pytest.approx([0] * (len(free) - 1) + [7 * charged])


def test_a_trip_is_not_charged_for_its_fault_too():
    (free, _), (priced, trip) = (cost_of_idling(w, incident="reactor_cooling_water_valve:forced=shut") for w in (0, 7))
    assert trip and priced[-1] == free[-1]


def test_a_link_on_its_backup_is_still_broken(stage):
    episode = stage("sensor:recycle")
    episode.run_to(2600)
    episode.do("switch_to_backup(sensor:recycle)")
    episode.run_to(14000)
    assert episode.defender["backup_links"] and episode.survey()["leaves_fault_open"]


def test_a_rollout_is_charged_at_its_horizon_but_not_for_a_fault_that_is_still_ahead():
    recipe = load_recipe("operations", {"incidents.onset": [4000, 4000], "horizon": 1800, "labels.precision": "none"})
    runs = [
        tegva.Simulation(load_recipe(recipe, {"costs.open_fault": weight}), seed=3, incident="stripper_level:bias=0.02")
        for weight in (0, 7)
    ]
    for time, charge in ((4000, 0), (7000, 7)):
        for run in runs:
            while run.advance() and run.view().time < time:
                pass
        labels = [run.hidden.label(["monitor(300)"])["y_J"][0] for run in runs]
        rollouts = [run.hidden.rollout("monitor(300)", 0).cost for run in runs]
        assert [labels[1] - labels[0], rollouts[1] - rollouts[0]] == pytest.approx([charge] * 2)


def test_both_environments_charge_it_in_the_last_reward():
    options = {"recipe": "operations", "overrides": SHORT | {"incidents.kind": {"sensor_fault": 1}, "attacks.share": 0}}
    options["overrides"] |= {"incidents.sensors": ["feed_D_flow"], "incidents.sensor_fault": {"bias": 1}}
    single = gymnasium.make("tegva/IncidentResponse-v1", **options)
    vector = gymnasium.make_vec("tegva/IncidentResponse-v1", 1, **options)
    single.reset(seed=1), vector.reset(seed=1)
    rewards, ended = [], False
    while not ended:
        _, reward, _, ended, _ = single.step(vector.NOTHING)
        assert vector.step([vector.NOTHING])[1][0] == reward
        rewards.append(reward)
    assert rewards[-1] == pytest.approx(-10, abs=0.5) and min(rewards[:-1]) > -1


def test_a_healthy_episode_has_the_times_of_any_other_and_no_twin():
    operations = load_recipe("operations", {"attacks.share": 0.5})
    faulty = load_recipe(operations, {"incidents.kind.none": 0})
    healthy = [each for seed in range(500) if (each := sample_scenario(operations, seed)).cause == Cause.NONE]
    assert 70 < len(healthy) < 130
    for scenario in healthy:
        other = sample_scenario(faulty, scenario.seed)
        assert (scenario.onset, scenario.end_step) == (other.onset, other.end_step)
        assert not look_alikes(operations, scenario) and not scenario.attack


def test_a_right_operator_says_that_nothing_is_wrong():
    changes = {"incidents.kind": {"none": 1}, "incidents.background": {"IDV1": 1}, "results.operator_accuracy": 1}
    run = tegva.Simulation(load_recipe("operations", SHORT | changes), seed=1)
    said = []
    run.advance(until=3600 + 900)
    while run.advance() and not said:
        run.submit([] if run.view().at_work else ["escalate(incident:1)"])
        items = run.view().valid_items
        said += items["finding"][kinds_of(items) == Kind.OPERATOR_REPORT].tolist()
    assert set(said) == {Cause.NONE}


@pytest.fixture(scope="module")
def builds(shared_build):
    return [
        tegva.open(
            shared_build(
                f"open-fault-{weight}", "operations", episodes=13, overrides=SMALL | {"costs.open_fault": weight}
            ),
            test_labels=True,
        )
        for weight in (0, 10)
    ]


def belief_costs(data):
    return np.concatenate([data[split].array("y_J_belief") for split in SPLITS])


def test_relabelling_gives_what_a_build_with_the_weight_has(builds):
    free, priced = builds
    assert free.manifest.content_hash != priced.manifest.content_hash
    assert (belief_costs(priced) - belief_costs(free)).max() == pytest.approx(10)
    assert np.array_equal(belief_costs(free.relabel(costs={"open_fault": 10})), belief_costs(priced))


def test_a_build_from_before_the_weight_can_be_relabelled_with_it(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[1] / "fixtures" / "format-1.zip").extractall(tmp_path)
    data = tegva.open(tmp_path, hidden=True, test_labels=True)
    for split in SPLITS:
        rollouts = data[split].records("rollouts")
        own = rollouts[rollouts["world"] == 0].reshape(-1, data.recipe.replicates)
        left_open = ((own["trip_code"] == 0) & ~own["resolved"][..., -1]).mean(axis=1)
        added = data.relabel(costs={"open_fault": 10})[split].array("y_J") - data[split].array("y_J")
        assert added == pytest.approx(10 * left_open)


def test_a_stored_decision_has_the_free_crews_of_its_live_view(builds):
    data, seen = builds[1], []
    for decision in data["train"]:
        view = tegva.Simulation.from_build(data, decision.seed, decision.step).view()
        assert (
            view.free_crews
            == decision.view().free_crews
            == view.observation[view.observation_names.index("free_crews")]
        )
        seen.append(view.free_crews)
        if len(set(seen)) == 2:
            break
    batch = next(iter(data["train"].batches(len(seen))))
    assert set(seen) == {0, 1}
    assert Decisions.from_batch(batch, data.scaler, data.vocabulary).free_crews.tolist() == seen


def test_a_healthy_episodes_decision_is_explained(builds):
    data = builds[1].reopen(hidden=True)
    episodes = np.concatenate([data[split].records("episodes") for split in SPLITS])
    story = tegva.explain(data, int(episodes["seed"][episodes["cause"] == Cause.NONE][0]))
    assert {"nothing", "follow_up"} < {each["action"] for each in story["candidates"]}
    assert "nothing goes wrong" in story_text(story)


def test_the_options_of_operations_with_attacks_leave_out_the_usual_tools():
    recipe = load_recipe("operations", {"attacks.share": 0.3, "tools.secure_link.units": 5})
    changes = ["--set", "attacks.share=0.3", "--set", "tools.secure_link.units=5"]
    assert recipe_options(recipe) == ["--recipe", "operations", *changes]
    # The usual tools must not count against `operations` when the nearest recipe is chosen.
    quick = load_recipe(recipe, {"labels.precision": "none", "behaviour": "frugal", "replicates": 1})
    assert recipe_options(quick)[:2] == ["--recipe", "operations"]
