"""The one way to ask a user's policy for its move. Builds, `play` and sweeps all ask through `Questioner`.

A policy is a function of a view. It answers with a move, or with probabilities over moves. It may be async, and a
batched one answers a list of views in one call. `ask` waits for one answer. A caller that has many episodes in flight
takes its steps itself: `show`, `call`, `answers_in` and `read`.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tegva.errors import InputError
from tegva.simulation.driver import MOST_AT_ONCE
from tegva.simulation.moves import Actions, FollowUpMove, Plan, read_move, without_masked
from tegva.simulation.news import NewsWatch
from tegva.simulation.position import Position
from tegva.simulation.view import View
from tegva.support.arithmetic import plain_sum
from tegva.user_code.awaiting import result_of
from tegva.user_code.wrappers import attribute_of, is_async

Policy: TypeAlias = Callable[[Any], Any]  # It is given a view, or a list of views if it is batched.
BATCHED_ATTRIBUTE = "policy_batched"
ANSWER_STREAM = 32452843  # With the episode's seed, this seeds the draws from a policy's probabilities.
SUM_TOLERANCE = 1e-4  # A softmax in single precision sums to 1 within this.


class UnusableAnswer(InputError):
    """A policy's answer is neither a move nor probabilities over moves."""


class PolicyFailure(Exception):
    """A policy raised an exception, which is this one's `error`."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error


class Answer(NamedTuple):
    """What a policy's answer comes to, once the masked actions are taken out."""

    move: Actions  # This is the move that was drawn.
    chances: Mapping[Actions, float]  # These are all the moves that could have been drawn.
    masked: Actions = ()  # These actions were taken out of the drawn move.


class Questioner:
    """Asks one policy at the wake-ups of one episode. Making one resets the policy, if that has a `reset` method."""

    def __init__(self, policy: Policy, seed: int) -> None:
        self._policy = policy
        self._draws = np.random.default_rng([seed, ANSWER_STREAM])
        self._watch: NewsWatch | None = None
        reset(policy)

    def ask(self, position: Position) -> Answer:
        """Show the policy a view and return its answer. Raise `PolicyFailure` or `UnusableAnswer` if there is none."""
        if (view := self.show(position)) is None:
            return Answer((), {(): 1.0})
        batched = is_batched(self._policy)
        try:
            returned = result_of(call(self._policy, [view], batched))
        except Exception as error:
            raise PolicyFailure(error) from error
        return self.read(view, answers_in(returned, 1, batched)[0], position)

    def show(self, position: Position) -> View | None:
        """Return the view to call the policy with, or None if it sleeps through this wake-up."""
        self._watch = self._watch or NewsWatch(position)
        return None if self._watch.sleeps_on(position) else View(position, self._watch)

    def read(self, view: View, given: Any, position: Position) -> Answer:
        """Return what the policy's answer to that view comes to, or raise `UnusableAnswer`."""
        try:
            offered = chances_of(given, view.action_names, position.offered_follow_up)
        except InputError as error:
            raise UnusableAnswer(*error.args) from None
        return self._draw(offered, position.mask())

    def _draw(self, offered: dict[Actions, float], mask: np.ndarray) -> Answer:
        allowed = {move: without_masked(move, mask) for move in offered}
        chances = _totals((allowed[move], chance) for move, chance in offered.items())
        # The moves are sorted, since the order of an answer that was made from a set can change from run to run.
        moves = sorted(offered, key=lambda move: (allowed[move], move))
        drawn = moves[0]
        if len(chances) > 1:
            bounds = np.cumsum([offered[move] for move in moves[:-1]])
            drawn = moves[int(np.searchsorted(bounds, self._draws.random(), side="right"))]
        return Answer(allowed[drawn], chances, tuple(action for action in drawn if not mask[action]))


