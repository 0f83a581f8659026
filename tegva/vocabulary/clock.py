"""The episode clock: whole steps of 1.8 s, counted from the start of the warm-up. Step n ends at 1.8 n seconds."""

import math
from typing import Any

STEP_SECONDS = 1.8
STEP_HOURS = 0.0005
WINDOW_STEPS = 20  # telemetry is issued at the close of each window of 36 s
WARM_UP_STEPS = 2000  # one hour
CHECKPOINT_STEPS = 1000  # a rollout records its costs every 30 minutes
CHECKPOINT_SECONDS = 1800
NEVER = 2**30  # a step that no episode reaches


def seconds(step: Any, plus: Any = 0.0) -> Any:
    """Return the time `plus` seconds after the end of a step, or of each of an array of steps.

    It counts in fifths of a second, so that `seconds(n, 900) == seconds(n + 500)`. Multiplying by 1.8 would not.
    """
    return (9.0 * step + 5.0 * plus) / 5.0


def steps_covering(duration: float) -> int:
    """Return the fewest steps that last at least `duration` seconds."""
    return math.ceil(duration * 5.0 / 9.0)


def first_step_from(time: float) -> int:
    """Return the first step that ends at or after a time on the episode's clock."""
    step = steps_covering(time) - 1  # rounding can put that one step late
    return step if time <= seconds(step) else step + 1
