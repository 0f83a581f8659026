"""Playing whole episodes with a user's function of a view, which may be async or answer many views in one call."""

from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from inspect import isawaitable
from itertools import islice
from typing import Any

from tegva.errors import InputError
from tegva.playing.outcomes import Outcome, outcome_of
from tegva.simulation.driver import FULL_LANES, Driver, new_positions
from tegva.simulation.position import Position
from tegva.simulation.settings import Settings
from tegva.simulation.view import View
from tegva.simulation.view_policies import (
    Policy,
    Questioner,
    UnusableAnswer,
    answers_in,
    call,
    is_batched,
)
from tegva.simulation.warming import start_engine
from tegva.user_code import awaiting


def refuse_unusable(name: str, seed: int, step: int, problem: str) -> InputError:
    """Return the error with which `--strict` stops."""
    return InputError(
        f"The answer of {name} at step {step} of seed {seed} is unusable. {problem} "
        "Without --strict, what is unusable would be left out."
    )


def play_views(
    name: str, policy: Policy, strict: bool, keeps: bool, in_flight: int, settings: Settings, seeds: list[int]
) -> Iterator[tuple[int, Outcome]]:
    """Yield each episode's seed and outcome as it ends, with up to `in_flight` episodes under way.

    After an exception no episode begins. If the caller `keeps` the outcomes, those that are under way finish before
    the first exception is raised.
    """
    engine, batches = start_engine(settings), (seeds[at : at + FULL_LANES] for at in range(0, len(seeds), FULL_LANES))
    positions = (each for batch in batches for each in new_positions(engine, batch, keeps_log=False, viewed=True))
    return _Match(name, policy, strict, Driver(list(islice(positions, in_flight)))).play(positions, keeps)


@dataclass
class _Episode:
    """What is known of an episode in flight, besides its position."""

    seed: int
    questioner: Questioner
    unusable: list[tuple[int, str]] = field(default_factory=list)  # Each is a step and a problem.
    notes: list[tuple[int, str]] = field(default_factory=list)  # Each is a step and what the policy attached there.


class _Match:
    """One policy's episodes. Each has a row of the driver, which the next seed takes when the episode ends."""

    def __init__(self, name: str, policy: Policy, strict: bool, driver: Driver) -> None:
        self._name, self._policy, self._strict, self._driver = name, policy, strict, driver
        self._is_batched = is_batched(policy)
        self._episodes: dict[int, _Episode] = {}  # These are the episodes in flight, by row.
        self._answered: list[int] = []  # These rows have made their move, and can run to their next wake-up.
        self._unasked: dict[int, View] = {}  # These rows wait for the policy to be called with their view.
        self._awaited: dict[Future[Any], dict[int, View]] = {}  # Each open call has these views, by row.
        self._errors: list[Exception] = []

    def play(self, later: Iterator[Position], keeps: bool) -> Iterator[tuple[int, Outcome]]:
        driver = self._driver
        self._answered = self._begin(driver.rows.tolist())
        ended: list[int] = []
        try:
            while keeps or not self._errors:
                new = {} if self._errors else dict(zip(ended, later, strict=False))
                rows, self._answered = self._answered, []
                if not (rows or new or self._unasked or self._awaited):
                    break
                driver.replace(new)
                driver.advance([*rows, *new])
                rows += self._begin(list(new))
                ended = [row for row in rows if driver.positions[row].survey["over"]]
                for row in ended:
                    episode = self._episodes.pop(row)
                    yield episode.seed, outcome_of(driver.positions[row], episode.unusable, episode.notes)
                self._show([row for row in rows if row in self._episodes])
                if not (self._is_batched and (self._answered or ended)):  # A batch waits for all that can join it.
                    self._ask()
                self._collect(wait=not (self._answered or ended))
        finally:
            for future in self._awaited:
                future.cancel()
        if self._errors:
            if len(self._errors) > 1:
                self._errors[0].add_note(f"{len(self._errors) - 1} more of the episodes in flight failed after it.")
            raise self._errors[0]

    def _begin(self, rows: list[int]) -> list[int]:
        for row in rows:
            seed = self._driver.positions[row].episode.scenario.seed
            self._episodes[row] = _Episode(seed, Questioner(self._policy, seed))
        return rows

    def _show(self, rows: list[int]) -> None:
        """Make a view for each of these rows, which stand at a wake-up, unless the policy sleeps through that."""
        for row in rows:
            if (view := self._episodes[row].questioner.show(self._driver.positions[row])) is None:
                self._answered.append(row)
            else:
                self._unasked[row] = view

    def _ask(self) -> None:
        """Call the policy with the views that it has not seen. An async call is only begun."""
        views, self._unasked = self._unasked, {}
        for shown in [views] if self._is_batched and views else ({row: view} for row, view in views.items()):
            try:
                returned = call(self._policy, list(shown.values()), self._is_batched)
            except Exception as error:
                self._fail(shown, error)
                continue
            if isawaitable(returned):
                self._awaited[awaiting.begin(returned)] = shown
            else:
                self._make_moves(shown, returned)

    def _collect(self, wait: bool) -> None:
        """Make the moves of the async calls that have returned. With `wait`, first wait for one if any is open."""
        if wait and self._awaited:
            awaiting.first_done(self._awaited)
        for future in [each for each in self._awaited if each.done()]:
            shown = self._awaited.pop(future)
            try:
                returned = future.result()
            except Exception as error:
                self._fail(shown, error)
            else:
                self._make_moves(shown, returned)

    def _fail(self, shown: dict[int, View], error: Exception) -> None:
        """Note where the policy raised an exception. The episodes of that call go no further."""
        (row, view), *others = shown.items()
        where = f"at step {view.step} of seed {self._episodes[row].seed}"
        error.add_note(f"It was raised by {self._name} {where}{f', in a call with {len(shown)} views' * bool(others)}.")
        self._errors.append(error)

    def _make_moves(self, shown: dict[int, View], returned: Any) -> None:
        for (row, view), given in zip(shown.items(), answers_in(returned, len(shown), self._is_batched), strict=True):
            episode = self._episodes[row]
            if view.attached_note:
                episode.notes.append((view.step, view.attached_note))
            try:
                problem = self._make_move(row, view, given)
            except Exception as error:  # Reading an answer can run the policy's code, such as a generator's.
                self._fail({row: view}, error)
                continue
            if problem:
                if self._strict:
                    self._errors.append(refuse_unusable(self._name, episode.seed, view.step, problem))
                    continue
                episode.unusable.append((view.step, problem))
            self._answered.append(row)

    def _make_move(self, row: int, view: View, given: Any) -> str | None:
        """Submit what is usable of an answer. Return what was wrong with it, if anything."""
        try:
            answer = self._episodes[row].questioner.read(view, given, self._driver.positions[row])
        except UnusableAnswer as error:
            return str(error)
        self._driver.submit(row, answer.move)
        masked = [view.action_names[action] for action in answer.masked]
        return f"{' and '.join(masked)} cannot be submitted now." if masked else None
