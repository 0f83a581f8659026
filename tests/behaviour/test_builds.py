"""A build's log, and the off-policy estimates made from it."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest

import tegva
from tegva.behaviour import read_log
from tegva.behaviour.logs import from_build as builds
from tegva.behaviour.off_policy.from_build import Bandit, evaluate_rule, true_propensities
from tegva.behaviour.reports.text import off_policy_text
from tegva.cli import main
from tegva.dataset.menus import Menus
from tegva.vocabulary import ACTION_NAMES, PUBLISHED, WAIT


@pytest.fixture(scope="module")
def data(stress_build):
    return tegva.open(stress_build, hidden=True, test_labels=True)


def records(data, table):
    return np.concatenate([split.records(table) for split in data.values()])


def test_the_log_has_each_wake_ups_first_submission(data, stress_build):
    log, wakeups = read_log(stress_build).log, records(data, "wakeups")
    first = {(row["seed"], row["wakeup"]): ACTION_NAMES[row["action"]] for row in records(data, "submissions")[::-1]}
    expected = [first.get((row["seed"], row["wakeup"]), "idle") for row in wakeups]
    assert [log.tree.names[action] for action in log.actions] == expected
    assert np.array_equal(log.exploration, 0.3 * wakeups["labelled"])
    assert np.array_equal(log.mask[wakeups["labelled"], :-2].sum(axis=1), records(data, "decisions")["n_candidates"])
    assert np.array_equal(log.regimes[log.bounds[:-1]], records(data, "episodes")["mode"])


@pytest.mark.parametrize("cut", [1, 10, 25, 40])
def test_context_and_mask_use_nothing_from_the_step_or_after_it(data, cut):
    tables = next(data.train.record_blocks(*builds.TABLES))
    earlier = tables | {
        "submissions": tables["submissions"][tables["submissions"]["wakeup"] < cut],
        "arrivals": tables["arrivals"][tables["arrivals"]["wakeup"] <= cut],
    }
    rows = tables["wakeups"]["wakeup"] <= cut
    whole, partial = (builds._steps(each, PUBLISHED) for each in (tables, earlier))
    assert np.array_equal(whole.context[rows], partial.context[rows])
    assert np.array_equal(whole.mask, partial.mask)
    assert not np.array_equal(whole.context, partial.context)


def test_first_action_propensities_agree_with_the_logged_ones_except_later_in_a_plan(data):
    candidates, wakeups = records(data, "candidates"), records(data, "wakeups")
    labelled, sizes = wakeups[wakeups["labelled"]], records(data, "decisions")["n_candidates"]
    menus = Menus(np.repeat(np.arange(len(sizes)), sizes))
    propensity = true_propensities(menus, candidates, labelled["plan_size"], np.full(len(sizes), 0.3))
    assert menus.total(propensity) == pytest.approx(1)
    idle = labelled["idle_propensity"][menus.decision] * (candidates["action"] == WAIT)
    later = candidates["plan_position"] > 0
    assert later.any()
    assert propensity == pytest.approx(candidates["propensity"] + idle - 0.7 * later)


def enumerated_bandit():
    """Four decisions whose logged actions have exactly the frequencies of the propensities 1/2, 1/4, 1/4."""
    logged = np.eye(3, dtype=bool)[[0, 0, 1, 2]].ravel()
    return Bandit(Menus(np.repeat(np.arange(4), 3)), np.arange(4), logged, np.tile([1.0, 10, 100], 4))


def estimates(choice, propensity, predicted):
    columns = np.tile([choice, propensity, predicted], 4).astype(float)
    result = evaluate_rule(enumerated_bandit(), columns[0], {"true": columns[1]}, columns[2])
    return result["exact"], *(part["estimate"] for part in result["true"].values() if isinstance(part, dict))


def test_true_propensities_give_the_exact_value_whatever_the_cost_model():
    assert estimates([0.2, 0.5, 0.3], [0.5, 0.25, 0.25], [7, -3, 0]) == pytest.approx([35.2] * 4)


def test_wrong_propensities_bias_all_but_the_doubly_robust_estimate_with_a_right_cost_model():
    assert estimates([0.5, 0.5, 0], [0.25, 0.25, 0.5], [1, 10, 100]) == pytest.approx([5.5, 6, 4, 5.5])


def test_estimates_read_no_cost_but_the_logged_one():
    bandit, choice = enumerated_bandit(), np.full(12, 1 / 3)
    results = [
        evaluate_rule(
            bandit._replace(cost=np.where(bandit.logged, bandit.cost, other)), choice, {"true": choice}, choice
        )
        for other in (0, 1000)
    ]
    assert results[0]["exact"] != results[1]["exact"]
    for estimator in ("inverse_propensity", "self_normalised", "doubly_robust"):
        assert results[0]["true"][estimator]["estimate"] == results[1]["true"][estimator]["estimate"]


def test_off_policy_prints_each_estimate_beside_the_exact_value(data, stress_build, tmp_path, capsys):
    table = data.val.table("candidates").to_pandas()
    costs = data.val.array("y_J_belief")
    table[["seed", "step", "action"]].assign(cost=costs).to_csv(tmp_path / "oracle.csv")
    words = [
        "behaviour",
        "off-policy",
        str(stress_build),
        "--predictions",
        str(tmp_path / "oracle.csv"),
    ]
    main([*words, "--json"])
    result = json.loads(capsys.readouterr().out)
    rules = result["rules"]
    assert rules["always_wait"]["exact"] == pytest.approx(costs[data.val.array("cand_action") == WAIT].mean())
    assert rules["predictions"]["exact"] == pytest.approx(Menus(data.val.array("cand_decision")).lowest(costs).mean())
    for rule, source in product(rules.values(), ["true", "fitted"]):
        robust = rule[source]["doubly_robust"]
        assert robust["error"] == pytest.approx(robust["estimate"] - rule["exact"])
    text = off_policy_text(result)
    assert "count as the first" in text and f"{rules['random']['exact']:.2f}" in text


@pytest.mark.parametrize(("made_for", "splits"), [("dev", "train val"), ("all", "train val"), ("train", "train")])
def test_off_policy_takes_the_template_of_any_split(data, stress_build, tmp_path, monkeypatch, made_for, splits):
    asked = {}
    monkeypatch.setattr("tegva.behaviour.estimate_off_policy", lambda _, rules, **more: asked.update(rules, **more))
    main(["evaluate", str(stress_build), "--split", made_for, "--template", str(file := tmp_path / "costs.csv")])
    pd.read_csv(file).eval("cost = step")[::-1].to_csv(file)
    main(["behaviour", "off-policy", str(stress_build), "--predictions", str(file), "--json"])
    assert asked["splits"] == tuple(splits.split())
    steps = [data[name].array("dec_step")[data[name].array("cand_decision")] for name in asked["splits"]]
    np.testing.assert_array_equal(asked["predictions"], np.concatenate(steps))


def test_compare_fit_and_predict_on_a_build(data, stress_build, tmp_path, capsys):
    main(["behaviour", "compare", str(stress_build), "--models", "uniform,mmc,hmpm_supervised", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["episodes"] == {name: len(split.records("episodes")) for name, split in data.items()}
    assert result["models"]["hmpm_supervised"]["log_loss"] < result["models"]["mmc"]["log_loss"] < 1
    seed = str(data.test.records("episodes")["seed"][0])
    main(["behaviour", "fit", str(stress_build), str(tmp_path / "model"), "--model", "hmpm_supervised"])
    capsys.readouterr()
    main(["behaviour", "predict", str(tmp_path / "model"), str(stress_build), "--only", seed, "--json"])
    columns = json.loads(capsys.readouterr().out)
    assert set(columns["episode"]) == {int(seed)}
    assert np.add(columns["belief:act_first"], columns["belief:investigate_first"]) == pytest.approx(1)
