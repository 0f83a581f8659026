from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_info, threadpool_limits

from tegva.benchmark.features.matrix import Block, Features
from tegva.benchmark.rules import parallel_fits, tree_fitting
from tegva.benchmark.rules.forest import NODE, Forest
from tegva.benchmark.rules.tree_fitting import fit_forest, merge_equal_rows
from tegva.benchmark.sample import Sample


def rows(random, count):
    features = random.normal(size=(count, 7)).astype(np.float32)
    features[:, 0] = 3  # constant
    features[:, 1] = np.where(random.random(count) < 0.5, 1, np.nan)  # only its absence tells
    features[random.random(count) < 0.3, 2] = np.nan
    features[:, 3] = random.integers(4, size=count)
    return features


def targets_of(features):
    return 4 * np.isnan(features[:, 1]) + np.nan_to_num(features[:, 2], nan=5) * features[:, 3] + features[:, 4]


def scikit_learns(features, targets, leaves, new):
    varies = [len(np.unique(column)) > 1 for column in features.T]
    model = HistGradientBoostingRegressor(
        max_iter=tree_fitting.TREES, max_leaf_nodes=leaves, l2_regularization=1, early_stopping=False, random_state=0
    )
    return model.fit(features[:, varies], targets).predict(new[:, varies])


def walked(forest, row):
    total = forest.baseline
    for place in forest.roots:
        while (node := forest.nodes[place])["column"] >= 0:
            value = float(row[node["column"]])
            place = node["missing" if np.isnan(value) else "left" if value <= node["value"] else "right"]
        total += node["value"]
    return total


@pytest.fixture(scope="module")
def fitted():
    features = rows(np.random.default_rng(0), 600)
    return features, fit_forest(Features.plain(features), targets_of(features), 0.1, 15)


def test_predictions_are_scikit_learns_on_new_rows(fitted):
    features, forest = fitted
    new = rows(np.random.default_rng(1), 1200)
    new[::3, 4] = np.nan  # never missing in training
    theirs = scikit_learns(features, targets_of(features), 15, new)
    np.testing.assert_allclose(forest.predict(Features.plain(new)), theirs, atol=1e-9)


def test_equal_rows_are_merged_without_changing_the_fit(monkeypatch):
    monkeypatch.setattr(tree_fitting, "TREES", 30)
    random = np.random.default_rng(0)
    table, groups = (
        random.normal(size=(12, 3)).astype(np.float32),
        np.repeat(np.arange(12), [1, 7, 19, 20, 21, 300] * 2),
    )
    targets = groups % 5 + random.normal(size=len(groups))
    kept, means, weights = merge_equal_rows(groups, targets)
    assert len(kept) == 2 * (1 + 7 + 19 + 3 * 20)
    forest = fit_forest(Features.plain(table[groups[kept]]), means, 0.1, 15, weights)
    theirs = scikit_learns(table[groups], targets, 15, table)
    np.testing.assert_allclose(forest.predict(Features.plain(table)), theirs, atol=1e-6)


def test_the_trees_do_not_depend_on_the_number_of_threads(monkeypatch):
    monkeypatch.setattr(tree_fitting, "TREES", 3)
    monkeypatch.setattr(parallel_fits, "usable_cores", lambda: 4)
    monkeypatch.setenv("OMP_NUM_THREADS", "4")  # scikit-learn then allows more threads than there are cores
    features = rows(np.random.default_rng(0), 2000)

    def fit():
        threads = max(each["num_threads"] for each in threadpool_info() if each["user_api"] == "openmp")
        return threads, fit_forest(Features.plain(features), targets_of(features), 0.1, 15).nodes.tobytes()

    found = []
    for cores in (1, 2, 4):
        with threadpool_limits(cores, "openmp"):
            found += parallel_fits.fit_side_by_side([fit, fit])
    threads, trees = zip(*found, strict=True)
    assert threads == (1, 1, 1, 1, 2, 2)
    assert len(set(trees)) == 1


