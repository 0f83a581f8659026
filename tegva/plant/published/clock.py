"""The published clock: a running sum of steps of 0.0005 h in double precision, which is off by a few nanoseconds."""

import numpy as np

from tegva.jit import compiled, inlined
from tegva.vocabulary.clock import STEP_HOURS


def _straight_lines() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the summed clock as a few straight lines: the first step, the first time and the slope of each.

    That is exact, because every addition rounds the same way while the sum stays between two powers of two.
    """
    hours = np.cumsum(np.append(0.0, np.full(2**18, STEP_HOURS)))  # the last line holds until 256 h
    gains = np.diff(hours)
    firsts = np.flatnonzero(np.diff(gains, prepend=0.0))
    return firsts, hours[firsts], gains[firsts]


FIRST_STEP, FIRST_HOURS, HOURS_PER_STEP = _straight_lines()


@compiled
def summed_hours(step: int) -> float:
    """Return what the published clock reads at the end of a step."""
    line = len(FIRST_STEP) - 1
    while line and step < FIRST_STEP[line]:
        line -= 1
    return FIRST_HOURS[line] + (step - FIRST_STEP[line]) * HOURS_PER_STEP[line]


@inlined
def summed_seconds(step: int) -> float:
    return summed_hours(step) * 3600.0
