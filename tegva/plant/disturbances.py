"""The kernel's 28 disturbances: steps in a condition, random walks of one, and sticking valves.

A set of disturbances is a bit mask, with bit n for IDV n.
"""

from functools import cache

import numpy as np

from tegva.jit import Record, compiled, inlined
from tegva.jit.blocks import record
from tegva.jit.lanes import broadcast, first_lane
from tegva.plant.noise import centred_uniform, random_word
from tegva.plant.seam import Condition, Valve
from tegva.vocabulary.clock import STEP_HOURS

# For each condition: its base value, the IDV that makes it wander, how far, and the mean and half-range of
# a segment's length in hours.
_WALKS = {
    Condition.AC_FEED_SHARE_A: (0.485, 8, 0.03, 0.5, 0.2),
    Condition.AC_FEED_SHARE_B: (0.005, 8, 0.003, 1.0, 0.7),
    Condition.D_FEED_TEMPERATURE: (45, 9, 10, 0.5, 0.25),
    Condition.AC_FEED_TEMPERATURE: (45, 10, 10, 1.0, 0.7),
    Condition.REACTOR_WATER_IN: (35, 11, 10, 0.25, 0.15),
    Condition.CONDENSER_WATER_IN: (40, 12, 10, 0.25, 0.15),
    Condition.G_KINETICS: (1, 13, 0.25, 2.0, 1.0),
    Condition.H_KINETICS: (1, 13, 0.25, 2.0, 1.0),
    Condition.STEAM_GAIN: (0, 16, 0.25, 0.5, 0.4),
    Condition.REACTOR_FOULING: (0, 17, 1, 2.0, 1.5),
    Condition.CONDENSER_FOULING: (0, 18, 1, 3.0, 2.0),
    Condition.REACTOR_OUTLET_BLOCKAGE: (0, 20, 1, 2.0, 1.5),
    Condition.A_FEED_TEMPERATURE: (45, 21, 10, 0.25, 0.15),
    Condition.E_FEED_TEMPERATURE: (45, 22, 10, 0.5, 0.25),
    Condition.A_FEED_RANGE: (100, 23, 5, 0.25, 0.15),
    Condition.D_FEED_RANGE: (400, 24, 20, 0.5, 0.25),
    Condition.E_FEED_RANGE: (400, 25, 20, 0.5, 0.25),
    Condition.AC_FEED_RANGE: (1500, 26, 75, 1.0, 0.7),
    Condition.REACTOR_WATER_RANGE: (1000, 27, 50, 0.2, 0.1),
    Condition.CONDENSER_WATER_RANGE: (1200, 28, 60, 0.2, 0.1),
}
BASE_CONDITIONS, _WALK_IDV, WALK_REACH, SEGMENT_HOURS, SEGMENT_HALF_RANGE = np.array(list(_WALKS.values())).T.copy()
WALK_DISTURBANCE = 1 << _WALK_IDV.astype(np.int64)
FIRST_SEGMENT_HOURS = 0.1
BURST_PEAK, BURST_FALL_HOURS = 0.1, 0.1

# IDV 1 to 7, as (IDV, condition, factor, shift), in the order of the conditions.
STEP_CHANGES = np.array(
    [
        (1, Condition.AC_FEED_SHARE_A, 1, -0.03),
        (2, Condition.AC_FEED_SHARE_A, 1, -0.00243719),
        (2, Condition.AC_FEED_SHARE_B, 1, 0.005),
        (3, Condition.D_FEED_TEMPERATURE, 1, 5),
        (4, Condition.REACTOR_WATER_IN, 1, 5),
        (5, Condition.CONDENSER_WATER_IN, 1, 5),
        (6, Condition.A_FEED_RANGE, 0, 0),
        (7, Condition.AC_FEED_RANGE, 0.8, 0),
    ],
    record(idv="i8", condition="i8", factor="f8", shift="f8"),
)

# Each condition's changes are the rows from its own entry here up to the next entry.
FIRST_STEP_CHANGE = np.searchsorted(STEP_CHANGES["condition"], np.arange(len(Condition) + 1))
A_FEED_LOST = 1 << 6

_STICKING = {
    14: (Valve.REACTOR_WATER,),
    15: (Valve.CONDENSER_WATER,),
    19: (Valve.COMPRESSOR_RECYCLE, Valve.SEPARATOR_UNDERFLOW, Valve.STRIPPER_UNDERFLOW, Valve.STRIPPER_STEAM),
}
VALVE_STUCK_BY = tuple(sum(1 << idv for idv, valves in _STICKING.items() if valve in valves) for valve in Valve)
ANY_STICKING = sum(1 << idv for idv in _STICKING)
STICTION_PERCENT = 2.0

