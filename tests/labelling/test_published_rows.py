"""`numerics = "published"` against recorded output of the published generator, and in everything that replays it."""

import json
from pathlib import Path

import numpy as np
import pytest

import tegva
from tegva.cli import main
from tegva.dataset.evidence import evidence_row
from tegva.dataset.labels import label_arrays, rollout_cost
from tegva.dataset.replicates import decision_rows
from tegva.environment.flat import FlatIncidentResponseEnv
from tegva.recipe import load_recipe
from tegva.simulation.live import replay_episode
from tegva.simulation.settings import Settings
from tegva.vocabulary import ACTION_NAMES, TRIP_REASONS
from tests.simulating import simulate

SETS = ("stress", "natural")
SOME = json.loads((Path(__file__).parents[1] / "fixtures" / "published_episodes.json").read_text())
WHOLE = Path(__file__).parents[3] / "shared" / "reference"
PUBLISHED = {"numerics": "published"}
TOLERANCE = 1e-6


def step_at(time):
    return None if time is None else round(time / 1.8)


def assert_same_decision(tables, ours, theirs):
    step = ours["step"]
    candidates, worlds, chosen = (
        tables[name][tables[name]["step"] == step] for name in ("candidates", "worlds", "submissions")
    )
    assert (step, ours["wakeup"], ours["explored"]) == (step_at(theirs["time"]), theirs["wakeup"], theirs["explored"])
    assert [ACTION_NAMES[action] for action in candidates["action"]] == theirs["candidates"]
    assert [ACTION_NAMES[action] for action in chosen["action"]] == [each["action"] for each in theirs["chosen"]]
    assert list(chosen["propensity"]) == pytest.approx([each["propensity"] for each in theirs["chosen"]])
    assert tables["wakeups"]["idle_propensity"][ours["wakeup"]] == pytest.approx(theirs["idle_propensity"])
    assert evidence_row(tables["items"], step)["present"].sum() == theirs["valid_evidence_items"]
    assert worlds["weight"][0] == pytest.approx(theirs["posterior"], abs=1e-9)
    twin = worlds[["excluded", "reached"]][1].item() if len(worlds) > 1 else (None, None)
    assert twin == (theirs["twin_excluded"], theirs["twin_reached"])


def our_rollout(tables, step, theirs):
    key = (step, theirs["world"] == "twin", ACTION_NAMES.index(theirs["action"]), theirs["replicate"])
    return tables["rollouts"][tables["rollouts"][["step", "world", "action", "replicate"]].tolist().index(key)]


def rollout_error(tables, recipe, step, theirs):
    """Infinite unless the trip, the first action's fate and the fault's are the same."""
    ours = our_rollout(tables, step, theirs)
    same = [
        (step + ours["steps"] if ours["trip_code"] else None) == step_at(theirs["trip_time"]),
        TRIP_REASONS[ours["trip_code"]] == theirs["trip_reason"],
        (ours["first_rejected"] >= 0) == (theirs["first_status"] == "rejected"),
        (ours["first_completed"] - ours["first_started"] if ours["first_completed"] >= 0 else None)
        == step_at(theirs["first_duration"]),
        *(theirs[name] in (None, ours[name][-1]) for name in ("resolved", "mitigated")),
    ]
    return abs(rollout_cost(ours, recipe.costs) - theirs["J"]) if all(same) else np.inf


def compare(name, recorded, kernel):
    """Asserts that the decisions are the same. Gives the rollouts' errors, and whether all else is the same."""
    recipe = load_recipe(name, PUBLISHED)
    tables = simulate(recipe, [recorded["seed"]], kernel)
    assert [(step, ACTION_NAMES[action]) for step, action in tables["submissions"][["step", "action"]].tolist()] == [
        (step_at(each["time"]), each["action"]) for each in recorded["submissions"]
    ]
    episode, errors = tables["episodes"][0], []
    trips = [(episode["last_step"] if episode["trip_code"] else None) == step_at(recorded["trip_time"])]
    whole = replay_episode(Settings(recipe, kernel), recorded["seed"]).hidden.cost
    trips.append(abs(whole - recorded["episode_cost"]) < TOLERANCE)
    horizons = label_arrays(tables, recipe)["y_horizon"][:, 0]
    for row, (ours, theirs) in enumerate(zip(tables["decisions"], recorded["decisions"], strict=True)):
        assert_same_decision(tables, ours, theirs)
        deadline = ours["step"] + ours["deadline_steps"] if ours["deadline_steps"] >= 0 else None
        trips.append(deadline == step_at(theirs["deadline_time"]))
        horizon = horizons[decision_rows(tables["decisions"], tables["candidates"]) == row][0]
        for rollout in theirs["rollouts"]:
            assert horizon == pytest.approx(rollout["horizon_time"] - theirs["time"], abs=1e-7)
            errors.append(rollout_error(tables, recipe, ours["step"], rollout))
    return np.array(errors), all(trips)


def is_chaotic(name, seed):
    """Whether a change in the last bit of the noise grows to a tenth of a degree in the reactor."""
    recipes = (load_recipe(name, PUBLISHED | {"plant.noise_scale": scale}) for scale in (1, 1 + 2**-52))
    runs = (replay_episode(Settings(recipe), seed, keep_trajectory=True) for recipe in recipes)
    one, other = (run.hidden.trajectory()["field"][:, 8] for run in runs)
    return np.abs(one[: len(other)] - other[: len(one)]).max() > 0.1


