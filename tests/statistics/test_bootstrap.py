import numpy as np
import pytest
import scipy.stats

from tegva.statistics import bootstrap
from tegva.statistics.bootstrap import episode_mean, resampled_totals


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
    assert episode_mean(seeds + 1.0, seeds).p == episode_mean(-1.0 - seeds, seeds).p == 0


def test_missing_rows_are_left_out():
    assert episode_mean([1, np.nan, 3], [7, 8, 9]).mean == 2
    assert np.isnan(episode_mean([np.nan], [7])).all()
    assert np.isnan(episode_mean([], [])).all()


def test_resamples_do_not_depend_on_the_block_size(monkeypatch):
    table = np.random.default_rng(3).normal(size=(11, 2))
    whole = resampled_totals(table)
    monkeypatch.setattr(bootstrap, "DRAWS_AT_ONCE", 70)
    np.testing.assert_allclose(resampled_totals(table), whole, atol=1e-12)
