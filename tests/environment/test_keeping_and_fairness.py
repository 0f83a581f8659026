"""What `play` does with a user's policy."""

import copy
import functools
import json
import pickle
import runpy

import numpy as np
import pytest

import tegva
from tegva.benchmark import play
from tegva.cli import main
from tegva.environment.keeping import version_of
from tegva.environment.seat import FAIR
from tegva.environment.tables import results_text
from tegva.errors import InputError
from tegva.recipe import load_recipe
from tegva.simulation.settings import Settings

SHORT = {"incidents.onset": [300, 600], "incidents.duration": 900}
QUICK = {"rules": [], "episodes": 2, "overrides": SHORT}


def test_an_unusable_answer_is_doing_nothing_and_is_reported():
    answers = {"chatty": "I would trace it", "masked": "restore_primary(sensor:feeds)", "idle": "nothing"}
    policies = {name: lambda view, answer=answer: answer for name, answer in answers.items()}
    results = play("stress", policies=policies, **QUICK)
    assert results["episode_costs"]["chatty"] == results["episode_costs"]["masked"] == results["episode_costs"]["idle"]
    assert {(each["policy"], each["seed"]) for each in results["unusable"]} == {
        (name, seed) for name in ("chatty", "masked") for seed in (501000, 501001)
    }
    first = results["unusable"][0]
    assert f"Seed 501000, step {first['step']}: There is no action 'I would trace it'" in results_text(results)
    with pytest.raises(InputError, match=f"chatty at step {first['step']} of seed 501000"):
        play("stress", policies=policies, strict=True, **QUICK)


def test_policies_are_paired_with_doing_nothing_if_that_plays():
    results = play("stress", **QUICK | {"rules": ["do_nothing"]})
    costs = {name: np.mean(each) for name, each in results["episode_costs"].items()}
    difference = results["difference"]["act_first"]["do_nothing"]["cost"]["mean"]
    assert difference == pytest.approx(costs["act_first"] - costs["do_nothing"])
    assert "Each minus do_nothing" in results_text(results)


def test_only_a_policy_that_asks_for_hidden_state_is_marked():
    def fair(observation, env):
        return env.unwrapped.playbook() if env.action_masks().any() and not hasattr(env, "cause") else "nothing"

    policies = {"fair": fair, "peeks": lambda _, env: env.unwrapped.snapshot() and "nothing"}
    policies["seeded"] = lambda _, env: env.np_random_seed and "nothing"
    results = play("stress", policies=policies, **QUICK)
    assert results["reads_hidden"] == ["seer", "peeks", "seeded"]
    assert "peeks *" in results_text(results) and "fair *" not in results_text(results)


def test_nothing_that_is_fair_leads_to_hidden_state():
    generators, first_draws, seats = [], [], []

    def curious(observation, env):
        assert not any(hasattr(getattr(env, name), "__self__") for name in FAIR)
        if env.np_random not in generators:
            generators.append(env.np_random)
            first_draws.append(env.np_random.random())
        return "nothing"

    def hoarder(observation, env):
        seats.append(env)
        if env is not seats[0]:
            seats[0].snapshot()
        return "nothing"

    results = play("stress", policies={"curious": curious, "again": curious, "hoarder": hoarder}, **QUICK)
    assert results["reads_hidden"] == ["seer", "hoarder"]
    assert first_draws[:2] == first_draws[2:] and first_draws[0] != first_draws[1]
    assert not any("50100" in repr(each.bit_generator.seed_seq) for each in generators)


def test_kept_episodes_survive_a_crash_and_are_not_played_again(tmp_path):
    calls = []

    class Costly:
        def reset(self):
            calls.append(None)

        def __call__(self, view):
            if len(calls) == 2:
                raise TimeoutError
            return {view.playbook(): 0.5, "query_historian(source:feeds)": 0.5}

    with pytest.raises(TimeoutError, match="seed 501001"):
        play("stress", policies={"a/b": Costly()}, keep=tmp_path, **QUICK)
    resumed = play("stress", policies={"a/b": Costly()}, keep=tmp_path, **QUICK)
    assert len(calls) == 3
    assert resumed == play("stress", policies={"a/b": Costly()}, **QUICK)
    with pytest.raises(InputError, match=r"costs\.trip: 100 -> 5"):
        play("stress", keep=tmp_path, **QUICK | {"overrides": SHORT | {"costs.trip": 5}})


