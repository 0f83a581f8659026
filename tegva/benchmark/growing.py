"""Histogram gradient boosting with the paper's fixed settings.

It grows the trees of scikit-learn's HistGradientBoostingRegressor, in far less time and memory on features like these,
of which most are 0 or missing in most rows.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tegva.benchmark.binning import MOST_BINS, Binned, binned
from tegva.benchmark.features.matrix import Features
from tegva.benchmark.histograms import FEWEST_ROWS, GRADIENT, WORD, best_split, fill_histogram, leaf_value, part_rows
from tegva.benchmark.rules.forest import NODE, TREES, Forest
from tegva.benchmark.rules.leaf_sets import MOST_LEAVES


class Split(NamedTuple):
    gain: float = 0.0
    column: int = 0
    last_bin: int = 0
    missing_left: bool = False
    left_gradient: float = 0.0
    right_gradient: float = 0.0


@dataclass(slots=True)
class Node:
    rows: np.ndarray
    gradient: float
    value: float
    histogram: np.ndarray
    split: Split = Split()  # noqa: RUF009
    children: tuple[Node, ...] = ()

    def __lt__(self, other: Node) -> bool:
        return self.split.gain > other.split.gain


def fit_forest(features: Features, targets: np.ndarray, learning_rate: float, leaves: int) -> Forest:
    if not 2 <= leaves <= MOST_LEAVES:
        raise ValueError(f"A tree has 2 to {MOST_LEAVES} leaves, not {leaves}.")
    if not np.isfinite(targets).all():
        raise ValueError("A cost to learn is not a finite number.")
    data, targets = binned(features), targets.astype(float)
    baseline = float(targets.mean())
    predicted = np.full(len(targets), baseline)
    trees, size = [], 0
    for _ in range(TREES if data.columns else 0):
        root = Grower(data, (predicted - targets).astype(np.float32)).grow(leaves)
        nodes: list[tuple[int, int, int, int, float]] = []
        _record(root, data, learning_rate, predicted, nodes, size)
        trees.append(np.array(nodes, NODE))
        size += len(nodes)
    roots = np.cumsum([0, *map(len, trees)], dtype=np.int64)[:-1]
    return Forest(np.concatenate([np.empty(0, NODE), *trees]), roots, baseline)


class Grower:
    """Grows one tree, always splitting the leaf with the most to gain."""

    def __init__(self, data: Binned, gradients: np.ndarray) -> None:
        self.data, self.cells, self.gradients = data, data.cells, gradients
        self.room = np.empty(len(gradients), np.uint32)
        self.waiting: list[Node] = []

    def grow(self, leaves: int) -> Node:
        rows = np.arange(len(self.gradients), dtype=np.uint32)
        histogram = self._histogram(rows)
        root = Node(rows, self._total(histogram), 0.0, histogram)
        self._consider(root)
        for splits_left in reversed(range(leaves - 1)):
            if self.waiting:
                self._split(heapq.heappop(self.waiting), go_on=splits_left > 0)
        return root

    def _histogram(self, rows: np.ndarray) -> np.ndarray:
        histogram = np.zeros((self.cells.first[-1], 2))
        fill_histogram(self.cells, rows, self.gradients, np.zeros((self.cells.in_usual.shape[1], WORD)), histogram)
        return histogram

    def _total(self, histogram: np.ndarray) -> float:
        """Over the first column, with every possible bin in its place, so that it rounds as scikit-learn's does."""
        sums, missing = np.zeros(MOST_BINS + 1), self.cells.first[1] - 1
        sums[:missing], sums[-1] = histogram[:missing, GRADIENT], histogram[missing, GRADIENT]
        return float(sums.sum())

    def _consider(self, node: Node) -> None:
        if len(node.rows) >= 2 * FEWEST_ROWS:
            node.split = Split(
                *best_split(self.cells, node.histogram, node.gradient, float(len(node.rows)), node.value)
            )
            if node.split.gain > 0:
                heapq.heappush(self.waiting, node)

    def _split(self, node: Node, go_on: bool) -> None:
        split = node.split
        also_left = len(self.data.edges[split.column]) if split.missing_left else -1
        middle = part_rows(node.rows, self.data.bins[split.column], split.last_bin, also_left, self.room)
        node.children = left, right = tuple(
            Node(rows, gradient, leaf_value(gradient, len(rows)), node.histogram)
            for rows, gradient in (
                (node.rows[:middle], split.left_gradient),
                (node.rows[middle:], split.right_gradient),
            )
        )
        if go_on:
            smaller, larger = (left, right) if len(left.rows) < len(right.rows) else (right, left)
            smaller.histogram = self._histogram(smaller.rows)
            larger.histogram -= smaller.histogram
            self._consider(left)
            self._consider(right)


def _record(
    node: Node,
    data: Binned,
    learning_rate: float,
    predicted: np.ndarray,
    nodes: list[tuple[int, int, int, int, float]],
    root: int,
) -> None:
    """Appends a node and all below it, as rows of NODE, and adds its leaves to the predictions."""
    place = len(nodes)
    nodes.append((-1, root, root, root, node.value * learning_rate))
    if not node.children:
        np.add.at(predicted, node.rows, node.value * learning_rate)
        return
    split, starts = node.split, []
    for child in node.children:
        starts.append(root + len(nodes))
        _record(child, data, learning_rate, predicted, nodes, root)
    left, right = starts
    # Where training saw no NaN, one follows the majority.
    majority_left = len(node.children[0].rows) > len(node.children[1].rows)
    missing_left = split.missing_left if data.cells.has_missing[split.column] else majority_left
    threshold = data.edges[split.column][split.last_bin]
    nodes[place] = (data.columns[split.column], left, right, left if missing_left else right, threshold)
