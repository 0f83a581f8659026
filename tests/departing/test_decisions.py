"""Decisions from the whole episode, and the candidates `nothing` and `follow_up`."""

from dataclasses import replace

import numpy as np
import pytest

import tegva
from tegva.cli import main
from tegva.errors import InputError
from tegva.pipeline.checks.candidates import check_candidates
from tegva.pipeline.checks.findings import Findings
from tegva.recipe import load_recipe
from tegva.recipe.effects import CHANCES
from tegva.simulation import Simulation
from tegva.simulation.driver import Driver
from tegva.simulation.position import Position
from tegva.simulation.recording.episode import Recording
from tegva.vocabulary import ACTION_NAMES, Cause, Wake
from tegva.vocabulary.candidates import FOLLOW_UP, NOTHING
from tegva.world.episode import Episode, warmed_up
from tegva.world.incidents.scenario import look_alikes, sample_scenario
from tests.departing.conftest import CHEAP
from tests.simulating import prepare, simulate

OFTEN = {f"decisions.chance_{name}": 0.3 for name in ("if_repeated_alert", "otherwise")}
ONLY_PAIRS = {"incidents.kind": {"io_module_fault": 1, "link_fault": 1}, "incidents.link": {"sensor:reactor": 1}}


def labelled_steps(engine, scenario, until):
    (episode,) = warmed_up([Episode(engine, scenario)])
    recording = Recording(Driver([Position(episode)]))
    for point in recording.pauses():
        if point.step >= until:
            break
    return [(point.step, each.chance) for point, each in zip(recording.points, recording.selected, strict=True)][:-1]


def test_worlds_with_equal_histories_label_the_same_wakeups():
    engine = prepare(load_recipe("operations", CHEAP | OFTEN | ONLY_PAIRS | {"incidents.onset": [5000, 6000]}))
    for seed in range(3):
        true = sample_scenario(engine.recipe, seed)
        later = replace(true, onset=true.onset + 1800, onset_step=true.onset_step + 1000)
        worlds = [true, later, *look_alikes(engine.recipe, true)]
        first, *others = (labelled_steps(engine, each, true.onset_step) for each in worlds)
        assert len(first) > 1 and len(others) == 2 and all(each == first for each in others)


def test_each_wakeup_is_labelled_with_its_stored_chance():
    settings = CHEAP | OFTEN | {"horizon": 1800, "replicates": 1, "incidents.duration": 3600}
    tables = simulate(load_recipe("operations", settings), range(10))
    weights, wakeups = 1 / tables["decisions"]["chance"], len(tables["wakeups"])
    assert abs(weights.sum() - wakeups) < 3 * np.sqrt((weights * (weights - 1)).sum()) < wakeups / 3
    assert set(tables["decisions"]["onset_applied"]) == {False, True}


def test_the_memory_limit_counts_the_wakeups_that_alerts_cause(data):
    overrides = {f"decisions.{key}": 1 for key in CHANCES} | {"executor.tick": 604_800}
    wakeups = data.train.records("wakeups")
    _, alerted = np.unique(wakeups["seed"][wakeups["reasons"] & Wake.ALERT > 0], return_counts=True)
    assert 100 < alerted.max() < load_recipe("operations", overrides | CHEAP).episode_decisions
    with pytest.raises(InputError, match="keeps an episode in memory"):
        load_recipe("operations", overrides)


def test_the_checks_pass_and_notice_a_chance_that_knows_the_onset(departing_build, data):
    assert tegva.check(departing_build, sample=2, progress=False).ok
    tables, findings = simulate(data.recipe, data.recipe.seeds[:2]), Findings()
    tables["decisions"]["chance"][tables["decisions"]["onset_applied"]] *= 1.1
    check_candidates(findings, tables, data.recipe)
    assert "its chance is" in str(findings.failures["candidates"][0])


def test_the_two_candidates_say_what_they_hold(data):
    moves, columns = data.train.table("decisions")["follow_up_move"].to_pylist(), data.vocabulary.action_columns
    assert {min(len(move), 2) for move in moves} == {0, 1, 2}
    for decision, move in zip(data.train, moves, strict=True):
        nothing, own = decision.candidates[-2:]
        assert (nothing.action, own.action, nothing.tool) == ("nothing", "follow_up", "monitor")
        assert own.tool == (move[0].partition("(")[0] if move else "monitor")
        features = dict(zip(columns, data.train.array("cand_features", [decision.row])[-1], strict=True))
        assert features["follow_up_size"] == len(move) and features["candidate:follow_up"] == 1
        assert features["follow_up_tool:trace_link"] == sum(each.startswith("trace_link") for each in move)
        assert nothing.labels["p_success"] == 1 and nothing.labels["duration"] == 0
        if not move:
            assert own.labels["J_belief"] == nothing.labels["J_belief"]


