"""Batched rollouts against their plain version, and the paper's invariants."""

import numba
import numpy as np
import pytest

from tegva.labelling import branching
from tegva.labelling.worlds import citation_in_twin, inherit_memory
from tegva.recipe import load_recipe
from tegva.vocabulary import ACTION_NAMES, ACTIONS, Kind, Status, Tool
from tegva.vocabulary.clock import steps_covering
from tegva.world.defender.items import kinds_of
from tegva.world.defender.memory import forget_expired
from tegva.world.desk.tape import ALL_TOOLS
from tegva.world.episode import Proposal
from tegva.world.stepping import AtWakeup
from tests.simulating import prepare, recording, simulate

SEEDS = range(500000, 500006)
QUANTITIES = ("near_limit_steps", "lost_production_hours", "backup_steps", "resource_units")


@pytest.fixture(scope="module")
def tables():
    return simulate(load_recipe("stress"), SEEDS)


def assert_same(tables, others):
    assert [name for name in tables if tables[name].tobytes() != others[name].tobytes()] == []


def plain_rollout(world, point, action, replicate, citation):
    """One lane, one step at a time, with the evidence log on and no running ahead."""
    world, policy = world.copy(), int(world.engine.rules["follow_up"][0])
    before, first = world.describe(), int(world.desk["submissions"])
    point.futures.give(point.futures.replicate(replicate), world)
    world.submit(Proposal(action, citation))
    silent_until = point.step + steps_covering(ACTIONS[action].argument) * (ACTIONS[action].tool == Tool.MONITOR)
    while not world.over and world.step < point.end_step:
        stop = silent_until if world.step < silent_until else point.end_step
        if (
            (world.run_to(stop, AtWakeup.STOP) or world.step == silent_until)
            and world.step >= silent_until
            and not world.over
        ):
            forget_expired_now(world)
            for proposal in world.plan(policy):
                world.submit(proposal)
    after, items = world.describe(), world.items
    receipts = items[(items["submission"] == first) & (kinds_of(items) == Kind.RECEIPT)]
    steps = dict(zip(receipts["finding"].tolist(), (receipts["issued_step"] - point.step).tolist(), strict=True))
    fate = [steps.get(status, -1) for status in (Status.REJECTED, Status.RUNNING, Status.SUCCEEDED)]
    flags = [world.desk["tally"][name] for name in ("resolved", "mitigated")]
    return [
        world.step - point.step,
        world.trip_code,
        *fate,
        *flags,
        *(after[name] - before[name] for name in QUANTITIES),
    ]


@numba.njit
def _forget(desks):
    forget_expired(desks[0].defender.memory, desks[0].defender.now)


def forget_expired_now(world):
    """A monitor's extra wake-up is not one of the episode's own."""
    _forget(world.state.desk)


def stored(row):
    outcome = [row[name] for name in ("steps", "trip_code", "first_rejected", "first_started", "first_completed")]
    return outcome + [row[name][-1] for name in ("resolved", "mitigated", *QUANTITIES)]


@pytest.mark.parametrize(
    ("overrides", "seeds", "each"),
    [
        ({}, range(500000, 500006), 3),
        ({"labels.redraw_running": True}, range(500006, 500010), 3),
        ({"follow_up": "informed", "labels.sampling": "independent"}, range(500010, 500014), 3),
        pytest.param({}, range(500014, 500074), 6, marks=pytest.mark.long),
    ],
)
def test_batched_rollouts_equal_plain_ones(overrides, seeds, each):
    engine = prepare(load_recipe("stress", overrides))
    draws, trips = np.random.default_rng(0), 0
    for seed in seeds:
        run = recording(engine, seed)
        for point in run.pauses():
            worlds, citations = [run.episode], [point.snapshots[0].citation]
            for twin in run.position.worlds.caught_up()[1:]:
                worlds.append(twin.copy())
                inherit_memory(worlds[1].defender, run.episode, worlds[1])
                citations.append(citation_in_twin(worlds[1], citations[0], point.candidates))
            rows = branching.Brancher(engine).roll_out([point])
            for row in draws.choice(rows, each):
                world, action = row["world"], int(row["action"])
                plain = plain_rollout(worlds[world], point, action, int(row["replicate"]), citations[world])
                assert stored(row) == pytest.approx(plain, abs=1e-9), (seed, point.step, world, ACTION_NAMES[action])
                trips += row["trip_code"] > 0
    assert trips


