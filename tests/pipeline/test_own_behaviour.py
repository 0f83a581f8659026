"""Builds whose episodes a user's function plays, and their export as whole episodes."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

import tegva
from tegva.cli import main
from tegva.errors import InputError, TegvaError
from tegva.recipe import load_recipe, recipe_text
from tegva.simulation.view_policies import chances_of
from tegva.vocabulary import ACTION_NAMES, PUBLISHED
from tests.pipeline.helpers import assert_same_build, build
from tests.simulating import simulate

SMALL = {"episodes": 6, "replicates": 1, "horizon": 1800, "decisions.per_episode": 2, "incidents.duration": 3600}
POLICIES = """
import itertools, random

def mimic(view):
    return view.playbook("investigate_first")

def hesitant(view):
    view.notes["calls"] = view.notes.get("calls", 0) + 1
    plan = view.playbook("act_first")
    return {plan: 0.6, "nothing": 0.3, "trace_link(sensor:feeds)": 0.1} if plan and view.notes["calls"] > 1 else plan

def dice(view):
    return random.choice(["nothing", "query_historian(source:feeds)"])

CALLS = itertools.count()

def forgetful(view):
    return "query_historian(source:feeds)" if next(CALLS) == 3 else "nothing"

def silent(view):
    pass
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("policies") / "mine.py"
    path.write_text(POLICIES)
    return path


@pytest.fixture(scope="module")
def logged(file):
    build(file.parent / "out", "stress", overrides=SMALL | {"behaviour": f"{file}:hesitant"})
    return file.parent / "out"


def frame(path, table):
    return pd.concat([split.table(table).to_pandas() for split in tegva.open(path, hidden=True).values()])


def test_a_function_that_follows_a_playbook_gives_its_build(file, tmp_path):
    quiet = SMALL | {"episodes": 3, "decisions.exploration": 0}
    for name, behaviour in (("own", f"{file}:mimic"), ("built-in", "investigate_first")):
        build(tmp_path / name, "stress", overrides=quiet | {"behaviour": behaviour})
    for table in ("wakeups", "submissions", "decisions", "worlds"):
        pd.testing.assert_frame_equal(frame(tmp_path / "own", table), frame(tmp_path / "built-in", table))
    assert set(frame(tmp_path / "own", "episodes")["mode"]) == {"own"}


def test_the_drawn_move_is_stored_with_its_chance(logged):
    wakeups, submissions = frame(logged, "wakeups"), frame(logged, "submissions")
    rows = submissions.merge(wakeups[["seed", "wakeup", "labelled"]])
    assert {0.6} <= set(rows["propensity"][~rows["labelled"]].round(9)) <= {0.1, 0.6}
    assert set(wakeups["idle_propensity"][~wakeups["labelled"]].round(9)) == {0.3, 1.0}


def test_it_is_checked_and_explained_from_its_log_and_its_file_runs_only_if_named(logged, file):
    from_log, from_file = (tegva.check(logged, sample=3, behaviour=each) for each in (None, file))
    assert from_log.ok and from_file.ok
    notes = [
        next(each.note for each in report.results if each.name == "reproduction") for report in (from_log, from_file)
    ]
    assert "--behaviour" in notes[0] and not notes[1]
    assert tegva.explain(logged)["candidates"]
    with pytest.raises(InputError, match="hash differs"):
        tegva.check(logged, behaviour=__file__)


@pytest.mark.long
def test_it_goes_to_workers_and_a_finished_build_refuses_a_changed_file(logged, file, tmp_path):
    build(tmp_path / "out", "stress", overrides=SMALL | {"behaviour": f"{file}:hesitant"}, workers=2)
    assert_same_build(tmp_path / "out", logged)
    (changed := tmp_path / "mine.py").write_text(POLICIES + "# changed")
    with pytest.raises(InputError, match="restore the behaviour file"):
        build(tmp_path / "out", overrides={"behaviour": f"{changed}:hesitant"})


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("forgetful", "does not repeat itself"),
        pytest.param("dice", "does not repeat itself", marks=pytest.mark.long),
        pytest.param("silent", 'return "nothing"', marks=pytest.mark.long),
        pytest.param("absent", "has no function absent", marks=pytest.mark.long),
    ],
)
def test_a_faulty_function_is_caught(file, tmp_path, function, message, capsys):
    with pytest.raises(TegvaError) as caught:
        build(tmp_path, "stress", overrides=SMALL | {"episodes": 1, "behaviour": f"{file}:{function}"})
    assert message in str(caught.value) + capsys.readouterr().err


