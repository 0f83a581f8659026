"""What `play` does with a user's policy."""

import functools

import numpy as np
import pytest

import tegva
from tegva.benchmark import play
from tegva.errors import InputError
from tegva.playing.tables import results_text
from tegva.recipe import load_recipe
from tegva.simulation.live import replay_episode
from tegva.simulation.settings import Settings, behaviour_code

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
    assert [row["unusable answers"] > 0 for row in results.table().records()][-3:] == [True, True, False]
    with pytest.raises(InputError, match=f"chatty at step {first['step']} of seed 501000"):
        play("stress", policies=policies, strict=True, **QUICK)


def test_policies_are_paired_with_doing_nothing_if_that_plays():
    results = play("stress", **QUICK | {"rules": ["do_nothing"]})
    costs = {name: np.mean(each) for name, each in results["episode_costs"].items()}
    difference = results["difference"]["act_first"]["do_nothing"]["cost"]["mean"]
    assert difference == pytest.approx(costs["act_first"] - costs["do_nothing"])
    assert "Each minus do_nothing" in results_text(results)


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
    built = replay_episode(Settings(recipe, behaviour=behaviour_code(recipe)), 500002)
    results = play("stress", rules=[], policies={"listed": names["listed"]}, first_seed=500002, episodes=1)
    assert results["episode_costs"]["listed"] == [pytest.approx(built.hidden.cost)]
    assert results["tool_use"]["listed"]["escalate"] == 1


class Tiring:
    """It stops acting after some calls, so it plays the later episodes wrongly unless it is reset."""

    calls = 0

    def reset(self):
        self.calls = 0

    def __call__(self, view):
        self.calls += 1
        return "query_historian(source:feeds)" if self.calls < 4 else "nothing"


def test_the_object_behind_a_method_a_partial_or_a_decorator_is_reset():
    method = Tiring().__call__
    policies = {
        "method": Tiring().__call__,
        "partial": functools.partial(Tiring()),
        "bound": functools.partial(Tiring.__call__, Tiring()),
        "argument": functools.partial(lambda view, agent: agent(view), agent=Tiring()),
        "decorated": functools.wraps(method)(lambda view: method(view)),
    }
    uses = play("stress", policies=policies, **QUICK)["tool_use"]
    assert [uses[name]["query_historian"] for name in policies] == [3] * 5


def test_a_playbook_remembers_its_escalation_however_the_move_was_spelt():
    def by_name(view):
        return [view.action_names[action] for action in view.playbook("act_first")]

    def edited(view):
        plan = view.playbook("act_first")
        return [*plan, "query_historian(source:feeds)"] if plan else plan

    results = play("stress", rules=[], policies={"by_name": by_name, "edited": edited}, first_seed=8000001, episodes=1)
    assert results["episode_costs"]["by_name"] == results["episode_costs"]["act_first"]
    assert results["tool_use"]["edited"]["escalate"] == results["tool_use"]["act_first"]["escalate"] == 1
    run = tegva.Simulation("stress", seed=8000001)
    while run.advance():
        run.submit(by_name(run.view()))
    assert [run.hidden.cost] == results["episode_costs"]["act_first"]
