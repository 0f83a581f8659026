"""Tests that need the added rows. test_added_rows.py runs them on its copy of tegva."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tegva
from tegva.behaviour import read_log
from tegva.benchmark import play
from tegva.cli import main
from tegva.errors import InputError
from tegva.recipe import load_recipe, parse_overrides, recipe_options, recipe_text
from tegva.report.explain.text import story_text

REPOSITORY = Path(__file__).parents[2]
FIVE_EPISODES = {"episodes": 5, "replicates": 1, "horizon": 3600}
SWITCHES = {
    "incidents.kind.switch_fault": 0.35,
    "tools.query_switch": {"median": 60, "spread": 0.3, "units": 1, "accuracy": 0.9, "lifetime": 900},
    "tools.reboot_switch": {"median": 300, "spread": 0.3, "units": 3},
}


def published_results(folder, overrides):
    """All that added rows could disturb: a new build, and what is read from one of the release."""
    built = tegva.build(folder / "new", "stress", overrides=FIVE_EPISODES | overrides, workers=1, progress=False)
    shutil.unpack_archive(REPOSITORY / "tests" / "fixtures" / "format-1.zip", folder / "old")
    assert tegva.check(folder / "old").ok
    shutil.unpack_archive(REPOSITORY / "tests" / "fixtures" / "stored-by-d226fb8.zip", folder / "stored")
    return json.dumps(
        {
            "hash": built.content_hash,
            "arrays": {
                name: file.sha256 for name, file in tegva.open(folder / "new").manifest.files.items() if "/c." in name
            },
            "decision": [repr(item.values) for each in tegva.open(folder / "old").train for item in each.evidence],
            "statistics": tegva.stats(folder / "old"),
            "story": tegva.explain(folder / "stored" / "logged", 500000, 0),
            "log": read_log(folder / "old").log.context.shape,
            "play": play("stress", rules=["random"], episodes=2),
        }
    )


@pytest.fixture(scope="module")
def data():
    out = Path(os.environ["ROWS"]) / "switches"
    overrides = SWITCHES | {"replicates": 2, "horizon": 3600, "decisions.per_episode": 10, "decisions.exploration": 0.8}
    tegva.build(out, "stress", episodes=40, overrides=overrides, workers=1, progress=False)
    return tegva.open(out, hidden=True, test_labels=True)


def table(data, name):
    return pd.concat([data[split].table(name).to_pandas() for split in ("train", "val")])


def test_rows_that_a_recipe_does_not_use_change_no_bit(tmp_path):
    expected = (Path(os.environ["ROWS"]) / "published.json").read_text()
    assert published_results(tmp_path, {"incidents.kind.switch_fault": 0}) == expected


def test_a_recipe_with_them_is_written_and_read(tmp_path):
    recipe = load_recipe("stress", SWITCHES)
    (tmp_path / "recipe.toml").write_text(recipe_text(recipe), "utf-8")
    _, base, *options = recipe_options(recipe)
    assert load_recipe(tmp_path / "recipe.toml") == load_recipe(base, parse_overrides(options[1::2])) == recipe
    with pytest.raises(InputError, match="query_switch needs median, spread, units, accuracy, lifetime"):
        load_recipe("stress", {"tools.query_switch": SWITCHES["tools.reboot_switch"]})


def test_the_build_passes_every_check(data):
    skipped = {each.name for each in tegva.check(data.path, sample=6).results if each.state != "passed"}
    assert skipped == {"kernel_hash", "kernel_labels"}


def test_labels_and_statistics_count_every_world(data):
    worlds, rollouts, key = table(data, "worlds"), table(data, "rollouts"), ["seed", "step"]
    assert set(worlds.groupby(key).size()) == {1, 2, 3}
    weighted = (
        rollouts.merge(worlds, on=[*key, "world"]).eval("part = cost * weight / 2").groupby([*key, "action"]).part.sum()
    )
    labels = table(data, "candidates").set_index([*key, "action"]).y_J_belief
    assert weighted[labels.index].to_numpy() == pytest.approx(labels.to_numpy())

    figures, twins = tegva.stats(data), rollouts.query("world != 'sampled'")
    assert (figures["dev.twin_rollouts"], figures["dev.twin_rollouts.trips"]) == (
        len(twins),
        sum(twins.trip_reason != "none"),
    )
    links = worlds.query("cause == 'link_fault'")
    assert figures["dev.amb.brier"] == pytest.approx(((links.weight - (links.world == "sampled")) ** 2).mean())
    assert figures["dev.amb.prior_link"] == pytest.approx(np.exp(links.log_prior).mean())

    flat = table(data.relabel(temperature=0), "worlds")
    prior = np.exp(flat.log_prior) * ~flat.excluded
    assert flat.weight.to_numpy() == pytest.approx(prior / prior.groupby([flat.seed, flat.step]).transform("sum"))


def test_the_new_tools_find_and_cure_the_new_cause():
    settings = SWITCHES | {
        "incidents.kind": {"switch_fault": 1, "link_fault": 1, "io_module_fault": 1},
        "incidents.link": {"sensor:separator": 1},
        "tools.escalate.median": 60,
    }
    runs = (tegva.Simulation("stress", settings, seed=seed) for seed in range(20))
    run = next(run for run in runs if run.hidden.incident[:2] == ("switch_fault", "sensor:separator"))
    run.advance(run.hidden.incident.onset + 300)
    run.submit(["query_switch(sensor:separator)", "trace_link(sensor:separator)", "escalate(incident:1)"])
    run.advance(run.time + 500)
    said = {item.kind: item.values for item in run.view().evidence}
    for world in run.hidden.worlds:
        query = 0.9 if said["query_switch"]["up"] != (world.cause == "switch_fault") else 0.1
        trace = 0.97 if said["trace_link"]["healthy"] != (world.cause == "link_fault") else 0.03
        operator = 0.85 if said["operator_report"]["cause"] == world.cause else 0.15 / 5
        assert np.exp([world.log_likelihood[term] for term in ("traces", "operator")]) == pytest.approx(
            [query * trace, operator]
        )
    for tool, cures in (("repair_link", False), ("reboot_switch", True)):
        other = run.copy()
        assert other.submit(f"{tool}(sensor:separator)")
        other.advance(other.time + 12000)
        assert (other.hidden.incident.repaired is not None) == cures
    assert [world.excluded for world in other.hidden.worlds] == [False, True, True]


def test_the_story_and_its_picture_have_three_worlds(data, tmp_path):
    worlds = table(data, "worlds")
    told = [
        tegva.explain(data, seed, 9)
        for seed in worlds.query("world == 'twin_2'")
        .groupby("seed")
        .filter(lambda rows: len(rows) == 10)
        .seed.unique()
        .tolist()
    ]
    for story in told:
        assert story["posterior"][-1]["weights"] == pytest.approx(
            [world["weight"] for world in story["worlds"]], abs=1e-9
        )
    text = "\n".join(map(story_text, told))
    assert all(words in text for words in ("P(switch fault)", "the switch of sensor:", "a query finds the switch"))
    tegva.explain(data, told[0]["seed"], 0, plot=tmp_path / "story.svg")
    assert (tmp_path / "story.svg").read_text("utf-8").count("Its twin") == 2


def test_everything_else_reads_the_build(data, tmp_path):
    assert len(data.vocabulary.actions) == 131 + 22 and read_log(data.path).log.mask.shape[1] == 133 + 22
    for format in ("npz", "parquet", "hdf5"):
        tegva.export(data, tmp_path / format, format)
    np.testing.assert_array_equal(
        tegva.open(tmp_path / "npz").train.array("cand_action"), data.train.array("cand_action")
    )
    main(["evaluate", data.path, "--save", str(tmp_path / "rules")])
    assert play(data, load=tmp_path / "rules", rules=["gbm_belief_trained"], episodes=2, hand_over=2)["tool_use"]
    main(["datasheet", data.path, str(tmp_path / "sheet")])
    assert "switch_fault" in (tmp_path / "sheet" / "DATASHEET.md").read_text("utf-8")