def require_policy(name: str, policy: Any) -> None:
    """Refuse what cannot be called with a view alone."""
    try:
        inspect.signature(policy).bind(None)
    except ValueError:  # Some compiled callables do not tell their signature.
        pass
    except TypeError as error:
        raise InputError(f"The policy {name} must be a function of one argument, the view: {error}.") from None


def is_batched(policy: Any) -> bool:
    """Return whether a policy takes a list of views, and returns a list of answers."""
    return bool(attribute_of(policy, BATCHED_ATTRIBUTE))


def in_flight_for(name: str, policy: Policy, concurrency: int | None, noun: str) -> tuple[int, str | None]:
    """Return how many episodes or decisions a policy has at once, and a notice if that is fewer than was asked for."""
    wanted = concurrency or (MOST_AT_ONCE if is_batched(policy) else 1)
    if wanted == 1:
        return 1, None
    if not (is_async(policy) or is_batched(policy)):
        return 1, f"{name} plays one {noun} at a time. For --concurrency, write it with `async def`."
    if has_reset(policy):
        raise InputError(
            f"{name} has a reset method, so it remembers one {noun} at a time, and cannot play {wanted} at once. "
            "Keep its memory in view.notes and remove the method, or give --concurrency 1."
        )
    return wanted, None


def call(policy: Policy, views: list[View], batched: bool) -> Any:
    """Call a batched policy with the views, or another with the only one. The result may have to be awaited."""
    return policy(views if batched else views[0])


def answers_in(returned: Any, count: int, batched: bool) -> Sequence[Any]:
    """Return the answer to each of the `count` views of a call."""
    if not batched:
        return [returned]
    answers = returned.tolist() if hasattr(returned, "tolist") else returned
    is_list = isinstance(answers, list | tuple) and not isinstance(answers, Plan)
    if not is_list or len(answers) != count:
        raise InputError(
            f"A policy with {BATCHED_ATTRIBUTE} must return a list with one answer for each view, in their order. "
            f"It was given {count} and returned {len(answers) if is_list else f'a {type(answers).__name__}'}."
        )
    return answers


def has_reset(policy: Any) -> bool:
    """Return whether a policy, or the object behind its method, partial or decorator, has a `reset` method."""
    return callable(attribute_of(policy, "reset"))


def reset(policy: Any) -> None:
    """Call a policy's `reset` method, if it has one."""
    if has_reset(policy):
        result_of(attribute_of(policy, "reset")())


def chances_of(answer: Any, action_names: Sequence[str], follow_up: FollowUpMove = None) -> dict[Actions, float]:
    """Return each move that an answer allows, with its probability. `follow_up` is as for `read_move`."""
    if answer is None:
        raise InputError('It returned None. To submit no action, return "nothing".')
    answer = answer.tolist() if hasattr(answer, "tolist") else answer
    if isinstance(answer, list | tuple) and any(isinstance(each, float) for each in answer):
        if len(answer) != (size := len(action_names) + 1):
            raise InputError(f"Give {size} probabilities, with that of nothing last, not {len(answer)}.")
        answer = dict(enumerate(answer))
    if not isinstance(answer, Mapping):
        return {read_move(answer, action_names, follow_up): 1.0}
    given = [each.item() if hasattr(each, "item") else each for each in answer.values()]
    are_probabilities = all(isinstance(each, int | float) and each >= 0 for each in given)
    if not are_probabilities or abs((total := plain_sum(given)) - 1) > SUM_TOLERANCE:
        raise InputError("Probabilities must be numbers from 0 to 1 that sum to 1.")
    pairs = zip(answer, given, strict=True)
    return _totals((read_move(move, action_names, follow_up), chance / total) for move, chance in pairs if chance)


def _totals(chances: Iterable[tuple[Actions, float]]) -> dict[Actions, float]:
    """Add up the chances of equal moves."""
    totals: dict[Actions, float] = {}
    for move, chance in chances:
        totals[move] = totals.get(move, 0.0) + chance
    return totals
