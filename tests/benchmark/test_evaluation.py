import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import tegva
from scripts.studies import published_regrets
from tegva import vocabulary as v
from tegva.benchmark import Decisions, evaluate, load_rule
from tegva.benchmark.features.matrix import Features
from tegva.benchmark.rules import boosted, fitting, tree_fitting
from tegva.benchmark.rules.base import AlwaysWait, Playbook, RandomChoice
from tegva.benchmark.rules.saving import rule_files
from tegva.benchmark.sample import Sample
from tegva.cli import main
from tegva.dataset.action_features import action_features
from tegva.dataset.split_rule import split_of
from tegva.errors import InputError

SAVED = ["action_prior", "gbm_belief_trained", "gbm_hindsight_trained", "gbm_margin", "threshold_estimated"]


@pytest.fixture
def quick_fits(monkeypatch):
    """Keeps the targets of each fit, and fits on a few columns only."""
    targets, fit = [], boosted.fit_forest

    def quick(features, target, learning_rate, leaves, weights=None):
        targets.append(target)
        return fit(Features.plain(features.dense()[:120, :4]), target[:120], learning_rate, leaves)

    monkeypatch.setattr(boosted, "fit_forest", quick)
    return targets


@pytest.mark.parametrize(("labels", "array"), [("belief", "y_J_belief"), ("hindsight", "y_J")])
def test_fixed_rules_against_a_plain_loop(stress_build, results, labels, array):
    val, regrets = tegva.open(stress_build).val, []
    for row in range(len(val)):
        names = [array, "y_J", "y_J_belief", "cand_action", "dec_baseline_act_first", "dec_baseline_investigate_first"]
        one = val.arrays(names, slice(row, row + 1))
        excess = np.append(one[array] - one[array].min(), np.nan)
        regrets.append(
            {
                "random": excess[:-1].mean(),
                "always_wait": excess[one["cand_action"].tolist().index(v.WAIT)],
                "act_first": excess[one["dec_baseline_act_first"][0]],
                "investigate_first": excess[one["dec_baseline_investigate_first"][0]],
                "hindsight_oracle": excess[one["y_J"].argmin()],
                "belief_oracle": excess[one["y_J_belief"].argmin()],
            }
        )
    for name in regrets[0]:
        assert results["regret"][name][labels]["all"]["mean"] == pytest.approx(np.nanmean([r[name] for r in regrets]))


def test_the_default_run(results):
    assert results["split"] == "val"
    assert json.loads(json.dumps(results, allow_nan=False)) == results
    assert results["rules"]["gbm_hindsight_trained"]["settings"]["leaves"] == 15  # the stress set's choice
    regret = {name: results["regret"][name]["belief"]["all"]["mean"] for name in results["regret"]}
    primary = results["comparisons"][0]
    assert (primary["labels"], primary["subset"]) == ("belief", "all")
    assert primary["mean"] == pytest.approx(regret["gbm_belief_trained"] - regret["gbm_hindsight_trained"])
    tested = [row for row in results["comparisons"] if row["holm_p"] is not None]
    assert [row["subset"] for row in tested] == ["all", "all"]  # the other four views have too few episodes
    assert min(row["holm_p"] for row in tested) == pytest.approx(min(1, 6 * min(row["p"] for row in tested)))


def test_no_file_of_the_test_split_is_read_unasked(stress_build, quick_fits, tmp_path):
    copy = shutil.copytree(stress_build, tmp_path / "copy")
    for path in [*(copy / "dataset.zarr" / "test").rglob("c.*"), *(copy / "tables").rglob("test-*")]:
        path.write_bytes(bytes(path.stat().st_size))
    assert len(evaluate(copy, sensitivity=True)["sensitivity"]) == 15
    with pytest.raises(tegva.errors.TegvaError):
        evaluate(copy, split="test")


def test_saved_rules_score_the_same_when_loaded(stress_build, results, saved_rules):
    assert [load_rule(file).name for file in rule_files(saved_rules)] == SAVED
    loaded = evaluate(stress_build, load=saved_rules)
    assert {name: loaded["regret"][name] for name in SAVED} == {name: results["regret"][name] for name in SAVED}
    assert not loaded["notices"]


def test_episodes_that_a_rule_saw_are_left_out(stress_build, natural_build, results, saved_rules):
    data = tegva.open(stress_build)
    found = evaluate(stress_build, split="all", load=saved_rules)
    assert found["rules"]["gbm_margin"]["episodes_left_out"] == data.train.counts["episodes"]
    assert found["regret"]["gbm_margin"]["belief"]["all"]["decisions"] == len(data.val) + len(data.test)
    assert found["regret"]["random"]["belief"]["all"]["decisions"] == found["decisions"]
    assert "trained or tuned: action_prior" in found["notices"][0]

    other = evaluate(natural_build, split="all", load=saved_rules)
    assert other["regret"]["gbm_margin"]["belief"]["all"]["decisions"] == other["decisions"]
    assert not other["notices"]