def test_a_simulation_repeats_the_labels_and_plays_the_rollouts_by_hand(data):
    moves = data.train.table("decisions")["follow_up_move"].to_pylist()
    stored = next(each for each, move in zip(data.train, moves, strict=True) if len(move) > 1 and each.hidden["family"])
    run = Simulation.from_build(data, stored.seed, stored.step)
    assert run.hidden.label()["y_J_belief"].tolist() == [each.labels["J_belief"] for each in stored.candidates]
    assert run.hidden.label(["follow_up", "monitor(300)", "nothing"])["cand_action"].tolist() == [
        ACTION_NAMES.index("monitor(300)"),
        NOTHING,
        FOLLOW_UP,
    ]
    for candidate in stored.candidates[-2:]:
        costs = [run.hidden.rollout(candidate.action, replicate).cost for replicate in range(2)]
        assert np.mean(costs) == pytest.approx(candidate.labels["J"])


def test_an_explanation_says_what_the_follow_up_would_do(departing_build, data, capsys):
    stored = data.train.table("decisions").to_pylist()
    row = next(each for each in stored if each["follow_up_move"])
    number = [each for each in stored if each["seed"] == row["seed"]].index(row)
    main(["explain", str(departing_build), "--seed", str(row["seed"]), "--decision", str(number)])
    assert f"own move here is: {', '.join(row['follow_up_move'])}." in capsys.readouterr().out


def test_before_the_onset_the_posterior_is_the_prior_and_the_twin_refuses_what_cites_nothing():
    quiet = ONLY_PAIRS | {"incidents.background": {"none": 1}, "incidents.onset": [9000, 9100], "horizon": 1800}
    run = Simulation("operations", seed=1, overrides=CHEAP | quiet)
    run.advance()
    assert not run.view().is_decision and [world.weight for world in run.hidden.worlds] == pytest.approx(
        [world.prior for world in run.hidden.worlds]
    )
    labels = run.hidden.label()
    assert ACTION_NAMES.index("set_production(0.9)") in labels["cand_action"]
    np.testing.assert_allclose(labels["y_J_belief"], labels["y_J"], atol=1e-12)


def test_a_healthy_episode_is_labelled_without_a_twin(data):
    episodes = np.concatenate([split.records("episodes") for split in data.values()])
    healthy = episodes["seed"][episodes["cause"] == Cause.NONE]
    decisions = [each for split in data.values() for each in split if each.seed in healthy]
    assert decisions and all(each.hidden["posterior"] == 1 and each.hidden["kind"] == "none" for each in decisions)


@pytest.mark.parametrize("layout", ["npz", "parquet"])
def test_an_export_has_the_same_candidates_and_chances(departing_build, data, layout, tmp_path):
    tegva.export(departing_build, tmp_path / "out", format=layout)
    exported, names = tegva.open(tmp_path / "out").val, ["cand_action", "cand_features", "dec_chance", "y_J_belief"]
    np.testing.assert_equal(exported.arrays(names), data.val.arrays(names))
    (batch,) = exported.batches(1000, names=names[:2], shuffle=True)
    np.testing.assert_equal(batch["cand_features"][batch["cand_mask"]], data.val.array("cand_features", batch["row"]))


@pytest.mark.long
@pytest.mark.parametrize("key", ["whole_episode", "follow_up_candidates"])
def test_each_key_works_alone_with_attacks_and_a_follow_up_that_is_never_run_unasked(key, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "mine.py"
    file.write_text(
        "from tegva.world.follow_up import frugal\n\n\ndef mine(defender, plan):\n"
        "    defender.notes[1] += 1\n    frugal(defender, plan)\n",
        encoding="utf-8",
    )
    overrides = CHEAP | {f"decisions.{key}": True, "follow_up": "mine.py:mine"}
    tegva.build("out", "attack", episodes=14, overrides=overrides, workers=1, progress=False)
    assert tegva.check("out", sample=3, follow_up=file, progress=False).ok
    played = tegva.benchmark.play(
        "out", overrides={"follow_up": "mine.py:mine"}, rules="random", episodes=4, hand_over=0
    )
    assert played["episode_costs"]["random"] == played["episode_costs"]["frugal"]
    file.unlink()
    assert tegva.check("out", sample=3, progress=False).ok
    assert "frugal" in tegva.benchmark.evaluate("out")["regret"]
    for command in (
        "stats out",
        "explain out",
        "datasheet out sheet",
        "export out whole --format minari",
        "export out hdf5 --format hdf5",
        "behaviour off-policy out",
    ):
        with pytest.raises(SystemExit, match="0"):
            main(command.split())
            raise SystemExit(0)
    with pytest.raises(tegva.errors.InputError, match=r"--set follow_up=mine\.py:mine"):
        tegva.benchmark.play("out", rules="random", episodes=4)
