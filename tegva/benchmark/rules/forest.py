"""Boosted trees as plain arrays, so that a saved rule needs neither pickle nor scikit-learn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tegva.benchmark.features.matrix import Features
from tegva.benchmark.rules.leaf_sets import MOST_LEAVES, LeafSets

NODE = np.dtype(
    [
        ("column", "<i4"),  # -1 in a leaf
        ("left", "<i4"),
        ("right", "<i4"),
        ("missing", "<i4"),  # the child that takes NaN
        ("value", "<f8"),  # the threshold, at or below which a row goes left; in a leaf, its term of the prediction
    ]
)
TREES = 300


@dataclass(frozen=True, eq=False)
class Forest:
    """Regression trees whose prediction is the baseline plus the value of one leaf from each tree."""

    nodes: np.ndarray  # NODE records, tree after tree; a fork is followed by its left subtree, then its right one
    roots: np.ndarray  # the index of each tree's first node
    baseline: float

    @classmethod
    def mean_of(cls, forests: Sequence[Self]) -> Self:
        """Return one forest that predicts the mean of these."""
        sizes = [len(each.nodes) for each in forests]
        nodes, firsts = np.concatenate([each.nodes for each in forests]), np.cumsum([0, *sizes[:-1]])
        for child in ("left", "right", "missing"):
            nodes[child] += np.repeat(firsts, sizes)
        nodes["value"][nodes["column"] < 0] /= len(forests)
        roots = np.concatenate([first + each.roots for first, each in zip(firsts, forests, strict=True)])
        return cls(nodes, roots, float(np.mean([each.baseline for each in forests])))

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays to save."""
        return {"nodes": self.nodes, "roots": self.roots, "baseline": np.asarray(self.baseline)}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], columns: int, prefix: str = "") -> Self:
        """Undo `arrays`, whose names may have got a prefix. Raise ValueError unless the trees are sound."""
        forest = cls(arrays[f"{prefix}nodes"], arrays[f"{prefix}roots"], float(arrays[f"{prefix}baseline"]))
        if not forest.is_sound(columns):
            raise ValueError("its trees are malformed")
        return forest

    def predict(self, features: Features) -> np.ndarray:
        """Return the prediction for each row of the features."""
        totals = np.full(len(features), self.baseline)
        self._leaf_sets.add_terms(features, totals)
        return totals

    @cached_property
    def _leaf_sets(self) -> LeafSets:
        return LeafSets(self.nodes, self.roots)

    def is_sound(self, columns: int) -> bool:
        """Return whether the arrays are well-formed trees over at most this many columns.

        Check arrays that come from a file, because the compiled predictor does not check its bounds.
        """
        nodes, roots = self.nodes, self.roots
        if nodes.dtype != NODE or roots.dtype != np.int64 or nodes.ndim != 1 or roots.ndim != 1:
            return False
        if len(roots) > TREES or not np.isfinite(self.baseline):  # the predictor's memory grows with trees squared
            return False
        limits = np.append(roots, len(nodes))
        if limits[0] != 0 or np.any(limits[1:] <= limits[:-1]):
            return False
        tree, is_fork = np.repeat(np.arange(len(roots)), np.diff(limits)), nodes["column"] >= 0
        forks = nodes[is_fork]
        left, right, missing = forks["left"], forks["right"], forks["missing"]
        return bool(
            np.all((left == np.flatnonzero(is_fork) + 1) & (left < right) & (right < limits[tree[is_fork] + 1]))
            and np.all((missing == left) | (missing == right))
            and np.all((forks["column"] < columns) & ~np.isnan(forks["value"]))
            and np.all(np.isfinite(nodes["value"][~is_fork]))
            and np.all(np.bincount(tree[~is_fork]) <= MOST_LEAVES)
        )
