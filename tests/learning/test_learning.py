"""Policy improvement: its labels against plain play, its fitting on planted gains, and the command."""

from dataclasses import replace

import numpy as np
import pytest

import tegva
from tegva.benchmark import load_policy, play
from tegva.cli import main
from tegva.errors import InputError
from tegva.learning import running
from tegva.learning.fitting import clear_departures, matches, without_repeats
from tegva.learning.policy import Departure, LearnedPolicy
from tegva.recipe import load_recipe
from tegva.simulation import trials as labelling
from tegva.simulation.settings import Settings
from tegva.simulation.trials import KINDS, TRIAL, episode_costs, trials
from tegva.vocabulary import TOOLS
from tests.pipeline import helpers

FRUGAL = {"follow_up": "frugal", "replicates": 1, "incidents.duration": 3600, "horizon": 3600}
MODULES = {"incidents.kind": {"io_module_fault": 1}, "incidents.module": {"recycle": 1}}
CHECK = Departure(
    tool="verify_sensor",
    move="add",
    where={"in_group.recycle": (0.5, None), "at_work": (None, 0), "completed": (None, 0)},
    gain=1,
)
WAIT = Departure(tool="replace_io_module", move="drop", where={"hours_stale": (None, 0.2)}, gain=1)


def test_rollouts_and_play_follow_the_same_policy(tmp_path):
    recipe, policy = load_recipe("stress", FRUGAL | MODULES), LearnedPolicy(rounds=((CHECK,), (WAIT,)))
    (tmp_path / "policy.json").write_text(policy.model_dump_json())
    results = play(recipe, load=tmp_path, rules=[], episodes=3)
    compiled = episode_costs(replace(Settings(recipe), departures=policy.departures), range(501000, 501003))
    np.testing.assert_allclose(results["episode_costs"]["learned"], compiled)
    assert results["tool_use"]["learned"]["verify_sensor"] == 1
    assert (
        results["scores"]["learned"]["time_to_repair"]["mean"] >= results["scores"]["frugal"]["time_to_repair"]["mean"]
    )
    assert results["reads_hidden"] == ["seer"]


def test_a_gain_is_against_the_policys_own_move(monkeypatch):
    monkeypatch.setattr(labelling, "CHANCE_IF_IDLE", 1)
    only_effort = {f"costs.{name}": 0 for name in ("trip", "near_limit", "lost_production", "backup")}
    rows = trials(
        Settings(load_recipe("stress", FRUGAL | MODULES | only_effort | {"labels.sampling": "independent"})), [501000]
    )
    np.testing.assert_allclose(rows["gain"][rows["tool"] == TOOLS.index("escalate")], -0.2 * 20, rtol=1e-6)
    replacing = rows[rows["tool"] == TOOLS.index("replace_io_module")]
    for kind, saved in (("trim", 1), ("drop", 2)):  # of frugal's two replacements, and for good
        gains = replacing["gain"][replacing["kind"] == KINDS.index(kind)]
        assert gains[0] == pytest.approx(saved * 0.2 * 10, abs=0.1)


def noisy_trials(seed, gain):
    random, rows = np.random.default_rng(seed), np.zeros(6000, TRIAL)
    rows["seed"], rows["facts"][:, :8] = np.arange(len(rows)) // 3, random.integers(2, size=(len(rows), 8))
    planted = rows["facts"][:, :2].all(axis=1)
    rows["gain"] = gain * planted - 2 + 100 * random.choice([-1, 0, 1], len(rows), p=[0.02, 0.96, 0.02])
    return rows, planted


def test_a_planted_gain_is_found_and_noise_is_not():
    rows, planted = noisy_trials(0, 8)
    chosen = np.any([matches(rule.where, rows["facts"]) for rule in clear_departures(rows, 100)], axis=0)
    assert chosen[planted].mean() > 0.9 and not chosen[~planted].any()
    assert clear_departures(noisy_trials(0, 0)[0], 100) == ()


def test_a_rule_that_both_halves_suggest_is_kept_once():
    rows, _ = noisy_trials(0, 0)
    rows["kind"], rows["gain"] = KINDS.index("trim"), 8 * rows["facts"][:, 0] - 2
    (rule,) = clear_departures(rows, 100)
    assert rule.gain == 6


