"""`behaviour show` and `off-policy FILE`, on logs whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest

from tegva.behaviour import HMPM, CategoricalHMM, Log, MaxMarkovChain, TwoStage, estimate_from_log, show_model
from tegva.cli import main

TOOLS = np.array(["scan", "wait", "$fix|"])
LAWS = {"=day": [0.8, 0.15, 0.05], "night": [0.05, 0.85, 0.1]}
STAYS = {"=day": 0.95, "night": 0.85}


@pytest.fixture(scope="module")
def crews():
    random, rows, crew = np.random.default_rng(0), [], "=day"
    for step in range(3000):
        crew = crew if random.random() < STAYS[crew] else ({*LAWS} - {crew}).pop()
        rows.append((step // 100, random.choice(TOOLS, p=LAWS[crew]), crew))
    return pd.DataFrame(rows, columns=["episode", "action", "crew"])


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*words):
        main(["behaviour", *words])
        return capsys.readouterr().out

    return command


@pytest.mark.parametrize("model", [HMPM(2, last_action=False), HMPM(supervised=True), TwoStage(2)], ids=repr)
def test_regimes_have_their_names_preferences_and_stickiness(crews, model):
    model.fit(Log.from_actions(crews.action, crews.episode, regimes=crews.crew))
    rows = {row["name"]: row for row in show_model(model)["rows"]}
    assert rows.keys() == LAWS.keys()
    for crew, row in rows.items():
        assert [row["preferences"][tool] for tool in TOOLS] == pytest.approx(LAWS[crew], abs=0.04)
        assert row["stay"] == pytest.approx(STAYS[crew], abs=0.03)
        assert row.get("share", (crews.crew == crew).mean()) == pytest.approx((crews.crew == crew).mean(), abs=0.02)


def test_regimes_that_share_a_label_are_numbered_and_those_without_one_are_counted(crews):
    labelled = Log.from_actions(crews.action, crews.episode, regimes=crews.crew)
    model = HMPM(3, fallback=True, n_init=1, max_iter=5).fit(labelled)
    names = [row["name"] for row in show_model(model)["rows"]]
    assert len(set(names)) == 4 and {name.removesuffix(" (2)") for name in names} == {*LAWS, "fallback"}
    assert show_model(CategoricalHMM(2).fit(crews.action))["rows"][1]["name"] == "state 2"


def test_stickiness_follows_tuning_and_a_model_without_a_record_is_sampled(crews):
    model = HMPM(2, last_action=False, n_init=1).fit(crews.action).tune_stay(crews.action, [0.9])
    recorded = show_model(model)["rows"]
    assert [(row["stay"], row["spell"]) for row in recorded] == [pytest.approx((0.9, 10))] * 2
    del model.action_counts_, model.mean_transitions_
    for row, expected in zip(show_model(model)["rows"], recorded, strict=True):
        assert row["preferences"] == pytest.approx(expected["preferences"], abs=0.03)


def test_a_chain_shows_its_ranking(crews):
    model = MaxMarkovChain(search=["wait", "$fix|", "scan"]).fit(crews.action)
    rows = show_model(model)["rows"]
    assert [(row["rank"], row["name"]) for row in rows] == [(1, "wait"), (2, "$fix|"), (3, "scan")]
    after_scans = model.predict_proba(["scan"] * 4)[-1]
    assert rows[2]["preferences"] == pytest.approx(dict(zip(model.classes_, after_scans, strict=True)))


@pytest.mark.parametrize(
    "name",
    ["hmpm_supervised", "mmc", *(pytest.param(n, marks=pytest.mark.long) for n in ("mtd", "high_order", "logistic"))],
)
def test_the_command_prints_plots_and_tabulates(crews, run, tmp_path, name):
    crews[:600].to_csv("log.csv", index=False)
    run("fit", "log.csv", "model.npz", "--model", name, "--regime", "crew")
    assert "$fix| " in run("show", "model.npz", "--plot", "plot.svg", "--table", "table.csv")
    assert "<!-- $fix| -->" in (tmp_path / "plot.svg").read_text("utf-8")
    rows = json.loads(run("show", "model.npz", "--json"))["rows"]
    assert pd.read_csv("table.csv")["chance 1"].tolist() == pytest.approx(
        [max(r["preferences"].values()) for r in rows]
    )
    assert pd.read_csv("table.csv").iloc[:, 0].str.lstrip("'").tolist() == [row["name"] for row in rows]


def tickets(steps):
    """People mostly repair under a high load, when everything costs more. A repair in fact saves 2 of 5 on average."""
    random = np.random.default_rng(1)
    high = random.random(steps) < 0.5
    chance = np.where(high, 0.8, 0.2)
    repairs = random.random(steps) < chance
    columns = {
        "episode": np.arange(steps) // 20,
        "minute": np.arange(steps) % 20,
        "load": np.where(high, "high", "low"),
        "action": np.where(repairs, "repair", "wait"),
        "chance": np.where(repairs, chance, 1 - chance),
        "mine": np.where(high, "repair", "wait"),
        "cost": np.where(high, 10 - 5 * repairs, repairs) + random.normal(size=steps),
    }
    return pd.DataFrame(columns).sample(frac=1, random_state=0)


def test_a_logs_costs_are_freed_of_who_chose_the_actions(tmp_path):
    (log := tickets(3000)).to_csv(tmp_path / "log.csv", index=False)
    assert log.groupby("action").cost.mean().idxmin() == "wait"
    rules = estimate_from_log(tmp_path / "log.csv", context="load", time="minute", model="logistic")["rules"]
    for rule, truth in {"always repair": 3.0, "always wait": 5.0}.items():
        low, high = rules[rule]["fitted"]["doubly_robust"]["estimate_interval"]
        assert truth - 0.4 < low < truth < high < truth + 0.4
        assert rules[rule]["fitted"]["mean_weight"] == pytest.approx(1, abs=0.1)


def test_logged_propensities_give_the_estimates_that_pandas_gives(run):
    log = tickets(400).assign(cost=lambda log: log.cost.where(log.minute != 3))
    log.to_csv("log.csv", index=False)
    options = ["off-policy", "log.csv", "--rule", "mine", "--propensity", "chance", "--time", "minute"]
    estimates, log = json.loads(run(*options, "--json"))["rules"]["mine"]["logged"], log.dropna()
    weights = (log.action == log.mine) / log.chance
    assert estimates["inverse_propensity"]["estimate"] == pytest.approx((weights * log.cost).mean())
    difference = np.average(log.cost, weights=weights) - log.cost.mean()
    assert estimates["self_normalised"]["difference"] == pytest.approx(difference)
    assert "Steps without a cost: 20" in run(*options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cost", "price"], "--cost"),
        (["--context", "load,Cost"], "out of --context"),
        (["--propensity", "cost"], "at most 1"),
        (["--rule", "load"], "never took"),
        (["--split", "val"], "need a build"),
    ],
)
def test_a_log_that_cannot_give_an_estimate_says_why(run, capsys, options, message):
    tickets(60).to_csv("log.csv", index=False)
    with pytest.raises(SystemExit, match="2"):
        run("off-policy", "log.csv", *options)
    assert message in capsys.readouterr().err
