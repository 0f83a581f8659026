"""All that the defender knows at one moment, and nothing else."""

from functools import cached_property

import numpy as np

from tegva.dataset.evidence import evidence_row, identifier
from tegva.dataset.fields import SLOTS
from tegva.dataset.reading.decision import Item, describe_item
from tegva.dataset.reading.evidence_text import account
from tegva.errors import InputError
from tegva.recipe import names
from tegva.simulation.moves import Plan
from tegva.simulation.position import Position
from tegva.vocabulary import Vocabulary, Wake
from tegva.vocabulary.clock import seconds
from tegva.world.defender.memory import DEFENDER
from tegva.world.engine import policy_address
from tegva.world.episode import plan_of
from tegva.world.flat_observation import LARGEST as LARGEST
from tegva.world.flat_observation import flat_columns, observation_of
from tegva.world.policies.plans import PLAN
from tegva.world.policies.playbooks import BUILT_IN_POLICIES
from tegva.world.rules import ACTION_PAIR


class View:
    """It holds copies, so it stays as it is when the simulation goes on, and nothing hidden can be reached from it."""

    def __init__(self, position: Position) -> None:
        episode, survey = position.episode, position.survey()
        rows, actions = episode.valid_rows(survey), episode.engine.action_count
        self.step, self.reasons = episode.step, Wake(position.reasons)
        self.time = seconds(self.step)
        self.backup_available = bool(episode.scenario.backup_available)
        self.is_decision = bool(survey["is_decision"])
        self.mask = survey["mask"][:actions].astype(bool)
        self.candidate_mask = survey["candidate_mask"][: actions + 1].astype(bool)  # narrower, and with `nothing`
        self.candidate_indices = survey["candidates"].nonzero()[0]
        self.valid_items = episode.items.take(rows)
        self.valid_items["seed"], self.valid_items["item"] = (
            0,
            np.arange(len(rows)),
        )  # they would tell of what is not valid
        self.submissions, self.notes = tuple(position.submissions), position.notes
        self._base_readings = episode.base_readings.copy()
        self._defender = episode.defender.tobytes()
        self._vocabulary = episode.engine.vocabulary

    def __repr__(self) -> str:
        return f"<View at {self.time:g} s: {len(self.valid_items)} valid items>"

    @property
    def action_names(self) -> tuple[str, ...]:
        return self._vocabulary.actions

    @property
    def action_mask(self) -> np.ndarray:
        """As the environment has it, with `nothing` last."""
        return np.append(self.mask, True)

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
        return observation_of(self._vocabulary, self._defenders(), self.valid_items, self._base_readings)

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
