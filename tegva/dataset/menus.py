"""Reductions over the menu of each decision, which is the list of its candidates."""

import numpy as np


class Menus:
    """Groups a flat array with one value per candidate by decision.

    A decision's candidates are adjacent, and every decision has at least one. Methods take one value per candidate.
    Their argument `among` is a mask of the candidates that count.
    """

    def __init__(self, cand_decision: np.ndarray) -> None:
        self.decision = cand_decision
        self.sizes = np.bincount(cand_decision)
        self.starts = np.cumsum(self.sizes) - self.sizes

    def __len__(self) -> int:
        return len(self.sizes)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of each decision's values."""
        return np.bincount(self.decision, values, len(self))

    def lowest(self, values: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """Return each decision's lowest value, or +inf if none of its candidates counts."""
        return np.minimum.reduceat(np.where(among, values, np.inf), self.starts)

    def any(self, chosen: np.ndarray) -> np.ndarray:
        """Return whether each decision has a candidate that the mask `chosen` marks."""
        return np.logical_or.reduceat(chosen, self.starts)

    def first(self, chosen: np.ndarray) -> np.ndarray:
        """Return the row of each decision's first chosen candidate, or -1 if it has none."""
        rows = self.lowest(np.arange(len(chosen)), chosen)
        return np.where(np.isfinite(rows), rows, -1).astype(np.int64)

    def centred(self, values: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """Return each value minus the mean over its decision's candidates that count."""
        counts = self.total(np.broadcast_to(among, values.shape))
        return values - (self.total(np.where(among, values, 0.0)) / np.maximum(counts, 1))[self.decision]

    def cheapest(self, costs: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """Return 1 at each decision's cheapest candidate and 0 at its others, or NaN at all if none counts.

        Among equal costs the first candidate wins.
        """
        best = among & (costs == self.lowest(costs, among)[self.decision])
        rows = np.arange(len(costs))
        first = self.lowest(rows, best)[self.decision]
        return np.where(np.isfinite(first), rows == first, np.nan)

    def taking(self, wanted: np.ndarray) -> np.ndarray:
        """Return costs under which each decision chooses its first `wanted` candidate, or NaN if it has none."""
        return np.where(self.any(wanted)[self.decision], ~wanted, np.nan)

    def preferring(self, index: np.ndarray) -> np.ndarray:
        """Return costs under which each decision chooses its candidate number `index`, or NaN where that is -1."""
        return self.taking(np.arange(len(self.decision)) == (self.starts + index)[self.decision])
