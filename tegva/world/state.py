"""The whole state of an episode, as a tuple of arrays that compiled code finds by its address."""

from typing import NamedTuple

import numpy as np

from tegva.dataset.schema import ITEMS, table_dtypes
from tegva.jit import Record, by_reference, compiled, entry_point, expanded
from tegva.jit.blocks import record
from tegva.jit.references import Pinning
from tegva.plant.seam import CHANNELS
from tegva.plant.tape import TAPE
from tegva.vocabulary import ACTIONS, LINKS, VALVES
from tegva.world.defender.permissions import admissible
from tegva.world.desk.evidence import MOST_ITEMS_PER_WINDOW, RECORDER, SUBMISSION, Log, forget_past
from tegva.world.desk.records import DESK, ENTRY, EVENT, DeskContext, backup_steps_through
from tegva.world.desk.tape import RESERVED_ROWS, TOOL_DRAWS, WINDOW_DRAWS
from tegva.world.physical.injection import INJECTION
from tegva.world.physical.lanes import LANE
from tegva.world.policies.plans import PLAN
from tegva.world.summary_means import SUMMARY_MEANS

# Compiled code cannot allocate. It reports this when an array is too small, and Python then enlarges the array.
NEEDS_ROOM = -1
# The agenda keeps room for one window's link reports and intrusion reports, and for a reminder.
SPARE_ENTRIES = 2 * len(LINKS) + 1
# The hidden state at the close of a window. The posterior's likelihoods are computed from it.
WINDOW_STATE = record(
    lossy="i2",  # the set of links that report loss at the rate of a broken link
    backup="i2",  # the set of links that are on their backup
    attacked="i2",  # the set of links that have an attacker
    let_go="?",  # whether the attacker is on its link while the fault that it imitates is cured or bypassed
    returned="?",  # whether the attacker brings that fault back at this close
    repaired_step="i4",  # as in DESK
    results_before_repair="i4",  # as in DESK
)
# A row of the wakeups table, wide enough for all tools. `admissible` holds bytes, since numba cannot keep an array of
# booleans in a record.
_WAKEUPS = table_dtypes(1, len(ACTIONS))["wakeups"]
WAKEUP = np.dtype([(name, "u1" if name == "admissible" else kind, *shape) for name, kind, *shape in _WAKEUPS.descr])
# An item that was valid, or still on its way, at the last survey. A list of these is much quicker to search than the
# log.
LIVE = record(
    arrival_time="f8",  # as in the item
    valid_until="f8",  # as in the item
    row="i4",  # the item's row in the log
    source="i4",  # as in the item
)
# One step of a recorded trajectory.
TRAJECTORY = record(
    field=("f8", (CHANNELS,)),  # the instruments' readings
    delivered=("f8", (CHANNELS,)),  # what reached the controller
    valves=("f8", (len(VALVES),)),  # the valves' positions
    commands=("f8", (len(VALVES),)),  # what the controller sent to the valves, whether or not it got through
)


class State(NamedTuple):
    """All the arrays of one episode. The first six hold one record each. The defaults serve only to give the types."""

    lane: np.ndarray = np.zeros(0, LANE)  # the physical half of the world
    tape: np.ndarray = np.zeros(0, TAPE)  # the plant's randomness
    injection: np.ndarray = np.zeros(0, INJECTION)  # the readings or the command that an attacker forces
    desk: np.ndarray = np.zeros(0, DESK)  # the half of the world that moves by events
    recorder: np.ndarray = np.zeros(0, RECORDER)  # the counters of the evidence log
    plan: np.ndarray = np.zeros(0, PLAN)  # scratch space for a policy's actions
    agenda: np.ndarray = np.zeros(0, ENTRY)  # the events that are due later, in no order
    outbox: np.ndarray = np.zeros(0, EVENT)  # what the executor has done and the log still lacks
    window_draws: np.ndarray = np.zeros(0, WINDOW_DRAWS)  # the random draws of each window's telemetry
    tool_draws: np.ndarray = np.zeros(0, TOOL_DRAWS)  # the random draws of the tools
    items: np.ndarray = np.zeros(0, ITEMS)  # the evidence log, with room to spare
    live: np.ndarray = np.zeros(0, LIVE)  # the valid and coming items by arrival. It is as long as `items`
    cited_keys: np.ndarray = np.zeros(0, np.int64)  # the standard citation's items at the last survey
    submissions: np.ndarray = np.zeros(0, SUBMISSION)  # one row for each submitted action
    wakeups: np.ndarray = np.zeros(0, WAKEUP)  # one row for each wake-up, if the whole log is kept
    windows: np.ndarray = np.zeros(0, WINDOW_STATE)  # the hidden state at each window's close
    loop: np.ndarray = np.zeros((0, CHANNELS))  # the readings that a replay attack sends, by step
    warm_up_means: np.ndarray = np.zeros((0, CHANNELS))  # each window's means, to calibrate the detectors
    summary_means: np.ndarray = np.zeros(0, SUMMARY_MEANS)  # one row for each window; empty unless asked for
    trajectory: np.ndarray = np.zeros(0, TRAJECTORY)  # one row for each step; empty unless asked for


PINNED = Pinning(State())
state_at, _pin = PINNED.at, PINNED.pin


@entry_point
def pin(address: int, state: State) -> None:
    """Store a state at an address from `PINNED.new_place`, where `state_at` finds it."""
    _pin(address, state)


@expanded
def context_of(state: State, rules: Record) -> DeskContext:
    """Return an episode's desk together with the arrays that it reads and writes."""
    desk = state.desk[0]
    return by_reference(DeskContext(desk, rules, state.agenda, state.outbox, state.window_draws, state.tool_draws))


@expanded
def log_of(state: State) -> Log:
    """Return an episode's evidence log."""
    return by_reference(Log(state.recorder[0], state.items, state.submissions))


@compiled
def find_room(state: State, submissions: int) -> bool:
    """Return whether the arrays have room for one more step in which this many actions are submitted.

    A step adds at most a result and a receipt for each agenda entry, and one window's telemetry. If the log is full and
    may forget, its expired items are dropped first.
    """
    desk, recorder = state.desk[0], state.recorder[0]
    entries = desk.agenda_size + submissions
    items = 2 * entries + MOST_ITEMS_PER_WINDOW
    if recorder.forgets and recorder.size + items > len(state.items):
        forget_past(log_of(state), desk.defender.now)
        items += recorder.size  # ask for as much again, so that it need not forget at once
    return (
        entries + SPARE_ENTRIES <= len(state.agenda)
        and recorder.size + items <= len(state.items)
        and desk.submissions + submissions + RESERVED_ROWS <= len(state.tool_draws)
        and recorder.wakeups < len(state.wakeups)
    )


@compiled
def describe(row: Record, desk: Record, near_limit_steps: float, lost_hours: float, tripped: bool) -> None:
    """Fill in a WAKEUP row with the step, the admissible actions and the costs so far."""
    row.step, row.reasons = desk.defender.step, desk.wake
    for action in range(len(ACTIONS)):
        row.admissible[action] = admissible(desk.defender, action)
    row.near_limit_steps, row.lost_production_hours = near_limit_steps, lost_hours
    row.backup_steps = backup_steps_through(desk.tally, desk.defender.step - tripped)
    row.resource_units = desk.tally.resource_units
