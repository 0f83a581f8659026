"""All that the defender knows at one moment, and nothing else."""

from functools import cached_property

import numpy as np

from tegva.clock import seconds
from tegva.dataset.decision import Item, describe_item
from tegva.dataset.evidence import evidence_row, identifier
from tegva.dataset.fields import SLOTS
from tegva.dataset.text import account
from tegva.errors import InputError
from tegva.labelling.candidates import candidates_of
from tegva.recipe import names
from tegva.simulation.moves import Plan
from tegva.simulation.position import Position
from tegva.vocabulary import Vocabulary, Wake
from tegva.world.engine import policy_address
from tegva.world.episode import plan_of
from tegva.world.flat import FLAT, flat_columns, flatten
from tegva.world.flat import LARGEST as LARGEST
from tegva.world.memory import DEFENDER
from tegva.world.plans import PLAN
from tegva.world.playbook import BUILT_IN_POLICIES
from tegva.world.rules import ACTION_PAIR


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
        self.submissions, self.notes = tuple(position.submissions), position.notes
        self._base_readings = episode.base_readings.copy()
        self._defender = episode.defender.tobytes()
        self._vocabulary, self._candidate_items = episode.engine.vocabulary, recipe.decisions.candidate_items

    def __repr__(self) -> str:
        return f"<View at {self.time:g} s: {len(self.valid_items)} valid items>"

    @property
    def action_names(self) -> tuple[str, ...]:
        return self._vocabulary.actions

    @property
    def action_mask(self) -> np.ndarray:
        """As the environment has it, with `nothing` last."""
        return np.append(self.mask, True)

    @cached_property
    def candidate_mask(self) -> np.ndarray:
        """Narrower: `nothing`, and the candidates whose tool is not at work on their target already."""
        mask = np.zeros(len(self.mask) + 1, bool)
        mask[self.candidate_indices] = True
        mask[:-1] &= self.mask & (self._pending() == 0)
        mask[-1] = True
        return mask

    def _pending(self) -> np.ndarray:
        return self._defenders()["pending"][0][ACTION_PAIR[: len(self.mask)]]

    @property
    def at_work(self) -> tuple[str, ...]:
        """The actions whose tool is queued or running on their target."""
        return tuple(self._vocabulary.actions[action] for action in np.flatnonzero(self._pending()))

    @property
    def observation_names(self) -> tuple[str, ...]:
        return observation_names(self._vocabulary)

    @cached_property
    def observation(self) -> np.ndarray:
        """The flat one."""
        values = np.zeros(FLAT.itemsize // 4, np.float32)
        flatten(self._defenders(), self.valid_items, self._base_readings, values.view(FLAT))
        return values[flat_columns(self._vocabulary)[1]].clip(-LARGEST, LARGEST)

    def text(self) -> str:
        """As `decision.text()` gives it for this moment."""
        return account(self.time, self.backup_available, self._described(self.items), self.candidates)

    @cached_property
    def items(self) -> np.ndarray:
        """The ITEMS rows that the dataset's slots would hold. If all fit, its rule comes down to their order."""
        if len(self.valid_items) <= SLOTS:
            return self.valid_items
        return self.valid_items.take(evidence_row(self.valid_items, self.step)["item_id"])

    @cached_property
    def evidence(self) -> tuple[Item, ...]:
        """Every valid item, in order of arrival."""
        return self._described(self.valid_items)

    def _described(self, items: np.ndarray) -> tuple[Item, ...]:
        vocabulary = self._vocabulary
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

    def playbook(self, name: str = "act_first", _departures: bytes | None = None) -> Plan:
        """What a built-in playbook would submit now."""
        proposals = plan_of(policy_address(known_playbook(name)), self._defenders(), np.empty(1, PLAN), _departures)
        return Plan.of((proposal.action for proposal in proposals), name, self.step, _departures)

    def _defenders(self) -> np.ndarray:
        return np.frombuffer(bytearray(self._defender), DEFENDER)


def observation_names(vocabulary: Vocabulary) -> tuple[str, ...]:
    return flat_columns(vocabulary)[0]


def known_playbook(name: str) -> str:
    if not isinstance(name, str) or name not in BUILT_IN_POLICIES:
        raise InputError(f"Cannot follow the {names.unknown('playbook', name, BUILT_IN_POLICIES)}.")
    return name
