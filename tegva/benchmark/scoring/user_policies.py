"""Gets choices from a user's policy, which is a function of a view, by showing it each stored decision."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from inspect import isawaitable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tegva.benchmark.sample import Sample
from tegva.dataset.reading.stored_view import StoredView
from tegva.dataset.whole_moves import pick_of
from tegva.errors import InputError
from tegva.simulation.moves import whole_number
from tegva.simulation.view_policies import (
    Policy,
    answers_in,
    call,
    chances_of,
    in_flight_for,
    is_batched,
    require_policy,
    reset,
)
from tegva.user_code import awaiting
from tegva.vocabulary.candidates import FOLLOW_UP
from tegva.work.progress import counted

SHOWN_UNUSABLE = 3


class PolicyChoices(NamedTuple):
    """What a policy chose on a sample."""

    share: np.ndarray  # This is its chance of taking each candidate.
    unusable: list[dict[str, Any]]  # These have the seed, step and problem of each answer that could not be scored.

    def notices(self, name: str) -> list[str]:
        if not self.unusable:
            return []
        shown = (
            f"Seed {each['seed']}, step {each['step']}: {each['problem']}" for each in self.unusable[:SHOWN_UNUSABLE]
        )
        count = counted(len(self.unusable), "unusable answer")
        return ["\n  ".join([f"{name} gave {count}, each scored as doing nothing. --json lists all.", *shown])]


def choices_of_policies(
    policies: Mapping[str, Policy], sample: Sample, concurrency: int | None, notify: Callable[[str], None]
) -> dict[str, PolicyChoices]:
    """Ask each policy once at each of the sample's decisions, with up to `concurrency` of them in flight."""
    if not policies:
        raise InputError("--concurrency sets how a --policy is asked, and none is given. Add one, or drop the option.")
    concurrency = None if concurrency is None else whole_number("concurrency", concurrency, 1, awaiting.MOST_IN_FLIGHT)
    in_flight = {}
    for name, policy in policies.items():
        require_policy(name, policy)
        in_flight[name], notice = in_flight_for(name, policy, concurrency, "decision")
        if notice:
            notify(notice)
    chosen = {}
    for name, policy in policies.items():
        notify(f"Asking {name} at {counted(len(sample), 'decision')}")
        chosen[name] = _choices(name, policy, sample, in_flight[name])
    return chosen


def _choices(name: str, policy: Policy, sample: Sample, in_flight: int) -> PolicyChoices:
    share, problems, menus = np.zeros(len(sample.action)), {}, sample.menus
    for row, view, answer in _answers(name, policy, sample, in_flight):
        own = slice(menus.starts[row], menus.starts[row] + menus.sizes[row])
        if problem := _add_chances(
            share[own], sample.action[own].tolist(), view, answer, sample.data.vocabulary.actions
        ):
            problems[row] = {"seed": int(sample.seed[row]), "step": int(sample.step[row]), "problem": problem}
    return PolicyChoices(share, [problems[row] for row in sorted(problems)])


def _answers(name: str, policy: Policy, sample: Sample, in_flight: int) -> Iterator[tuple[int, StoredView, Any]]:
    """Yield each decision's row, its view and the policy's answer, in the order in which the answers come."""
    splits = [sample.data[each] for each in sample.split_names]
    views = enumerate(split.view(row) for split in splits for row in range(len(split)))
    batched = is_batched(policy)
    size, most_calls = (in_flight, 1) if batched else (1, in_flight)
    calls: dict[Future[Any], dict[int, StoredView]] = {}
    try:
        while True:
            if len(calls) < most_calls and (shown := dict(islice(views, size))):
                calls[future := _begin(policy, list(shown.values()), batched)] = shown
                if not future.done():
                    continue
            if not calls:
                return
            for future in awaiting.first_done(calls):
                shown = calls.pop(future)
                if error := future.exception():
                    row = min(shown)
                    error.add_note(f"It was raised by {name} at step {sample.step[row]} of seed {sample.seed[row]}.")
                    raise error
                yield from zip(shown, shown.values(), answers_in(future.result(), len(shown), batched), strict=True)
    finally:
        for future in calls:
            future.cancel()


def _begin(policy: Policy, views: list[Any], batched: bool) -> Future[Any]:
    """Call the policy, and return the future of its answer. That of a plain function is done at once."""
    future: Future[Any] = Future()
    try:
        reset(policy)
        returned = call(policy, views, batched)
    except Exception as error:
        future.set_exception(error)
        return future
    if isawaitable(returned):
        return awaiting.begin(returned)
    future.set_result(returned)
    return future


def _add_chances(
    share: np.ndarray, codes: list[int], view: StoredView, answer: Any, actions: tuple[str, ...]
) -> str | None:
    """Add an answer's chances to those of a decision's candidates. Return what was wrong with it, if anything."""
    follow_up = None if view.follow_up_move is None else tuple(map(actions.index, view.follow_up_move))
    problem = None
    try:
        chances = chances_of(answer, actions, (lambda: (FOLLOW_UP,)) if FOLLOW_UP in codes else None)
    except InputError as error:
        problem, chances = str(error), {(): 1.0}
    for move, chance in chances.items():
        if (place := pick_of(tuple(move), codes, follow_up)) < 0:
            problem, place = f"{actions[move[0]]} is no candidate of this decision.", pick_of((), codes, None)
        share[place] += chance
    return problem
