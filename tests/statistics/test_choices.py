import itertools

import numpy as np
import pytest
import scipy.stats

from tegva.dataset.menus import Menus
from tegva.statistics import label_noise
from tegva.statistics.choices import Choices
from tegva.vocabulary import ACTION_NAMES

TRACE, REPAIR, WAIT, WAIT_LONG = map(
    ACTION_NAMES.index, ["trace_link(sensor:feeds)", "repair_link(sensor:feeds)", "monitor(300)", "monitor(900)"]
)


def choices_of(*decisions):
    menus = Menus(np.repeat(np.arange(len(decisions)), [len(decision) for decision in decisions]))
    actions, costs = zip(*(entry for decision in decisions for entry in decision.items()), strict=True)
    return Choices(menus, np.array(actions), np.array(costs, float))


def random_menus(seed, replicate_count):
    """Few distinct costs, so that ties and constant candidates are common."""
    random = np.random.default_rng(seed)
    sizes = random.integers(2, 6, 12)
    actions = np.concatenate([random.choice([TRACE, TRACE + 1, REPAIR, WAIT, WAIT_LONG], n, False) for n in sizes])
    costs = random.choice([1.0, 1.0, 1.0, 3.0, 101.0], (sizes.sum(), replicate_count))
    menus = Menus(np.repeat(np.arange(len(sizes)), sizes))
    return menus, actions, costs, [slice(start, start + n) for start, n in zip(menus.starts, sizes, strict=True)]


def test_gathering_must_win_outright_and_be_on_offer():
    choices = choices_of({TRACE: 1, WAIT: 2}, {TRACE: 1, WAIT: 1 + 1e-10}, {REPAIR: 1, WAIT: 2}, {TRACE: 5, WAIT: 2})
    np.testing.assert_array_equal(choices.gather, [1, 0, np.nan, 0])
    np.testing.assert_array_equal(choices.tie, [False, True, False, False])


def test_regret_of_a_tied_best_set_is_that_of_its_best_member():
    hindsight, belief = choices_of({TRACE: 2, REPAIR: 1, WAIT: 1}), choices_of({TRACE: 2, REPAIR: 50, WAIT: 9})
    assert belief.regret_of(hindsight) == [7]


@pytest.mark.parametrize("seed", range(3))
def test_pair_variances_equal_a_loop_over_pairs(seed):
    menus, _, costs, decisions = random_menus(seed, 4)
    expected = np.zeros((2, len(menus)))
    for number, rows in enumerate(decisions):
        for a, b in itertools.combinations(costs[rows], 2):
            if (a != b).any() and a.var() + b.var() > 0:
                expected[:, number] += np.var(a - b, ddof=1), a.var(ddof=1) + b.var(ddof=1)
    np.testing.assert_allclose(label_noise.pair_variances(menus, costs), expected)


def independent(menus, actions, costs):
    return label_noise.NoisyLabels(menus, actions, costs, np.ones(costs.shape[1], int))


@pytest.mark.parametrize("replicate_count", [2, 4, 16])
def test_runner_up_is_separated_when_scipys_paired_t_test_says_so(replicate_count):
    menus, actions, _, decisions = random_menus(0, replicate_count)
    random = np.random.default_rng(1)
    costs = random.normal(size=(len(actions), replicate_count)) + random.normal(
        0, 25 / replicate_count**1.5, (len(actions), 1)
    )
    ranked = [costs[rows][np.argsort(costs[rows].mean(axis=1))] for rows in decisions]
    expected = [scipy.stats.ttest_rel(each[1], each[0]).pvalue >= 0.05 for each in ranked]
    assert 0 < sum(expected) < len(expected)
    found = independent(menus, actions, costs).runner_up_not_separated()
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("replicate_count", "tolerance"), [(4, 1e-12), (8, 0.08)])
def test_instability_equals_resampling_one_decision_at_a_time(replicate_count, tolerance):
    menus, actions, costs, decisions = random_menus(5, replicate_count)
    every_draw = list(itertools.product(range(4), repeat=4))
    draws = np.array(every_draw) if replicate_count == 4 else np.random.default_rng(9).integers(8, size=(5000, 8))
    disjoint, flip = independent(menus, actions, costs).instability()
    for number, rows in enumerate(decisions):
        means = np.column_stack([costs[rows].mean(axis=1), costs[rows][:, draws].mean(axis=2)])
        best, observe = means == means.min(axis=0), actions[rows] <= TRACE + 1
        assert disjoint[number] == pytest.approx(np.mean(~(best[:, 1:] & best[:, :1]).any(axis=0)), abs=tolerance)
        if observe.any() and not observe.all():
            gather = ~best[~observe].any(axis=0)
            assert flip[number] == pytest.approx(np.mean(gather[1:] != gather[0]), abs=tolerance)
        else:
            assert np.isnan(flip[number])


def test_the_optimism_of_two_equal_candidates_is_what_theory_gives_and_clear_gaps_have_none():
    decisions, replicates = 4000, 16
    menus, actions = Menus(np.repeat(np.arange(decisions), 2)), np.tile([TRACE, TRACE + 20], decisions)
    costs = np.random.default_rng(0).normal(size=(2 * decisions, replicates))
    tied = independent(menus, actions, costs)
    # The lower of two equal means is too low by sigma / sqrt(pi). In 68 % of decisions the gap is within one standard
    # error, and all of that is found. The others add a few percent.
    assert 0.62 < tied.optimism().mean() * np.sqrt(np.pi * replicates) < 0.75
    assert tied.best_is_settled().mean() == pytest.approx(2 * scipy.stats.t.sf(2, replicates - 1), abs=0.015)
    apart = independent(menus, actions, costs + np.tile([0, 50], decisions)[:, None])
    assert not apart.optimism().any() and apart.best_is_settled().all() and apart.gathering_is_settled().all()