def test_sharing_lanes_changes_nothing(tables):
    assert_same(tables, simulate(load_recipe("stress"), SEEDS, share_lanes=False))


def test_an_episode_does_not_depend_on_those_before_it(tables):
    alone = simulate(load_recipe("stress"), SEEDS[3:4])
    assert_same(alone, {name: table[table["seed"] == SEEDS[3]] for name, table in tables.items()})


def test_a_batch_that_runs_out_of_draws_runs_again(tables, monkeypatch):
    monkeypatch.setattr(branching, "TOOL_STARTS", 1)
    assert_same(tables, simulate(load_recipe("stress"), SEEDS))


def test_drawing_only_the_repeated_tools_changes_nothing(monkeypatch):
    engine = prepare(load_recipe("stress"))
    points = [recording(engine, seed).play().points for seed in SEEDS[:3]]
    monkeypatch.setattr(branching, "_repeated_tools", {engine: ALL_TOOLS})
    in_full = [branching.Brancher(engine).roll_out(each).tobytes() for each in points]
    branching._repeated_tools.clear()
    assert [branching.Brancher(engine).roll_out(each).tobytes() for each in points] == in_full
    assert 0 < branching._repeated_tools[engine] < ALL_TOOLS


def test_candidates_that_do_the_same_things_cost_the_same_in_every_replicate(tables):
    rollouts, compared = tables["rollouts"], 0
    queries = rollouts[
        np.isin(rollouts["action"], [a for a, each in enumerate(ACTIONS) if each.tool == Tool.QUERY_HISTORIAN])
    ]
    by_tape = {}
    for row in queries:  # the follow-up ignores their results, so queries of any two groups are alike
        first = by_tape.setdefault(tuple(row[name] for name in ("seed", "step", "world", "replicate")), row)
        compared += first["action"] != row["action"]
        assert stored(first) == stored(row)
    assert compared > 10
    assert len({row["lost_production_hours"][-1] for row in by_tape.values()}) > len(by_tape) / 2


def test_more_replicates_and_a_longer_horizon_extend_the_default_rollouts(tables):
    longer = simulate(load_recipe("stress", {"replicates": 64, "horizon": 21600}), SEEDS[1:2])["rollouts"]
    default = tables["rollouts"][tables["rollouts"]["seed"] == SEEDS[1]]
    assert len(longer) == 16 * len(default)
    assert longer["steps"].max() > 11000
    for name in (*QUANTITIES, "resolved", "mitigated"):
        np.testing.assert_array_equal(longer[longer["replicate"] < 4][name][:, :6], default[name])


def test_the_deadline_is_when_an_unanswered_plant_trips():
    engine, checked = prepare(load_recipe("stress")), 0
    for seed in range(500000, 500012):
        run = recording(engine, seed)
        point = next(run.pauses())
        if run.submissions:
            continue
        (deadline,) = branching.Brancher(engine).deadlines([point])
        run.episode.run_to(point.step + 6000)
        assert deadline == (run.episode.step - point.step if run.episode.trip_code else -1)
        checked += deadline > 0
    assert checked >= 3


def test_the_noise_seed_changes_the_noise_and_not_the_incidents(tables):
    other = simulate(load_recipe("stress", {"noise_seed": 1}), SEEDS[:2])["episodes"]
    np.testing.assert_array_equal(other["onset"], tables["episodes"]["onset"][:2])
    assert (other["lost_production_hours"] != tables["episodes"]["lost_production_hours"][:2]).all()
