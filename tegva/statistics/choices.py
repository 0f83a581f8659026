"""What one set of labels says about each decision: the best candidates, and whether to gather or act."""

from functools import cached_property

import numpy as np

from tegva.dataset.lookups import ACTION_FAMILY
from tegva.dataset.menus import Menus
from tegva.vocabulary import Family

TOLERANCE = 1e-9  # costs that differ by no more are equal


class Choices:
    """The best choices under one set of costs.

    `costs` has a row for each candidate, and may have a column for each resample.
    """

    def __init__(self, menus: Menus, actions: np.ndarray, costs: np.ndarray) -> None:
        self.menus, self.costs = menus, costs
        self.family = ACTION_FAMILY[actions].reshape(-1, *(1,) * (costs.ndim - 1))
        self.observe = self.family == Family.OBSERVE

    @cached_property
    def best(self) -> np.ndarray:
        """Whether each candidate is among the cheapest of its decision, which are called its best set."""
        return self.costs <= self.menus.lowest(self.costs)[self.menus.decision] + TOLERANCE

    @cached_property
    def gap(self) -> np.ndarray:
        """The best observation's cost minus the best other candidate's; NaN unless both kinds are offered."""
        gap = self.menus.lowest(self.costs, self.observe) - self.menus.lowest(self.costs, ~self.observe)
        return np.where(np.isfinite(gap), gap, np.nan)

    @cached_property
    def gather(self) -> np.ndarray:
        """Whether gathering is strictly best, as 1 or 0; NaN unless both observing and acting are offered."""
        return np.where(np.isnan(self.gap), np.nan, self.gap < -TOLERANCE)

    @cached_property
    def value_of_gathering(self) -> np.ndarray:
        """What a defender who may not gather loses, in points; NaN unless both kinds are offered."""
        return np.maximum(-self.gap, 0.0)

    @cached_property
    def tie(self) -> np.ndarray:
        """Whether each decision's best set has several candidates."""
        return self.menus.total(self.best) > 1

    def co_optimal(self, members: np.ndarray) -> np.ndarray:
        """Return whether each decision's best set holds one of the candidates in the mask `members`."""
        return self.menus.any(self.best & members)

    def cheapest(self, among: np.ndarray) -> np.ndarray:
        """Return the row of each decision's first cheapest candidate within the mask `among`, or -1."""
        return self.menus.first(among & (self.costs == self.menus.lowest(self.costs, among)[self.menus.decision]))

    def regret_of(self, other: "Choices") -> np.ndarray:
        """Return the least regret, under these costs, of a candidate in the best set of `other`."""
        return self.menus.lowest(self.costs, other.best) - self.menus.lowest(self.costs)
