import json
import re

import pytest

import tegva
from tegva.cli import main
from tegva.recipe import load_recipe
from tegva.statistics import agreement
from tegva.statistics.agreement import SETS, Agreement, Published, measured, published_figures, tallies
from tegva.statistics.agreement_report import Verdicts, verdicts, verdicts_text

GATHERING = "dev.amb.belief.gather_optimal_share"


def test_rounding_is_half_the_last_published_digit():
    figures = published_figures("natural")
    assert figures["dev.crn_variance_ratio"] == ("headline", 0.14, pytest.approx(0.0005))
    assert figures["dev.amb.class.escalate.co_optimal_share"].rounding < 1e-4


@pytest.mark.parametrize(
    ("figure", "deviation", "expected"),
    [
        (Published("other", 50, 0.05), 1, 4),
        (Published("other", 50, 0.05), 0, 0.5),
        (Published("other", 0.2, 0.05), 0.001, 0.05),
        (Published("size", 1000, 0.5), 100, 20),
        (Published("sampler", 1000, 0.5), 100, 0.5),
    ],
)
def test_tolerance(figure, deviation, expected):
    assert agreement.tolerance(figure, deviation) == expected


@pytest.mark.parametrize("name", SETS)
def test_the_shipped_table_follows_the_rule(name):
    deviations = measured(name, "sd")
    expected = {key: agreement.tolerance(figure, deviations[key]) for key, figure in published_figures(name).items()}
    assert measured(name, "tolerance") == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("key", "value"), [(GATHERING, 0.1), (GATHERING, float("nan")), ("train.episodes", 600)])
def test_one_miss_among_the_required_figures_fails(key, value):
    rows = agreement.agreement(measured("stress", "mean") | {key: value}, "stress")
    text = verdicts_text(Verdicts("stress", [], tallies(rows.values()), rows))
    assert re.search(rf"^{key} .* MISS$", text, re.MULTILINE)
    assert "does not agree" in text


@pytest.mark.parametrize(
    ("ours", "mean", "verdict"),
    [
        (9.5, 10.8, "match"),
        (11.5, 10.8, "match in the mean"),
        (12, 10.8, "miss"),
        (8.9, 10.8, "miss"),
        (10, 11.1, "miss"),
    ],
)
def test_both_the_mean_and_the_build_are_judged(ours, mean, verdict):
    assert agreement.judge(ours, mean, published=10, allowed=1) == verdict


@pytest.mark.parametrize(("misses", "passed"), [(2, True), (3, False)])
def test_a_tenth_of_the_other_figures_may_miss(misses, passed):
    found = ["miss"] * misses + ["match"] * (19 - misses) + ["match in the mean", "not read"]
    rows = [Agreement("other", 0, 0, 0, 0, verdict) for verdict in found]
    assert tallies(rows) == {"other": (20, 20 - misses, 1, passed)}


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


KNOWN_MISS = ("stress", "dev.amb.brier")


@pytest.mark.long
@pytest.mark.parametrize("name", SETS)
def test_a_full_build_is_the_published_set(name, full_builds):
    data = tegva.open(full_builds[name])
    result = verdicts(data, tegva.stats(data, test_labels=True))
    rows = {key: row for key, row in result.figures.items() if (name, key) != KNOWN_MISS}
    assert (result.set, result.differences) == (name, [])
    assert sum(tally.compared for tally in result.summary.values()) == len(published_figures(name))
    misses = {key: row for key, row in rows.items() if row.verdict == "miss"}
    assert all(tally.passed for tally in tallies(rows.values()).values()), misses


@pytest.mark.xfail(strict=True, reason="4.2 standard deviations from the published run; see docs/results/agreement.md")
def test_the_stress_sets_mean_brier_score_matches():
    name, key = KNOWN_MISS
    assert agreement.agreement(measured(name, "mean"), name)[key].verdict == "match"
