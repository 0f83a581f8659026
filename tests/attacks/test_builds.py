"""Every command on a small build with attacks."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import tegva
from tegva import vocabulary as v
from tegva.behaviour import read_log
from tegva.benchmark import evaluate, play
from tegva.benchmark.sample import Sample
from tegva.cli import main
from tegva.errors import InputError
from tegva.recipe import load_recipe
from tests.attacks.conftest import SMALL
from tests.checks.planting import edit_table, read_part, rebuild_from, set_values
from tests.checks.test_checks import failed, outcomes, places, valid_slot
from tests.pipeline.helpers import assert_same_build, build

SPLITS = ("train", "val", "test")


def opened(path):
    return tegva.open(path, hidden=True, test_labels=True)


def whole(data, name):
    return np.concatenate([data[split].array(name) for split in SPLITS])


def frame(data, table):
    return pd.concat([data[split].table(table).to_pandas() for split in SPLITS])


@pytest.fixture
def copy(attack_build, tmp_path):
    return shutil.copytree(attack_build, tmp_path / "build")


def test_it_passes_every_check_and_the_audit_on_the_kernel(attack_build, kernel_path):
    results = outcomes(attack_build, sample=2, kernel=kernel_path)
    assert [name for name, result in results.items() if result.state != "passed"] == ["kernel_hash"]


def test_the_tables_name_the_attack_and_its_cover(attack_build):
    episodes, worlds = (frame(opened(attack_build), name) for name in ("episodes", "worlds"))
    attacked = episodes[episodes["cause"] == "link_attack"]
    assert set(attacked["attack"]) == {"imitation", "replay"}
    assert ((attacked["cover"] == "none") == (attacked["attack"] != "imitation")).all()
    assert set(worlds.groupby(["seed", "step"]).size()) == {1, 2, 4}
    assert not {"cover", "attack", "returns"} & set(tegva.open(attack_build).train.table("episodes").column_names)


@pytest.mark.long
def test_a_leak_of_the_attackers_presence_into_the_readings(copy):
    tables = read_part(copy)
    items, episodes = tables["items"], tables["episodes"]
    leaking = np.isin(items["seed"], episodes["seed"][episodes["attack"] > 0]) & (items["source"] == 1)
    items["payload"][leaking, 2] += 1e-3
    rebuild_from(copy, tables)
    assert "reproduction" in failed(outcomes(copy, sample=SMALL["episodes"]))


def test_a_leak_of_the_attackers_state_into_a_spare_column(copy):
    slot = valid_slot(copy, v.SOURCES.index("intrusion_report"))
    set_values(copy, (*slot.index, len(v.LINKS)), payload=1.0)
    assert slot.place in places(outcomes(copy)["payloads"])


@pytest.mark.long
def test_a_leak_of_the_attackers_state_into_a_table(copy):
    edit_table(copy, "decisions", lambda table: table.append_column("attacker_present", table["onset_applied"]))
    assert failed(outcomes(copy)) == {"tables"}


def test_a_reader_that_shows_the_attack_unasked(attack_build, monkeypatch):
    from tegva.dataset import columns

    monkeypatch.setitem(columns._ATTACK_COLUMNS["episodes"], "returns", columns.Column("record", "", ""))
    (failure, *_) = outcomes(attack_build)["hidden_fields"].failures
    assert failure.problem.endswith("episodes.returns")


@pytest.mark.long
def test_it_resumes_to_the_same_bytes(copy, attack_build):
    max(copy.glob("episodes/*.h5")).unlink()
    assert build(copy).episodes_simulated
    assert_same_build(copy, attack_build)


@pytest.mark.parametrize("share", [0, pytest.param(0.2, marks=pytest.mark.long)])
def test_another_believed_share_changes_only_weights_and_relabelling_gives_them(attack_build, tmp_path, share):
    data = opened(attack_build)
    build(tmp_path, load_recipe(data.recipe, {"belief.attacks.share": share}))
    believing, relabelled = opened(tmp_path), data.relabel(attack_share=share)
    for name in ("y_J", "payload", "cand_action"):
        np.testing.assert_array_equal(whole(believing, name), whole(data, name))
    for name in ("y_J_belief", "dec_posterior", "dec_belief_fallback"):
        np.testing.assert_allclose(whole(relabelled, name), whole(believing, name), rtol=1e-6, atol=1e-9)
    assert np.abs(whole(believing, "y_J_belief") - whole(data, "y_J_belief")).max() > 0.1
    assert tegva.check(tmp_path, sample=0).ok

    worlds = frame(believing, "worlds")
    left = worlds[worlds["cause"] != "link_attack"].groupby(["seed", "step"])["excluded"].all()
    counted = tegva.stats(tmp_path)["dev.attack.decisions_beyond_belief"]
    development = np.concatenate([believing[split].array("dec_episode_seed") for split in SPLITS[:2]])
    assert counted == (share == 0) * left[left.index.get_level_values("seed").isin(development)].sum()


def test_a_share_needs_attacks_and_a_probability(attack_build, stress_build):
    with pytest.raises(InputError, match=r"belief\.attacks\.share"):
        tegva.open(stress_build).relabel(attack_share=0.3)
    with pytest.raises(InputError, match="from 0 to 1"):
        tegva.open(attack_build).relabel(attack_share=30)


def test_the_statistics_equal_those_from_the_tables(attack_build):
    data, figures = opened(attack_build), tegva.stats(attack_build)
    worlds = pd.concat([data[split].table("worlds").to_pandas() for split in SPLITS[:2]])
    worlds["attack"] = worlds["cause"] == "link_attack"
    worlds["p_attack"] = worlds["weight"] * worlds["attack"]
    decisions = worlds.groupby(["seed", "step"]).agg(
        p=("p_attack", "sum"), true=("attack", "first"), n=("world", "size")
    )
    ambiguous = decisions[decisions["n"] > 1]
    assert figures["dev.attack.decisions"] == decisions["true"].sum()
    assert figures["dev.attack.brier"] == pytest.approx(((ambiguous["p"] - ambiguous["true"]) ** 2).mean())


@pytest.mark.long
def test_rules_are_scored_on_attacks_and_on_faults_and_saved(attack_build, stress_build, tmp_path):
    results = evaluate(attack_build, split="all", networks="summary_items", epochs=1, save=tmp_path)
    subsets = results["regret"]["act_first"]["belief"]
    causes = whole(opened(attack_build), "dec_kind")
    assert subsets["attack"]["decisions"] == (causes == v.Cause.LINK_ATTACK).sum()
    assert subsets["fault"]["decisions"] == ((causes > 0) & (causes != v.Cause.LINK_ATTACK)).sum()
    loaded = evaluate(attack_build, split="all", load=tmp_path)
    assert loaded["regret"]["gbm_belief_trained"] == results["regret"]["gbm_belief_trained"]
    with pytest.raises(InputError, match="other causes, tools or candidates"):
        evaluate(stress_build, load=tmp_path)


def test_explain_weighs_all_worlds_and_marks_what_was_forged(attack_build, tmp_path, capsys):
    episodes = frame(opened(attack_build), "episodes")
    seed = episodes["seed"][(episodes["cause"] == "link_attack") & (episodes["cover"] == "link_fault")].iloc[0]
    story = tegva.explain(attack_build, int(seed), 2, plot=tmp_path / "story.png")
    assert story["posterior"][-1]["weights"] == pytest.approx([world["weight"] for world in story["worlds"]])
    assert {item["kind"] for item in story["evidence"] if item["forged"]} <= {"link_health", "trace_link"}
    assert any(item["forged"] for item in story["evidence"])
    main(["explain", str(attack_build), "--seed", str(seed), "--decision", "2"])
    assert "hidden: forged" in capsys.readouterr().out


@pytest.mark.parametrize("format", ["parquet", "hdf5", pytest.param("npz", marks=pytest.mark.long)])
def test_each_export_holds_the_relabelled_set(attack_build, tmp_path, format):
    main(["export", str(attack_build), str(tmp_path), "--format", format, "--attack-share", "0.1"])
    expected, exported = opened(attack_build).relabel(attack_share=0.1), opened(tmp_path)
    for name in ("y_J_belief", "cand_features", "dec_kind"):
        np.testing.assert_array_equal(whole(exported, name), whole(expected, name))
    np.testing.assert_allclose(*(Sample(each, "all").link_posterior for each in (exported, expected)))
    assert tegva.stats(exported)["dev.amb.brier"] == pytest.approx(tegva.stats(expected)["dev.amb.brier"])
    if format == "parquet":
        assert "`attacked_link`" in (tmp_path / "README.md").read_text(encoding="utf-8")
        assert "attacked_link" in (tmp_path / "croissant.json").read_text(encoding="utf-8")


def test_the_datasheet_tells_of_the_attacker(attack_build, tmp_path):
    tegva.datasheet(attack_build, tmp_path, sample=0)
    text = (tmp_path / "DATASHEET.md").read_text(encoding="utf-8")
    assert "`log_likelihood_returns`" in text
    assert "### How does it model attacks?" in text
    assert "no incident has an adversary" not in text


def test_vigilant_throws_out_an_attacker_that_act_first_keeps_repairing_after():
    overrides = {"attacks.share": 1, "incidents.kind": {"link_fault": 1}, "incidents.duration": 21600}
    results = play("attack", overrides=overrides, rules=["vigilant"], episodes=6)
    assert results["tool_use"]["vigilant"]["secure_link"] > 0.5 > results["tool_use"]["act_first"]["secure_link"]
    assert results["scores"]["vigilant"]["cost"]["mean"] < results["scores"]["act_first"]["cost"]["mean"]


@pytest.mark.long
def test_next_action_models_learn_the_new_tools(attack_build, capsys):
    main(["behaviour", "compare", str(attack_build), "--json"])
    assert json.loads(capsys.readouterr().out)
    log = read_log(attack_build).log
    assert any(log.tree.names[action].startswith("inspect_traffic") for action in log.actions)
    assert log.regime_names == ("act_first", "investigate_first", "vigilant")


def test_an_attacker_who_has_only_let_go_does_not_count_as_repaired():
    overrides = {"attacks": {"share": 1, "returns_after": 1e9}, "incidents.kind": {"link_fault": 1}}
    results = play("attack", overrides=overrides, rules=[], episodes=3)
    assert results["tool_use"]["act_first"]["repair_link"] >= 1
    assert results["scores"]["act_first"]["repaired_share"]["mean"] == 0


@pytest.mark.parametrize("seed", [5000005, 5000013, 5000036])
def test_vigilant_does_not_take_a_background_deviation_for_a_fault_that_came_back(seed):
    run = tegva.Simulation("attack", {"attacks.share": 0, "belief.attacks.share": 0.3}, seed=seed)
    while run.advance():
        run.submit(run.view().playbook("vigilant"))
    used = [run.action_names[each.action] for each in run.submissions]
    assert max(map(used.count, used)) <= 2


@pytest.mark.parametrize(
    ("key", "advice"), [("belief.share", "belief.attacks.share"), ("incidents.kind.link_attack", "Set attacks.share")]
)
def test_a_key_in_the_wrong_place_is_answered_with_the_right_one(key, advice):
    with pytest.raises(InputError, match=advice):
        load_recipe("attack", {key: 0.1})


@pytest.mark.parametrize("fault", ["reactor_level:forced=60,5", "reactor_level:bias=0,05"])
def test_a_decimal_comma_does_not_add_a_disturbance(fault):
    with pytest.raises(InputError, match="decimals with a point"):
        tegva.simulate(fault)
