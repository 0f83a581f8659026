"""All that the defender knows at one moment, and nothing else."""

from functools import cached_property

import numpy as np

from tegva.clock import seconds
from tegva.dataset.decision import Item, describe_item
from tegva.dataset.evidence import evidence_row, identifier
from tegva.dataset.fields import SLOTS
from tegva.errors import InputError
from tegva.labelling.candidates import candidates_of
from tegva.recipe import names
from tegva.simulation.moves import Plan
from tegva.simulation.position import Position
from tegva.vocabulary import Wake
from tegva.world.engine import policy_address
from tegva.world.episode import plan_of
from tegva.world.memory import DEFENDER
from tegva.world.plans import PLAN
from tegva.world.playbook import BUILT_IN_POLICIES


class View:
    """It holds copies, so it stays as it is when the simulation goes on, and nothing hidden can be reached from it."""

    def __init__(self, position: Position) -> None:
        episode, recipe = position.episode, position.episode.engine.recipe
        rows, can_cite = episode.holdings()
        self.step, self.reasons = episode.step, Wake(position.reasons)
        self.time = seconds(self.step)
        self.backup_available = bool(episode.scenario.backup_available)
        # The kind of wake-up that the dataset labels, but the hidden onset has no part in it.
        self.is_decision = not episode.over and (can_cite or Wake.ALERT in self.reasons)
        self._admissible = position.admissible().copy()
        self.mask = position.mask(can_cite)
        self.valid_items = episode.items.take(rows)
        self.valid_items["seed"], self.valid_items["item"] = (
            0,
            np.arange(len(rows)),
        )  # they would tell of what is not valid
        self._defender = episode.defender.tobytes()
        self._vocabulary, self._candidate_items = episode.engine.vocabulary, recipe.decisions.candidate_items

    def __repr__(self) -> str:
        return f"<View at {self.time:g} s: {len(self.valid_items)} valid items>"

    @cached_property
    def items(self) -> np.ndarray:
        """The ITEMS rows that the dataset's slots would hold. If all fit, its rule comes down to their order."""
        if len(self.valid_items) <= SLOTS:
            return self.valid_items
        return self.valid_items.take(evidence_row(self.valid_items, self.step)["item_id"])

    @cached_property
    def evidence(self) -> tuple[Item, ...]:
        """Every valid item, in order of arrival."""
        items, vocabulary = self.valid_items, self._vocabulary
        named = (identifier(vocabulary, item["source"], item["serial"], item["payload"]) for item in items)
        return tuple(describe_item(vocabulary, items, index, name, True) for index, name in enumerate(named))

    @cached_property
    def candidate_indices(self) -> np.ndarray:
        return candidates_of(
            self.valid_items, np.arange(len(self.valid_items)), self._admissible, self._candidate_items
        )

    @property
    def candidates(self) -> tuple[str, ...]:
        """The actions that the dataset would offer here: the admissible ones that the newest evidence points at."""
        return tuple(self._vocabulary.actions[action] for action in self.candidate_indices)

    def playbook(self, name: str = "act_first") -> Plan:
        """What a built-in playbook would submit now."""
        defenders = np.frombuffer(bytearray(self._defender), DEFENDER)
        proposals = plan_of(policy_address(known_playbook(name)), defenders, np.empty(1, PLAN))
        return Plan.of((proposal.action for proposal in proposals), name, self.step)


def known_playbook(name: str) -> str:
    if not isinstance(name, str) or name not in BUILT_IN_POLICIES:
        raise InputError(f"Cannot follow the {names.unknown('playbook', name, BUILT_IN_POLICIES)}.")
    return name
