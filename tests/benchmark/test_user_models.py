import csv
import errno
import json
import os
import random
import sys

import numpy as np
import pandas as pd
import pytest

import tegva
from tegva.benchmark import evaluate, write_template
from tegva.benchmark.sample import Sample
from tegva.benchmark.scoring.cost_tables import CostTable
from tegva.benchmark.scoring.user_models import costs_of_model
from tegva.cli import main
from tegva.dataset.fields import ARRAYS
from tegva.errors import InputError
from tegva.user_code.loading import load_function
from tegva.vocabulary import WAIT


@pytest.fixture(scope="module")
def val(stress_build):
    return Sample(stress_build, "val")


@pytest.fixture
def rows(stress_build, val, tmp_path):
    """The template, filled with the belief labels."""
    write_template(stress_build, tmp_path / "template.csv")
    header, *body = csv.reader((tmp_path / "template.csv").read_text().splitlines())
    return [header, *([*row[:3], repr(cost)] for row, cost in zip(body, val.cost["belief"].tolist(), strict=True))]


def costs_in_file(path, sample):
    return CostTable(path).costs(sample.data, sample.split)


def saved(rows, path, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-8-sig", ";"), ("utf-16", "\t")])
def test_a_spreadsheets_file_gives_the_same_costs(rows, val, tmp_path, encoding, delimiter):
    body = [[cost.replace(".", ","), f" {action.upper()}", "", step, seed] for seed, step, action, cost in rows[1:]]
    body += [[""] * 5, []]
    random.Random(0).shuffle(body)
    sheet = [["Kosten für Modell 2"], [], ["Cost", "Action", "Notes", "STEP", "Seed"], *body]
    path = saved(sheet, tmp_path / "sheet.csv", encoding, delimiter=delimiter)
    np.testing.assert_array_equal(costs_in_file(path, val), val.cost["belief"])


def test_the_parquet_template_through_pandas(stress_build, val, tmp_path):
    path = tmp_path / "new" / "costs.parquet"
    assert write_template(stress_build, path) == len(val.action)
    pd.read_parquet(path).assign(cost=val.cost["hindsight"]).sample(frac=1, random_state=0).to_parquet(path)
    np.testing.assert_array_equal(costs_in_file(path, val), val.cost["hindsight"])
    with pytest.raises(InputError, match="Choose another name"):
        write_template(stress_build, path)
    assert pd.read_parquet(path)["cost"].notna().all()


def test_a_full_disk_leaves_no_template(stress_build, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"costs\.csv: No space.*Nothing was written"):
        write_template(stress_build, tmp_path / "costs.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("cell", ["", "nan", "inf", "-Infinity", "#N/A"])
def test_a_cost_that_is_no_number_is_named(rows, val, tmp_path, cell):
    rows[7][3] = cell
    with pytest.raises(InputError, match="line 8"):
        costs_in_file(saved(rows, tmp_path / "bad.csv"), val)


def test_every_fault_is_named_at_once(stress_build, rows, val, tmp_path):
    gone = rows.pop(1)
    train_seed = tegva.open(stress_build).train.array("dec_episode_seed")[0]
    rows += [rows[1], [*gone[:2], "reboot(plant)", 1], [train_seed, *gone[1:]]]
    with pytest.raises(InputError) as raised:
        costs_in_file(saved(rows, tmp_path / "bad.csv"), val)
    for expected in (
        f"missing: 1\n    seed {gone[0]}, step {gone[1]}, action '{gone[2]}'",
        f"'{rows[1][2]}' (line 2, line {len(rows) - 2})",
        f"'reboot(plant)' (line {len(rows) - 1}): no action has this name",
        "belongs to the train split",
    ):
        assert expected in str(raised.value)


def test_a_model_sees_scaled_inputs_and_nothing_else(stress_build, val):
    seen = []

    def model(batch):
        seen.append(batch)
        return batch["cand_action"][batch["cand_mask"]]

    np.testing.assert_array_equal(costs_of_model("mine", model, val), val.action)
    assert {ARRAYS[name].role for name in seen[0].keys() - {"row", "cand_mask"}} == {"input"}
    np.testing.assert_array_equal(seen[0]["payload"], tegva.open(stress_build).val.batches(64)[0]["payload"])


def test_a_model_gets_the_scaling_of_the_build_it_was_trained_on(stress_build, natural_build, results, saved_rules):
    seen = []

    def model(batch):
        seen.append(batch["payload"])
        return batch["cand_action"]

    prior = saved_rules / "action_prior.rule.npz"
    for scaler, owner in [(natural_build, natural_build), (None, stress_build)]:
        seen.clear()
        found = evaluate(stress_build, models={"mine": model}, scaler=scaler, load=prior)
        np.testing.assert_array_equal(seen[0], tegva.open(stress_build, scaler=owner).val.batches(64)[0]["payload"])
        assert found["rules"]["mine"]["settings"] == {"scaler": str(owner)}
        assert f"for mine were scaled by the scaler of {owner}." in found["notices"][0]
    with pytest.raises(InputError, match="none is given"):
        evaluate(stress_build, scaler=natural_build)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda batch: batch["decision_time"], "shape"),
        (lambda batch: None, "shape"),
        (lambda batch: {"cost": 1}, "must return numbers"),
        (lambda batch: np.where(batch["cand_action"] == WAIT, np.inf, 0), r"action 'monitor\(300\)'"),
    ],
)
def test_a_bad_answer_is_refused(val, model, message):
    with pytest.raises(InputError, match=message):
        costs_of_model("mine", model, val)


