"""Actions as users name them."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from tegva.errors import InputError
from tegva.recipe import names

Move: TypeAlias = int | np.integer | str | Iterable[int | str]
LARGEST_SEED = 2**62


class Plan(tuple[int, ...]):
    """A playbook's actions. Submitted whole at its own wake-up, each cites the items that the playbook chose."""

    playbook: str
    step: int
    departures: bytes | None  # of a learned policy

    @classmethod
    def of(cls, actions: Iterable[int], playbook: str, step: int, departures: bytes | None = None) -> Self:
        plan = cls(actions)
        plan.playbook, plan.step, plan.departures = playbook, step, departures
        return plan


def action_indices(move: Any, actions: Sequence[str]) -> list[int]:
    """Of an index, a name, or a sequence, array or tensor of them. One more than the last action is `nothing`."""
    move = move.tolist() if hasattr(move, "tolist") else move
    entries = move if isinstance(move, Iterable) and not isinstance(move, str | bytes) else [move]
    return [index for entry in entries if (index := _action_index(entry, actions)) != len(actions)]


def _action_index(action: Any, actions: Sequence[str]) -> int:
    if not isinstance(action, str):
        return whole_number("action", action, 0, len(actions))
    choices = (*actions, "nothing")
    if name := action if action in choices else names.find(action, choices):
        return choices.index(name)
    guess = names.nearest(action, choices)
    raise InputError(f"There is no action {action!r}. {f'Did you mean {guess}?' if guess else 'See action_names.'}")


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not lowest <= operator.index(value) <= highest:
        raise InputError(f"The {name} must be a whole number from {lowest} to {highest}, not {value!r}.")
    return operator.index(value)
