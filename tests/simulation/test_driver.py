"""Episodes that share a vector get the bits that each gets alone, and the compiled short cuts equal the plain ways."""

from itertools import pairwise

import numpy as np
import pytest

from tegva import Simulation
from tegva.dataset.fields import SLOTS
from tegva.dataset.lookups import ACTION_TARGET, KIND_OF_SOURCE
from tegva.labelling.branching import Brancher
from tegva.recipe import load_recipe
from tegva.simulation.batch_inputs import batch_inputs
from tegva.simulation.driver import Driver
from tegva.simulation.recording.episode import record_together
from tegva.simulation.recording.tables import tables_of
from tegva.simulation.settings import Settings
from tegva.simulation.view import View
from tegva.vocabulary import (
    FIRST_MEASUREMENT,
    FIRST_MODULE,
    MEASUREMENTS,
    MODES,
    PLANT,
    PLAYBOOKS,
    RELEVANT_KINDS,
    TARGET_GROUP,
    TICKET,
    WAIT,
    Kind,
)
from tegva.vocabulary.clock import NEVER
from tegva.world.defender.items import keys_of
from tegva.world.running import run_stretches, stretches_of
from tegva.world.stepping import AtWakeup
from tests.simulating import prepare, recording

SHORT = {"incidents.duration": 5400, "horizon": 1800, "replicates": 1}
# Sticking valves, random walks, a lost feed and an attacker's own values each take another path through a step.
INCIDENTS = [
    *("sensor:reactor:replay", "reactor_level:forced=60", "IDV14", "IDV6", "IDV13", "actuator:reactor"),
    *("source:analyzers", "reactor_temperature:drift=0.05", "purge_valve:forced=0", "sensor:feeds:attack"),
]


def contents(episode):
    state = episode.state
    plant = state.lane["plant"]
    return [each.tobytes() for each in (episode.items, plant["process"]["states"], plant["field"], state.windows)]


@pytest.mark.parametrize("numerics", ["stable", "published"])
def test_episodes_at_unlike_steps_run_side_by_side_as_they_do_alone(numerics):
    settings = Settings.of(load_recipe("attack", SHORT | {"numerics": numerics}))
    runs = [Simulation(settings, seed=1000 + number, incident=name) for number, name in enumerate(INCIDENTS)]
    ours = [run._position.episode for run in runs]
    alone, draws = [episode.copy() for episode in ours], np.random.default_rng(0)
    while not all(episode.over for episode in ours):
        stretches = stretches_of(ours, NEVER)
        stretches["last_step"] = [each.step + draws.integers(400) for each in ours]
        run_stretches(ours[0].engine.rules, ours, stretches, AtWakeup.FOLLOW_UP)
    for episode in alone:
        episode.run_to(NEVER, AtWakeup.FOLLOW_UP)
    assert 0 < sum(episode.trip_code > 0 for episode in alone) < len(alone)
    for one, other in zip(ours, alone, strict=True):
        assert (one.step, one.describe().tobytes()) == (other.step, other.describe().tobytes())
        assert contents(one) == contents(other)


def test_a_builds_episodes_are_those_that_python_plays_one_by_one():
    engine = prepare(load_recipe("attack", SHORT | {"decisions.per_episode": 3}))
    seeds = list(engine.recipe.seeds[:9])
    recordings = record_together(engine, seeds)
    assert len({each.mode for each in recordings}) > 1
    for seed, played in zip(seeds, recordings, strict=True):
        ours, theirs = (tables_of([each], Brancher(engine))[0] for each in (played, recording(engine, seed).play()))
        assert {name: rows.tobytes() for name, rows in ours.items()} == {n: r.tobytes() for n, r in theirs.items()}


def test_points_that_share_a_deserted_run_have_the_deadlines_of_their_own():
    engine = prepare(load_recipe("stress", {"decisions.per_episode": 12, "decisions.before_onset": 2}))
    shared, deadlines = [], []
    for seed in engine.recipe.seeds[:5]:
        points, brancher = recording(engine, seed).play().points, Brancher(engine)
        deadlines += (found := brancher.deadlines(points).tolist())
        assert found == [brancher.deadlines([point])[0] for point in points]
        shared += [one.drifts_into(other) for one, other in pairwise(points)]
    assert set(shared) == {True, False} and min(deadlines) == -1 < max(deadlines)


def test_episodes_that_share_a_batch_have_the_deadlines_of_their_own():
    kinds = {"forced_reading": 2, "replay": 1, "disturbance": 1, "link_fault": 1}
    engine = prepare(load_recipe("attack", {"decisions.per_episode": 2, "incidents.kind": kinds}))
    points = [point for each in record_together(engine, engine.recipe.seeds[:16]) for point in each.points]
    alone = [Brancher(engine).deadlines([point])[0] for point in points]
    assert Brancher(engine).deadlines(points).tolist() == alone
    forged = {point.seed for point in points if point.injection["channels"][0]}
    assert len(forged) > 1 and min(alone) == -1 < max(alone)


@pytest.mark.parametrize("numerics", ["stable", "published"])
def test_long_runs_of_steps_give_what_single_steps_give_when_analysers_fail(numerics):
    analysers = {
        "incidents.kind": {"link_fault": 1, "io_module_fault": 1, "sensor_fault": 2},
        "incidents.link": {"sensor:analyzers": 1},
        "incidents.module": {"analyzers": 1},
        "incidents.sensors": [MEASUREMENTS[22], MEASUREMENTS[39]],
        "detectors.stale_windows_gas": 12,
    }
    engine = prepare(load_recipe("natural", analysers | {"incidents.duration": 3600, "numerics": numerics}))
    # An episode that keeps its trajectory takes one step at a time.
    long, single = (Driver.start(engine, engine.recipe.seeds[:9], keep_trajectory=keeps) for keeps in (False, True))
    for driver in (long, single):
        driver.play_out()
    for ours, theirs in zip(long.positions, single.positions, strict=True):
        assert ours.episode.items.tobytes() == theirs.episode.items.tobytes()
    assert long.costs().tolist() == single.costs().tolist()
    assert any(each.episode.state.windows["backup"].any() for each in long.positions)


