"""A fast predictor for a `Forest`, which uses bit sets of leaves and does not walk the trees.

A fork at which a row would go right rules out the leaves on its left, and the row ends in the leftmost leaf that
remains. So one column's value gives a set of possible leaves for each tree, whatever the other columns hold. The
columns that a decision's candidates share are then looked up only once, which is what makes `tegva play` fast.
"""

import numpy as np

from tegva.benchmark.features.matrix import Features, as_compiled
from tegva.jit import entry_point
from tegva.jit.bits import as_set, lowest

MOST_LEAVES = 64
ALL_LEAVES = np.uint64(2**MOST_LEAVES - 1)
ROWS_AT_ONCE = 128  # so that their sets stay in the CPU's cache


class LeafSets:
    """For each range of each column's values, the leaves of every tree that remain possible.

    A column that the trees split on has consecutive cases: one for the values up to each of its thresholds, one for
    greater values, and one for NaN. `first_case` indexes them, `bounds` holds each case's greatest value, and `sets`
    is [cases, trees]. `terms` is [trees, leaves] and holds the leaves' values.
    """

    def __init__(self, nodes: np.ndarray, roots: np.ndarray) -> None:
        tree = np.searchsorted(roots, np.arange(len(nodes)), side="right") - 1
        is_leaf = nodes["column"] < 0
        before = is_leaf.cumsum() - is_leaf
        # How many leaves of its own tree come before each node. That is a leaf's bit in the sets.
        earlier: np.ndarray = (before - before[roots[tree]]).astype(np.uint64)
        self.terms = np.zeros((len(roots), MOST_LEAVES))
        self.terms[tree[is_leaf], earlier[is_leaf]] = nodes["value"][is_leaf]

        forks, tree = nodes[~is_leaf], tree[~is_leaf]
        # The leaves that remain when a row goes right at each fork.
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
        self.first_case = np.cumsum([len(each) for each in bounds], dtype=np.int64)  # bounds[0] is empty
        self.bounds, self.sets = np.concatenate(bounds), np.concatenate(sets)

    def add_terms(self, features: Features, totals: np.ndarray) -> None:
        """Add the value of each row's leaf in every tree to `totals`."""
        if len(self.columns) and features.width <= self.columns[-1]:
            raise ValueError(f"These trees read {self.columns[-1] + 1} columns or more, not {features.width}.")
        blocks, start = [], 0
        for table, rows in features.blocks:
            first, stop = self.columns.searchsorted((start, start + table.shape[1]))
            if first < stop:
                lookup = (self.columns[first:stop] - start, self.first_case[first : stop + 1], self.bounds, self.sets)
                blocks.append((as_compiled(table, np.float32), as_compiled(rows, np.int64), lookup))
            start += table.shape[1]
        scratch = np.empty((ROWS_AT_ONCE + 1, len(self.terms)), np.uint64)
        for start in range(0, len(totals), ROWS_AT_ONCE):
            some = slice(start, start + ROWS_AT_ONCE)
            remaining = scratch[: len(totals[some])]
            remaining.fill(ALL_LEAVES)
            for table, rows, lookup in blocks:
                _rule_out(remaining, table, rows[some], *lookup, scratch[-1])
            _add_first_leaves(remaining, self.terms, totals[some])


@entry_point
def _rule_out(
    remaining: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    first_case: np.ndarray,
    bounds: np.ndarray,
    sets: np.ndarray,
    spared: np.ndarray,
) -> None:
    """Remove from `remaining`, which is [rows, trees], the leaves that one block's columns rule out.

    `spared` is scratch space. It keeps the last row's result, for following rows that share its row of the table.
    """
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
            remaining[place, tree] &= spared[tree]


@entry_point
def _add_first_leaves(remaining: np.ndarray, terms: np.ndarray, totals: np.ndarray) -> None:
    """Add the value of each tree's leftmost remaining leaf to each row's total."""
    for tree in range(len(terms)):
        for row in range(len(totals)):
            totals[row] += terms[tree, lowest(as_set(remaining[row, tree]))]
