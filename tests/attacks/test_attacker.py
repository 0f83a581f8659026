"""What an attacker does, through the public `Simulation`."""

import pickle

import numpy as np
import pytest

import tegva
from tegva.errors import InputError
from tegva.recipe import load_recipe
from tegva.vocabulary import GROUP_CHANNELS, MEASUREMENTS, PUBLISHED, VALVES
from tegva.world.incidents.scenario import look_alikes, priors, sample_scenario

QUICK = {
    f"tools.{tool}.median": 60 for tool in ("repair_link", "replace_io_module", "recalibrate_sensor", "secure_link")
}
CALM = {"incidents.onset": [60, 60], "incidents.backup_missing": 0, "plant.noise_scale": 1, **QUICK}
NEVER_RETURNS = {"attacks.returns_after": 1e12}
COVERS = [
    ("sensor:recycle", "repair_link(sensor:recycle)", "sensor:recycle"),
    ("source:recycle", "replace_io_module(source:recycle)", "sensor:recycle"),
    ("actuator:recycle", "repair_link(actuator:recycle)", "actuator:recycle"),
    ("recycle_flow:frozen", "recalibrate_sensor(recycle_flow)", "sensor:recycle"),
    ("recycle_flow:bias=0.9", "recalibrate_sensor(recycle_flow)", "sensor:recycle"),
    ("recycle_flow:drift=1", "recalibrate_sensor(recycle_flow)", "sensor:recycle"),
]


def start(incident, overrides=None):
    overrides = CALM | {"link_reports.when_up": 0.5} | (overrides or {})  # so there is always something to cite
    return tegva.Simulation("attack", overrides, seed=1, incident=incident, background=(), keep_trajectory=True)


def play(run, moves, until):
    for time, action in moves:
        run.advance(time)
        assert run.submit(action) == 1
    run.advance(until)
    return run.hidden.trajectory()


def first_difference(one, other, name="delivered"):
    shared = min(len(one), len(other))
    steps = np.flatnonzero((one[name][:shared] != other[name][:shared]).any(axis=1))
    return int(steps[0]) if len(steps) else None


@pytest.mark.parametrize(("cover", "repair", "link"), COVERS)
def test_an_attack_is_its_cover_until_a_return_or_a_securing(cover, repair, link):
    repaired, secured = [(3900, repair)], [(3900, f"secure_link({link})")]
    fault = play(start(cover), repaired, 6000)
    assert first_difference(fault, play(start(f"{cover}:attack", NEVER_RETURNS), repaired, 6000)) is None

    returning = start(f"{cover}:attack", {"attacks.returns_after": 200})
    differs = first_difference(fault, play(returning, repaired, 6000))
    (step,) = returning.hidden.incident.return_steps
    assert step % 20 == 0
    assert step < differs <= step + 3

    ended = start(f"{cover}:attack", {"attacks.returns_after": 36})
    untouched = play(start(cover), secured, 6000)
    assert first_difference(untouched, play(start(cover), [], 6000)) is None
    differs = first_difference(untouched, play(ended, secured, 6000))
    assert ended.hidden.incident.secured_step < differs <= ended.hidden.incident.secured_step + 3
    assert ended.hidden.incident.return_steps == ()


@pytest.mark.parametrize("numerics", ["stable", "published"])
def test_securing_the_feeds_gives_the_a_feed_back(numerics):
    secured, overrides = [(3900, "secure_link(actuator:feeds)")], {"numerics": numerics}
    runs = [
        tegva.Simulation("attack", CALM | overrides, seed=1000, incident=name, background=(), keep_trajectory=True)
        for name in ("IDV6", "IDV6:attack")
    ]
    fault, attack = (play(run, secured, 5000) for run in runs)
    assert first_difference(fault, attack, "field") == runs[1].hidden.incident.secured_step + 1
    assert abs(fault["field"][-1, 0]) < 0.01 < 0.2 < attack["field"][-1, 0]


def test_a_drift_that_comes_back_starts_from_zero():
    run = start("recycle_flow:drift=1:attack", {"attacks.returns_after": 200})
    rows, channel = play(run, [(3900, "recalibrate_sensor(recycle_flow)")], 6000), MEASUREMENTS.index("recycle_flow")
    error, incident = rows["delivered"][1:, channel] - rows["field"][:-1, channel], run.hidden.incident
    first, again = incident.onset_step, incident.return_steps[0] + 1
    np.testing.assert_allclose(error[again - 1 : again + 50], error[first - 1 : first + 50], atol=1e-12)
    assert error[again - 1] == 0 < error[again]