def test_the_columns_that_are_left_out_change_no_prediction(stress_build, monkeypatch):
    """A build has many rare and repeated columns, and on other episodes the repeated ones differ."""
    monkeypatch.setattr(tree_fitting, "TREES", 20)
    train, val = Sample(stress_build, "train"), Sample(stress_build, "val")
    forest = fit_forest(train.features, train.cost["belief"], 0.1, 63)
    theirs = scikit_learns(train.features.dense(), train.cost["belief"], 63, val.features.dense())
    np.testing.assert_allclose(forest.predict(val.features), theirs, atol=1e-9)


def test_blocks_predict_what_a_walk_through_each_tree_does(fitted):
    forest, random = fitted[1], np.random.default_rng(2)
    forest = Forest(forest.nodes[: forest.roots[20]], forest.roots[:20], forest.baseline)
    table = rows(random, 150)
    for column in range(7):
        thresholds = forest.nodes["value"][forest.nodes["column"] == column]
        table[:50, column] = random.choice([*thresholds, np.nan, np.inf, -np.inf], 50)
    shared, scattered = np.repeat(np.arange(50), 3), random.integers(150, size=150)
    features = Features((Block(table[:, :3], shared), Block(table[:, 3:4], scattered), Block.plain(table[:, 4:])))
    assert forest.predict(features).tolist() == [walked(forest, row) for row in features.dense()]
    with pytest.raises(ValueError, match="columns"):
        forest.predict(Features.plain(table[:, :3]))
    with pytest.raises(ValueError, match="differ"):
        Features((Block.plain(table), Block.plain(table[1:])))


@pytest.mark.parametrize("features", [np.ones((3, 2), np.float32), np.eye(3, 2, dtype=np.float32)])
def test_nothing_to_split_on(features):
    forest = fit_forest(Features.plain(features), np.array([1.0, 2, 6]), 0.1, 15)
    assert forest.is_sound(2)
    assert forest.predict(Features.plain(np.zeros((1, 2)))) == 3


@pytest.mark.parametrize(
    ("field", "value"),
    [("left", 0), ("right", 10**6), ("right", 40), ("missing", -1), ("column", 7), ("value", np.nan)],
)
def test_a_walk_that_would_loop_or_overrun_is_found(fitted, field, value):
    forest = fitted[1]
    nodes = forest.nodes.copy()
    nodes[field][0] = value
    assert forest.is_sound(7)
    assert not replace(forest, nodes=nodes).is_sound(7)


@pytest.mark.parametrize("leaves", [64, 65])
def test_a_trees_leaves_must_fit_in_a_word(leaves):
    steps = [((0, 2 * n + 1, 2 * n + 2, 2 * n + 2, n), (-1, 0, 0, 0, n)) for n in range(leaves - 1)]
    nodes = np.array([*(node for step in steps for node in step), (-1, 0, 0, 0, leaves - 1)], NODE)
    forest = Forest(nodes, np.zeros(1, np.int64), 0.0)
    assert forest.is_sound(1) == (leaves == 64)
    if leaves == 64:
        assert forest.predict(Features.plain(np.arange(64.0)[:, None])).tolist() == list(range(64))


def test_too_many_trees_and_costs_that_are_no_numbers_are_refused():
    stumps = np.array([(-1, 0, 0, 0, 1.0)] * (tree_fitting.TREES + 1), NODE)
    assert Forest(stumps[1:], np.arange(tree_fitting.TREES), 0.0).is_sound(1)
    assert not Forest(stumps, np.arange(tree_fitting.TREES + 1), 0.0).is_sound(1)
    assert not Forest(stumps[:1], np.arange(1), np.nan).is_sound(1)
    with pytest.raises(ValueError, match="finite"):
        fit_forest(Features.plain(np.zeros((2, 1))), np.array([1.0, np.nan]), 0.1, 15)