@pytest.mark.parametrize("address", ["model.py", "nowhere.py:f", "no_such_module:f", "math:pi", "..x:f", r"C:\m.py"])
def test_a_bad_address_is_refused(address, monkeypatch):
    monkeypatch.syspath_prepend(".")
    with pytest.raises(InputError):
        load_function("model", address)


@pytest.mark.parametrize("address", ["mine.py:costs", "mine:costs"])
def test_a_models_neighbour_comes_before_an_installed_package(address, tmp_path, monkeypatch):
    for folder in ("installed", "project"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "common_name.py").write_text(f"PLACE = {folder!r}")
    (tmp_path / "project" / "mine.py").write_text("from common_name import PLACE\ndef costs(batch):\n    return PLACE")
    monkeypatch.syspath_prepend(tmp_path / "installed")
    monkeypatch.chdir(tmp_path / "project")
    try:
        assert load_function("model", address)({}) == "project"
    finally:
        for name in ("mine", "common_name"):
            sys.modules.pop(name, None)


def test_own_models_beside_the_baselines(stress_build, results, saved_rules, rows, tmp_path, capsys, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(
        f"print('loading')\ndef random(batch):\n    print('asked')\n    return batch['cand_action'] != {WAIT}\n"
    )
    name = "[bold]$x^$ :smile:"
    arguments = ["evaluate", str(stress_build), "--load", str(saved_rules), "--model", f"{tmp_path / 'mine.py'}:random"]
    arguments += ["--predictions", str(saved(rows, tmp_path / f"{name.replace(':', '')}.csv"))]
    name = name.replace(":", "")

    main([*arguments, "--json"])
    found = json.loads(capsys.readouterr().out)
    assert found["regret"]["random"] == results["regret"]["random"]
    assert found["regret"]["random_2"] == results["regret"]["always_wait"]
    assert found["regret"][name] == results["regret"]["belief_oracle"]
    boosted, gain = results["regret"]["gbm_belief_trained"], found["difference"][name]["gbm_belief_trained"]
    assert gain["belief"]["all"]["high"] == pytest.approx(-boosted["belief"]["all"]["low"])

    main([*arguments, "--plot", str(tmp_path / "plots" / "regret.png")])
    assert f"Regret of {name} minus" in capsys.readouterr().out
    assert (tmp_path / "plots" / "regret.png").read_bytes().startswith(b"\x89PNG")
