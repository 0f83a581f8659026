import json
import math
import shutil
from itertools import pairwise

import numpy as np
import pytest

import tegva
from tegva.cli import main
from tegva.dataset.labels import rollout_cost
from tegva.errors import InputError
from tegva.recipe import load_recipe
from tegva.report.explain.plot import leading_candidates, story_figure
from tegva.report.explain.text import story_text
from tegva.simulation import TRIP_READINGS
from tegva.simulation.live import replay_episode
from tegva.simulation.settings import Settings
from tests.simulating import simulate

SHORT = {"replicates": 1, "horizon": 1800, "decisions.per_episode": 1, "incidents.duration": 3600}


@pytest.fixture(scope="module")
def data(stress_build):
    return tegva.open(stress_build, hidden=True, test_labels=True)


@pytest.fixture(scope="module")
def story(data):
    return tegva.explain(data)


def assert_replays(recipe, rollouts):
    """One rollout at a time through an episode's own loop, against the builder's batches of shared lanes."""
    for seed, step in sorted(set(rollouts[["seed", "step"]].tolist())):
        run = replay_episode(Settings(recipe), seed, step)
        for row in rollouts[(rollouts["seed"] == seed) & (rollouts["step"] == step)]:
            world, action, replicate = row[["world", "action", "replicate"]].item()
            steps, trip_code, spent, _ = run.hidden.rollout(action, replicate, world)
            where = (seed, step, world, action, replicate)
            assert (steps, trip_code) == (row["steps"], row["trip_code"]), where
            assert spent == pytest.approx(rollout_cost(row, recipe.costs), abs=1e-9), where


def test_replayed_rollouts_equal_the_stored_ones(data):
    rollouts = np.random.default_rng(0).choice(data.train.records("rollouts"), 250, replace=False)
    assert min(rollouts["trip_code"].astype(bool).sum(), rollouts["world"].sum()) > 15
    assert_replays(data.recipe, rollouts)


@pytest.mark.parametrize("follow_up", ["informed", pytest.param("investigate_first", marks=pytest.mark.long)])
def test_replays_follow_the_recipes_follow_up(follow_up):
    recipe = load_recipe("natural", {"follow_up": follow_up, "replicates": 1})
    rollouts = simulate(recipe, range(1000, 1004))["rollouts"]
    assert_replays(recipe, rollouts[::3])


@pytest.mark.long
def test_thousands_of_replayed_rollouts_equal_the_stored_ones(data, natural_build):
    for each in (data, tegva.open(natural_build, hidden=True)):
        assert_replays(each.recipe, each.val.records("rollouts")[::5])


def test_the_default_decision_is_where_gathering_gains_most(data, story):
    gains = np.concatenate([data[split].array("y_voi_belief") for split in ("train", "val")])
    best, *others = story["candidates"]
    assert best["family"] == "observe"
    assert min(each["belief"] for each in others if each["family"] != "observe") - best["belief"] == np.nanmax(gains)


def test_the_story_agrees_with_the_reader(data, story):
    stored = data.decision(story["seed"], story["decision"])
    assert [item["identifier"] for item in story["evidence"]] == [item.identifier for item in stored.evidence]
    assert [item["valid_until"] or math.inf for item in story["evidence"]] == [i.valid_until for i in stored.evidence]
    weights = [world["weight"] for world in story["worlds"]]
    for candidate in story["candidates"]:
        costs = [world["cost"] for world in candidate["worlds"]]
        assert (candidate["hindsight"], candidate["belief"]) == pytest.approx((costs[0], np.dot(weights, costs)))
    assert [each["belief"] for each in story["candidates"]] == sorted(c.labels["J_belief"] for c in stored.candidates)


def test_the_posteriors_moves_pass_through_every_stored_posterior(data):
    """Each earlier decision's posterior was computed going forward; the story winds back from the last."""
    seeds, reasons = data.train.array("dec_episode_seed"), set()
    for seed in np.unique(seeds[data.train.array("dec_family")]).tolist():
        rows = np.flatnonzero(seeds == seed)
        told = tegva.explain(data, seed, len(rows) - 1)
        moves, posteriors = told["posterior"], data.train.array("dec_posterior")[rows]
        p_link = posteriors if told["incident"]["cause"] == "link_fault" else 1 - posteriors
        assert moves[-1]["p_link"] == pytest.approx(p_link[-1], abs=1e-9)
        for time, stored in zip(data.train.array("dec_tau")[rows], p_link, strict=True):
            before = [move for move in moves if move["time"] <= time][-1]
            if before["time"] == time:
                assert before["p_link"] == pytest.approx(stored, abs=1e-9)
        reasons |= {move["what"].split()[-1] for move in moves}
        assert "P(link)" in story_text(told)
    assert {"prior", "closed", "loss", "healthy", "cause"} <= reasons


