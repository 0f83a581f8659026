"""Everything about an episode, as compiled code finds it: by its address."""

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
from tegva.world.desk.tape import TOOL_DRAWS, WINDOW_DRAWS
from tegva.world.physical.injection import INJECTION
from tegva.world.physical.lanes import LANE
from tegva.world.policies.plans import PLAN

NEEDS_ROOM = -1
SPARE_ENTRIES = 2 * len(LINKS) + 1  # a window's link and intrusion reports, and a reminder
# The hidden state as a window's close found it, which is what the likelihoods read.
WINDOW_STATE = record(
    lossy="i2",  # sets of links
    backup="i2",
    attacked="i2",
    let_go="?",
    returned="?",
    repaired_step="i4",
    results_before_repair="i4",
)
# A row of the wakeups table for every tool, with bytes for its booleans, which numba cannot hold in a record's array.
_WAKEUPS = table_dtypes(1, len(ACTIONS))["wakeups"]
WAKEUP = np.dtype([(name, "u1" if name == "admissible" else kind, *shape) for name, kind, *shape in _WAKEUPS.descr])
# An item that was valid at the last survey, or still on its way. These are far quicker to look through than the log.
LIVE = record(arrival_time="f8", valid_until="f8", row="i4", source="i4")
TRAJECTORY = np.dtype(
    [("field", "f8", (CHANNELS,)), ("delivered", "f8", (CHANNELS,)), ("valves", "f8", (len(VALVES),))]
)


class State(NamedTuple):
    """The first six hold one record each. The defaults give the types."""

    lane: np.ndarray = np.zeros(0, LANE)
    tape: np.ndarray = np.zeros(0, TAPE)
    injection: np.ndarray = np.zeros(0, INJECTION)
    desk: np.ndarray = np.zeros(0, DESK)
    recorder: np.ndarray = np.zeros(0, RECORDER)
    plan: np.ndarray = np.zeros(0, PLAN)
    agenda: np.ndarray = np.zeros(0, ENTRY)
    outbox: np.ndarray = np.zeros(0, EVENT)
    window_draws: np.ndarray = np.zeros(0, WINDOW_DRAWS)
    tool_draws: np.ndarray = np.zeros(0, TOOL_DRAWS)
    items: np.ndarray = np.zeros(0, ITEMS)
    live: np.ndarray = np.zeros(0, LIVE)  # by arrival, and then as logged. It is as long as `items`
    cited_keys: np.ndarray = np.zeros(0, np.int64)  # as the last survey found them
    submissions: np.ndarray = np.zeros(0, SUBMISSION)
    wakeups: np.ndarray = np.zeros(0, WAKEUP)
    windows: np.ndarray = np.zeros(0, WINDOW_STATE)
    loop: np.ndarray = np.zeros((0, CHANNELS))  # what a replay sends, by step
    warm_up_means: np.ndarray = np.zeros((0, CHANNELS))  # by window
    trajectory: np.ndarray = np.zeros(0, TRAJECTORY)  # by step; empty unless asked for


PINNED = Pinning(State())
state_at, _pin = PINNED.at, PINNED.pin


@entry_point
def pin(address: int, state: State) -> None:
    _pin(address, state)


@expanded
def context_of(state: State, rules: Record) -> DeskContext:
    desk = state.desk[0]
    return by_reference(DeskContext(desk, rules, state.agenda, state.outbox, state.window_draws, state.tool_draws))


@expanded
def log_of(state: State) -> Log:
    return by_reference(Log(state.recorder[0], state.items, state.submissions))


@compiled
def find_room(state: State, submissions: int) -> bool:
    """For the most that one step can add: a result and a receipt for each entry, and one window's telemetry."""
    desk, recorder = state.desk[0], state.recorder[0]
    entries = desk.agenda_size + submissions
    items = 2 * entries + MOST_ITEMS_PER_WINDOW
    if recorder.forgets and recorder.size + items > len(state.items):
        forget_past(log_of(state), desk.defender.now)
        items += recorder.size  # or it would soon have to forget again
    return (
        entries + SPARE_ENTRIES <= len(state.agenda)
        and recorder.size + items <= len(state.items)
        and desk.submissions + submissions <= len(state.tool_draws)
        and recorder.wakeups < len(state.wakeups)
    )


@compiled
def describe(row: Record, desk: Record, near_limit_steps: float, lost_hours: float, tripped: bool) -> None:
    """Fills a WAKEUP row with the step, the admissible actions and the costs so far."""
    row.step, row.reasons = desk.defender.step, desk.wake
    for action in range(len(ACTIONS)):
        row.admissible[action] = admissible(desk.defender, action)
    row.near_limit_steps, row.lost_production_hours = near_limit_steps, lost_hours
    row.backup_steps = backup_steps_through(desk.tally, desk.defender.step - tripped)
    row.resource_units = desk.tally.resource_units
