"""Moves as users give them. A move is what the defender submits at one wake-up: any number of actions, in order."""

import operator
from collections.abc import Callable, Iterable, Sequence, Set
from itertools import chain, islice
from typing import Any, Self, TypeAlias

import numpy as np

from tegva.errors import InputError
from tegva.recipe import Recipe, names
from tegva.vocabulary.candidates import FOLLOW_UP, NOTHING, WHOLE_MOVES

Move: TypeAlias = int | np.integer | str | Iterable[int | str]
Actions: TypeAlias = tuple[int, ...]  # This is a move as the indices of its actions.
FollowUpMove: TypeAlias = Callable[[], Actions] | None  # It is None where `follow_up` is no candidate.
LARGEST_SEED = 2**62
LONGEST_MOVE = 1000


class Plan(tuple[int, ...]):
    """The actions that a playbook would submit. Submitted unchanged at its own step, they keep its citations."""

    playbook: str  # This is `follow_up` for the move of the recipe's follow-up.
    step: int
    departures: bytes | None  # These are the rules of a learned policy, if one amended the plan.

    @classmethod
    def of(cls, actions: Iterable[int], playbook: str, step: int, departures: bytes | None = None) -> Self:
        plan = cls(actions)
        plan.playbook, plan.step, plan.departures = playbook, step, departures
        return plan


def read_move(move: Any, action_names: Sequence[str], follow_up: FollowUpMove = None) -> Actions:
    """Return the indices in a move: an index, a name, a one-hot vector, or a sequence of indices and names.

    The index after the last action is `nothing`, which is left out. With `follow_up`, which returns the follow-up's
    move, the candidates `nothing` and `follow_up` can be given by their names or codes.
    """
    if isinstance(move, Plan):
        return move
    entries = _entries(move)
    if isinstance(move, Set) and len(entries) > 1:
        raise InputError("Actions are submitted in order, and a set has none. Give a list.")
    if _is_mask(entries, action_names):
        if (count := entries.count(1)) != 1:
            raise InputError(
                f"That looks like a one-hot action, but {count} of its entries are set. "
                "To submit several actions, give their indices or names."
            )
        entries = [entries.index(1)]
    if follow_up is None:
        return _indices(entries, action_names)
    entries = [each for each in entries if _whole_move(each) != NOTHING]
    pieces = [follow_up() if _whole_move(each) == FOLLOW_UP else _indices([each], action_names) for each in entries]
    return pieces[0] if len(pieces) == 1 else tuple(chain(*pieces))


def read_action_set(actions: Any, action_names: Sequence[str]) -> np.ndarray:
    """Return the distinct indices, in ascending order, of actions that are given as in a move or as a mask."""
    entries = _entries(actions)
    if _is_mask(entries, action_names):
        entries = np.flatnonzero(entries).tolist()
    return np.unique(_indices(entries, action_names))


def read_candidates(given: Any, recipe: Recipe) -> np.ndarray:
    """Return what `read_action_set` does, and then the codes of `nothing` and `follow_up` if they are given.

    In a recipe that does not offer those two, `nothing` is left out as it is from a move.
    """
    entries, action_names = _entries(given), recipe.vocabulary.actions
    if not recipe.decisions.follow_up_candidates:
        return read_action_set(entries, action_names)
    if _is_mask(entries, action_names):
        entries = np.flatnonzero(entries).tolist()
    codes = np.array([_whole_move(each) or _index(each, action_names) for each in entries], np.int64)
    return np.unique(np.where(codes == len(action_names), NOTHING, codes))


def without_masked(move: Actions, mask: np.ndarray) -> Actions:
    """Return the actions that the mask allows. A move that loses none is returned itself, so a `Plan` stays one."""
    allowed = tuple(action for action in move if mask[action])
    return move if len(allowed) == len(move) else allowed


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    """Return a user's value as an int, or refuse it under its name."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or not lowest <= operator.index(value) <= highest:
        raise InputError(f"The {name} must be a whole number from {lowest} to {highest}, not {value!r}.")
    return operator.index(value)


def _entries(move: Any) -> list[Any]:
    move = move.tolist() if hasattr(move, "tolist") else move
    if isinstance(move, str | bytes) or not isinstance(move, Iterable):
        return [move]
    entries = list(islice(move, LONGEST_MOVE + 1))
    if len(entries) > LONGEST_MOVE:
        raise InputError(f"A move can have {LONGEST_MOVE:,} actions at most. Submit fewer at a time.")
    return entries


def _is_mask(entries: list[Any], action_names: Sequence[str]) -> bool:
    """Return whether there is a 0 or a 1 for each action, with or without one for `nothing`."""
    return len(entries) - len(action_names) in (0, 1) and all(
        isinstance(each, int | np.integer | np.bool) and each in (0, 1) for each in entries
    )


def _whole_move(entry: Any) -> int | None:
    """Return the code of `nothing` or `follow_up` if the entry is its name or its code, and otherwise None."""
    if not isinstance(entry, str | int | np.integer):
        return None
    return next((code for code, name in WHOLE_MOVES.items() if entry in (code, name)), None)


def _indices(entries: list[Any], action_names: Sequence[str]) -> Actions:
    return tuple(index for entry in entries if (index := _index(entry, action_names)) != len(action_names))


def _index(action: Any, action_names: Sequence[str]) -> int:
    if not isinstance(action, str):
        return whole_number("action", action, 0, len(action_names))
    if action == "nothing":
        return len(action_names)
    choices = (*action_names, "nothing")
    if name := action if action in choices else names.find(action, choices):
        return choices.index(name)
    guess = names.nearest(action, choices)
    raise InputError(f"There is no action {action!r}. {f'Did you mean {guess}?' if guess else 'See action_names.'}")