def test_a_rule_answers_one_decision_as_it_does_in_bulk(stress_build, results, saved_rules):
    data = tegva.open(stress_build, scaled=False, look_ahead=True)
    (block,) = Sample(stress_build, "val").blocks()
    rules = [*map(load_rule, rule_files(saved_rules)), AlwaysWait(), Playbook("investigate_first")]
    expected, features = np.array([rule.choose(block) for rule in rules]), action_features(data.recipe)
    for row in range(0, len(block), 3):
        one = data.val.arrays(rows=slice(row, row + 1))
        evidence = {name: one[name][0] for name in tegva.dataset.fields.EVIDENCE_ARRAYS}
        playbook = {mode: one[f"dec_baseline_{mode}"][0] for mode in v.MODES}
        decision = Decisions.single(one["decision_time"][0], evidence, one["cand_action"], features, playbook)
        assert [rule.choose(decision)[0] for rule in rules] == expected[:, row].tolist()
        assert RandomChoice(row).choose(decision)[0] in one["cand_action"]


def test_the_margin_rule_gathers_only_for_a_gain_of_the_margin(stress_build, results, saved_rules):
    sample, rule = Sample(stress_build, "train"), load_rule(saved_rules / "gbm_belief_trained.rule.npz")
    (block,) = sample.blocks()
    gain = sample.menus.lowest(rule.costs(block), ~sample.observe) - sample.menus.lowest(
        rule.costs(block), sample.observe
    )
    margin = np.median(gain[gain > 0]) + 1e-6
    gathers = [v.ACTIONS[action].tool <= v.Tool.VERIFY_SENSOR for action in rule.with_margin(margin).choose(block)]
    assert gathers == (gain >= margin).tolist()
    assert 0 < sum(gathers) < (gain > 0).sum()


def test_the_grid_is_chosen_on_validation_even_when_test_is_scored(stress_build, quick_fits, tmp_path):
    found = evaluate(stress_build, split="test", grid=True, save=tmp_path)
    rule, val = load_rule(tmp_path / "gbm_hindsight_trained.rule.npz"), Sample(stress_build, "val")
    assert {split_of(seed) for seed in rule.tuned_on} == {"val"}
    regrets = [cell["regret"] for cell in found["rules"][rule.name]["settings"]["grid"]]
    assert len(regrets) == 8
    assert val.mean_regret(rule.costs(next(val.blocks())), "hindsight") == min(regrets)


def test_the_sensitivity_grid_mixes_the_two_worlds_anew(stress_build, quick_fits, monkeypatch):
    """With T = 0 and δ = 0 the weight of each cause is its prior, 19/49 for the link."""
    train = Sample(stress_build, "train")
    monkeypatch.setattr(fitting, "TEMPERATURES", (0.0, 1.0))
    monkeypatch.setattr(fitting, "SHIFTS", (0.0,))
    nominal = boosted.fit_boosted(train, "belief", boosted.Boosting(False, 0.1, 15))
    assert fitting.fit_misspecified(train, train, nominal, lambda text: None)[1, 0] is nominal
    posterior, cause = (train.array(name)[train.menus.decision] for name in ("dec_posterior", "dec_kind"))
    mixed = posterior < 0.99
    own, belief = train.cost["hindsight"][mixed], train.cost["belief"][mixed]
    twin = (belief - posterior[mixed] * own) / (1 - posterior[mixed])
    prior = np.where(cause[mixed] == v.Cause.LINK_FAULT, 19 / 49, 30 / 49)
    assert mixed.any()
    np.testing.assert_allclose(quick_fits[1][mixed], prior * own + (1 - prior) * twin, atol=1e-6)


def test_a_published_npz_folder_scores_as_its_build(stress_build, results, saved_rules, tmp_path):
    main(["export", str(stress_build), str(tmp_path / "npz"), "--format", "npz"])
    found = evaluate(tmp_path / "npz", load=saved_rules)
    assert found["regret"] == {name: results["regret"][name] for name in found["regret"]}


