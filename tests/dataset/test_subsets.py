"""Selected episodes and rows, against pandas on the stored tables and NumPy on the whole arrays."""

import json

import numpy as np
import pandas as pd
import pytest

import tegva
from tegva import vocabulary as v
from tegva.benchmark import evaluate
from tegva.cli import main
from tegva.errors import InputError
from tegva.store.parts import read_part
from tegva.store.storage import open_storage
from tests.test_docs import DOCS, blocks, read


@pytest.fixture(scope="module")
def frames(stress_build):
    episodes, candidates = (pd.read_parquet(stress_build / "tables" / name) for name in ("episodes", "candidates"))
    return episodes.assign(target=episodes.target.astype(str)), candidates[candidates.split != "test"]


def with_pandas(frames, query):
    episodes = frames[0].query(query)
    rows = frames[1][frames[1].seed.isin(episodes.seed)]
    best = rows.groupby(["seed", "step", rows.family == "observe"]).y_J_belief.min().unstack().dropna()
    development = episodes[episodes.split != "test"]
    return {
        "dev.decisions": rows.groupby(["seed", "step"]).ngroups,
        "dev.J.mean": rows.y_J.mean(),
        "dev.belief.gather_optimal_share": (best[True] < best[False] - 1e-9).mean(),
        "dev.belief.value_of_gathering": (best[False] - best[True]).clip(lower=0).mean(),
        "dev.episodes.trip_rate_under_behaviour": (development.trip_reason != "none").mean(),
    }


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ([], "seed > 0"),
        (["cause=link_fault,io_module_fault"], "cause in ['link_fault', 'io_module_fault']"),
        (["cover != Link-Fault", "backup=true"], "cause != 'link_fault' and backup_available"),
        (["group=stripper,reactor"], "target.str.contains('stripper|reactor')"),
        (["background=none"], "background == 'none'"),
        (["seed=500003..500019,500031", "seed>500004"], "500004 < seed <= 500019 or seed == 500031"),
    ],
)
def test_a_subsets_figures_are_those_that_pandas_gives(stress_build, frames, capsys, where, query):
    main(["stats", str(stress_build), "--json", *(f"--where={each}" for each in where)])
    figures, expected = json.loads(capsys.readouterr().out), with_pandas(frames, query)
    assert expected["dev.decisions"] > 0
    assert {key: figures[key] for key in expected} == pytest.approx(expected)


def test_a_breakdown_and_its_table_are_those_that_pandas_gives(stress_build, frames, capsys, tmp_path):
    main(["stats", str(stress_build), "--by=backup", "--json", f"--table={tmp_path / 'by.csv'}"])
    figures, table = json.loads(capsys.readouterr().out), pd.read_csv(tmp_path / "by.csv", index_col=0)
    for value, query in {"yes": "backup_available", "no": "not backup_available"}.items():
        expected = with_pandas(frames, query)
        assert {key: figures[value][key] for key in expected} == pytest.approx(expected)
        assert table[value]["Value of gathering, belief"] == pytest.approx(expected["dev.belief.value_of_gathering"])


def test_a_terminal_gets_one_screen_and_a_pipe_every_key(stress_build, capsys, monkeypatch):
    main(["stats", str(stress_build)])
    piped = capsys.readouterr().out
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    main(["stats", str(stress_build)])
    screen = capsys.readouterr().out.splitlines()
    assert len(screen) <= 24 < 200 < len(piped.splitlines())
    assert max(map(len, screen[1:])) <= 80 and any(line.startswith("Value of gathering") for line in screen)
    main(["stats", str(stress_build), "--all"])
    assert capsys.readouterr().out == piped


def test_a_held_out_subset_is_scored_alone_and_stays_hidden(stress_build, frames, results, saved_rules):
    batches = []

    def first(batch):
        batches.append(batch)
        return batch["cand_action"]

    held_out = {"where": "backup=no", "train_where": "backup=yes"}
    scores = evaluate(stress_build, load=saved_rules, models={"first": first}, by="cause", **held_out)
    rows = frames[1].merge(frames[0][["seed", "cause", "backup_available"]], on="seed")
    by_decision = rows.query("split == 'val' and not backup_available").groupby(["cause", "seed", "step"]).y_J_belief
    regrets = by_decision.first() - by_decision.min()
    assert scores["regret"]["first"]["belief"]["all"]["mean"] == pytest.approx(regrets.mean())
    by_cause = {cause: each["mean"] for cause, each in scores["by"]["regret"]["first"]["belief"].items()}
    assert by_cause == pytest.approx(regrets.groupby("cause").mean().to_dict())
    assert not any(name.startswith("y_") or name in ("dec_kind", "dec_posterior") for name in batches[0])
    scaled = tegva.open(stress_build, **held_out).val.batches(len(batches[0]["payload"]))[0]["payload"]
    np.testing.assert_array_equal(batches[0]["payload"], scaled)


