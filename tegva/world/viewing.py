"""Copies what a view holds out of an episode, without anything that would tell of what is hidden.

An item's seed would give the incident away, and its number in the log would tell of items that are still on their way.
"""

from typing import NamedTuple

import numpy as np

from tegva.dataset.schema import ITEMS
from tegva.jit import entry_point, inlined
from tegva.jit.records import overwrite
from tegva.world.state import state_at


class Sight(NamedTuple):
    """Copies of what an episode's defender knows at one step."""

    step: int
    is_decision: bool
    valid_items: np.ndarray  # ITEMS rows in order of arrival, numbered from 0
    flags: np.ndarray  # the survey's `mask`, `candidate_mask` and `candidates`, each with `nothing` last
    arrived: np.ndarray  # the items that arrived in a span of time, in order, without their numbers or retractions
    unread_row: int  # the first row of the log that can hold an item which arrives after that span


def look(surveys: np.ndarray, actions: int, since: float, first_row: int) -> Sight:
    """Return the sight of an episode, from an array of its one present SURVEY. Its world has this many actions.

    The span of `arrived` runs from `since` to just before the present, and none of those items precedes `first_row`.
    """
    step, is_decision, valid, count, unread_row = _count(surveys, since, first_row)
    copies = np.empty(valid, ITEMS), np.empty((3, actions + 1), bool), np.empty(count, ITEMS)
    _copy(surveys, since, first_row, *copies)
    return Sight(step, is_decision, *copies, unread_row)


@entry_point
def _count(surveys: np.ndarray, since: float, first_row: int) -> tuple[int, bool, int, int, int]:
    survey = surveys[0]
    state = state_at(survey.state)
    defender, size = state.desk[0].defender, state.recorder[0].size
    count, unread_row = 0, size
    for row in range(size - 1, first_row - 1, -1):
        arrival = state.items[row].arrival_time
        count += since <= arrival < defender.now
        unread_row = row if arrival >= defender.now else unread_row
    # The rows of a log that forgets can move.
    return defender.step, survey.is_decision, survey.valid, count, 0 if state.recorder[0].forgets else unread_row


@inlined
def _copy_arrived(log: np.ndarray, first_row: int, since: float, now: float, arrived: np.ndarray) -> None:
    """Sort the rows by insertion, which is quick since a log is nearly in order of arrival, and then copy them."""
    row = first_row
    for count in range(len(arrived)):
        while not since <= log[row].arrival_time < now:
            row += 1
        place = count
        while place and log[arrived[place - 1].item].arrival_time > log[row].arrival_time:
            arrived[place].item = arrived[place - 1].item
            place -= 1
        arrived[place].item = row
        row += 1
    for index in range(len(arrived)):
        item = arrived[index]
        overwrite(item, log[item.item])
        item.seed, item.item, item.retracted_at = 0, 0, np.inf


@entry_point
def _copy(
    surveys: np.ndarray,
    since: float,
    first_row: int,
    valid_items: np.ndarray,
    flags: np.ndarray,
    arrived: np.ndarray,
) -> None:
    survey = surveys[0]
    state = state_at(survey.state)
    defender = state.desk[0].defender
    for index in range(len(valid_items)):
        overwrite(valid_items[index], state.items[state.live[index].row])
        valid_items[index].seed, valid_items[index].item = 0, index
    for action in range(flags.shape[1]):
        flags[0, action], flags[1, action] = survey.mask[action], survey.candidate_mask[action]
        flags[2, action] = survey.candidates[action]
    _copy_arrived(state.items, first_row, since, defender.now, arrived)
    state.recorder[0].unread_from = defender.now
