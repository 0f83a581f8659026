"""Modes in recipes, builds, observations and scores."""

import json
import math
from collections import Counter
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import tegva
from tegva.benchmark import load_rule, play
from tegva.benchmark.decisions import Decisions
from tegva.briefing.plant import normal_readings
from tegva.cli import main
from tegva.errors import InputError
from tegva.recipe import load_recipe
from tegva.recipe.writing import recipe_text
from tegva.vocabulary import GROUPS, MEASUREMENTS, MODE_PRODUCTS, OPERATING_MODES, PAYLOAD_WIDTH
from tegva.world.incidents.scenario import sample_scenario

SHORT = {"horizon": 3600, "incidents.duration": 5400, "replicates": 2, "decisions.per_episode": 3}
V1 = "tegva/IncidentResponse-v1"


@pytest.fixture(scope="module")
def build(shared_build):
    return shared_build("modes-build", "modes", episodes=48, overrides=SHORT)


def test_the_mode_has_its_own_stream_and_mode_4_never_has_idv1():
    plain, mixed = load_recipe("stress"), load_recipe("stress", {"plant.mode": {"base": 1, "mode2": 1, "mode4": 2}})
    pairs = [(sample_scenario(plain, seed), sample_scenario(mixed, seed)) for seed in range(800)]
    drawn = Counter(each.operating_mode for _, each in pairs)
    assert drawn == pytest.approx({0: 200, 2: 200, 4: 400}, abs=45)
    assert all(replace(each, operating_mode=0) == old for old, each in pairs if each.operating_mode != 4)
    in_mode_4 = [(old, each) for old, each in pairs if each.operating_mode == 4]
    assert {each.background for _, each in in_mode_4} == {(), (8,)}
    assert all((each.cause, each.target, each.onset) == (old.cause, old.target, old.onset) for old, each in in_mode_4)


@pytest.mark.parametrize(
    ("source", "overrides", "modes", "controller"),
    [
        ("stress", {"plant.mode": "Mode 3"}, {"mode3": 1}, "ricker"),
        ("stress", {"plant.mode": ["mode1", "mode2"]}, {"mode1": 1, "mode2": 1}, "ricker"),
        ("stress", {"plant.mode.mode5": 2}, {"base": 1, "mode5": 2}, "ricker"),
        ("stress", {"plant.mode": {"base": 1, "mode5": 0}}, {"base": 1}, "published"),
        ("stress", {"plant.controller": "ricker"}, {"base": 1}, "ricker"),
        ("modes", {"plant.mode.mode4": 0}, {f"mode{number}": 1 for number in (1, 2, 3, 5, 6)}, "ricker"),
    ],
)
def test_a_mode_is_a_name_a_list_or_weights_and_prints_as_it_loads(source, overrides, modes, controller, tmp_path):
    recipe = load_recipe(source, overrides)
    assert (recipe.plant.modes, recipe.plant.controller) == (modes, controller)
    (tmp_path / "mine.toml").write_text(recipe_text(recipe), encoding="utf-8")
    assert load_recipe(tmp_path / "mine.toml") == recipe


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"plant.mode": {"mode1": 0}}, "at least one weight"),
        ({"plant.mode": []}, "at least one weight"),
        ({"plant.mode": True}, "unknown mode"),
        ({"plant.controller": "pid"}, "published, ricker"),
        ({"plant.mode": "mode4", "incidents.background": {"IDV1": 1}}, "mode4 never draws IDV1"),
    ],
)
def test_bad_settings_are_explained(overrides, message):
    with pytest.raises(InputError, match=message):
        load_recipe("stress", overrides)


def test_sizes_costs_and_the_flat_observation_follow_the_mode():
    for number, mode in enumerate(OPERATING_MODES[1:], 1):
        overrides = {"plant.mode": mode, "plant.noise_scale": 0}
        options = {"incident": "feed_E_flow:bias=0.05", "background": (), "keep_trajectory": True}
        run = tegva.Simulation("stress", overrides, **options)
        run.advance(run.hidden.incident.onset)
        view = run.view()
        assert run.hidden.cost < 0.01  # nothing is lost, and no limit is near
        flat = dict(zip(view.observation_names, view.observation, strict=True))
        assert 0 < max(abs(flat[f"{name}.reading"]) for name in MEASUREMENTS) < 0.02
        assert [name for name in OPERATING_MODES if flat[f"operating_mode.{name}"]] == [mode] == [view.operating_mode]
        assert f"It runs in {mode}." in view.text() and "its normal" not in view.text()
        assert "about 0.3 m3/h each hour" in view.briefing()
        run.advance(run.time + 9)
        path = run.hidden.trajectory()
        assert path["delivered"][-1, 2] - path["field"][-2, 2] == pytest.approx(0.05 * path["field"][0, 2])
        assert path["field"][0, [39, 16]] == pytest.approx(MODE_PRODUCTS[number], abs=0.06)
    assert not any("mode" in name for name in tegva.Simulation("stress").view().observation_names)


def test_environments_in_different_modes_step_side_by_side():
    ours, theirs = (gymnasium.make_vec(V1, 6, *kind, recipe="modes") for kind in ((), ("sync",)))
    for env in (ours, theirs):
        env.reset(seed=3)
    nothing = np.full(6, ours.single_action_space.n - 1)
    for _ in range(5):
        observations = ours.step(nothing)[0]
        np.testing.assert_array_equal(observations, theirs.step(nothing)[0])
    assert len(set(observations[:, -7:].argmax(axis=1))) > 2
    env = gymnasium.make(V1, recipe="modes", observation="evidence")
    observation, _ = env.reset(seed=3)
    assert observation in env.observation_space
    assert observation["dec_operating_mode"] == observations[0, -7:].argmax()


