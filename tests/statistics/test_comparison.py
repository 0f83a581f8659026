import json

import pytest

import tegva
from tegva.cli import main
from tegva.recipe import load_recipe
from tegva.statistics.comparison import comparison_text
from tests.dataset.random_tables import random_tables, write_build

COST = "dev.J.mean"


@pytest.fixture
def random_build(tmp_path):
    """A seed has the same random rows in each."""

    def build(name, **settings):
        recipe = load_recipe("stress", settings)
        write_build(tmp_path / name, random_tables(recipe, items=20), recipe)
        return tmp_path / name

    return build


def width(estimate):
    return estimate.high - estimate.low


def test_pairing_finds_a_change_that_is_far_inside_each_builds_interval(stress_build):
    data = tegva.open(stress_build)
    result = tegva.compare(data, data.relabel(costs={"trip": 101}))

    a, b, difference = result.figures[COST]
    figures = tegva.stats(data)
    assert result.settings == ["costs.trip: 100 -> 101"]
    assert difference.mean == pytest.approx(figures["dev.rollouts.trips"] / figures["dev.rollouts"])
    assert 0 < difference.low < difference.high < width(a) / 10
    assert b.mean == pytest.approx(a.mean + difference.mean)
    assert result.figures["dev.amb.brier"].difference == (0, 0, 0, 1)


def test_a_perturbed_posterior_is_a_setting(stress_build):
    data = tegva.open(stress_build)
    assert tegva.compare(data, data.relabel(shift=1)).settings == ["posterior's shift: 0.0 -> 1.0"]


def test_a_smaller_build_is_compared_on_its_own_seeds(random_build):
    result = tegva.compare(random_build("a", episodes=40), random_build("b", episodes=15))
    assert result.paired
    assert result.figures[COST].difference == (0, 0, 0, 1)
    assert "left out" in comparison_text(result)


def test_builds_of_other_seeds_are_independent(random_build):
    result = tegva.compare(random_build("a", episodes=40), random_build("b", episodes=40, first_seed=500_038))
    a, b, difference = result.figures[COST]
    assert not result.paired
    assert difference.mean == pytest.approx(b.mean - a.mean)
    assert width(difference) == pytest.approx((width(a) ** 2 + width(b) ** 2) ** 0.5, rel=0.15)


def test_the_command(random_build, capsys):
    paths = [str(random_build("[red]a", episodes=12)), str(random_build("b", episodes=12, replicates=1))]
    main(["compare", *paths])
    text = capsys.readouterr().out
    assert paths[0] in text
    assert "replicates: 4 -> 1" in text
    main(["compare", *paths, "--json"])
    figures = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)["figures"]
    assert figures[COST]["a"]["low"] < figures[COST]["a"]["mean"] < figures[COST]["a"]["high"]
    assert figures["dev.crn_variance_ratio"]["difference"]["mean"] is None
