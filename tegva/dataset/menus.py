"""Arithmetic within each decision, on the flat list of candidates."""

import numpy as np


class Menus:
    """The candidates of each decision. They are adjacent, and no decision is without one."""

    def __init__(self, cand_decision: np.ndarray) -> None:
        self.decision = cand_decision
        self.sizes = np.bincount(cand_decision)
        self.starts = np.cumsum(self.sizes) - self.sizes

    def __len__(self) -> int:
        return len(self.sizes)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.decision, values, len(self))

    def lowest(self, values: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """+inf for a decision with no candidate `among` those asked for."""
        return np.minimum.reduceat(np.where(among, values, np.inf), self.starts)

    def any(self, chosen: np.ndarray) -> np.ndarray:
        return np.logical_or.reduceat(chosen, self.starts)

    def first(self, chosen: np.ndarray) -> np.ndarray:
        """The row of each decision's first chosen candidate, or -1."""
        rows = self.lowest(np.arange(len(chosen)), chosen)
        return np.where(np.isfinite(rows), rows, -1).astype(np.int64)

    def centred(self, values: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        counts = self.total(np.broadcast_to(among, values.shape))
        return values - (self.total(np.where(among, values, 0.0)) / np.maximum(counts, 1))[self.decision]

    def cheapest(self, costs: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """1 at each decision's cheapest candidate (the first among equals) and 0 elsewhere; NaN if there is none."""
        best = among & (costs == self.lowest(costs, among)[self.decision])
        rows = np.arange(len(costs))
        first = self.lowest(rows, best)[self.decision]
        return np.where(np.isfinite(first), rows == first, np.nan)

    def taking(self, wanted: np.ndarray) -> np.ndarray:
        """Costs that make each decision take its first `wanted` candidate; NaN if it has none."""
        return np.where(self.any(wanted)[self.decision], ~wanted, np.nan)

    def preferring(self, index: np.ndarray) -> np.ndarray:
        """Costs that make each decision choose its candidate number `index`; NaN where that is -1."""
        return self.taking(np.arange(len(self.decision)) == (self.starts + index)[self.decision])
