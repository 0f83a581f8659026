import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import tegva
from tegva import benchmark
from tegva.benchmark.rules.base import Rule
from tegva.benchmark.rules.fitting import FITTED_BASELINES
from tegva.benchmark.rules.saving import save_rule
from tegva.benchmark.rules.threshold import fit_threshold_rule
from tegva.benchmark.sample import Sample
from tegva.cli import main
from tegva.dataset.fields import ARRAYS
from tegva.errors import InputError
from tegva.playing.tables import results_text
from tegva.recipe import load_recipe
from tegva.vocabulary import MODES, RELEVANT_KINDS, SOURCE_KIND, WAIT
from tests.simulating import simulate

SHORT = {"incidents.onset": [300, 600], "incidents.duration": 1800}


class Listening(Rule):
    """Makes no choice, and keeps what it was shown."""

    name = "listening"

    def __init__(self):
        self.shown = []

    def costs(self, decisions):
        self.shown.append(decisions)
        return np.full(len(decisions.cand_action), np.nan)


def test_the_playbooks_score_as_in_the_builders_episodes():
    recipe = load_recipe("stress", {"decisions.exploration": 0, "replicates": 1, "horizon": 1800})
    episodes = simulate(recipe, recipe.seeds[:8])["episodes"]
    assert episodes["trip_code"].any() and (episodes["repaired_step"] > 0).any()
    for episode in episodes:
        scores = benchmark.play(recipe, rules=[], episodes=1, first_seed=episode["seed"])["scores"]
        score = {measure: estimate["mean"] for measure, estimate in scores[MODES[episode["mode"]]].items()}
        repaired, has_fault = episode["repaired_step"] >= 0, episode["disturbance"] == 0
        delay = 1.8 * episode["repaired_step"] - episode["onset"] if repaired else 21600
        hours = 0.0005 * np.array([episode["near_limit_steps"], episode["backup_steps"]])
        running = hours @ [5, 0.5] + 10 * episode["lost_production_hours"] + 0.2 * episode["resource_units"]
        assert score["cost"] == pytest.approx(100 * (episode["trip_code"] > 0) + running)
        assert score["trip_rate"] == (episode["trip_code"] > 0)
        assert score["time_to_repair"] == (pytest.approx(delay) if has_fault else None)


def test_policies_share_their_episodes_so_equal_play_differs_by_nothing():
    class Mimic:
        resets = 0

        def reset(self):
            self.resets += 1

        def __call__(self, view):
            return view.playbook("investigate_first")

    mimic = Mimic()
    results = benchmark.play(
        "stress", rules=["random"], policies={"mimic": mimic}, episodes=6, overrides=SHORT, hand_over=0
    )
    for name, other in (("mimic", "investigate_first"), ("random", "act_first")):
        assert results["difference"][name][other]["cost"] == {"mean": 0, "low": 0, "high": 0, "p": 1}
    costs = {name: np.array(each) for name, each in results["episode_costs"].items()}
    difference = results["difference"]["mimic"]["act_first"]["cost"]
    assert difference["low"] < difference["mean"] == pytest.approx(np.mean(costs["mimic"] - costs["act_first"]))
    assert sum(results["tool_use"]["mimic"].values()) == pytest.approx(results["scores"]["mimic"]["actions"]["mean"])
    assert results["tool_use"]["mimic"]["trace_link"] > results["tool_use"]["act_first"]["trace_link"]
    assert (mimic.resets, results["first_seed"]) == (6, 501000)


def test_a_rule_is_asked_by_the_evidence_and_not_by_the_onset():
    rule, false_reports = Listening(), {"link_reports.when_up": 0.01, "incidents.onset": [3600, 3600]}
    results = benchmark.play("stress", rules=[rule, "do_nothing"], episodes=4, overrides=SHORT | false_reports)
    assert results["episode_costs"]["listening"] == results["episode_costs"]["do_nothing"]
    times = np.concatenate([decisions.time for decisions in rule.shown])
    assert 0 < np.count_nonzero(times < 7200) < 4 * 11  # some of the ticks before the onset, not all
    for decisions in rule.shown:
        items = decisions.items
        relevant = np.isin(np.take(SOURCE_KIND, items.source), RELEVANT_KINDS)
        citable = relevant & (items.valid_until > decisions.time[items.decision] + 65)
        assert set(items.decision[citable]) == set(range(len(decisions)))


def test_a_model_gets_the_batches_that_evaluate_gives_it(stress_build):
    split, shown = tegva.open(stress_build).train, []

    def model(batch):
        shown.append(batch)
        return batch["cand_action"] != WAIT

    stored = split.batches(1, names=[name for name in split.names if ARRAYS[name].role == "input"])[0]
    options = {"rules": ["always_wait"], "episodes": 1, "first_seed": split[0].seed}
    results = benchmark.play(stress_build, models={"mine": model}, **options)
    assert results["episode_costs"]["mine"] == results["episode_costs"]["always_wait"]
    assert shown[0].keys() == stored.keys()
    for name in stored.keys() - {"row"}:
        np.testing.assert_array_equal(shown[0][name], stored[name], err_msg=name, strict=True)
    with pytest.raises(InputError, match="finite cost"):
        benchmark.play(stress_build, models={"bad": lambda batch: np.nan * batch["cand_action"]}, **options)


