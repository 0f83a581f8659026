"""Decides ties in time: whether a span that is a whole number of steps has run out at the last of them.

In exact time, which the world keeps, it has. The published generator summed its clock in floating point, so that clock
runs a few nanoseconds slow or fast, and a span can run out one step later. Under the published numerics (`summed` is
true) these functions follow that clock. Nothing else in `world/` reads it.
"""

import math

from tegva.jit import Record, compiled, entry_point, inlined
from tegva.plant.published.clock import summed_hours, summed_seconds
from tegva.plant.tape import PRODUCT_ANALYSER_STEPS
from tegva.vocabulary.clock import STEP_HOURS, STEP_SECONDS, WARM_UP_STEPS
from tegva.world.rules import seconds, steps_covering

TIE_SECONDS = 1e-6  # far above the summed clock's error
HAIR_SECONDS = 1e-9  # what an expiry is moved by; far above the rounding of an exact time
HORIZON_TOLERANCE = 1e-9  # the published generator allows this much when it checks the time after a wake-up


@compiled
def steps_until(summed: bool, step: int, delay: float) -> int:
    """Return the fewest steps after the end of `step` that last at least `delay` seconds."""
    steps = steps_covering(delay)
    falls_short = summed and summed_seconds(step + steps) < summed_seconds(step) + delay
    return steps + 1 if falls_short else steps


@inlined
def steps_since(step: int, span: float) -> int:
    """Return the fewest steps before the end of `step` that last at least `span` seconds on the summed clock."""
    steps = steps_covering(span)
    falls_short = step > steps and summed_seconds(step - steps) > summed_seconds(step) - span
    return steps + 1 if falls_short else steps


@entry_point
def step_after_warm_up(summed: bool, delay: float) -> int:
    """Return the first step that ends at least `delay` seconds after the hour of warm-up."""
    step = WARM_UP_STEPS + steps_covering(delay)
    falls_short = summed and summed_seconds(step) < seconds(WARM_UP_STEPS) + delay
    return step + 1 if falls_short else step


@entry_point
def rollout_steps(summed: bool, step: int, horizon: float) -> tuple[int, int]:
    """Return the number of steps in a rollout from `step`, and the number if the defender is woken at the horizon.

    The second can be one less, since the published generator checks the time with a tolerance after a wake-up.
    """
    steps, whole = steps_until(summed, step, horizon), steps_covering(horizon)
    within_tolerance = summed_seconds(step + whole) >= summed_seconds(step) + horizon - HORIZON_TOLERANCE
    return steps, whole if within_tolerance else steps


@inlined
def product_analyses_by(summed: bool, step: int) -> int:
    """Return how many reports the product analyser has made by the end of a step."""
    if summed:
        return math.floor(summed_hours(step) / (PRODUCT_ANALYSER_STEPS * STEP_HOURS))
    return (step - 1) // PRODUCT_ANALYSER_STEPS


@compiled
def _settled_expiry(step: int, delay: float, lifetime: float, citation_lead: float) -> float:
    """Return an item's expiry, moved to the side of a tied step on which the summed clock puts it."""
    exact, summed = seconds(step, delay + lifetime), summed_seconds(step) + delay + lifetime
    for lead in (0.0, citation_lead):
        tied = round((exact - lead) / STEP_SECONDS)
        if abs(seconds(tied, lead) - exact) < TIE_SECONDS:
            return seconds(tied, lead) + (HAIR_SECONDS if summed_seconds(tied) + lead < summed else -HAIR_SECONDS)
    return exact


@inlined
def expiry(rules: Record, step: int, delay: float, lifetime: float) -> float:
    """Return the time at which an item stops being valid. It is issued at `step`, and arrives after `delay`.

    The expiry, or the last moment to cite the item, can tie with a step. Under the published numerics the expiry is
    then moved by a nanosecond, so that readers of the item need only the exact clock.
    """
    if rules.summed_clock and lifetime < math.inf:
        return _settled_expiry(step, delay, lifetime, rules.citation_lead)
    return seconds(step, delay + lifetime)
