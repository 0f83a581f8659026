"""Rules and models that play by departing from the follow-up, and the hand-over to it."""

import re
from copy import deepcopy
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import tegva
from tegva.benchmark import evaluate, load_rule, play
from tegva.benchmark.features.departures import OF_HELD
from tegva.benchmark.features.matrix import Features
from tegva.benchmark.rules.base import Playbook, Rule
from tegva.benchmark.rules.departing import DEPARTING, fit_departing
from tegva.benchmark.rules.forest import Forest
from tegva.benchmark.rules.margins import MARGINS, NEVER_DEPARTS, best_margin, safe_margin, up_to_first_departure
from tegva.benchmark.rules.playbook_picks import replayed_picks
from tegva.benchmark.rules.tree_fitting import fit_forest
from tegva.benchmark.sample import Sample
from tegva.benchmark.scoring.tables import results_table, results_text
from tegva.errors import InputError
from tegva.statistics.formatting import table_text
from tegva.vocabulary import GROUP_MEASUREMENTS, WAIT
from tegva.vocabulary.candidates import FOLLOW_UP, NOTHING
from tests.departing.conftest import CHEAP


def idler(batch):
    """Predict that doing nothing saves two points."""
    return -2.0 * (batch["cand_action"] == NOTHING)


@pytest.fixture(scope="module")
def evaluated(departing_build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("departing")
    return evaluate(departing_build, save=folder, models={"idler": idler}, margin=2), folder


@pytest.mark.parametrize(("margin", "equal_to"), [(2, "frugal"), (1.9, "do_nothing")])
def test_a_model_departs_only_for_more_than_the_margin(departing_build, margin, equal_to):
    results = play(departing_build, rules="do_nothing", models={"idler": idler}, margin=margin, episodes=5)
    costs = results["episode_costs"]
    assert costs["idler"] == costs[equal_to] and costs["frugal"] != costs["do_nothing"]


def test_evaluate_scores_the_follow_up_as_the_playbook_that_it_is(evaluated):
    regret = evaluated[0]["regret"]
    assert regret["frugal"] == regret["follow_up"] == regret["idler"] != regret["vigilant"]


def test_a_negligible_regret_is_printed_as_zero(evaluated):
    results = deepcopy(dict(evaluated[0]))
    results["regret"]["frugal"]["belief"]["all"] |= {"mean": 8.9e-9, "low": 0.0, "high": 2.7e-8}
    for text in (results_text(results), table_text(results_table(results))):
        assert re.search(r"^frugal +0\.00 \[0\.00, 0\.00\]", text, re.MULTILINE)


class PicksOfActFirst(Rule):
    name = "picks"

    def costs(self, decisions):
        return Playbook("act_first").costs(decisions)


def test_a_playbooks_pick_stands_for_the_follow_ups_whole_move_in_play_as_in_a_build():
    results = play("operations", overrides={"follow_up": "act_first"}, rules=PicksOfActFirst(), episodes=4)
    assert results["episode_costs"]["picks"] == results["episode_costs"]["act_first"]


def test_a_saved_rule_keeps_its_margin_and_plays_only_beside_its_follow_up(evaluated, departing_build):
    results, folder = evaluated
    file = folder / "gbm_belief_trained.rule.npz"
    rule, val = load_rule(file), Sample(departing_build, "val")
    assert rule.settings == results["rules"]["gbm_belief_trained"]["settings"]
    assert rule.settings["follow_up"] == "frugal" and rule.tuned_on.tolist() == val.episodes.tolist()
    np.testing.assert_array_equal(np.concatenate([rule.costs(block) for block in val.blocks()]), rule.costs_on(val))
    assert "gbm_belief_trained" in play("operations", load=file, episodes=2)["scores"]
    for source, overrides in (("stress", None), ("operations", {"follow_up": "act_first"})):
        with pytest.raises(InputError, match="--set follow_up=frugal"):
            play(source, overrides=overrides, load=file, episodes=2)


def test_a_rule_departs_only_by_the_tools_whose_savings_held_on_other_episodes(departing_build):
    train = Sample(departing_build, "train")
    costs = np.where(train.action == NOTHING, -3.0, 0.0)
    # Waiting saves in one episode alone, so in the others the trees predict a saving that never comes.
    in_first = (train.seed == train.episodes[0])[train.menus.decision]
    costs[train.action == WAIT] = np.where(in_first, -6.0, 0.0)[train.action == WAIT]
    rule = fit_departing(train, train, "planted", costs, DEPARTING, reads_evidence=False)
    assert rule.settings["departs_by"] == ["nothing"] and rule.costs_on(train)[train.action == WAIT].min() == 0
    rule = replace(rule, settings={**rule.settings, "departure_margin": 2.9})
    assert set(rule.choose(next(train.blocks()))) == {NOTHING}


def test_a_few_episodes_are_no_evidence_if_one_unseen_trip_would_undo_the_saving(evaluated, departing_build):
    train = Sample(departing_build, "train")
    predicted = np.where(train.action == NOTHING, -0.6, 0.0)
    train.cost["belief"] = 1 + predicted
    assert safe_margin(train, predicted) == 0.5
    train.cost["belief"] += 100 * (train.menus.decision == 0)
    assert safe_margin(train, predicted) == NEVER_DEPARTS
    for name in ("gbm_belief_trained", "gbm_hindsight_trained", "action_prior"):
        assert evaluated[0]["rules"][name]["settings"]["departs_by"] == []


def test_a_held_reading_is_set_against_the_windows_in_which_it_still_moved(data):
    decisions, offsets = next(Sample(data, "train").blocks()), 0
    held = decisions.features(data.scaler, evidence=True, attacks=False, departs=True).blocks[-1].table
    for row, (group, names) in product(range(len(decisions)), enumerate(GROUP_MEASUREMENTS[:-1])):
        own = decisions.items.take(
            np.flatnonzero((decisions.items.decision == row) & (decisions.items.source == group))
        )
        payloads = decisions.scaled(own, data.scaler)[np.argsort(own.event_time)]
        for name in names:
            means, unchanged = (
                payloads[:, data.vocabulary.payload_columns[group].index(f"{name}:{stat}")]
                for stat in ("mean", "frac_unchanged")
            )
            value = means[-1] if len(means) and unchanged[-1] == 1 else np.nan
            offset = value - means[unchanged == 0].mean() if (unchanged == 0).any() else np.nan
            found = [held[row, OF_HELD.index(f"{column}@{name}")] for column in ("held_at", "held_offset")]
            assert found == pytest.approx([value, offset], abs=1e-5, nan_ok=True)
            offsets += not np.isnan(offset)
    assert offsets > 5


def test_a_rule_meets_an_episodes_decisions_only_up_to_its_first_departure(departing_build):
    train = Sample(departing_build, "train")
    seeds, counts = np.unique(train.seed, return_counts=True)
    second, third = np.flatnonzero(train.seed == seeds[counts.argmax()])[1:3]
    saves = (train.action == NOTHING) & np.isin(train.menus.decision, (second, third))
    met, taken = up_to_first_departure(train, -2.0 * saves, margin=1)
    assert train.menus.decision[taken].tolist() == [second]
    later = (train.seed == train.seed[second]) & (train.step > train.step[second])
    np.testing.assert_array_equal(~met, later[train.menus.decision])
    assert up_to_first_departure(train, -2.0 * saves, margin=2)[0].all()


def test_the_mean_of_forests_predicts_their_mean():
    random = np.random.default_rng(0)
    features = Features.plain(random.random((200, 3), np.float32))
    forests = [fit_forest(features, random.random(200), 0.3, 4, max_iter=trees) for trees in (3, 5)]
    mean = Forest.mean_of(forests)
    assert mean.is_sound(3)
    np.testing.assert_allclose(mean.predict(features), np.mean([each.predict(features) for each in forests], axis=0))


def test_the_margin_lets_true_savings_through_and_stops_false_ones(departing_build):
    train = Sample(departing_build, "train")
    idles, waits = train.action == NOTHING, train.action == WAIT
    at_even_step = (train.step % 2 == 0)[train.menus.decision]
    train.cost["belief"] = -4.0 * (idles & at_even_step) + 9.0 * waits
    assert best_margin(train, -4.0 * (idles & at_even_step) - 2.0 * waits) == 3
    assert best_margin(train, -2.0 * waits) == MARGINS[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"margin": 1}, "is for a --model"),
        ({"margin": -1}, "0 or more"),
        ({"margin": 1, "models": {"m": idler}}, "offer"),
    ],
)
def test_a_margin_that_cannot_apply_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        play("stress", **options)