# The current segment of a walk: a cubic in the hours since its start.
SEGMENT = record(
    start="f8",  # hours
    end="f8",
    value="f8",  # the cubic's four coefficients, from the constant up
    slope="f8",
    square="f8",
    cube="f8",
    number="i8",  # how many segments came before it
)
FIRST_WALK_STREAM = 64


def first_segments() -> np.ndarray:
    """Return the segment that each condition's walk begins with, which stays at the base value."""
    segments = np.zeros(len(Condition), SEGMENT)
    segments["end"] = FIRST_SEGMENT_HOURS
    segments["value"] = BASE_CONDITIONS
    return segments


@cache
def moved_conditions(disturbances: int) -> int:
    """Return the conditions that a set of disturbances moves, as a bit mask."""
    walking = {condition for condition in Condition if disturbances & WALK_DISTURBANCE[condition]}
    stepping = {int(change["condition"]) for change in STEP_CHANGES if disturbances >> change["idv"] & 1}
    return sum(1 << condition for condition in walking | stepping)


@inlined
def _value_after(segment: Record, hours: float) -> float:
    return segment.value + hours * (segment.slope + hours * (segment.square + hours * segment.cube))


@inlined
def _symmetric_uniform(key: int, segment: Record, stream: int) -> float:
    """Return a draw between -1 and 1 that depends only on the key, the segment's number and the stream."""
    return 2.0 * first_lane(centred_uniform(random_word(broadcast(key), segment.number, stream)))


@inlined
def bursts(condition: int) -> bool:
    """Return whether a condition moves in bursts, which rise slowly and fall fast. The others ease between goals."""
    return Condition.REACTOR_FOULING.value <= condition <= Condition.REACTOR_OUTLET_BLOCKAGE.value


@inlined
def burst_falls(segment: Record, condition: int) -> bool:
    """Return whether the segment after this one is the fall of a burst."""
    return bursts(condition) and _value_after(segment, segment.end - segment.start) > BURST_PEAK


@compiled
def begin_segment(segment: Record, condition: int, disturbances: int, for_length: float, for_goal: float) -> None:
    """Replace a finished segment by the next. `for_length` and `for_goal` are draws between -1 and 1.

    A walk goes on choosing segments while its disturbance is off, so it starts to move at the first segment after the
    disturbance is switched on.
    """
    elapsed = segment.end - segment.start
    value = _value_after(segment, elapsed)
    slope = segment.slope + elapsed * (2.0 * segment.square + elapsed * 3.0 * segment.cube)
    hours = SEGMENT_HOURS[condition] + SEGMENT_HALF_RANGE[condition] * for_length
    reach = WALK_REACH[condition] if disturbances & WALK_DISTURBANCE[condition] else 0.0
    if bursts(condition) and not burst_falls(segment, condition):  # a slow, accelerating rise
        segment.square = (reach - 2.0 * slope * hours) / (hours * hours)
        segment.cube = slope / (hours * hours)
    else:  # ease to a level stop
        if bursts(condition):
            goal, hours = 0.0, BURST_FALL_HOURS
        else:
            goal = BASE_CONDITIONS[condition] + reach * for_goal
        segment.square = (3.0 * (goal - value) - 2.0 * hours * slope) / (hours * hours)
        segment.cube = (2.0 * (value - goal) + hours * slope) / (hours * hours * hours)
    segment.value, segment.slope = value, slope
    segment.start, segment.end = segment.end, segment.end + hours
    segment.number += 1


@inlined
def condition_value(hours: float, condition: int, segment: Record, disturbances: int) -> float:
    """Return a condition's value at a time within its segment, with any step change applied."""
    value = _value_after(segment, hours - segment.start)
    for index in range(FIRST_STEP_CHANGE[condition], FIRST_STEP_CHANGE[condition + 1]):
        change = STEP_CHANGES[index]
        if disturbances >> change.idv & 1:
            value = value * change.factor + change.shift
    return value


@inlined
def condition_at(step: int, condition: int, segment: Record, key: int, disturbances: int) -> float:
    """Return a condition's value at a step. Call it for each step in turn, since it moves `segment` on."""
    hours, stream = step * STEP_HOURS, FIRST_WALK_STREAM + 2 * condition
    if hours >= segment.end:
        for_length, for_goal = _symmetric_uniform(key, segment, stream), _symmetric_uniform(key, segment, stream + 1)
        begin_segment(segment, condition, disturbances, for_length, for_goal)
    return condition_value(hours, condition, segment, disturbances)