def test_a_changed_file_is_refused_with_a_way_on(tmp_path, capsys):
    file = tmp_path / "mine.py"
    options = "--rule seer --episodes 1 --set incidents.duration=60 --json"
    command = f"play stress {options} --keep {tmp_path}/kept --policy {file}:f"
    file.write_text("def f(view):\n    return 'nothing'\n")
    main(command.split())
    first = json.loads(capsys.readouterr().out)
    file.write_text("def f(view):\n    raise ValueError\n")
    with pytest.raises(SystemExit):
        main(command.split())
    assert "f has changed" in capsys.readouterr().err
    next(tmp_path.glob("kept/f-*/version.txt")).unlink()
    main(command.split())
    assert json.loads(capsys.readouterr().out) == first


@pytest.mark.parametrize(("recipe", "rival"), [("stress", "investigate_first"), ("attack", "vigilant")])
@pytest.mark.parametrize("episodes", [8, pytest.param(200, marks=pytest.mark.long)])
def test_frugal_beats_its_rival_without_escalations(recipe, rival, episodes):
    results = play(recipe, rules=[rival], episodes=episodes, overrides={"tools.escalate.units": 0})
    costs = {name: np.mean(each) for name, each in results["episode_costs"].items()}
    uses = results["tool_use"]
    assert uses["frugal"]["escalate"] == uses["seer"]["trace_link"] == 0 < uses["frugal"]["trace_link"]
    if episodes > 8:
        assert costs["frugal"] <= costs[rival]


def test_the_gap_is_that_from_frugal_to_seer():
    overrides = {
        "incidents.kind": {"io_module_fault": 1},
        "incidents.module": {"recycle": 1},
        "costs.lost_production": 0,
    }
    results = play("stress", rules=[], episodes=6, overrides=overrides | {"incidents.duration": 3600})
    costs = {name: np.mean(each) for name, each in results["episode_costs"].items()}
    for name, cost in costs.items():
        share = (costs["frugal"] - cost) / (costs["frugal"] - costs["seer"])
        assert results["gap_closed"][name]["mean"] == pytest.approx(share)


def test_a_function_costs_in_play_what_it_costs_in_a_build(tmp_path):
    source = "def listed(view):\n    return list(view.playbook('act_first')) or 'monitor(900)'\n"
    (tmp_path / "mine.py").write_text(source)
    exec(source, names := {})
    unlabelled = {"decisions.exploration": 0, "decisions.per_episode": 1, "replicates": 1, "horizon": 1800}
    recipe = load_recipe("stress", unlabelled | {"behaviour": f"{tmp_path.as_posix()}/mine.py:listed"})
    built = tegva.Simulation.as_built(Settings(recipe, behaviour_source=source), 500002)
    results = play("stress", rules=[], policies={"listed": names["listed"]}, first_seed=500002, episodes=1)
    assert results["episode_costs"]["listed"] == [pytest.approx(built.hidden.cost)]
    assert results["tool_use"]["listed"]["escalate"] == 1


def test_a_copy_of_the_environment_works_and_marks_the_policy():
    def planner(observation, env):
        for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
            twin.step("nothing")
        return "nothing"

    results = play("stress", policies={"planner": planner, "idle": lambda view: "nothing"}, **QUICK)
    assert results["reads_hidden"] == ["seer", "planner"]
    assert results["episode_costs"]["planner"] == results["episode_costs"]["idle"]


def retried(function):
    return lambda view: function(view)


@pytest.mark.parametrize("wrap", [retried, functools.cache, functools.partial])
def test_a_wrapped_policys_version_follows_its_own_file(tmp_path, wrap):
    versions = []
    for answer in (0, 11, 0):
        (tmp_path / "mine.py").write_text(f"def ask(view):\n    return {answer}\n")
        versions.append(version_of(wrap(runpy.run_path(str(tmp_path / "mine.py"))["ask"])))
    assert versions[0] == versions[2] != versions[1]


def test_a_models_finished_episodes_are_kept_when_it_fails_in_another(tmp_path, stress_build):
    def model(batch):
        if any(len(list(folder.iterdir())) > 1 for folder in tmp_path.glob("mine-*")):
            raise TimeoutError
        return batch["cand_action"]

    with pytest.raises(TimeoutError):
        play(stress_build, rules=[], models={"mine": model}, episodes=6, keep=tmp_path, overrides=SHORT)
    assert 0 < len(list(tmp_path.glob("mine-*/*.json"))) < 6
