"""Boosted trees as plain arrays: saved without pickle, read under any scikit-learn, and quick on one decision."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

NODE = np.dtype(
    [
        ("column", "<i4"),  # -1 in a leaf
        ("left", "<i4"),
        ("right", "<i4"),
        ("missing", "<i4"),  # the child that takes NaN
        ("value", "<f8"),  # the threshold, at or below which a row goes left; in a leaf, its term of the prediction
    ]
)
ROWS_AT_ONCE = 512  # these stay in the cache while every tree visits them


class Forest(NamedTuple):
    nodes: np.ndarray
    roots: np.ndarray
    baseline: float

    def predict(self, features: np.ndarray) -> np.ndarray:
        totals = np.full(len(features), self.baseline)
        _compiled_walk()(self.nodes, self.roots, np.ascontiguousarray(features, np.float32), totals)
        return totals

    def is_sound(self, columns: int) -> bool:
        """Whether every walk ends at a leaf, within the arrays. Compiled code checks neither."""
        nodes, roots = self.nodes, self.roots
        if nodes.dtype != NODE or roots.dtype != np.int64 or nodes.ndim != 1 or roots.ndim != 1:
            return False
        forks = np.flatnonzero(nodes["column"] >= 0)
        children = np.stack([nodes[side][forks] for side in ("left", "right", "missing")])
        return bool(
            np.all((children > forks) & (children < len(nodes)))
            and np.all((roots >= 0) & (roots < len(nodes)))
            and np.all(nodes["column"] < columns)
        )


def fit_forest(features: np.ndarray, targets: np.ndarray, learning_rate: float, leaves: int) -> Forest:
    """Histogram gradient boosting with the paper's fixed settings."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    columns = _varying_columns(features)
    if not len(columns):
        return Forest(np.empty(0, NODE), np.empty(0, np.int64), float(targets.mean()))
    model = HistGradientBoostingRegressor(
        learning_rate=learning_rate,
        max_leaf_nodes=leaves,
        max_iter=300,
        min_samples_leaf=20,
        l2_regularization=1.0,
        early_stopping=False,
        random_state=0,
    ).fit(features[:, columns], targets)
    forest = _flatten([tree.nodes for (tree,) in model._predictors], columns, float(model._baseline_prediction.item()))
    # The trees come from private attributes, so make sure that they still mean the same.
    probe = features[:: max(1, len(features) // 200)]
    if not np.allclose(forest.predict(probe), model.predict(probe[:, columns]), rtol=1e-9, atol=1e-9):
        raise RuntimeError("This release of scikit-learn stores its trees in a way that tegva cannot read.")
    return forest


def _varying_columns(features: np.ndarray) -> np.ndarray:
    """A constant column can never be split on, yet costs as much time as any other."""
    missing = np.isnan(features)
    differs = np.fmax.reduce(features) > np.fmin.reduce(features)
    return np.flatnonzero(differs | (missing.any(axis=0) & ~missing.all(axis=0)))


def _flatten(trees: list[np.ndarray], columns: np.ndarray, baseline: float) -> Forest:
    sizes = np.array([len(tree) for tree in trees], np.int64)
    roots = np.cumsum(sizes) - sizes
    theirs, root = np.concatenate(trees), np.repeat(roots, sizes)
    nodes = np.empty(len(theirs), NODE)
    nodes["column"] = np.where(theirs["is_leaf"], -1, columns[theirs["feature_idx"]])
    nodes["left"], nodes["right"] = root + theirs["left"], root + theirs["right"]
    nodes["missing"] = np.where(theirs["missing_go_to_left"], nodes["left"], nodes["right"])
    nodes["value"] = np.where(theirs["is_leaf"], theirs["value"], theirs["num_threshold"])
    return Forest(nodes, roots, baseline)


def _walk(nodes: np.ndarray, roots: np.ndarray, features: np.ndarray, totals: np.ndarray) -> None:
    for first in range(0, len(features), ROWS_AT_ONCE):
        for root in roots:
            for row in range(first, min(first + ROWS_AT_ONCE, len(features))):
                node = nodes[root]
                while node["column"] >= 0:
                    value = features[row, node["column"]]
                    child = node["left"] if value <= node["value"] else node["right"]
                    node = nodes[node["missing"] if np.isnan(value) else child]
                totals[row] += node["value"]


@cache
def _compiled_walk() -> Callable[..., None]:
    import numba

    return numba.njit(_walk)
