"""Who wins when a span of time is a whole number of steps.

The world keeps exact time, in which such a span has just run out. With the published numerics it has only if the
summed clock says so, and that runs a little slow or fast. These functions are all that the world asks of that clock.
"""

import math

from tegva.jit import Record, compiled, entry_point, inlined
from tegva.plant.published.clock import summed_hours, summed_seconds
from tegva.plant.tape import PRODUCT_ANALYSER_STEPS
from tegva.vocabulary.clock import STEP_HOURS, STEP_SECONDS, WARM_UP_STEPS
from tegva.world.rules import seconds, steps_covering

TIE_SECONDS = 1e-6  # far above the summed clock's error
HAIR_SECONDS = 1e-9  # far above the rounding of an exact time
HORIZON_TOLERANCE = 1e-9  # the published generator's, when it looks at the time after a wake-up


@compiled
def steps_until(summed: bool, step: int, delay: float) -> int:
    """From the end of `step` to that of the first step which is at least `delay` later."""
    steps = steps_covering(delay)
    return steps + (summed and summed_seconds(step + steps) < summed_seconds(step) + delay)


@inlined
def steps_since(step: int, span: float) -> int:
    """By the summed clock, the least age in steps of what happened at least `span` before the end of `step`."""
    steps = steps_covering(span)
    return steps + (step > steps and summed_seconds(step - steps) > summed_seconds(step) - span)


@entry_point
def step_after_warm_up(summed: bool, delay: float) -> int:
    """The first that ends at least `delay` after the full hour."""
    step = WARM_UP_STEPS + steps_covering(delay)
    return step + (summed and summed_seconds(step) < seconds(WARM_UP_STEPS) + delay)


@entry_point
def rollout_steps(summed: bool, step: int, horizon: float) -> tuple[int, int]:
    """How long a rollout from `step` lasts, and how long if the defender is woken when its horizon has all but come."""
    steps, whole = steps_until(summed, step, horizon), steps_covering(horizon)
    all_but = summed_seconds(step + whole) >= summed_seconds(step) + horizon - HORIZON_TOLERANCE
    return steps, whole if all_but else steps


@inlined
def product_analyses_by(summed: bool, step: int) -> int:
    if summed:
        return math.floor(summed_hours(step) / (PRODUCT_ANALYSER_STEPS * STEP_HOURS))
    return (step - 1) // PRODUCT_ANALYSER_STEPS


@compiled
def _settled_expiry(step: int, delay: float, lifetime: float, citation_lead: float) -> float:
    exact, summed = seconds(step, delay + lifetime), summed_seconds(step) + delay + lifetime
    for lead in (0.0, citation_lead):
        tied = round((exact - lead) / STEP_SECONDS)
        if abs(seconds(tied, lead) - exact) < TIE_SECONDS:
            return seconds(tied, lead) + (HAIR_SECONDS if summed_seconds(tied) + lead < summed else -HAIR_SECONDS)
    return exact


@inlined
def expiry(rules: Record, step: int, delay: float, lifetime: float) -> float:
    """When an item stops being valid.

    If that or its last chance to be cited ties with a step, the summed clock moves it by a hair. So whoever reads the
    item needs only the exact clock.
    """
    if rules.summed_clock and lifetime < math.inf:
        return _settled_expiry(step, delay, lifetime, rules.citation_lead)
    return seconds(step, delay + lifetime)