def test_a_return_on_backup_takes_the_backup_until_the_link_is_repaired():
    run, group = start("sensor:recycle:attack", {"attacks.returns_after": 360}), list(GROUP_CHANNELS[4])
    rows = play(run, [(3900, "switch_to_backup(sensor:recycle)"), (7200, "repair_link(sensor:recycle)")], 12000)
    moves = (np.diff(rows["delivered"][:, group], axis=0) != 0).all(axis=1)
    first, second = run.hidden.incident.return_steps
    assert moves[first - 1]
    assert not moves[first : 7200 * 10 // 18].any()
    assert moves[second - 1]
    assert not moves[second:].any()


@pytest.mark.parametrize(("incident", "wrong"), [("source:recycle", True), ("source:recycle:attack", False)])
def test_a_field_check_cannot_be_forged(incident, wrong):
    run = start(incident, {"tools.verify_sensor.median": 30})
    play(run, [(3900, "verify_sensor(source:recycle)")], 4300)
    (check,) = (item for item in run.view().evidence if item.kind == "field_check")
    assert any(value for name, value in check.values.items() if name.endswith("published_minus_field")) == wrong
    left = {(world.cause, world.cover) for world in run.hidden.worlds if not world.excluded}
    assert (left == {("io_module_fault", "io_module_fault")}) == wrong
    assert len(left) == (1 if wrong else 3)


@pytest.mark.parametrize(("forgery", "healthy", "cause"), [(1, 0, "link_fault"), (0, 1, "link_attack")])
def test_traces_and_diagnoses_show_the_cover_or_the_truth(forgery, healthy, cause):
    sure = {"results.trace_accuracy": 1, "results.operator_accuracy": 1, "tools.escalate.median": 30}
    run = start("sensor:recycle:attack", sure | {"attacks.forgery": forgery})
    play(run, [(3900, "trace_link(sensor:recycle)"), (3910, "escalate(incident:1)")], 4400)
    items = {
        item.kind: (item.values, bool(forged))
        for item, forged in zip(run.view().evidence, run.hidden.forged(), strict=True)
    }
    assert (items["trace_link"][0]["healthy"], items["operator_report"][0]["cause"]) == (healthy, cause)
    assert {kind for kind, (_, forged) in items.items() if forged} - {"link_health"} == (
        {"trace_link", "operator_report"} if forgery else set()
    )


def test_a_replay_loops_the_end_of_the_warm_up_and_a_backup_bypasses_it():
    run, group = start("sensor:recycle:replay", {"attacks.replay_seconds": 180}), list(GROUP_CHANNELS[4])
    rows, onset = play(run, [(4500, "switch_to_backup(sensor:recycle)")], 9000), run.hidden.incident.onset_step
    looped = np.tile(rows["delivered"][1901:2001, group], (4, 1))
    np.testing.assert_array_equal(rows["delivered"][onset : onset + 400, group], looped)
    np.testing.assert_array_equal(rows["delivered"][3000:, group], rows["field"][3000 - 21 : -21, group])
    assert [world.cause for world in run.hidden.worlds] == ["link_attack"]


@pytest.mark.parametrize(
    "attack", ["sensor:analyzers:replay", "reactor_level:forced=50", "purge_valve:forced=open", "IDV6:attack"]
)
def test_rollouts_in_lanes_cost_what_the_episode_would(attack):
    run = start(attack, {"replicates": 1, "horizon": 1800})
    run.advance(4000)
    run = pickle.loads(pickle.dumps(run))
    actions = ["monitor(300)", f"secure_link({run.hidden.incident.attacked_link})"]
    labels = run.hidden.label(actions)
    assert labels["y_J"].tolist() == pytest.approx([run.hidden.rollout(action, 0).cost for action in actions], abs=1e-9)
    assert labels["y_p_resolved"][1] == 1


def test_simulate_labels_each_row_with_what_is_active():
    run = tegva.simulate(["XMV6:forced=100", "IDV4"], onset=90, end=270, duration=900, noise=0)
    table = run.table().to_pydict()
    attacked = np.array(["purge_valve to 100 %" in (words or "") for words in table["active"]])
    moved = np.diff(run.valves[:, VALVES.index("purge_valve")], prepend=0)
    steps = np.flatnonzero(attacked)
    assert len(steps) == 100
    assert moved[steps[0]] > 10 > abs(moved[steps[0] - 1])
    assert moved[steps[-1] + 1] < -10 < -abs(moved[steps[-1]])
    assert ["IDV4" in (words or "") for words in table["active"]] == (np.arange(len(moved)) >= steps[0]).tolist()


@pytest.mark.parametrize(
    ("faults", "options", "advice"),
    [
        ("actuator:feeds:replay", {}, "one of sensor:feeds"),
        ("IDV1:attack", {}, "or IDV6"),
        ("purge_valve:forced=120", {}, "from 0 to 100"),
        ("reactor_level:forced", {}, "a number in %"),
        ("reactor_levl:forced=3", {}, "Did you mean reactor_level"),
        ("sensor:feeds:replay,source:reactor", {}, "Keep one"),
        ("sensor:feeds", {"end": 900}, "Only an attack"),
        ("sensor:feeds:replay", {"end": 600}, "must follow its onset"),
    ],
)
def test_a_bad_attack_is_refused_with_advice(faults, options, advice):
    with pytest.raises(InputError, match=advice):
        tegva.simulate(faults, **options)


def test_the_sampler_draws_attacks_as_the_priors_say_and_leaves_the_faults_alone():
    attack, stress = load_recipe("attack"), load_recipe("stress")
    assert (stress.vocabulary, len(attack.vocabulary.actions)) == (PUBLISHED, 131)
    assert load_recipe(attack, {"attacks.share": 0}).vocabulary == PUBLISHED
    surprises = []
    for seed in range(1000):
        scenario = sample_scenario(attack, seed)
        assert scenario.under(scenario.cover) == sample_scenario(stress, seed)
        worlds = [scenario, *look_alikes(attack, scenario)]
        assert len(worlds) == (1 if scenario.link < 0 else 4 if 0 <= scenario.target < 6 or scenario.cover == 2 else 2)
        believed = sum(prior for prior, world in zip(priors(attack, worlds), worlds, strict=True) if world.attack)
        surprises.append(bool(scenario.attack) - believed)
    assert abs(np.mean(surprises)) < 3 * np.std(surprises) / np.sqrt(len(surprises))