def test_a_build_shows_the_mode_as_an_input_and_passes_its_checks(build, stress_build):
    data = tegva.open(build)
    stored = {row["seed"]: row["operating_mode"] for row in data.train.table("episodes").to_pylist()}
    assert stored == {seed: OPERATING_MODES[sample_scenario(data.recipe, seed).operating_mode] for seed in stored}
    batch = data.train.batches(len(data.train))[0]
    seeds = data.train.array("dec_episode_seed").tolist()
    assert [OPERATING_MODES[code] for code in batch["dec_operating_mode"]] == [stored[seed] for seed in seeds]
    decision = data.train[-1]
    live = tegva.Simulation.from_build(build, decision.seed, decision.step).view()
    assert decision.operating_mode == live.operating_mode == stored[decision.seed]
    assert (decision.text(), decision.briefing()) == (live.text(), live.briefing())
    main(["check", str(build), "--sample", "2"])

    old = tegva.open(stress_build)
    assert (
        "dec_operating_mode" not in old.train.names and "operating_mode" not in old.train.table("episodes").schema.names
    )
    assert list(old.by("operating_mode")) == ["base"]


def test_the_scaler_clips_no_mode_at_rest_even_if_it_was_fitted_without_it(build):
    data = tegva.open(build)
    for scaler in (data.scaler, data.where("operating_mode=mode1").scaler):
        for source, columns in enumerate(data.vocabulary.payload_columns[: len(GROUPS)]):
            means = [index for index, column in enumerate(columns) if column.endswith(":mean")]
            for mode in OPERATING_MODES[1:]:
                payload, normal = np.zeros((1, PAYLOAD_WIDTH)), normal_readings(mode)
                payload[0, means] = [normal[columns[index].removesuffix(":mean")] for index in means]
                assert np.abs(scaler.apply(np.array([source]), payload)[0, means]).max() < 5.001


def test_a_deadline_beyond_three_hours_is_stored(build):
    split = tegva.open(build, hidden=True).train
    deadlines = split.array("dec_oracle_tts")
    row = int(np.flatnonzero((deadlines > 3 * 3600) & (np.diff(split.array("dec_episode_seed"), prepend=0) != 0))[0])
    decision = split[row]
    run = tegva.Simulation("modes", seed=decision.seed)
    run.advance(math.inf)
    assert run.trip and run.time == pytest.approx(decision.time + deadlines[row])


def test_a_review_names_the_mode(tmp_path, capsys):
    world = ["stress", "--set", "plant.mode=mode5", "--episodes", "1", "--first-seed", "7", "--workers", "1"]
    main(["play", *world, "--keep", str(tmp_path)])
    main(["review", str(tmp_path), "--seed", "7"])
    assert "The plant runs in mode5, " in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["npz", "hdf5", "parquet"])
def test_an_export_keeps_the_mode(build, kind, tmp_path):
    tegva.export(build, tmp_path / kind, kind)
    ours, theirs = (tegva.open(each, where="operating_mode=mode2,mode6").train for each in (tmp_path / kind, build))
    assert set(theirs.array("dec_operating_mode")) == {2, 6}
    for name in ("dec_operating_mode", "y_J"):
        np.testing.assert_array_equal(ours.array(name), theirs.array(name))


def test_a_rule_is_trained_on_five_modes_and_scored_and_played_in_the_sixth(build, tmp_path, capsys):
    data = tegva.open(build)
    unseen = data.val[0].operating_mode
    subsets = ["--train-where", f"operating_mode!={unseen}", "--where", f"operating_mode={unseen}"]
    main(["evaluate", str(build), *subsets, "--by", "operating_mode", "--save", str(tmp_path), "--json"])
    assert unseen in json.dumps(json.loads(capsys.readouterr().out)["by"])
    rule = load_rule(next(tmp_path.glob("gbm_belief_trained*")))
    assert set(rule.trained_on) == set(data.where(f"operating_mode!={unseen}").train.array("dec_episode_seed"))

    plain = tegva.open(build, scaled=False)
    decisions = Decisions.from_batch(plain.train.batches(len(plain.train))[0], vocabulary=plain.vocabulary)
    elsewhere = replace(decisions, operating_mode=np.roll(decisions.operating_mode, 7))
    assert (rule.costs(decisions) != rule.costs(elsewhere)).any()

    def by_mode(batch):
        seen.update(batch["dec_operating_mode"].tolist())
        return np.zeros(batch["cand_mask"].sum())

    seen = set()
    options = {"episodes": 30, "where": "operating_mode=mode2,mode3", "by": "operating_mode", "workers": 1}
    played = play(build, rules=[rule], models={"mine": by_mode}, **options)
    assert seen == {2, 3}
    assert "mode2" in json.dumps(played["by"]) and "mode1" not in json.dumps(played["by"])


def test_modes_combine_with_attacks_and_operations(tmp_path):
    overrides = {"plant.mode": ["mode3", "mode5"], "attacks.share": 0.5, "horizon": 1800, "incidents.duration": 3600}
    overrides |= {"incidents.onset": [600, 900], "labels.most_replicates": 8}
    tegva.build(tmp_path / "set", "operations", episodes=6, overrides=overrides, workers=1, progress=False)
    main(["check", str(tmp_path / "set"), "--sample", "1"])
    splits = tegva.open(tmp_path / "set", hidden=True).values()
    episodes = [row for split in splits for row in split.table("episodes").to_pylist()]
    assert {row["operating_mode"] for row in episodes} == {"mode3", "mode5"}
    assert "imitation" in {row["attack"] for row in episodes}
