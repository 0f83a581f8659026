import numpy as np
import pytest
import scipy.stats

from tegva.statistics import bootstrap
from tegva.statistics.bootstrap import (
    SHARE,
    SHARE_DIFFERENCE,
    absolute_ratio,
    episode_mean,
    resampled_totals,
    summarise,
)
from tegva.statistics.formatting import with_interval
from tegva.statistics.headlines import mean_terms, resample


def test_interval_agrees_with_scipy_resampling_the_same_episodes():
    random = np.random.default_rng(1)
    sizes = random.integers(1, 7, 150)
    seeds = np.repeat(np.arange(150) + 500_000, sizes)
    values = np.repeat(random.normal(size=150), sizes) + random.normal(0, 0.2, len(seeds))
    sums = np.bincount(seeds - 500_000, values)
    expected = scipy.stats.bootstrap(
        (sums, sizes), lambda s, n, axis: s.sum(axis) / n.sum(axis), paired=True, method="percentile", rng=random
    ).confidence_interval

    estimate = episode_mean(values, seeds)

    assert estimate.mean == pytest.approx(values.mean())
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=0.015)


def test_repeating_an_episodes_rows_does_not_narrow_the_interval():
    values, seeds = np.random.default_rng(2).normal(size=40), np.arange(40)
    assert episode_mean(np.repeat(values, 6), np.repeat(seeds, 6)) == pytest.approx(episode_mean(values, seeds))


def test_p_value_is_two_sided():
    seeds = np.arange(30)
    assert episode_mean(np.zeros(30), seeds).p == 1
    assert episode_mean(seeds + 1.0, seeds).p == episode_mean(-1.0 - seeds, seeds).p == 2 / 2001


@pytest.mark.parametrize("episodes", [1, 3, 5])
def test_too_few_episodes_give_a_figure_and_no_more(episodes):
    values = np.where(np.arange(40) < episodes, 2.0, np.nan)
    estimate = episode_mean(np.repeat(values, 9), np.repeat(np.arange(40), 9))
    assert estimate.mean == 2 and np.isnan(estimate[1:]).all()
    assert with_interval(estimate, is_share=False) == "2.00 [n/a]"


def test_few_episodes_claim_no_more_than_they_can(monkeypatch):
    assert episode_mean(np.arange(1.0, 7), np.arange(6)).p == pytest.approx(2 / 2**6, rel=0.1)  # as the sign test
    monkeypatch.setattr(bootstrap, "RESAMPLES", 400)
    estimates = [episode_mean(values, np.arange(8)) for values in np.random.default_rng(4).normal(size=(300, 8))]
    assert np.mean([each.low <= 0 <= each.high for each in estimates]) > 0.92
    assert np.mean([each.p < 0.05 for each in estimates]) < 0.08


@pytest.mark.parametrize("gap", [0, 0.3])
def test_a_calibration_errors_interval_holds_its_estimate_and_the_truth(gap, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 200)
    covered = []
    for gaps in np.random.default_rng(5).normal(gap, size=(60, 40, 10)):
        totals = np.column_stack([gaps, np.full(40, 10)])
        estimate = summarise(*absolute_ratio(totals.sum(axis=0), resampled_totals(totals)), 40)
        assert 0 <= estimate.low < estimate.mean < estimate.high
        covered.append(estimate.low <= gap <= estimate.high)
    assert np.mean(covered) > 0.9


def test_missing_rows_are_left_out():
    assert episode_mean([1, np.nan, 3], [7, 8, 9]).mean == 2
    assert np.isnan(episode_mean([np.nan], [7])).all()
    assert np.isnan(episode_mean([], [])).all()


def test_resamples_do_not_depend_on_the_block_size(monkeypatch):
    table = np.random.default_rng(3).normal(size=(11, 2))
    whole = resampled_totals(table)
    monkeypatch.setattr(bootstrap, "DRAWS_AT_ONCE", 70)
    np.testing.assert_allclose(resampled_totals(table), whole, atol=1e-12)


@pytest.mark.parametrize("episodes", [8, 200])
@pytest.mark.parametrize("happened", [False, True])
def test_a_share_of_none_or_all_gets_the_exact_binomial_interval(episodes, happened):
    exact = scipy.stats.binomtest(episodes * happened, episodes).proportion_ci()
    seeds = np.repeat(np.arange(episodes), 3)  # the rows of one episode are no further evidence
    values = np.full(len(seeds), happened)
    for estimate in (episode_mean(values, seeds), episode_mean(values.astype(float), seeds, SHARE)):
        assert (estimate.low, estimate.high) == pytest.approx(exact)


def test_a_share_that_varies_keeps_its_resampled_interval():
    values = (np.arange(40) == 0).astype(float)
    assert episode_mean(values, np.arange(40), SHARE) == episode_mean(values, np.arange(40))


def test_two_shares_of_none_may_still_differ():
    seeds, most = np.arange(8), scipy.stats.binomtest(0, 8).proportion_ci().high
    none = mean_terms(seeds, np.zeros(8))
    found = resample({"a": none, "b": none, "cost": none}, seeds, shares=["a", "b"])
    assert summarise(*found["a"])[:3] == pytest.approx((0, 0, most))
    assert found["a"].minus(found["b"])[:3] == pytest.approx((0, -most, most))
    assert episode_mean(np.zeros(8), seeds, SHARE_DIFFERENCE)[:3] == pytest.approx((0, -most, most))
    assert found["a"].minus(found["a"])[:3] == summarise(*found["cost"])[:3] == (0, 0, 0)
