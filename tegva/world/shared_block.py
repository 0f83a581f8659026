"""The block in which episodes run side by side. Each takes a lane for a while, and then takes its state out again.

The block has a clock of its own. An episode can join when that is at the same place in a window as its own.
"""

import numpy as np

from tegva.jit import Record, compiled, inlined
from tegva.jit.blocks import floats, lane_rows, record
from tegva.jit.lanes import WIDTH
from tegva.plant.seam import CHANNELS
from tegva.plant.tape import PROCESS_TAPES, mount, unmount
from tegva.vocabulary import STATS
from tegva.vocabulary.clock import WINDOW_STEPS
from tegva.world.physical.injection import FORGED
from tegva.world.physical.lanes import LANES
from tegva.world.physical.network import LINE_LENGTH, NETWORK
from tegva.world.physical.window_statistics import WINDOW
from tegva.world.state import State

LINE_ROWS = LINE_LENGTH * CHANNELS
FIRST_LINE_ROW = (LANES.fields["network"][1] + NETWORK.fields["line"][1]) // (8 * WIDTH)  # type: ignore[index]
assert LANES.itemsize // (8 * WIDTH) == FIRST_LINE_ROW + LINE_ROWS, "the delay line comes last"

SHARED_BLOCK = record(
    block=LANES,
    window=WINDOW,
    stats=floats(CHANNELS * len(STATS)),  # of the window that closed last
    forged=FORGED,
    tapes=PROCESS_TAPES,  # a lane's own has its number
    clock="i8",
    samples_until="i8",  # after this step no lane needs summaries
    episode=("i8", (WIDTH,)),  # by lane: its place in the list of those that run
    next_call=("i8", (WIDTH,)),  # the step of the block's clock at which it next needs more than a step of the plant
)


@compiled
def _exchange(
    rows: np.ndarray, lane: int, first: int, own: np.ndarray, own_first: int, count: int, into_block: bool
) -> None:
    first_row, own_row = np.uint64(first), np.uint64(own_first)  # signed indices would be checked for counting back
    for row in range(np.uint64(count)):
        if into_block:
            rows[first_row + row, lane] = own[own_row + row, 0]
        else:
            own[own_row + row, 0] = rows[first_row + row, lane]


@inlined
def _exchange_lane(shared: Record, lane: int, state: State, into_block: bool) -> None:
    rows, own = lane_rows(shared.block), lane_rows(state.lane[0])
    _exchange(rows, lane, 0, own, 0, FIRST_LINE_ROW, into_block)
    turned = np.int64(shared.tapes.lead[lane]) % LINE_LENGTH * CHANNELS  # the delay line is a ring, by either clock
    _exchange(rows, lane, FIRST_LINE_ROW, own, FIRST_LINE_ROW + turned, LINE_ROWS - turned, into_block)
    _exchange(rows, lane, FIRST_LINE_ROW + LINE_ROWS - turned, own, FIRST_LINE_ROW, turned, into_block)
    step, recorder = state.desk[0].defender.step, state.recorder[0]
    samples = step % WINDOW_STEPS * CHANNELS if step <= recorder.summaries_until else 0
    _exchange(lane_rows(shared.window), lane, 0, lane_rows(recorder.window), 0, samples, into_block)


@inlined
def take_lane(shared: Record, lane: int, state: State) -> None:
    step = state.desk[0].defender.step
    lead = step - shared.clock
    mount(shared.tapes, lane, state.tape[0], step, lead)
    _exchange_lane(shared, lane, state, True)
    shared.block.plant.tape[lane] = lane
    shared.samples_until = max(shared.samples_until, state.recorder[0].summaries_until - lead)


@inlined
def leave_lane(shared: Record, lane: int, state: State) -> None:
    _exchange_lane(shared, lane, state, False)
    shared.block.plant.process.live[lane] = 0.0
    unmount(shared.tapes, lane, state.tape[0])
