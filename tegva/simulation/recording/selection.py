"""Which wake-ups of a build's episode are labelled: the first few after the onset, or some from all of it."""

from typing import NamedTuple, Protocol

import numpy as np

from tegva.dataset.whole_moves import NO_MORE
from tegva.recipe.sections import Decisions
from tegva.simulation.moves import Actions
from tegva.simulation.position import Position
from tegva.vocabulary import SOURCES, Wake

LABELLING_STREAM = 15485863  # With the episode's seed, this seeds the choice of wake-ups.
ALERT_SOURCE = SOURCES.index("alert")


class Selected(NamedTuple):
    """A wake-up that is labelled: its chance of that, and the follow-up's move if the build stores it."""

    chance: float
    follow_up_move: Actions = ()


class Selector(Protocol):
    """Chooses among the wake-ups of one episode."""

    @property
    def is_finished(self) -> bool:
        """Whether no later wake-up can be labelled."""

    def select(self, position: Position) -> Selected | None:
        """Decide on the present wake-up. It is called once at each, in order."""


def selector_for(settings: Decisions, seed: int, stored: np.ndarray | None = None) -> Selector:
    """Return an episode's selector. With `stored`, its rows of the decisions table, the follow-up is never asked."""
    if stored is not None:
        return _AsStored(settings, stored)
    draws = np.random.default_rng([seed, LABELLING_STREAM])
    return _FromWholeEpisode(settings, draws) if settings.whole_episode else _FirstFew(settings, draws)


class _FirstFew:
    """The published rule. It takes the first wake-ups with something to decide, and only a few before the onset."""

    def __init__(self, settings: Decisions, draws: np.random.Generator) -> None:
        self._settings, self._draws = settings, draws
        self._selected = self._before_onset = 0

    @property
    def is_finished(self) -> bool:
        return self._selected == self._settings.per_episode

    def select(self, position: Position) -> Selected | None:
        if self.is_finished or not self._qualifies(position):
            return None
        is_certain = self._selected < self._settings.always_first
        if not is_certain and self._draws.random() >= self._settings.later_chance:
            return None
        self._selected += 1
        move = position.follow_up_move() if self._settings.asks_follow_up else ()
        return Selected(1.0 if is_certain else self._settings.later_chance, move)

    def _qualifies(self, position: Position) -> bool:
        alerted, episode = bool(position.reasons & Wake.ALERT), position.episode
        if episode.step >= episode.scenario.onset_step - 1:
            return alerted or position.survey["cited"] > 0
        if alerted and self._before_onset < self._settings.before_onset:
            self._before_onset += 1
            return True
        return False


class _FromWholeEpisode:
    """Gives every wake-up a chance that follows from the view, and makes one draw at each.

    A behaviour may ignore the follow-up's move for hours, so only a move that has just come up counts as acting.
    """

    is_finished = False

    def __init__(self, settings: Decisions, draws: np.random.Generator) -> None:
        self._settings, self._draws = settings, draws
        self._last_move: Actions = ()

    def select(self, position: Position) -> Selected | None:
        settings, move = self._settings, position.follow_up_move()
        is_new, self._last_move = move != self._last_move, move
        if move and is_new:
            chance = settings.chance_if_acting
        elif position.reasons & Wake.ALERT:
            chance = settings.chance_if_new_alert if _has_new_alert(position) else settings.chance_if_repeated_alert
        else:
            chance = settings.chance_otherwise
        return Selected(chance, move) if self._draws.random() < chance else None


def _has_new_alert(position: Position) -> bool:
    """Return whether one of the newest alerts says what no earlier valid alert says."""
    items, rows = position.episode.items, position.episode.valid_rows(position.survey)
    rows = rows[items["source"][rows] == ALERT_SOURCE]
    said = np.column_stack([items["detail"][rows], items["finding"][rows]])
    is_newest = items["arrival_time"][rows] == items["arrival_time"][rows].max(initial=0)
    earlier = said[~is_newest].tolist()
    return any(each not in earlier for each in said[is_newest].tolist())


class _AsStored:
    """Repeats a build's choice."""

    def __init__(self, settings: Decisions, decisions: np.ndarray) -> None:
        self._fills_quota = not settings.whole_episode and len(decisions) == settings.per_episode
        self._left = {
            int(row["step"]): Selected(float(row["chance"]), tuple(move[move != NO_MORE].tolist()))
            for row, move in zip(decisions, decisions["follow_up_move"], strict=True)
        }

    @property
    def is_finished(self) -> bool:
        return self._fills_quota and not self._left

    def select(self, position: Position) -> Selected | None:
        return self._left.pop(position.episode.step, None)