def test_a_trace_moves_the_odds_by_its_accuracy(data):
    submitted = data.train.table("submissions").to_pylist()
    ratios = []
    for seed in sorted({row["seed"] for row in submitted if row["action"].startswith("trace_link(sensor")})[:8]:
        last = np.count_nonzero(data.train.array("dec_episode_seed") == seed) - 1
        moves = tegva.explain(data, seed, last)["posterior"]
        for before, move in pairwise(moves):
            if move["what"].startswith("a trace") and move["what"].endswith(("healthy", "broken")):
                odds = [each["p_link"] / (1 - each["p_link"]) for each in (before, move)]
                ratios.append((odds[1] / odds[0]) ** (1 if move["what"].endswith("broken") else -1))
    assert ratios
    assert ratios == pytest.approx([0.97 / 0.03] * len(ratios), rel=0.02)  # a step's silence comes with it


def test_every_kind_of_incident_has_a_story_and_a_picture(natural_build, tmp_path):
    data = tegva.open(natural_build, hidden=True, test_labels=True)
    decisions = {decision.hidden["kind"]: decision for split in data.values() for decision in split}
    assert len(decisions) >= 4
    for cause, decision in decisions.items():
        told = tegva.explain(data, decision.seed, plot=tmp_path / f"{cause}.svg")
        assert told["incident"]["what"] in story_text(told)
        assert told["candidates"][0]["action"] in (tmp_path / f"{cause}.svg").read_text(encoding="utf-8")


def test_the_picture_marks_each_stored_trip_at_its_limit(data, story):
    run = replay_episode(Settings(data.recipe), story["seed"], story["step"], keep_trajectory=True)
    figure = story_figure(story, run)
    for world in range(2):
        panels = figure.subfigs[world].axes
        marks = [line.get_xydata()[0] for axes in panels for line in axes.lines if line.get_marker() == "x"]
        trips = [trip for leader in leading_candidates(story) for trip in leader["worlds"][world]["trips"]]
        assert trips
        assert sorted(60 * minutes for minutes, _ in marks) == pytest.approx(sorted(trip["after"] for trip in trips))
        assert all(min(abs(reading - limit.reading) for limit in TRIP_READINGS.values()) < 4 for _, reading in marks)
        words = " ".join(text.get_text() for axes in panels for text in axes.texts)
        assert all(f"trip: {trip['reason']}" in words for trip in trips)


def test_a_relabelled_set_is_told_with_its_own_costs(data, story):
    told = tegva.explain(data.relabel(costs={"trip": 200}), story["seed"], story["decision"])
    for ours, theirs in zip(*(sorted(s["candidates"], key=lambda c: c["action"]) for s in (told, story)), strict=True):
        assert ours["worlds"][0]["cost"] == pytest.approx(ours["hindsight"])
        assert ours["hindsight"] == pytest.approx(theirs["hindsight"] + 25 * len(theirs["worlds"][0]["trips"]))


def test_the_command_prints_json_and_draws(stress_build, story, tmp_path, capsys):
    picture = tmp_path / "new folder" / "Story.PNG"
    main(["explain", str(stress_build), "--seed", str(story["seed"]), "--json", "--plot", str(picture)])
    assert json.loads(capsys.readouterr().out) == story
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 7}, "Its seeds are 500000 to 500039"),
        ({"seed": 500000, "decision": 9}, "not 9"),
        ({"decision": 0}, "--seed"),
        ({"plot": "story.txt"}, ".png"),
        ({"follow_up": "mine.py"}, "Leave out --follow-up"),
    ],
)
def test_bad_input_is_explained(data, options, message):
    with pytest.raises(InputError, match=message):
        tegva.explain(data, **options)


def test_a_kernel_build_is_told_on_the_kernel(kernel_path, tmp_path):
    moved = shutil.copytree(kernel_path.parent, tmp_path / "kernel") / kernel_path.name
    tegva.build(tmp_path / "out", "stress", episodes=1, overrides=SHORT, kernel=moved, workers=1, progress=False)
    told = tegva.explain(tmp_path / "out", 500000)
    moved.unlink()
    with pytest.raises(InputError, match="--kernel PATH"):
        tegva.explain(tmp_path / "out", 500000)
    assert tegva.explain(tmp_path / "out", 500000, kernel=kernel_path) == told


def test_a_builds_own_follow_up_runs_only_when_named(tmp_path):
    policy, marker = tmp_path / "mine.py", tmp_path / "ran"
    policy.write_text("def idle(defender, plan):\n    pass\n")
    overrides = SHORT | {"follow_up": f"{policy.as_posix()}:idle"}
    tegva.build(tmp_path / "out", "stress", episodes=2, overrides=overrides, workers=1, progress=False)
    kept = policy.rename(tmp_path / "kept.py")
    policy.write_text(f"open({str(marker)!r}, 'w')")
    assert tegva.explain(tmp_path / "out", 500000)["follow_up"].endswith(":idle")
    for follow_up, message in ((None, "--follow-up"), (policy, "differs")):
        with pytest.raises(InputError, match=message):
            tegva.explain(tmp_path / "out", 500000, plot=tmp_path / "a.png", follow_up=follow_up)
    assert not marker.exists()
    tegva.explain(tmp_path / "out", 500000, plot=tmp_path / "a.png", follow_up=kept)
    assert (tmp_path / "a.png").exists()