def test_only_a_rule_that_could_never_decide_is_left_out():
    better, other_move = WAIT.model_copy(update={"gain": 2}), WAIT.model_copy(update={"move": "trim"})
    narrow = WAIT.model_copy(update={"where": {"hours_stale": (0.05, 0.1), "at_work": (None, 0)}, "gain": 1.5})
    assert without_repeats([WAIT, CHECK, WAIT, other_move]) == (WAIT, CHECK, other_move)
    assert without_repeats([narrow, WAIT]) == (narrow, WAIT)
    assert without_repeats([narrow, WAIT, better]) == without_repeats([better, WAIT, narrow]) == (better,)
    for limits in ((None, 0.1), (0.05, None), (0.01, 0.1), (0.05, 0.3)):
        wider = WAIT.model_copy(update={"where": {"hours_stale": limits, "at_work": (None, 0)}})
        assert without_repeats([narrow, wider]) == (narrow, wider)


def test_a_policy_is_not_scored_on_its_own_seeds_and_a_damaged_one_is_explained(tmp_path):
    (tmp_path / "policy.json").write_text(LearnedPolicy(seeds=(500900, 501001)).model_dump_json())
    with pytest.raises(InputError, match="--first-seed 501001"):
        play("stress", load=tmp_path)
    (tmp_path / "policy.json").write_text(LearnedPolicy(rounds=((CHECK,),)).model_dump_json().replace("at_work", "x"))
    with pytest.raises(InputError, match="does not know x"):
        load_policy(tmp_path)


@pytest.mark.long
def test_the_command_finds_a_free_gain_resumes_and_refuses_other_settings(tmp_path, capsys):
    """Effort is free and modules are slow, so more replacements at once can only help."""
    world = {"costs.effort": 0, "incidents.kind": "{io_module_fault=1}", "incidents.module": "{reactor=1}"}
    command = [
        "learn",
        str(tmp_path),
        "--episodes=150",
        "--rounds=1",
        "--workers=2",
        *(f"--set={k}={v}" for k, v in world.items()),
    ]
    main(command)
    first = (tmp_path / "policy.json").read_bytes()
    assert "add replace_io_module" in capsys.readouterr().out
    (tmp_path / "policy.json").unlink()
    max(tmp_path.glob("results/trials-*/*")).unlink()
    main(command)
    assert (tmp_path / "policy.json").read_bytes() == first
    with pytest.raises(InputError, match=r"costs\.effort: 0 -> 0\.2"):
        tegva.learn(tmp_path, episodes=150)


def test_only_damaged_work_and_work_of_another_policy_is_done_again(tmp_path, monkeypatch, capsys):
    played = []

    def counting(settings, seeds):
        played.append(len(seeds))
        return episode_costs(settings, seeds)

    def learn(rule):
        played.clear()
        monkeypatch.setattr(running, "clear_departures", lambda *_: (rule,))
        short = {"incidents.duration": 1800}
        tegva.learn(tmp_path, overrides=short, episodes=3, rounds=1, workers=1, progress=True)
        return capsys.readouterr().err.splitlines()[-2:], list(played)

    monkeypatch.setattr(running, "episode_costs", counting)
    monkeypatch.setattr(running, "PIECE_EPISODES", 2)
    said, simulated = learn(CHECK)
    assert simulated == [2, 1, 2, 1]
    assert learn(CHECK) == (said, [])
    for file in tmp_path.glob("results/*/*"):
        data = file.read_bytes()
        first_piece = file.name.startswith(str(running.FIRST_SEED))
        file.write_bytes(data[:-1] + bytes([data[-1] ^ 32]) if first_piece else data[:100])
    assert learn(CHECK) == (said, [2, 1, 2, 1])
    assert learn(WAIT)[1] == [2, 1]


def test_the_workers_end_with_a_killed_driver(tmp_path):
    with helpers.running("learn", tmp_path, "--workers=2") as driver:
        helpers.wait_for(lambda: len(helpers.descendants(driver.pid, "serve()")) == 2, driver)
        family = helpers.descendants(driver.pid)
        driver.kill()
        helpers.assert_all_end(family)
