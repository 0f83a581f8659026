import json
import re
from itertools import cycle

import pytest

import tegva
from tegva.cli import main
from tegva.recipe import load_recipe
from tegva.statistics import agreement
from tegva.statistics.agreement import SETS, Agreement, published_figures, tallies
from tegva.statistics.agreement_report import Verdicts, verdicts, verdicts_text

GATHERING = "dev.amb.belief.gather_optimal_share"


def test_rounding_is_half_the_last_published_digit():
    figures = published_figures("natural")
    assert figures["dev.crn_variance_ratio"] == ("headline", 0.14, pytest.approx(0.0005))
    assert figures["dev.amb.class.escalate.co_optimal_share"].rounding < 1e-4


def as_published(name, changes):
    figures = {key: figure.value for key, figure in published_figures(name).items()}
    return agreement.agreement(figures | changes, name)


@pytest.mark.parametrize(
    ("name", "key", "last_match", "first_miss"),
    [
        ("natural", "all.candidates", 54324, 54325),
        ("stress", "all.candidates", 89123 + 623, 89123 + 624),
        ("stress", "all.candidates", 89123 - 623, 89123 - 624),
        ("stress", "train.episodes", 599, 600),
        ("stress", "dev.amb.brier", 0.09342, 0.09343),
        ("stress", "dev.amb.ece", 0.0145, 0.01451),  # given as 0.014, so its rounding is more than 1 %
        ("stress", GATHERING, 0.2296, float("nan")),
    ],
)
def test_where_a_match_ends(name, key, last_match, first_miss):
    assert [as_published(name, {key: ours})[key].verdict for ours in (last_match, first_miss)] == ["match", "miss"]


@pytest.mark.parametrize(
    ("key", "sentence"),
    [
        ("train.episodes", "does not agree"),
        ("val.candidates", "does not agree"),
        ("dev.amb.brier", "does not agree"),
        ("dev.twin_rollouts.trips", "does not agree"),
        ("dev.rollouts.trips", "This build agrees"),
    ],
)
def test_one_miss_fails_only_among_the_required_figures(key, sentence):
    rows = as_published("stress", {key: 0})
    text = verdicts_text(Verdicts("stress", [], True, tallies(rows), rows))
    assert re.search(rf"^{key} .* MISS$", text, re.MULTILINE)
    assert sentence in text and "numerics=published" not in text


@pytest.mark.parametrize(("misses", "passed"), [(2, True), (3, False)])
def test_a_twentieth_of_the_other_figures_may_miss_whatever_their_kind(misses, passed):
    found = ["miss"] * misses + ["match"] * (40 - misses) + ["not read"]
    kinds = cycle(["further", "headline", "other"])
    rows = {str(key): Agreement(next(kinds), 0, 0, 0, verdict) for key, verdict in enumerate(found)}
    assert tallies(rows)["other"] == (40, 40 - misses, passed)


def test_only_the_noise_seed_may_differ_from_a_published_recipe():
    assert agreement.nearest_set(load_recipe("stress", {"noise_seed": 7})) == ("stress", [])
    assert agreement.nearest_set(load_recipe("natural", {"costs.trip": 7})) == ("natural", ["costs.trip: 100 -> 7"])


def test_another_recipe_gets_no_verdicts(stress_build, capsys):
    main(["stats", str(stress_build), "--published", "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert (printed["set"], printed["differences"], printed["summary"]) == ("stress", ["episodes: 1000 -> 40"], {})
    assert printed["figures"][GATHERING]["published"] == 0.2296
    assert printed["figures"][GATHERING]["verdict"] == "not comparable"
    assert printed["figures"]["test.high_stakes"]["verdict"] == "not read"


def judged(path):
    data = tegva.open(path)
    return verdicts(data, tegva.stats(data, test_labels=True))


@pytest.mark.long
@pytest.mark.parametrize("name", SETS)
def test_the_published_numerics_give_the_published_set(name, published_builds):
    result = judged(published_builds[name])
    assert (result.set, result.differences, result.published_noise) == (name, [], True)
    assert sum(result.summary[group].compared for group in ("sampler", "size", "other")) == len(published_figures(name))
    misses = {key: row for key, row in result.figures.items() if row.verdict == "miss"}
    assert all(result.summary[group].passed for group in ("sampler", "size", "required")), misses


@pytest.mark.long
@pytest.mark.xfail(strict=True, reason="93 % and 78 % do; see docs/results/agreement.md")
@pytest.mark.parametrize("name", SETS)
def test_95_percent_of_the_other_figures_are_the_published_ones(name, published_builds):
    assert judged(published_builds[name]).summary["other"].passed


@pytest.mark.long
def test_counts_that_miss_the_published_files_are_those_of_their_rules_on_tep_studio(published_builds):
    figures = tegva.stats(published_builds["stress"], test_labels=True)
    counters = [f"{each}_excluded" for each in ("own_action_receipts", "own_action_tool_results", "later_action_items")]
    assert [figures[f"val.{key}"] for key in counters] == [1629, 164, 3860]
    assert [figures[f"test.{key}"] for key in ("candidates", *counters)] == [17_695, 1705, 173, 4071]


@pytest.mark.long
def test_figures_that_hang_on_a_definition_have_the_published_digits(published_builds):
    figures = tegva.stats(published_builds["natural"])
    edges = [figures[f"dev.amb.since_onset_min.{edge}_tercile_edge"] for edge in ("lower", "upper")]
    assert edges == pytest.approx([4.0404, 7.1387], abs=5e-5)
    assert figures["train.amb.likeliest_cause_not_most_probable"] == 10
    assert figures["dev.amb.belief.trace_share_of_optimal_observations"] == pytest.approx(0.9366, abs=1e-3)


@pytest.mark.long
@pytest.mark.parametrize("name", SETS)
def test_the_default_numerics_have_the_published_incidents_and_get_no_allowance(name, full_builds):
    result = judged(full_builds[name])
    assert result.summary["sampler"].passed and not result.summary["other"].passed
    assert f"--recipe {name} --set numerics=published" in verdicts_text(result)