@pytest.mark.long
def test_rules_are_fitted_on_the_selected_training_episodes(stress_build, results):
    held_out = evaluate(stress_build, train_where="backup=yes")["regret"]
    assert held_out == evaluate(tegva.open(stress_build, train_where="backup=yes"))["regret"]
    assert held_out["random"] == results["regret"]["random"]
    assert held_out["gbm_belief_trained"] != results["regret"]["gbm_belief_trained"]


def test_the_scaler_is_fitted_on_the_selected_training_episodes(stress_build, frames):
    data, whole = tegva.open(stress_build, train_where="backup=no"), tegva.open(stress_build)
    plan, seeds = data.manifest.plan, frames[0].query("split == 'train' and not backup_available").seed
    parts = (read_part(open_storage(stress_build), part, plan.settings_digest)["items"] for part in plan.parts())
    items = np.concatenate(list(parts))
    own = items[np.isin(items["seed"], seeds) & (items["source"] == 0)]
    fitted = data.scaler.sources[v.SOURCES[0]]
    assert (fitted["count"], fitted["center"][0]) == (len(own), pytest.approx(np.median(own["payload"][:, 0])))
    assert data.scaler != whole.scaler and len(data.val) == len(whole.val)
    assert data.reopen(scaler=whole).where("seed>0").scaler == whole.scaler


def test_a_subset_by_a_hidden_field_keeps_it_hidden_and_leaves_no_gaps(random_build):
    whole = tegva.open(random_build)
    subset = whole.where(cause="link_fault", refit_scaler=False).train
    assert subset.names == whole.train.names and "cause" not in subset.table("episodes").column_names
    kept = np.isin(whole.train.array("dec_episode_seed"), subset.array("dec_episode_seed"))
    assert 0 < kept.sum() == len(subset) < len(kept)
    arrays, expected = subset.arrays(), whole.train.arrays(rows=kept)
    for name in ("segment", "dec_segment", "cand_decision"):
        expected[name] = np.unique(expected[name], return_inverse=True)[1]
    np.testing.assert_equal(arrays, expected)


def test_rows_are_picked_as_numpy_would(everything):
    split, random = everything.train, np.random.default_rng(0)
    whole = split.arrays(["payload", "item_id", "dec_step", "y_J", "cand_decision"])
    for rows in (random.integers(-len(split), len(split), 30), random.random(len(split)) < 0.3, slice(90, 3, -7), []):
        picked, numbers = split.arrays(whole, rows), np.arange(len(split))[rows]
        for name in ("payload", "item_id", "dec_step"):
            np.testing.assert_array_equal(picked[name], whole[name][rows])
        assert picked["y_J"].tolist() == [J for row in numbers for J in whole["y_J"][whole["cand_decision"] == row]]
        batches = list(split.batches(8, shuffle=True, names=["item_id"], rows=rows))
        assert sorted(row for batch in batches for row in batch["row"]) == sorted(numbers)
        for batch in batches:
            np.testing.assert_array_equal(
                batch["item_id"][batch["present"]], (ids := whole["item_id"][batch["row"]])[ids >= 0]
            )


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("stripper", "FIELD=VALUE"),
        ("grup=stripper", "group"),
        ("group=striper", "stripper"),
        ("cause>2", "Only a seed"),
        ("seed=1.5", "whole numbers"),
        ("seed=7", "No episode"),
    ],
)
def test_a_bad_condition_says_what_would_work(random_build, where, message):
    with pytest.raises(InputError, match=message):
        tegva.open(random_build, where=where)


@pytest.mark.parametrize("rows", [[True, False], [10**6], [0.5], 3])
def test_bad_rows_are_refused(everything, rows):
    with pytest.raises(InputError):
        everything.train.array("y_J", rows)


def test_the_guides_example_runs(stress_build, capsys):
    (code,) = blocks(read(DOCS / "guides/subsets.md"), "python")
    exec(code.replace('"out"', repr(str(stress_build))), {})
    assert "'reactor': " in capsys.readouterr().out


def test_one_episodes_records_are_found_in_whichever_block_holds_them(stress_build, monkeypatch):
    source = tegva.open(stress_build)._source
    whole = {split: next(source.record_blocks(split, ["wakeups"]))["wakeups"] for split in ("train", "val", "test")}
    starts = source.recipe.seeds[::3]

    def three_episodes(split, name, block):
        first = int(block.removesuffix(".parquet"))
        return whole[split][np.isin(whole[split]["seed"], range(first, first + 3))]

    monkeypatch.setattr(source, "_blocks", lambda split: [f"{start:013d}.parquet" for start in starts])
    monkeypatch.setattr(source, "_records", three_episodes)
    rows, of_episode = np.concatenate(list(whole.values())), source.episode_records("wakeups")
    for seed in range(starts.start - 1, starts.stop + 1):
        np.testing.assert_array_equal(of_episode(seed), rows[rows["seed"] == seed])
