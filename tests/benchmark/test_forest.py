import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from tegva.benchmark.forest import fit_forest


def rows(random, count):
    features = random.normal(size=(count, 7)).astype(np.float32)
    features[:, 0] = 3  # constant
    features[:, 1] = np.where(random.random(count) < 0.5, 1, np.nan)  # only its absence tells
    features[random.random(count) < 0.3, 2] = np.nan
    features[:, 3] = random.integers(4, size=count)
    return features


@pytest.fixture(scope="module")
def fitted():
    features = rows(np.random.default_rng(0), 600)
    targets = 4 * np.isnan(features[:, 1]) + np.nan_to_num(features[:, 2], nan=5) * features[:, 3] + features[:, 4]
    return features, targets, fit_forest(features, targets, 0.1, 15)


def test_predictions_are_scikit_learns_on_new_rows(fitted):
    features, targets, forest = fitted
    theirs = HistGradientBoostingRegressor(max_iter=300, max_leaf_nodes=15, l2_regularization=1, early_stopping=False)
    new = rows(np.random.default_rng(1), 1200)
    new[::3, 4] = np.nan  # never missing in training
    np.testing.assert_allclose(forest.predict(new), theirs.fit(features, targets).predict(new), atol=1e-9)


def test_nothing_to_split_on():
    assert fit_forest(np.ones((3, 2), np.float32), np.array([1.0, 2, 6]), 0.1, 15).predict(np.zeros((1, 2))) == 3


@pytest.mark.parametrize(("field", "value"), [("left", 0), ("right", 10**6), ("missing", -1), ("column", 7)])
def test_a_walk_that_would_loop_or_overrun_is_found(fitted, field, value):
    forest = fitted[2]
    nodes = forest.nodes.copy()
    nodes[field][0] = value
    assert forest.is_sound(7)
    assert not forest._replace(nodes=nodes).is_sound(7)