def test_a_saved_rule_plays_but_not_on_its_training_seeds(stress_build, tmp_path):
    rule = fit_threshold_rule(Sample(stress_build, "train"))
    save_rule(rule, tmp_path)
    results = benchmark.play("stress", load=str(tmp_path), rules=rule.name, episodes=6)
    assert results["scores"][rule.name]["repaired_share"]["mean"] > 0
    with pytest.raises(InputError, match=r"fitted on .* --first-seed 5000"):
        benchmark.play("stress", load=[tmp_path], first_seed=500000)


def test_only_the_rules_that_play_are_fitted(stress_build):
    lines = []
    results = benchmark.play(stress_build, rules="action_prior", episodes=1, overrides=SHORT, notify=lines.append)
    assert lines[0].startswith("Fitting action_prior on") and list(results["scores"])[-1] == "action_prior"


def test_the_oracle_is_marked_as_a_reference():
    quick = SHORT | {"replicates": 1, "horizon": 1800}
    results = benchmark.play("stress", rules=["belief_oracle"], episodes=2, overrides=quick, hand_over=1)
    assert results["scores"]["belief_oracle"]["actions"]["mean"] > 0
    assert "belief_oracle *" in results_text(results)


@pytest.mark.long
def test_every_baseline_plays_and_workers_change_nothing(stress_build):
    one, two = (benchmark.play(stress_build, episodes=34, overrides=SHORT, hand_over=3, workers=n) for n in (1, 2))
    assert one == two
    assert set(FITTED_BASELINES) < set(one["scores"])


def test_the_command_plays_a_users_file(tmp_path, capsys):
    (tmp_path / "mine.py").write_text("def wait(view):\n    print('noise')\n    return 'nothing'\n")
    arguments = "play stress --rule do-nothing --episodes 2 --set incidents.duration=900 --json --policy"
    main([*arguments.split(), f"{tmp_path / 'mine.py'}:wait"])
    costs = json.loads(capsys.readouterr().out)["episode_costs"]
    assert list(costs) == [*MODES, "frugal", "seer", "do_nothing", "wait"] and costs["wait"] == costs["do_nothing"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": ["gbm_margin"]}, "needs a build"),
        ({"rules": ["infromed"]}, "Did you mean informed"),
        ({"episodes": 0}, "number of episodes"),
        ({"models": {"mine": print}}, "Name its build with --scaler"),
        ({"policies": {"act_first": print}}, "same name"),
        ({"policies": {"mine": lambda observation, env: 0}}, "one argument, the view"),
        ({"overrides": {"episodes": 5}}, "Use --episodes"),
        ({"overrides": {"horizon": 1800}}, "horizon has no effect"),
        ({"overrides": {"behaviour": "frugal"}, "rules": "belief_oracle"}, "behaviour has no effect"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        benchmark.play("stress", **options)


@pytest.mark.long
def test_maskable_ppo_trains_from_the_example(monkeypatch, capsys):
    pytest.importorskip("sb3_contrib")
    monkeypatch.setattr(sys, "argv", ["train_ppo.py", "--steps", "2048", "--episodes", "2"])
    example = runpy.run_path(
        str(Path(__file__).parents[2] / "scripts" / "examples" / "train_ppo.py"), run_name="__main__"
    )
    model = example["model"]
    assert model.num_timesteps >= 2048 and model._n_updates > 0
    assert all(weights.isfinite().all() for weights in model.policy.parameters())
    assert "ppo" in capsys.readouterr().out


@pytest.mark.parametrize("hand_over", [None, 2])
def test_a_rule_scores_as_a_view_policy_with_the_same_strategy(hand_over):
    def waiting(view):
        notes = view.notes
        if view.time < notes.get("until", 0):
            return "nothing"
        if notes.get("decisions") == hand_over is not None:
            return view.playbook("act_first")
        if not view.is_decision or not view.mask[WAIT]:
            return "nothing"
        notes.update(until=view.time + 300, decisions=notes.get("decisions", 0) + 1)
        return WAIT

    results = benchmark.play("stress", rules="always_wait", policies={"view": waiting}, episodes=6, hand_over=hand_over)
    assert results["episode_costs"]["view"] == results["episode_costs"]["always_wait"]
    assert results["tool_use"]["view"] == results["tool_use"]["always_wait"]
    assert results["tool_use"]["view"]["monitor"] > 1


def test_a_build_with_a_recipes_name_is_not_mistaken_for_the_recipe(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    small = {"costs.trip": 1000, "replicates": 1, "horizon": 1800}
    tegva.build("stress", "stress", episodes=1, overrides=small, workers=1, progress=False)
    with pytest.raises(InputError, match=r"(?s)costs\.trip: 100 -> 1000.*\./stress .* --recipe stress"):
        benchmark.play("stress")
    for source, trip_cost_shown in (["./stress"], True), (["--recipe", "stress"], False):
        main(["play", *source, "--rule", "seer", "--episodes", "1"])
        world = capsys.readouterr().out.splitlines()[0]
        assert world.startswith("World: --recipe stress") and ("costs.trip=1000" in world) == trip_cost_shown
