"""Predicts without walking the trees. Each value rules out some leaves of each tree, and a row ends in the first left.

A fork at which a row would go right rules out the leaves on its left. So a column's value gives a bit set for each
tree, whatever the other columns hold, and what a decision's candidates share is looked at once.
"""

import numpy as np

from tegva.benchmark.features.matrix import Features, as_compiled
from tegva.jit import entry_point
from tegva.jit.bits import lowest

MOST_LEAVES = 64
ALL_LEAVES = np.uint64(2**MOST_LEAVES - 1)
ROWS_AT_ONCE = 128  # whose sets stay in the cache


class LeafSets:
    """Each column has a run of cases: up to each of its thresholds, above them all, and NaN."""

    def __init__(self, nodes: np.ndarray, roots: np.ndarray) -> None:
        tree = np.searchsorted(roots, np.arange(len(nodes)), side="right") - 1
        is_leaf = nodes["column"] < 0
        before = is_leaf.cumsum() - is_leaf
        earlier: np.ndarray = (before - before[roots[tree]]).astype(np.uint64)  # leaves, in each node's own tree
        self.terms = np.zeros((len(roots), MOST_LEAVES))
        self.terms[tree[is_leaf], earlier[is_leaf]] = nodes["value"][is_leaf]

        forks, tree = nodes[~is_leaf], tree[~is_leaf]
        spared = ~((np.uint64(1) << earlier[forks["right"]]) - (np.uint64(1) << earlier[forks["left"]]))
        bounds, sets = [np.empty(0)], [np.empty((0, len(roots)), np.uint64)]
        self.columns = np.unique(forks["column"]).astype(np.int64)
        for column in self.columns:
            own = np.flatnonzero(forks["column"] == column)
            thresholds, passed = np.unique(forks["value"][own], return_inverse=True)
            cases = np.full((len(thresholds) + 2, len(roots)), ALL_LEAVES)
            np.bitwise_and.at(cases, (passed + 1, tree[own]), spared[own])
            np.bitwise_and.accumulate(cases[:-1], out=cases[:-1])
            missing_right = own[forks["missing"][own] == forks["right"][own]]
            np.bitwise_and.at(cases[-1], tree[missing_right], spared[missing_right])
            bounds.append(np.append(thresholds, (np.inf, np.nan)))
            sets.append(cases)
        self.first_case = np.cumsum([len(each) for each in bounds], dtype=np.int64)  # from 0, as the first is empty
        self.bounds, self.sets = np.concatenate(bounds), np.concatenate(sets)

    def add_terms(self, features: Features, totals: np.ndarray) -> None:
        if len(self.columns) and features.width <= self.columns[-1]:
            raise ValueError(f"These trees read {self.columns[-1] + 1} columns or more, not {features.width}.")
        blocks, start = [], 0
        for table, rows in features.blocks:
            first, stop = self.columns.searchsorted((start, start + table.shape[1]))
            if first < stop:
                lookup = (self.columns[first:stop] - start, self.first_case[first : stop + 1], self.bounds, self.sets)
                blocks.append((as_compiled(table, np.float32), as_compiled(rows, np.int64), lookup))
            start += table.shape[1]
        room = np.empty((ROWS_AT_ONCE + 1, len(self.terms)), np.uint64)
        for start in range(0, len(totals), ROWS_AT_ONCE):
            some = slice(start, start + ROWS_AT_ONCE)
            left = room[: len(totals[some])]
            left.fill(ALL_LEAVES)
            for table, rows, lookup in blocks:
                _rule_out(left, table, rows[some], *lookup, room[-1])
            _add_first_leaves(left, self.terms, totals[some])


@entry_point
def _rule_out(
    left: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    first_case: np.ndarray,
    bounds: np.ndarray,
    sets: np.ndarray,
    spared: np.ndarray,
) -> None:
    trees = len(spared)
    for place in range(len(rows)):
        if place == 0 or rows[place] != rows[place - 1]:
            for tree in range(trees):
                spared[tree] = ALL_LEAVES
            for number in range(len(columns)):
                value, case = table[rows[place], columns[number]], first_case[number]
                if value <= bounds[case]:
                    continue  # it goes left at every fork
                if np.isnan(value):
                    case = first_case[number + 1] - 1
                while value > bounds[case]:
                    case += 1
                for tree in range(trees):
                    spared[tree] &= sets[case, tree]
        for tree in range(trees):
            left[place, tree] &= spared[tree]


@entry_point
def _add_first_leaves(left: np.ndarray, terms: np.ndarray, totals: np.ndarray) -> None:
    for tree in range(len(terms)):
        for row in range(len(totals)):
            totals[row] += terms[tree, lowest(left[row, tree])]
