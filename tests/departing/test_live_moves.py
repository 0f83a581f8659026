"""The candidates `nothing` and `follow_up` as moves of a live episode, and as one decision for a rule."""

import numpy as np
import pytest

import tegva
from tegva.benchmark import Decisions, play
from tegva.dataset.action_features import action_features
from tegva.dataset.fields import EVIDENCE_ARRAYS
from tegva.environment.flat import FlatIncidentResponseEnv
from tegva.errors import InputError
from tegva.vocabulary.candidates import FOLLOW_UP, NOTHING
from tests.departing.conftest import CHEAP

BROKEN_LINK = {"incident": "sensor:reactor", "seed": 7000002}


@pytest.fixture
def run():
    """An episode at the first wake-up at which `frugal` would answer its broken link."""
    run = tegva.Simulation("operations", CHEAP, **BROKEN_LINK)
    while run.advance() and not (run.view().playbook("frugal") and run.time > run.hidden.incident.onset):
        pass
    return run


def test_every_labelled_candidate_can_be_named_and_submitted(run):
    codes, move = run.hidden.label()["cand_action"], run.view().playbook("frugal")
    assert [run.candidate_names[code] for code in codes] == [*run.view().candidates, "nothing", "follow_up"]
    for given, expected in [("follow_up", move), (codes[-1], move), (codes[-2], ()), ([FOLLOW_UP, 0], (*move, 0))]:
        other = run.copy()
        other.submit(given)
        assert tuple(each.action for each in other.submissions) == expected


@pytest.mark.parametrize("move", ["follow_up", FOLLOW_UP, NOTHING])
def test_a_recipe_that_does_not_offer_them_refuses_them(move):
    with pytest.raises(InputError, match="action"):
        tegva.Simulation("stress").submit(move)


def test_a_policy_or_an_environment_that_always_answers_follow_up_plays_as_frugal():
    results = play("operations", policies={"mine": lambda view: "follow_up"}, episodes=1, first_seed=7000002)
    costs = results["episode_costs"]
    assert costs["mine"] == costs["frugal"] != costs["act_first"]
    env, rewards, ended = FlatIncidentResponseEnv("operations"), 0.0, ()
    env.reset(seed=7000002)
    while not any(ended):
        _, reward, *ended, _ = env.step("follow_up")
        rewards += reward
    assert [-rewards] == pytest.approx(costs["frugal"])


def test_a_silenced_follow_up_has_an_empty_move(run):
    run.submit("monitor(900)")
    label = run.hidden.label(["follow_up"])["y_J"][0]
    assert np.mean([run.hidden.rollout("follow_up", each).cost for each in range(2)]) == pytest.approx(label)
    assert run.submit("follow_up") == 0


def test_a_twin_has_the_follow_ups_notes(run):
    run._position.episode.defender["notes"][1] = 7
    assert run.hidden.sample(0, world=1)._position.episode.defender["notes"][1] == 7


def test_a_single_decision_has_the_stored_features(data):
    moves = data.train.records("decisions")["follow_up_move"]
    row = int((moves >= 0).sum(axis=1).argmax())
    one = data.train.arrays(rows=slice(row, row + 1))
    evidence = {name: one[name][0] for name in EVIDENCE_ARRAYS}
    given = one["decision_time"][0], evidence, one["cand_action"], action_features(data.recipe)
    single = Decisions.single(*given, vocabulary=data.vocabulary, follow_up_move=moves[row][moves[row] >= 0])
    np.testing.assert_equal(single.cand_features, one["cand_features"])
    with pytest.raises(InputError, match="follow_up_move"):
        Decisions.single(*given, vocabulary=data.vocabulary)
