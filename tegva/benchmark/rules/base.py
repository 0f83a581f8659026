"""The interface of a decision rule, and the rules that need no fitting."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from tegva.benchmark.decisions import Decisions
from tegva.dataset.scaler import Scaler
from tegva.errors import InputError
from tegva.vocabulary import WAIT
from tegva.vocabulary.candidates import FOLLOW_UP


class Rule(ABC):
    """A decision rule. It gives each candidate a cost from the valid evidence alone, and takes the cheapest.

    To write your own, set `name` and define `costs`.
    """

    name: str
    predicts_costs: ClassVar[bool] = False  # False if its costs only mark its choice

    @abstractmethod
    def costs(self, decisions: Decisions) -> np.ndarray:
        """Return a cost for each candidate.

        A decision at which the rule's choice is not on offer has NaN for all its candidates.
        """

    def costs_by_seed(self, decisions: Decisions) -> np.ndarray:
        """Return the costs as [members, candidates]. Only an ensemble has more than one member."""
        return self.costs(decisions)[None]

    def choose(self, decisions: Decisions) -> np.ndarray:
        """Return each decision's action as its code in `cand_action`, or -1 if it has no choice."""
        menus = decisions.menus
        chosen = menus.total(menus.cheapest(self.costs(decisions)) * decisions.cand_action)
        return np.where(np.isnan(chosen), -1, chosen).astype(np.int64)


class RandomChoice(Rule):
    """Takes a random candidate in a played episode. `evaluate` scores the exact mean over the candidates instead."""

    name = "random"

    def __init__(self, seed: int = 0) -> None:
        self._random = np.random.default_rng(seed)

    def costs(self, decisions: Decisions) -> np.ndarray:
        return self._random.random(len(decisions.cand_action))


class AlwaysWait(Rule):
    """Takes `monitor(300)` at every decision."""

    name = "always_wait"

    def costs(self, decisions: Decisions) -> np.ndarray:
        return decisions.menus.taking(decisions.cand_action == WAIT)


class FollowUp(Rule):
    """Takes the follow-up's own move at every decision."""

    name = "follow_up"

    def costs(self, decisions: Decisions) -> np.ndarray:
        return decisions.menus.taking(decisions.cand_action == FOLLOW_UP)


class Playbook(Rule):
    """Takes the candidate that one mode of the playbook chose, which is stored with the decision."""

    def __init__(self, mode: str) -> None:
        self.name = mode

    def costs(self, decisions: Decisions) -> np.ndarray:
        if self.name not in decisions.playbook:
            raise InputError(
                f"These decisions do not say what {self.name} chose, which depends on the episode's past. "
                f"Include dec_baseline_{self.name} in the batch, or give `playbook` to Decisions.single."
            )
        return decisions.menus.preferring(decisions.playbook[self.name])


@dataclass(frozen=True, eq=False)
class FittedRule(Rule):
    """A rule that was fitted on a build, and can be saved."""

    name: str
    scaler: Scaler  # of the build that it was fitted on
    trained_on: np.ndarray  # the seeds of the episodes that it learned from, on which it is never scored
    tuned_on: np.ndarray  # the seeds of the episodes on which its settings were chosen
    settings: Mapping[str, Any]  # plain JSON

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """Return the fitted parameters, as the arrays to save."""

    @classmethod
    @abstractmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], **common: Any) -> Self:
        """Rebuild the rule from `arrays()` and the common fields. Raise KeyError or ValueError if they are invalid."""


NO_EPISODES = np.empty(0, np.int64)