def test_forgetting_and_playing_without_python_change_nothing():
    settings = Settings.of(load_recipe("attack", {"incidents.duration": 9000}))
    seeds = list(settings.recipe.seeds[:6])
    driver = Driver.start(prepare(settings.recipe), seeds, keeps_log=False)
    driver.play_out("vigilant")
    for seed, position, cost in zip(seeds, driver.positions, driver.costs(), strict=True):
        plain = Simulation(settings, seed=seed)
        while plain.advance():
            plain.submit(plain.view().playbook("vigilant"))
        assert len(position.episode.items) < len(plain._position.episode.items)
        assert (tuple(position.submissions), cost, position.episode.step) == (
            plain.submissions,
            plain.hidden.cost,
            plain.step,
        )
        assert View(position).valid_items.tobytes() == plain.view().valid_items.tobytes()


def test_what_is_shown_together_is_what_each_view_holds():
    recipe = load_recipe("stress", SHORT)
    driver = Driver.start(prepare(recipe), recipe.seeds[:3], keeps_log=False)
    draws, sizes = np.random.default_rng(2), set()
    for _ in range(400):
        driver.advance()
        shown = batch_inputs(driver, driver.rows)
        for number, position in enumerate(driver.positions):
            view, own = View(position), shown.items["decision"] == number
            sizes.add(len(view.valid_items))
            for name in shown.items.keys() - {"decision"}:
                assert shown.items[name][own].tobytes() == view.items[name].tobytes()
            assert shown.cand_action[shown.cand_decision == number].tolist() == view.candidate_indices.tolist()
            assert [shown.advised[mode][number] for mode in MODES] == [
                [*view.playbook(mode), WAIT][0] for mode in MODES
            ]
            move = draws.choice(view.candidate_indices, 2 * number).tolist()
            driver.submit(number, tuple(each for each in move if not view.action_names[each].startswith("monitor")))
    assert min(sizes) < SLOTS - 100 and max(sizes) > SLOTS + 100


def test_the_survey_finds_the_candidates_and_the_citation_that_numpy_finds():
    recipe = load_recipe("attack", SHORT | {"decisions.candidate_items": 5, "decisions.citation_items": 3})
    draws, cut_short = np.random.default_rng(1), 0
    for seed in recipe.seeds[:4]:
        run = Simulation(recipe, seed=seed)
        while run.advance():
            view, position = run.view(), run._position
            items = view.valid_items[np.isin(KIND_OF_SOURCE[view.valid_items["source"]], RELEVANT_KINDS)]
            items = items[np.argsort(-items["arrival_time"], kind="stable")]
            newest, kinds = items[:5], KIND_OF_SOURCE[items["source"][:5]]
            groups = newest["subject"][np.isin(kinds, (Kind.ALERT, Kind.FIELD_CHECK))] - FIRST_MODULE
            targets = [PLANT, TICKET, *newest["subject"], *FIRST_MEASUREMENT + newest["detail"][kinds == Kind.ALERT]]
            targets += np.flatnonzero(np.isin(TARGET_GROUP[:FIRST_MEASUREMENT], groups)).tolist()
            expected = np.isin(ACTION_TARGET, targets) & (position.survey["wakeup"]["admissible"] > 0)
            assert view.candidate_indices.tolist() == np.flatnonzero(expected).tolist()

            lead = recipe.executor.latency + recipe.executor.citation_margin
            cited, citation = np.flatnonzero(run.time + lead < items["valid_until"])[:3], position.standard_citation()
            assert citation.keys.tolist() == keys_of(items, cited).tolist()
            assert citation.subjects == sum({1 << subject for subject in items["subject"][cited].tolist()})
            assert citation.valid_until == items["valid_until"][cited].min(initial=np.inf)
            cut_short += len(items) > 5
            run.submit(draws.choice(view.candidate_indices) if draws.random() < 0.3 else ())
    assert cut_short > 20


def test_ctrl_c_at_the_end_of_a_run_leaves_the_view_true(monkeypatch):
    run, plain = (Simulation("stress", seed=500001) for _ in range(2))
    run.view()
    plain.advance()

    def interrupted(*arguments):
        run_stretches(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr("tegva.simulation.driver.run_stretches", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run.advance()
    assert (run.hidden.cost, run.view().text()) == (plain.hidden.cost, plain.view().text())


@pytest.mark.parametrize("playbook", PLAYBOOKS)
def test_a_playbooks_actions_play_the_same_as_plain_indices_and_in_bulk(playbook):
    engine = prepare(load_recipe("attack", {"incidents.duration": 9000}))
    compiled, singly, in_bulk = (Driver.start(engine, engine.recipe.seeds[:8], keeps_log=False) for _ in range(3))
    compiled.play_out(playbook)
    while len(rows := singly.advance()):
        moves = np.full((len(rows), 12), engine.action_count)
        for line, row in zip(moves, rows, strict=True):
            move = tuple(View(singly.positions[row]).playbook(playbook))
            singly.submit(row, move)
            line[: len(move)] = move
        in_bulk.submit_each(in_bulk.advance(), moves)
    for driver in (singly, in_bulk):
        assert [each.submissions for each in driver.positions] == [each.submissions for each in compiled.positions]
    assert singly.costs().tolist() == compiled.costs().tolist()
