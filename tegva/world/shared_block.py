"""The block of lanes in which episodes run side by side.

An episode copies its physical state into a free lane, runs for a while, and copies the state out again. The block has a
clock of its own. An episode can join a running block only when both are at the same step of a 20-step window.
"""

import numpy as np

from tegva.jit import Record, compiled, inlined
from tegva.jit.blocks import floats, lane_rows, record
from tegva.jit.lanes import WIDTH
from tegva.plant.seam import CHANNELS
from tegva.plant.tape import PROCESS_TAPES, mount, unmount
from tegva.vocabulary import STATS
from tegva.vocabulary.clock import NEVER, WINDOW_STEPS
from tegva.world.physical.lanes import LANES, TRAFFIC
from tegva.world.physical.network import LINE_LENGTH, NETWORK
from tegva.world.state import State

LINE_ROWS = LINE_LENGTH * CHANNELS
FIRST_LINE_ROW = (LANES.fields["network"][1] + NETWORK.fields["line"][1]) // (8 * WIDTH)  # type: ignore[index]
assert LANES.itemsize // (8 * WIDTH) == FIRST_LINE_ROW + LINE_ROWS, "the delay line comes last"

SHARED_BLOCK = record(
    block=LANES,  # the lanes
    traffic=TRAFFIC,  # the readings that attackers inject, and the values delivered so far in this window
    stats=floats(CHANNELS * len(STATS)),  # the statistics of the window that closed last
    tapes=PROCESS_TAPES,  # each lane reads the tape with its own index
    clock="i8",  # the last step that the block has taken
    samples_until="i8",  # after this step of the block's clock, no lane needs window summaries
    episode=("i8", (WIDTH,)),  # for each lane, the index of its episode's STRETCH
    # For each lane, the next step of the block's clock at which its episode has more to do than step the plant.
    next_call=("i8", (WIDTH,)),
)


@compiled
def _exchange(
    rows: np.ndarray, lane: int, first: int, own: np.ndarray, own_first: int, count: int, into_block: bool
) -> None:
    """Copy `count` rows between one lane of a block and an episode's own lane, in either direction."""
    first_row, own_row = np.uint64(first), np.uint64(own_first)  # numba would test signed indices for being negative
    for row in range(np.uint64(count)):
        if into_block:
            rows[first_row + row, lane] = own[own_row + row, 0]
        else:
            own[own_row + row, 0] = rows[first_row + row, lane]


@inlined
def _exchange_lane(shared: Record, lane: int, state: State, into_block: bool) -> None:
    """Copy an episode's physical state into a lane of the block, or out of it."""
    rows, own = lane_rows(shared.block), lane_rows(state.lane[0])
    _exchange(rows, lane, 0, own, 0, FIRST_LINE_ROW, into_block)
    # The delay line is a ring that is indexed by the step, so it turns by the difference between the two clocks.
    turned = np.int64(shared.tapes.lead[lane]) % LINE_LENGTH * CHANNELS
    _exchange(rows, lane, FIRST_LINE_ROW, own, FIRST_LINE_ROW + turned, LINE_ROWS - turned, into_block)
    _exchange(rows, lane, FIRST_LINE_ROW + LINE_ROWS - turned, own, FIRST_LINE_ROW, turned, into_block)
    step, recorder = state.desk[0].defender.step, state.recorder[0]
    samples = step % WINDOW_STEPS * CHANNELS if step <= recorder.summaries_until else 0
    _exchange(lane_rows(shared.traffic.window), lane, 0, lane_rows(recorder.window), 0, samples, into_block)


@inlined
def take_lane(shared: Record, lane: int, state: State) -> None:
    """Put an episode into a free lane of the block."""
    step = state.desk[0].defender.step
    lead = step - shared.clock
    mount(shared.tapes, lane, state.tape[0], step, lead)
    _exchange_lane(shared, lane, state, True)
    shared.block.plant.tape[lane] = lane
    shared.samples_until = max(shared.samples_until, state.recorder[0].summaries_until - lead)


@inlined
def free_lane(shared: Record, lane: int) -> None:
    """Make a lane idle: its numbers change, but nothing is due in it and it cannot trip."""
    shared.block.plant.process.live[lane] = shared.block.meters.trip_code[lane] = 0.0
    shared.next_call[lane] = NEVER


@inlined
def leave_lane(shared: Record, lane: int, state: State) -> None:
    """Copy a lane back into its episode's state, and free it."""
    _exchange_lane(shared, lane, state, False)
    free_lane(shared, lane)
    unmount(shared.tapes, lane, state.tape[0])