def test_without_torch_the_rest_runs_and_says_so(natural_build, quick_fits, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr("tegva.benchmark.rules.network.find_spec", lambda name: None)
    found = evaluate(natural_build, networks="summary_only")
    assert "Skipped the direct model (summary_only): PyTorch is not installed" in found["notices"][0]
    assert found["rules"]["gbm_hindsight_trained"]["settings"]["learning_rate"] == 0.1  # the natural set's choice


def test_importing_the_package_is_light():
    code = "import sys, tegva.benchmark, tegva.cli.evaluate; print({'sklearn', 'torch', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_in_a_rule_is_never_run(results, saved_rules, tmp_path):
    arrays = dict(np.load(saved_rules / "action_prior.rule.npz"))
    np.savez(tmp_path / "bad.npz", **arrays | {"nodes": np.array([Trap(tmp_path / "ran")])})
    with pytest.raises(InputError, match="not a whole saved rule"):
        load_rule(tmp_path / "bad.npz")
    assert not (tmp_path / "ran").exists()


def test_a_damaged_rule_is_refused(results, saved_rules, tmp_path):
    data = (saved_rules / "action_prior.rule.npz").read_bytes()
    middle = len(data) // 2
    for damaged in (b"", data[:middle], data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]):
        (tmp_path / "bad.npz").write_bytes(damaged)
        with pytest.raises(InputError, match="not a whole saved rule"):
            load_rule(tmp_path / "bad.npz")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--network transformer", "Choose from: item_path"),
        ("--seeds 0", "at least one seed"),
        ("--margin nan", "margin"),
        ("--load .", "holds no saved rule"),
        ("--load nowhere", "Cannot read nowhere"),
        ("--load . --grid", "Drop one"),
        ("--predictions nowhere.csv", "Cannot read nowhere.csv"),
        ("--plot regret.docx", ".png"),
        ("--save file/rules", "is a file"),
        ("--save s3://bucket/rules", "neither a folder"),
        ("--template new.csv --grid", "only writes the template"),
    ],
)
def test_bad_input_is_refused_before_any_fit(stress_build, quick_fits, tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(SystemExit) as stopped:
        main(["evaluate", str(stress_build), *options.split()])
    assert stopped.value.code == 2
    assert message in capsys.readouterr().err
    assert not quick_fits
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.long
def test_at_full_size_evidence_beats_the_action_prior(full_builds):
    found = evaluate(full_builds["stress"])
    assert found["difference"]["gbm_belief_trained"]["action_prior"]["belief"]["all"]["high"] < 0
    for rule, published in {"act_first": 5.82, "investigate_first": 3.13}.items():
        assert found["regret"][rule]["belief"]["all"]["mean"] == pytest.approx(published, rel=0.15)
    for rule, published in {"action_prior": 2.91, "gbm_belief_trained": 1.75, "gbm_hindsight_trained": 2.10}.items():
        assert found["regret"][rule]["belief"]["all"]["mean"] == pytest.approx(published, rel=0.25)


@pytest.mark.long
@pytest.mark.parametrize("name", published_regrets.PUBLISHED)
def test_on_the_published_rows_the_playbooks_and_oracles_have_the_papers_regrets(name, published_builds, quick_fits):
    results = {split: evaluate(published_builds[name], split=split) for split in ("val", "test")}
    assert published_regrets.unlearned_misses(name, results) == []


def test_a_rule_that_never_gathers_has_an_interval_of_some_width(results):
    rate = results["gather"]["always_wait"]["belief"]["gather_rate"]
    assert rate["mean"] == rate["low"] == 0
    assert rate["high"] >= 1 - 0.025 ** (1 / results["episodes"])


def test_training_on_part_of_an_export_scores_as_its_build_or_is_refused(stress_build, monkeypatch, tmp_path):
    monkeypatch.setattr(tree_fitting, "TREES", 10)
    whole, part, condition = tmp_path / "whole", tmp_path / "part", "backup=yes"
    main(["export", str(stress_build), str(whole), "--format", "npz"])
    with pytest.raises(InputError, match="export the build with the same --train-where"):
        evaluate(whole, train_where=condition)
    with pytest.raises(InputError, match="Cannot train on"):
        evaluate(tegva.open(whole, train_where=condition).where("seed>0", refit_scaler=False))

    # Each way out that the message names gives the build's scores.
    main(["export", str(stress_build), str(part), "--format", "npz", "--train-where", condition])
    expected = evaluate(stress_build, train_where=condition)["regret"]
    assert evaluate(part)["regret"] == evaluate(part, train_where=condition)["regret"] == expected
    kept = [tegva.open(path).where(train_where=condition, refit_scaler=False) for path in (stress_build, whole)]
    assert evaluate(kept[0])["regret"] == evaluate(kept[1])["regret"]
