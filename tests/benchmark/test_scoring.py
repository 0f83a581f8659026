from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import pearsonr, spearmanr

from tegva.benchmark.scoring.metrics import Choices, Scorer, holm
from tegva.dataset.menus import Menus
from tegva.statistics.bootstrap import episode_mean


def scorer_of(sizes, observe, cost, p_trip, seed):
    sample = SimpleNamespace(
        menus=Menus(np.repeat(np.arange(len(sizes)), sizes)),
        observe=np.array(observe, bool),
        cost={"belief": np.array(cost, float)},
        p_trip={"belief": np.array(p_trip, float)},
        seed=np.array(seed),
        ambiguous=np.array(seed) % 2 == 0,
        backup_available=np.array(seed) % 3 == 0,
        by_attack={},
    )
    return Scorer(sample, "belief")


@pytest.fixture
def worked():
    """Gathering is costly, then right, then not on offer."""
    observe, cost = [1, 1, 0, 0, 1, 0, 0, 0, 0], [20, 23, 5, 9, 1, 4, 6, 2, 3]
    return scorer_of([4, 3, 2], observe, cost, [0.25, 0.25, 0, 0, 0, 0, 0, 0, 0], [2, 2, 3])


def test_a_worked_example(worked):
    choices = Choices.by_costs(worked.menus, np.array([9, 0, 2, 1, 7, 3, 3, 1, 0.0]))  # takes 23, 4 (a tie) and 3
    regret, gather = worked.regret(choices), worked.diagnostics(choices)
    assert regret["all"]["mean"] == pytest.approx((18 + 3 + 1) / 3)
    assert regret["all"]["family"]["mean"] == pytest.approx((15 + 3 + 0) / 3)
    assert regret["all"]["within_family"]["mean"] == pytest.approx((3 + 0 + 1) / 3)
    assert {name: each["mean"] for name, each in regret.items() if name != "all"} == {
        "ambiguous": 10.5,
        "backup": 1,
        "no_backup": 10.5,
        "ambiguous_no_backup": 10.5,
        "high_stakes": 18,
    }
    assert {name: each["mean"] for name, each in gather.items() if isinstance(each, dict)} == {
        "gather_rate": 0.5,
        "accuracy": 0,
        "material_accuracy": 0,
        "costly_gather_share": 1,
        "high_stakes_p_trip": 0.25,
        "regret_if_gathering": (18 + 0) / 2,
        "regret_if_acting": (4 + 3) / 2,
        "regret_if_right_family": (4 + 0) / 2,
    }


def test_seeds_are_scored_by_their_mean(worked):
    best, worst = worked.cost, -worked.cost
    assert worked.regret(Choices.by_costs(worked.menus, best, worst))["all"]["mean"] == pytest.approx((18 + 5 + 1) / 6)


def test_a_decision_without_a_choice_is_left_out_of_both_sides(worked):
    menus = worked.menus
    second = Choices(menus.cheapest(menus.preferring(np.array([-1, 1, 1]))))
    first = Choices(menus.cheapest(np.zeros(9)))
    assert (worked.regret(second)["all"]["mean"], worked.regret(second)["all"]["decisions"]) == (2, 2)
    assert worked.differences(first, {"second": second})["second"]["all"]["mean"] == -2


@pytest.mark.parametrize("seed", range(3))
def test_against_plain_loops_and_scipy(seed):
    random = np.random.default_rng(seed)
    sizes, episodes = random.integers(1, 9, 200), np.sort(random.integers(60, size=200))
    total = sizes.sum()
    observe, cost, p_trip = random.random(total) < 0.3, random.integers(30, size=total), random.random(total) < 0.2
    predicted = (cost + random.normal(0, 9, total)).round()
    scorer = scorer_of(sizes, observe, cost, p_trip, episodes)
    choices, first = Choices.by_costs(scorer.menus, predicted), Choices.by_costs(scorer.menus, np.zeros(total))

    gains, gaps, centred = [], [], []
    for rows in np.split(np.arange(total), np.cumsum(sizes)[:-1]):
        both, gathers = np.array([cost[rows], predicted[rows]]), observe[rows]
        gains.append(cost[rows][predicted[rows].argmin()] - cost[rows][0])
        if gathers.any() and not gathers.all():
            gaps.append(both[:, gathers].min(axis=1) - both[:, ~gathers].min(axis=1))
            if len(set(p_trip[rows])) > 1 and (~gathers).sum() >= 3:
                centred.append(both[:, ~gathers] - both[:, ~gathers].mean(axis=1, keepdims=True))

    expected = episode_mean(np.where(episodes % 2 == 0, gains, np.nan), episodes)._asdict()
    found = scorer.differences(choices, {"first": first})["first"]["ambiguous"]
    assert found == pytest.approx(expected | {"decisions": (episodes % 2 == 0).sum()})
    assert scorer.diagnostics(choices)["gap_spearman"] == pytest.approx(spearmanr(gaps).statistic)
    assert scorer.diagnostics(choices)["act_ranking"] == pytest.approx(pearsonr(*np.hstack(centred)).statistic)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])
    assert holm([0.63, 0.016]) == pytest.approx([0.63, 0.032])  # the paper's two primary tests
    assert holm([0.7, 0.8]) == [1, 1]
    assert holm([]) == []