WEIGHTED = """
import json, pathlib
FILE = pathlib.Path(__file__).with_name("weights.json")
LOADED = json.loads(FILE.read_text())

def holding(view):
    return view.playbook(LOADED)

def reading(view):
    return view.playbook(json.loads(FILE.read_text()))
"""


@pytest.mark.parametrize("function", ["holding", pytest.param("reading", marks=pytest.mark.long)])
def test_a_build_does_not_grow_under_other_weights(tmp_path, function, capsys):
    (tmp_path / "mine.py").write_text(WEIGHTED)
    (weights := tmp_path / "weights.json").write_text('"frugal"')
    out = tmp_path / "out"
    build(out, "stress", overrides=SMALL | {"episodes": 1, "behaviour": f"{tmp_path / 'mine.py'}:{function}"})
    plan = (out / "plan.json").read_bytes()
    weights.write_text('"act_first"')
    for episodes in (1, 2):
        with pytest.raises(InputError, match="no longer gives what"):
            build(out, episodes=episodes)
    assert (out / "plan.json").read_bytes() == plan
    weights.write_text('"frugal"')
    assert tegva.build(out, episodes=2, workers=1).episodes_simulated == 1
    assert ("Reproducing" in capsys.readouterr().err) == (function == "reading")


def test_playbooks_mix_by_weight(tmp_path):
    recipe = load_recipe("stress", SMALL | {"behaviour.frugal": 1, "behaviour.Act First": 0, "incidents.duration": 60})
    assert recipe.behaviour == {"act_first": 0, "investigate_first": 1, "frugal": 1}
    (tmp_path / "mix.toml").write_text(recipe_text(recipe))
    assert load_recipe(tmp_path / "mix.toml") == recipe
    modes = simulate(recipe, recipe.seeds)["episodes"]["mode"]
    assert {tegva.vocabulary.BEHAVIOURS[mode] for mode in modes} == {"investigate_first", "frugal"}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Nothing", {(): 1}),
        (np.array([3, 4]), {(3, 4): 1}),
        ({3: 0.25, ACTION_NAMES[3]: 0.25, (3, 4): 0.5, 5: 0}, {(3,): 0.5, (3, 4): 0.5}),
        (np.eye(110, dtype=np.float32)[[0, -1]].mean(axis=0), {(0,): 0.5, (): 0.5}),
    ],
)
def test_answers(answer, expected):
    assert chances_of(answer, PUBLISHED.actions) == expected


@pytest.mark.parametrize("answer", [{3: 0.5}, {3: -1, 4: 2}, {3: float("nan")}, [0.5, 0.5], 3.0, True, "trace"])
def test_unusable_answers(answer):
    with pytest.raises(InputError):
        chances_of(answer, PUBLISHED.actions)


def test_minari_reads_every_wakeup_and_the_environment_repeats_them(logged, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    main(["export", str(logged), str(tmp_path), "--format", "minari", "--set", "costs.effort=1"])
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    stored, wakeups, submissions = (
        frame(logged, name).set_index("seed") for name in ("episodes", "wakeups", "submissions")
    )
    seen = []
    for split in ("train", "val", "test"):
        data = minari.load_dataset(f"tegva/{split}-v0")
        env = data.recover_environment()
        assert (env.observation_space, data.action_space) == (data.observation_space, gymnasium.spaces.Discrete(110))
        for episode, about in zip(data, data.storage.get_episode_metadata(range(len(data))), strict=True):
            seen.append(seed := about["seed"])
            row, steps = stored.loc[seed], episode.infos["step"][:-1]
            hours = 0.0005 * (5 * row["near_limit_steps"] + 0.5 * row["backup_steps"])
            cost = (
                100 * (row["trip_reason"] != "none") + hours + 10 * row["lost_production_hours"] + row["resource_units"]
            )
            assert (row["split"], episode.rewards.sum()) == (split, pytest.approx(-cost))
            assert np.unique(steps).tolist() == wakeups.loc[[seed], "step"].tolist()
            assert (episode.terminations[-1], episode.truncations[-1]).count(True) == 1
            assert episode.infos["action_mask"][np.arange(len(steps)), episode.actions].all()

            own = submissions[submissions.index == seed]
            idle = wakeups.loc[[seed]].query("wakeup not in @own.wakeup")["idle_propensity"]
            whole = idle.prod() * own.groupby("wakeup")["propensity"].first().prod()
            assert episode.infos["propensity"].prod() == pytest.approx(whole)

            observation, _ = env.reset(seed=seed)
            for step in np.unique(steps):
                np.testing.assert_array_equal(observation, episode.observations[:-1][steps == step][0])
                observation, *_ = env.step(episode.actions[steps == step])
    assert sorted(seen) == sorted(stored.index)
