"""The settings of the named models. The command line takes its options and their help from here."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Settings:
    """Settings of the models. Those not given have a default, or are chosen on held-out episodes.

    Parameters
    ----------
    regimes
        The number of hidden regimes, for hmpm and two_stage.
    stay
        The chance that hmpm stays in its regime for a step. By default it is fitted, and 1 on a build.
    fallback
        Give hmpm one more regime, uniform over the actions, which bounds its loss on unfamiliar behaviour.
    ridge
        The penalty on the weights of logistic, hmpm and two_stage.
    lags
        How many earlier actions high_order, mmc and mtd read.
    smoothing
        The pseudo-count that first_order, high_order, mmc and mtd add to every count.
    search
        How mmc ranks the actions. Exact search takes at most 9 different actions.
    fit_rule
        Whether mmc fits its rows by the corrected rule or the published one.
    seed
        The seed of the split into train, val and test, and of the fits' starting points.
    """

    regimes: int | None = None
    stay: float | None = None
    fallback: bool | None = None
    ridge: float | None = None
    lags: int | None = None
    smoothing: float | None = None
    search: Literal["greedy", "exact"] | None = None
    fit_rule: Literal["corrected", "paper"] | None = None
    seed: int = 0
