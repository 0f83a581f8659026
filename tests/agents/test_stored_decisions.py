"""Policies of a view, scored by `evaluate` on stored decisions."""

import asyncio
import gc

import pytest

import tegva
from tegva.benchmark.sample import Sample
from tegva.benchmark.scoring.user_policies import choices_of_policies
from tegva.dataset.reading.decision import Candidate
from tegva.errors import InputError
from tegva.recipe import Recipe


@pytest.fixture(scope="module")
def sample(stress_build):
    return Sample(tegva.open(stress_build, where="seed=500001,500006"), "val")


@pytest.fixture(scope="module")
def operations(shared_build):
    quick = {"replicates": 2, "labels.precision": "none", "horizon": 1800, "plant.mode": ["base", "mode1"]}
    return tegva.open(shared_build("small-operations", "operations", episodes=3, overrides=quick), test_labels=True)


def choices(sample, policy, concurrency=None):
    """Return the chance of each candidate that the policy may take, for each decision, and its unusable answers."""
    share, unusable = choices_of_policies({"mine": policy}, sample, concurrency, print)["mine"]
    taken = [{} for _ in range(len(sample))]
    for row in share.nonzero()[0]:
        taken[sample.menus.decision[row]][sample.data.vocabulary.candidate_names[sample.action[row]]] = share[row]
    return taken, unusable


def decisions_of(data):
    return [decision for name in ("train", "val", "test") for decision in data[name]]


def test_a_stored_decision_has_the_live_briefing_and_text(operations):
    decisions = decisions_of(operations)[::2]
    for decision in decisions:
        live = tegva.Simulation.from_build(operations, decision.seed, decision.step).view()
        assert (decision.briefing(), decision.text()) == (live.briefing(), live.text())
    assert len({each.briefing() for each in decisions}) == 2
    assert {"Free crews: 0" in each.text() for each in decisions} == {True, False}
    assert {"- set_production(0.9)" in each.text() for each in decisions} == {True, False}


def test_the_briefing_follows_a_relabelling_into_an_export(stress_build, tmp_path):
    data = tegva.open(stress_build, where="seed<500005", scaled=False).relabel(costs={"trip": 7})
    tegva.export(data, tmp_path / "set", format="hdf5")
    assert "- A trip: 7." in data.val[0].briefing() == tegva.open(tmp_path / "set").val[0].briefing()


def test_a_stored_view_reaches_no_label_and_no_recipe(sample):
    reached, unvisited = {}, [sample.data.val[0].view()]
    while unvisited:
        if id(held := unvisited.pop()) not in reached and not isinstance(held, type):
            reached[id(held)] = held
            unvisited += gc.get_referents(held)
    assert len(reached) > 100
    assert not [
        each for each in reached.values() if isinstance(each, Candidate | Recipe | tegva.Split) or each == 500001
    ]


def test_plain_async_and_batched_policies_choose_alike(sample):
    in_flight = []

    def plain(view):
        return {view.candidates[0]: 0.75, (view.candidates[1], "monitor(900)"): 0.25}

    async def waiting(view):
        in_flight.append(in_flight[-1] + 1 if in_flight else 1)
        await asyncio.sleep(0.05 * (len(in_flight) % 3))
        in_flight.append(in_flight[-1] - 1)
        return plain(view)

    def batched(views):
        return list(map(plain, views))

    batched.policy_batched = True
    expected = [{each.candidates[0].action: 0.75, each.candidates[1].action: 0.25} for each in sample.data.val]
    assert choices(sample, plain) == choices(sample, waiting, 3) == choices(sample, batched, 5) == (expected, [])
    assert max(in_flight) <= 3


@pytest.mark.parametrize(
    ("answer", "problem"),
    [("nothing", None), ("reboot", "no action"), ("trace_link(actuator:recycle)", "no candidate")],
)
def test_what_cannot_be_scored_counts_as_waiting(sample, answer, problem):
    taken, unusable = choices(sample, lambda view: answer)
    assert taken == [{"monitor(300)": 1}] * len(sample)
    assert [problem in each["problem"] for each in unusable] == ([True] * len(sample) if problem else [])


def test_follow_up_is_taken_by_name_by_its_tool_or_by_its_move(operations):
    sample, moves = Sample(operations, "all"), []

    def its_move(view):
        (tool,) = (each["function"] for each in view.tools() if each["function"]["name"] == "follow_up")
        assert all(action in tool["description"] for action in view.follow_up_move)
        moves.append(view.follow_up_move)
        return view.follow_up_move

    for policy in (lambda view: "follow_up", lambda view: view.read_calls([{"name": "follow_up"}]), its_move):
        assert choices(sample, policy) == ([{"follow_up": 1}] * len(sample), [])
    assert any(moves)
    taken, _ = choices(sample, lambda view: "nothing")
    assert all(each == {"nothing": 1} for each, move in zip(taken, moves, strict=True) if move)


def test_a_failure_says_where_and_why(sample, stress_build):
    with pytest.raises(AttributeError, match="has no playbook") as caught:
        choices(sample, lambda view: view.playbook("frugal"))
    assert "of seed 500001" in caught.value.__notes__[0]
    with pytest.raises(InputError, match="--concurrency sets how a --policy"):
        tegva.benchmark.evaluate(stress_build, concurrency=4)
