"""Assigns rollouts to lanes. The lanes in use are kept at the front of the blocks, so that the vectors stay full."""

import numpy as np

from tegva.jit import Record, compiled, inlined
from tegva.jit.blocks import lane_rows
from tegva.jit.lanes import WIDTH
from tegva.labelling.batch import NO_LANE, Workspace, place_of
from tegva.vocabulary.clock import WINDOW_STEPS


@inlined
def _copy_lane(blocks: np.ndarray, source: int, target: int) -> None:
    source_rows, target_rows = lane_rows(blocks[source // WIDTH]), lane_rows(blocks[target // WIDTH])
    for row in range(len(source_rows)):
        target_rows[row, target % WIDTH] = source_rows[row, source % WIDTH]


@inlined
def open_lane(work: Workspace, usage: Record, riders: int) -> int:
    """Take the next free lane for this many rollouts, and return it."""
    work.riders[usage.lanes] = riders
    usage.lanes += 1
    return usage.lanes - 1


@inlined
def _same_schedule(one: Record, other: Record) -> bool:
    for index in range(WINDOW_STEPS):  # noqa: SIM110 (numba has no generator expressions)
        if one.schedule[index] != other.schedule[index]:
            return False
    return True


@inlined
def _group_same_schedule(work: Workspace, rollouts: np.ndarray, first: int, end: int) -> int:
    """Move the changed rollouts that have the lane and the schedule of `changed[first]` up behind it.

    Returns the index after the last of them.
    """
    changed = work.changed
    leader, run_end = changed[first], first + 1
    for index in range(first + 1, end):
        other = changed[index]
        if rollouts[other].lane == rollouts[leader].lane and _same_schedule(work.notes[leader], work.notes[other]):
            changed[index], changed[run_end] = changed[run_end], other
            run_end += 1
    return run_end


@compiled
def fork_lanes(work: Workspace, rollouts: np.ndarray, usage: Record, changed_count: int) -> None:
    """Hand the changed rollouts' schedules to their lanes. Those that part from the rest get a copy of the lane."""
    first = 0
    while first < changed_count:
        end = _group_same_schedule(work, rollouts, first, changed_count)
        leader = work.changed[first]
        lane = np.int64(rollouts[leader].lane)
        if end - first < work.riders[lane]:
            work.riders[lane] -= end - first
            parent, lane = lane, open_lane(work, usage, end - first)
            _copy_lane(work.blocks, parent, lane)
        block, position = place_of(work, lane)
        for index in range(WINDOW_STEPS):
            block.schedule[index, position] = work.notes[leader].schedule[index]
        for index in range(first, end):
            rollouts[work.changed[index]].lane = lane
        first = end


@inlined
def leave_lane(work: Workspace, rollout: Record) -> None:
    work.riders[rollout.lane] -= 1
    rollout.lane = NO_LANE


@compiled
def close_empty_lanes(work: Workspace, rollouts: np.ndarray, usage: Record) -> None:
    """Free each lane that has no rollouts left, by moving the last lane in use into its place."""
    for lane in range(usage.lanes - 1, -1, -1):
        if work.riders[lane]:
            continue
        usage.lanes -= 1
        last = usage.lanes
        if lane != last:
            _copy_lane(work.blocks, last, lane)
            work.riders[lane] = work.riders[last]
            for index in range(len(rollouts)):
                if rollouts[index].lane == last:
                    rollouts[index].lane = lane
        block, position = place_of(work, last)
        block.plant.process.live[position] = 0.0