@pytest.mark.parametrize(
    ("name", "recorded"), [pytest.param(name, each, id=str(each["seed"])) for name in SETS for each in SOME[name]]
)
def test_some_episodes_are_the_published_ones(name, recorded, request):
    kernel = request.getfixturevalue("kernel") if name == "natural" else None
    errors, same_otherwise = compare(name, recorded, kernel)
    assert errors.max() < TOLERANCE and same_otherwise


@pytest.mark.long
@pytest.mark.skipif(not WHOLE.is_dir(), reason="needs the recorded output of the published generator")
@pytest.mark.parametrize("model", ["built-in", "kernel"])
def test_every_recorded_episode_is_the_published_one_unless_it_is_chaotic(model, kernel):
    settled, exceptions = [], {}
    for name in SETS:
        for recorded in json.loads((WHOLE / f"{name}.json").read_text())["episodes"]:
            errors, same_otherwise = compare(name, recorded, kernel if model == "kernel" else None)
            if errors.max() < TOLERANCE and same_otherwise:
                settled += list(errors)
            else:
                assert is_chaotic(name, recorded["seed"]), recorded["seed"]
                exceptions[recorded["seed"]] = errors
    print(f"{len(settled)} rollouts within {max(settled):.0e}; in chaotic episodes: {exceptions}")
    assert list(exceptions) == [500010, 1009]  # a reactor too hot for the integrator, and a sticking valve
    assert not is_chaotic("stress", 500007)


@pytest.mark.long
@pytest.mark.skipif(not WHOLE.is_dir(), reason="needs the recorded output of the published generator")
@pytest.mark.parametrize(("name", "seed"), [("stress", 500010), ("natural", 1009)])
def test_rounding_alone_spans_the_recorded_costs_of_a_chaotic_episode(name, seed):
    """Chaos would hide a wrong rule, unless the recorded costs had to lie among those that it gives."""
    [recorded] = (each for each in json.loads((WHOLE / f"{name}.json").read_text())["episodes"] if each["seed"] == seed)
    rollouts = [(step_at(each["time"]), rollout) for each in recorded["decisions"] for rollout in each["rollouts"]]
    errors = []
    for last_bits in range(9):
        recipe = load_recipe(name, PUBLISHED | {"plant.noise_scale": 1 + last_bits * 2**-52})
        tables = simulate(recipe, [seed])
        errors.append([rollout_cost(our_rollout(tables, *each), recipe.costs) - each[1]["J"] for each in rollouts])
    lowest, highest = np.min(errors, axis=0), np.max(errors, axis=0)
    print(f"{seed}: from {lowest.min():+.1e} to {highest.max():+.1e}")
    assert lowest.max() < -TOLERANCE and highest.min() > TOLERANCE


@pytest.fixture(scope="module")
def build(shared_build):
    """Its decisions lie where a wake-up can end a rollout a step early."""
    return shared_build(
        "published-build", "stress", overrides=PUBLISHED | {"replicates": 1}, first_seed=500020, episodes=1
    )


def test_a_build_checks_explains_and_replays(build):
    report = tegva.check(build)
    assert report.ok, [result for result in report.results if result.failed]
    assert tegva.explain(build, seed=500020)["notices"] == []
    assert tegva.replay(build, 500020).trip is None  # it raises if the episode ends otherwise than it was stored


def test_plain_rollouts_stop_where_a_builds_do(build):
    data = tegva.open(build, hidden=True, test_labels=True)
    stored, lengths = np.concatenate([split.records("rollouts") for split in data.values()]), set()
    for step in np.unique(stored["step"]).tolist():
        hidden = replay_episode(Settings(data.recipe), 500020, step).hidden
        row = stored[stored["step"] == step][-1]
        plain = hidden.rollout(int(row["action"]), 0, int(row["world"]))
        assert (plain.steps, plain.cost) == (
            row["steps"],
            pytest.approx(rollout_cost(row, data.recipe.costs), abs=1e-9),
        )
        lengths.add(plain.steps)
    assert {6000, 6001} <= lengths


def test_the_environment_plays_the_published_episode():
    env, recorded = (
        FlatIncidentResponseEnv("stress", PUBLISHED, observation="evidence"),
        SOME["stress"][0]["decisions"][0],
    )
    observation, _ = env.reset(seed=500007)
    while observation["decision_time"][0] < recorded["time"] - 1:
        observation, *_ = env.step([])
    assert observation["decision_time"][0] == pytest.approx(recorded["time"])
    assert observation["present"].sum() == recorded["valid_evidence_items"]


def test_seeds_far_from_the_published_ones_get_a_warning(tmp_path, capsys):
    with pytest.warns(UserWarning, match="short period"):
        tegva.Simulation("natural", PUBLISHED, seed=2**62)
    short = PUBLISHED | {"incidents.duration": 60}
    for first_seed, warned in ((1999, False), (70_000, True)):
        options = f"--set numerics=published --set incidents.duration=60 --first-seed {first_seed} --episodes 2"
        main(["build", str(tmp_path / "dry"), *options.split(), "--dry-run"])
        assert ("short period" in capsys.readouterr().out) == warned
        tegva.build(tmp_path / str(first_seed), overrides=short, first_seed=first_seed, episodes=2, workers=1)
        assert ("short period" in capsys.readouterr().err) == warned
