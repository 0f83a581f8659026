"""What a decision rule is, and the fixed ones."""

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


class Rule(ABC):
    """Gives each candidate a cost from the valid evidence alone, and takes the cheapest."""

    name: str
    predicts_costs: ClassVar[bool] = False  # or its numbers only mark a choice

    @abstractmethod
    def costs(self, decisions: Decisions) -> np.ndarray:
        """One for each candidate. NaN throughout a decision at which the rule's choice is not on offer."""

    def costs_by_seed(self, decisions: Decisions) -> np.ndarray:
        """[members, candidates], for a rule that is an ensemble."""
        return self.costs(decisions)[None]

    def choose(self, decisions: Decisions) -> np.ndarray:
        """Each decision's action, as an index into `vocabulary.ACTIONS`; -1 for no choice."""
        menus = decisions.menus
        chosen = menus.total(menus.cheapest(self.costs(decisions)) * decisions.cand_action)
        return np.where(np.isnan(chosen), -1, chosen).astype(np.int64)


class RandomChoice(Rule):
    """For playing episodes. On a dataset, the exact mean over the candidates is scored instead."""

    name = "random"

    def __init__(self, seed: int = 0) -> None:
        self._random = np.random.default_rng(seed)

    def costs(self, decisions: Decisions) -> np.ndarray:
        return self._random.random(len(decisions.cand_action))


class AlwaysWait(Rule):
    name = "always_wait"

    def costs(self, decisions: Decisions) -> np.ndarray:
        return decisions.menus.taking(decisions.cand_action == WAIT)


class Playbook(Rule):
    def __init__(self, mode: str) -> None:
        self.name = mode

    def costs(self, decisions: Decisions) -> np.ndarray:
        if self.name not in decisions.playbook:
            raise InputError(f"The playbook has a memory, so its choice must come with the decision: give {self.name}.")
        return decisions.menus.preferring(decisions.playbook[self.name])


@dataclass(frozen=True, eq=False)
class FittedRule(Rule):
    """It keeps the scaler of its own build, and the seeds of the episodes that it must not be scored on."""

    name: str
    scaler: Scaler
    trained_on: np.ndarray
    tuned_on: np.ndarray
    settings: Mapping[str, Any]  # plain JSON

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """What it learned."""

    @classmethod
    @abstractmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], **common: Any) -> Self:
        """From `arrays()` and the fields above. Raises KeyError or ValueError if they make no sense."""


NO_EPISODES = np.empty(0, np.int64)
