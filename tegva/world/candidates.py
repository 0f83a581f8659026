"""Surveys an episode at its present step: which items are valid, what a response would cite, and what is on offer."""

import numpy as np

from tegva.dataset.lookups import ACTION_TARGET, KIND_OF_SOURCE
from tegva.jit import Record, entry_point, inlined
from tegva.jit.bits import has
from tegva.jit.blocks import record
from tegva.jit.records import overwrite
from tegva.vocabulary import ACTIONS, FIRST_MEASUREMENT, FIRST_MODULE, PLANT, TARGET_GROUP, TICKET, Kind, Wake
from tegva.world.defender.items import RELEVANT_SOURCE, key_of
from tegva.world.physical.meters import lost_production_hours
from tegva.world.rules import ACTION_PAIR, ACTION_RESPONDS, is_valid
from tegva.world.state import WAKEUP, State, describe, state_at

ALERT = Wake.ALERT.value
GROUP_OF_TARGET = np.array(TARGET_GROUP)
# For each group, the set of targets that holds its links and its module.
GROUP_TARGETS = np.bincount(GROUP_OF_TARGET[:FIRST_MEASUREMENT], 1 << np.arange(FIRST_MEASUREMENT)).astype(np.int64)

_BY_ACTION = ("u1", (len(ACTIONS) + 1,))  # a flag for each action, and then one for doing nothing
# What a defender can see and do at one moment. The caller fills in the first two fields.
SURVEY = record(
    state="i8",  # the address of the episode's State
    end_step="i8",  # the episode's last step
    valid="i8",  # the number of valid items. They come first in the state's `live`
    cited="i8",  # the number of items in the standard citation, whose keys are in the state's `cited_keys`
    cited_subjects="i8",  # the set of targets that those items are about
    cited_until="f8",  # the time at which the first of them expires
    trip_code="i8",  # an index into TRIP_REASONS, or 0
    reasons="i8",  # the Wake flags of this step, or 0 if the episode is over
    over="?",  # whether the plant has tripped or the last step is reached
    leaves_fault_open="?",  # whether it is over without a trip, and a fault or an attacker is left
    # Whether there is an alert or something to cite. Builds label such wake-ups, if they follow the onset.
    is_decision="?",
    mask=_BY_ACTION,  # the admissible actions, without the responses if there is nothing to cite
    candidates=_BY_ACTION,  # the admissible actions on the plant, the ticket, or a target of the newest evidence
    candidate_mask=_BY_ACTION,  # the actions that are in both, unless their tool is at work on their target
    wakeup=WAKEUP,  # this moment as a row of the wakeups table
)


@inlined
def _list_valid(state: State, now: float) -> int:
    """Bring the state's `live` items up to date. Return how many of them have arrived, and so are valid."""
    recorder, live, count = state.recorder[0], state.live, 0
    for index in range(recorder.live):
        entry = live[index]
        if now < entry.valid_until and (entry.valid_until < np.inf or now < state.items[entry.row].retracted_at):
            overwrite(live[count], entry)
            count += 1
    for row in range(recorder.surveyed, recorder.size):
        item, place = state.items[row], count
        if is_valid(item, now) or now < item.arrival_time:
            while place and live[place - 1].arrival_time > item.arrival_time:
                overwrite(live[place], live[place - 1])
                place -= 1
            entry = live[place]
            entry.arrival_time, entry.valid_until, entry.row, entry.source = (
                item.arrival_time,
                item.valid_until,
                row,
                item.source,
            )
            count += 1
    recorder.surveyed, recorder.live = recorder.size, count
    while count and now < live[count - 1].arrival_time:
        count -= 1
    return count


@inlined
def _points_at(item: Record) -> int:
    """Return the set of targets that an item puts under suspicion."""
    kind, targets = KIND_OF_SOURCE[item.source], 1 << item.subject
    if kind == Kind.ALERT.value or kind == Kind.FIELD_CHECK.value:
        targets |= GROUP_TARGETS[item.subject - FIRST_MODULE]
    return targets | 1 << FIRST_MEASUREMENT + item.detail if kind == Kind.ALERT.value else targets


@inlined
def _read_newest(state: State, rules: Record, survey: Record) -> int:
    """Make the standard citation from the newest relevant items that will stay valid for long enough.

    Returns the set of targets that the newest relevant items point at, together with the plant and the ticket.
    """
    live, defender = state.live, state.desk[0].defender
    targets, suggesting, end = 1 << PLANT | 1 << TICKET, 0, survey.valid
    survey.cited, survey.cited_subjects, survey.cited_until = 0, 0, np.inf
    while end:
        start = end - 1  # items that arrived together are taken in the log's order
        while start and live[start - 1].arrival_time == live[start].arrival_time:
            start -= 1
        for place in range(start, end):
            if RELEVANT_SOURCE[live[place].source]:
                item = state.items[live[place].row]
                suggesting += 1
                targets |= _points_at(item) if suggesting <= rules.candidate_items else 0
                if survey.cited < rules.citation_items and defender.now + defender.citation_lead < item.valid_until:
                    state.cited_keys[survey.cited] = key_of(item)
                    survey.cited += 1
                    survey.cited_subjects |= 1 << item.subject
                    survey.cited_until = min(survey.cited_until, item.valid_until)
        end = start
    return targets


@inlined
def _list_choices(survey: Record, defender: Record, targets: int, actions: int) -> None:
    """Fill in a survey's flags for each action. They are joined by `&`, as branches would often be mispredicted."""
    can_cite = survey.cited > 0
    for action in range(np.uint64(actions)):  # numba would test signed indices for being negative
        admissible = survey.wakeup.admissible[action] != 0
        allowed = admissible & (can_cite | (not ACTION_RESPONDS[action]))
        suggested = admissible & has(targets, ACTION_TARGET[action])
        survey.mask[action], survey.candidates[action] = allowed, suggested
        survey.candidate_mask[action] = allowed & suggested & (defender.pending[np.uint64(ACTION_PAIR[action])] == 0)
    survey.mask[actions] = survey.candidate_mask[actions] = True


@entry_point
def take_surveys(all_rules: np.ndarray, surveys: np.ndarray, rows: np.ndarray) -> None:
    """Fill in these rows of some SURVEY records. Their `state` and `end_step` must be set."""
    rules = all_rules[0]
    for index in range(len(rows)):
        survey = surveys[rows[index]]
        state = state_at(survey.state)
        desk, meters = state.desk[0], state.lane[0].meters
        survey.trip_code = meters.trip_code[0]
        survey.over = survey.trip_code > 0 or desk.defender.step >= survey.end_step
        survey.leaves_fault_open = survey.over and survey.trip_code == 0 and not desk.tally.resolved
        survey.reasons = 0 if survey.over else desk.wake
        lost_hours = lost_production_hours(meters, 0)
        describe(survey.wakeup, desk, meters.near_limit_steps[0], lost_hours, survey.trip_code > 0)
        survey.valid = _list_valid(state, desk.defender.now)
        targets = _read_newest(state, rules, survey)
        survey.is_decision = not survey.over and (survey.cited > 0 or desk.wake & ALERT != 0)
        _list_choices(survey, desk.defender, targets, rules.actions)
