"""What a user's policy may answer: an action, a plan, or probabilities over them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tegva.errors import InputError
from tegva.simulation.moves import Plan, action_indices

Actions: TypeAlias = tuple[int, ...]
ANSWER_STREAM = 32452843
SUM_TOLERANCE = 1e-4  # a softmax in single precision is within it


def answer_draws(seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, ANSWER_STREAM])


def chances_of(answer: Any, actions: Sequence[str]) -> dict[Actions, float]:
    """Each move that the answer allows, with its chance."""
    if answer is None:
        raise InputError('It returned None. To submit no action, return "nothing".')
    answer = answer.tolist() if hasattr(answer, "tolist") else answer
    if isinstance(answer, list | tuple) and any(isinstance(each, float) for each in answer):
        if len(answer) != len(actions) + 1:
            raise InputError(f"Give {len(actions) + 1} probabilities, with that of nothing last, not {len(answer)}.")
        answer = dict(enumerate(answer))
    if not isinstance(answer, Mapping):
        return {_move(answer, actions): 1.0}
    given = [each.item() if hasattr(each, "item") else each for each in answer.values()]
    if not all(isinstance(each, int | float) and each >= 0 for each in given) or abs(sum(given) - 1) > SUM_TOLERANCE:
        raise InputError("Probabilities must be numbers from 0 to 1 that sum to 1.")
    total = sum(given)
    return summed([(_move(move, actions), each / total) for move, each in zip(answer, given, strict=True) if each])


def summed(chances: Sequence[tuple[Actions, float]]) -> dict[Actions, float]:
    totals: dict[Actions, float] = {}
    for move, chance in chances:
        totals[move] = totals.get(move, 0.0) + chance
    return totals


def drawn(chances: Mapping[Actions, float], draws: np.random.Generator) -> Actions:
    """In the order of the moves and not of the answer, which a set's order could change from run to run."""
    moves = sorted(chances)
    if len(moves) == 1:
        return moves[0]
    bounds = np.cumsum([chances[move] for move in moves])
    return moves[int(np.searchsorted(bounds[:-1], draws.random(), side="right"))]


def _move(move: Any, actions: Sequence[str]) -> Actions:
    return move if isinstance(move, Plan) else tuple(action_indices(move, actions))
