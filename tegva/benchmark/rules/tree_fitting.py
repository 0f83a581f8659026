"""Fits boosted trees with scikit-learn, at the paper's fixed settings, and copies them into a `Forest`.

Nearly all of scikit-learn's time goes into histograms, in proportion to rows times columns. So it is given only the
columns that it could split on, and repeated rows are merged. Its trees do not depend on the number of threads.
"""

import hashlib
from collections.abc import Collection
from typing import Any

import numpy as np

from tegva.benchmark.features.matrix import Features
from tegva.benchmark.rules.forest import NODE, TREES, Forest
from tegva.benchmark.rules.leaf_sets import MOST_LEAVES

FEWEST_ROWS = 20  # in a leaf
L2_PENALTY = 1.0
CHECKED_ROWS = 200
BINNED_AT_ONCE = 8  # columns


def fit_forest(
    features: Features,
    targets: np.ndarray,
    learning_rate: float,
    leaves: int,
    weights: np.ndarray | None = None,
    unread: Collection[int] = (),
    **options: Any,
) -> Forest:
    """Return `HistGradientBoostingRegressor`'s trees for these targets, each with at most `leaves` leaves.

    The trees do not split on the `unread` columns. `options` are further arguments of that class.
    """
    if not 2 <= leaves <= MOST_LEAVES:
        raise ValueError(f"A tree has 2 to {MOST_LEAVES} leaves, not {leaves}.")
    if not np.isfinite(targets).all():
        raise ValueError("A cost to learn is not a finite number.")
    targets, columns = targets.astype(float), _useful_columns(features, unread)
    if not len(columns):
        return Forest(np.empty(0, NODE), np.empty(0, np.int64), float(np.average(targets, weights=weights)))

    model = _regressor_for(features, columns)(
        learning_rate=learning_rate,
        max_leaf_nodes=leaves,
        min_samples_leaf=FEWEST_ROWS,
        early_stopping=False,
        random_state=0,
        **{"max_iter": TREES, "l2_regularization": L2_PENALTY} | options,
    ).fit(np.broadcast_to(0.0, (len(features), len(columns))), targets, weights)

    # scikit-learn has no public way to read its trees, so check that these attributes still mean the same.
    forest = _forest_of([tree.nodes for (tree,) in model._predictors], columns, model._baseline_prediction.item())
    checked = features.take(np.arange(0, len(features), 1 + len(features) // CHECKED_ROWS))
    theirs = model.predict(checked.dense()[:, columns])
    if not (model.has_binned and np.allclose(forest.predict(checked), theirs, rtol=1e-9, atol=1e-9)):
        raise RuntimeError("tegva cannot read this scikit-learn's trees. Run: pip install 'scikit-learn<1.10'")
    return forest


def _regressor_for(features: Features, columns: np.ndarray) -> Any:
    """Return a regressor class whose `fit` reads these columns of the features, and only the shape of its matrix.

    scikit-learn would need all the columns at once, at eight bytes a value, only to turn each value into a bin of one
    byte. It bins each column apart from the others, so the trees are the same if it gets a few at a time.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import, and a saved rule does not need it

    class Regressor(HistGradientBoostingRegressor):
        has_binned = False

        def _bin_data(self, placeholder: np.ndarray, *arguments: Any, **keywords: Any) -> np.ndarray:
            mapper, binned = self._bin_mapper, np.empty(placeholder.shape, np.uint8, order="F")
            thresholds, bin_counts = [], []
            for start in range(0, len(columns), BINNED_AT_ONCE):
                some = slice(start, start + BINNED_AT_ONCE)
                values = np.array([features.column(column) for column in columns[some]], float).T
                binned[:, some] = super()._bin_data(values, *arguments, **keywords)
                thresholds += mapper.bin_thresholds_
                bin_counts.append(mapper.n_bins_non_missing_)
            mapper.bin_thresholds_, mapper.n_bins_non_missing_ = thresholds, np.concatenate(bin_counts)
            mapper.is_categorical_, self.has_binned = np.zeros(len(columns), np.uint8), True
            return binned

    return Regressor


def merge_equal_rows(groups: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shrink a training set in which the rows of each group have equal features. Return rows, targets and weights.

    The fit depends only on each group's size and mean target, so it stays the same up to rounding. A group keeps up to
    `FEWEST_ROWS` rows and not just one, because scikit-learn counts the rows of a leaf and not their weights.
    """
    _, first_row, group, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    means, kept = np.bincount(group, targets) / sizes, np.minimum(sizes, FEWEST_ROWS)
    weights = np.ones(kept.sum())
    weights[kept.cumsum() - 1] += sizes - kept  # each group's last row also stands for those that are dropped
    return first_row.repeat(kept), means.repeat(kept), weights


def _useful_columns(features: Features, unread: Collection[int] = ()) -> np.ndarray:
    """Return the numbers of the columns that a tree could split on.

    A column is useless if too few rows differ from its commonest value to fill a leaf. It is also useless if it ranks
    the rows exactly as an earlier column does, because scikit-learn takes the first of equally good splits.
    """
    first_with_ranks: dict[bytes, int] = {}
    for number, (values, rows) in enumerate(features.columns()):
        if number in unread:
            continue
        ranks = np.where(np.isnan(values), 0, 1 + np.unique(values, return_inverse=True)[1])[rows]
        if len(ranks) - np.bincount(ranks).max() >= FEWEST_ROWS:
            first_with_ranks.setdefault(hashlib.sha256(ranks).digest(), number)
    return np.array(list(first_with_ranks.values()), np.int64)


def _forest_of(trees: list[np.ndarray], columns: np.ndarray, baseline: float) -> Forest:
    """Join scikit-learn's arrays of nodes. `columns` gives the feature behind each column that it was fitted on."""
    sizes = np.array([len(tree) for tree in trees], np.int64)
    roots = np.cumsum(sizes) - sizes
    theirs, root = np.concatenate(trees), np.repeat(roots, sizes)
    nodes = np.empty(len(theirs), NODE)
    nodes["column"] = np.where(theirs["is_leaf"], -1, columns[theirs["feature_idx"]])
    nodes["left"], nodes["right"] = root + theirs["left"], root + theirs["right"]
    nodes["missing"] = np.where(theirs["missing_go_to_left"], nodes["left"], nodes["right"])
    nodes["value"] = np.where(theirs["is_leaf"], theirs["value"], theirs["num_threshold"])
    return Forest(nodes, roots, baseline)