def test_the_hand_over_goes_to_the_recipes_follow_up():
    results = play("stress", overrides={"follow_up": "frugal"}, rules="random", hand_over=0, episodes=6)
    costs = results["episode_costs"]
    assert costs["random"] == costs["frugal"] != costs["act_first"]


def test_the_replayed_picks_are_those_that_the_playbook_made_as_the_behaviour(tmp_path):
    overrides = {"behaviour": "frugal", "replicates": 1, "horizon": 1800}
    tegva.build(tmp_path, "stress", episodes=8, overrides=overrides, workers=1, progress=False)
    sample, candidates = Sample(tmp_path, "train"), tegva.open(tmp_path).train.records("candidates")
    picked = sample.menus.starts + replayed_picks(sample)["frugal"]
    planned = sample.menus.first(candidates["plan_position"] == 0)
    assert (planned >= 0).any() and FOLLOW_UP not in sample.action
    np.testing.assert_array_equal(sample.action[picked], np.where(planned >= 0, sample.action[planned], WAIT))


@pytest.mark.long
def test_a_sweep_compares_cells_with_and_without_the_follow_ups_move(tmp_path):
    vary, overrides = {"decisions.follow_up_candidates": [True, False]}, CHEAP | {"episodes": 12, "horizon": 1800}
    options = {"models": {"idler": idler}, "margin": 2, "workers": 1, "progress": False}
    offered, other = tegva.sweep(tmp_path, "operations", vary=vary, overrides=overrides, **options).cells
    assert offered.figures["val.idler.belief_regret"].mean == offered.figures["val.frugal.belief_regret"].mean
    assert offered.figures.keys() == other.figures.keys()
