"""Ricker's (1996) decentralised controller for mode 1, with tep-studio's defaults: no %G feedback, no overrides.

Level and pressure loops set flows as ratios of a production index; fast loops then move the valves.
"""

from typing import NamedTuple

import numpy as np

from tegva.jit import Record, inlined
from tegva.jit.blocks import Block, floats, record
from tegva.jit.elementary import clip
from tegva.jit.lanes import Lanes, Pack, any_lane, where
from tegva.jit.packs import entries, join
from tegva.plant.seam import Channel
from tegva.vocabulary.clock import STEP_HOURS

MINUTE = 1 / 60


class Tuning(NamedTuple):
    """The settings of a bank of PI loops. Each field has one entry for each loop."""

    channels: tuple[int, ...]  # the measurement that the loop controls
    gain: tuple[float, ...]
    steps_per_reset: tuple[float, ...]  # the step length over the reset time
    low: tuple[float, ...]  # the lower limit of the output
    high: tuple[float, ...]  # the upper limit
    start: tuple[float, ...]  # the output at time 0


def _bank(*loops: tuple[Channel, float, float, float, float, float]) -> Tuning:
    """Return a bank's tuning from one row for each loop.

    A row holds the measurement, the gain, the reset time in hours, the output's two limits, and its value at the start.
    """
    channels, gain, reset, low, high, start = np.array(loops).T
    numbers = (tuple(column.tolist()) for column in (gain, STEP_HOURS / reset, low, high, start))
    return Tuning(tuple(map(int, channels)), *numbers)


OUTER = _bank(
    (Channel.PRODUCTION, 3.2, 120 * MINUTE, -30, 30, 0),  # trims the production index
    (Channel.REACTOR_LEVEL, 0.8, 60 * MINUTE, 0, 120, 80.1),  # sets the separator's temperature
    (Channel.REACTOR_PRESSURE, -1e-4, 20 * MINUTE, 0, 100, 0.337 / 100),  # sets the purge ratio
    (Channel.SEPARATOR_LEVEL, -1e-3, 200 * MINUTE, 0, 100, 25.16 / 100),  # sets its underflow ratio
    (Channel.STRIPPER_LEVEL, -2e-4, 200 * MINUTE, 0, 100, 22.95 / 100),  # sets its underflow ratio
)
INNER = _bank(
    (Channel.FEED_D, 1.6e-6, 0.001 * MINUTE, 0, 100, 63.053),
    (Channel.FEED_E, 1.8e-6, 0.001 * MINUTE, 0, 100, 53.98),
    (Channel.FEED_A, 0.01, 0.001 * MINUTE, 0, 100, 24.644),
    (Channel.FEED_AC, 0.003, 0.001 * MINUTE, 0, 100, 61.302),
    (Channel.PURGE, 0.01, 0.001 * MINUTE, 0, 100, 40.064),
    (Channel.SEPARATOR_UNDERFLOW, 4e-4, 0.001 * MINUTE, 0, 100, 38.10),
    (Channel.PRODUCTION, 4e-4, 0.001 * MINUTE, 0, 100, 46.534),
    (Channel.REACTOR_TEMPERATURE, -8.0, 7.5 * MINUTE, 0, 100, 41.106),
    (Channel.SEPARATOR_TEMPERATURE, -4.0, 15 * MINUTE, 0, 100, 18.114),
)
RECYCLE_VALVE, STEAM_VALVE, AGITATOR = 22.21, 47.446, 50.0  # never moved
NOMINAL_INDEX = 100.0
PRODUCTION_RAMP = 0.3 * 22.95 / 24 * STEP_HOURS  # m³/h per step

# The D and E feed ratios are quadratics in the product's %G.
D_RATIO_CURVE, E_RATIO_CURVE = (1.5192e-3, 5.9446e-1, 2.7690e-1), (-1.1377e-3, -8.0893e-1, 9.1060e1)
A_RATIO, AC_RATIO = 0.251 / 100, 9.35 / 100
# Two slow loops trim the A and A+C ratios, from A's share of A+C and from A+C itself in the reactor feed.
TRIM_STEPS = 200
TRIM_GAIN = (2e-4, 3e-4)
TRIM_STEPS_PER_RESET = (0.1 / 1.0, 0.1 / 2.0)
REGULATED = OUTER.channels[1:]


def _loops(count: int) -> np.dtype:
    """Return the record of a bank of loops, which holds each loop's last output and last error."""
    return record(output=floats(count), error=floats(count))


CONTROLLER = record(
    outer=_loops(len(OUTER.channels)),  # the loops of OUTER, which set the flow ratios and the separator's temperature
    inner=_loops(len(INNER.channels)),  # the loops of INNER, which move the valves
    setpoints=floats(len(REGULATED)),  # of the channels in REGULATED
    reactor_temperature=floats(),  # its set-point
    production=floats(),  # the production set-point, which ramps towards the target
    production_target=floats(),  # m³/h; `set_production` changes it
    feed_ratios=floats(4),  # the D, E, A and A+C feeds as ratios of the production index
    trim_setpoints=floats(2),  # A's share of A+C in the reactor feed, and A+C itself
    trim_errors=floats(2),  # the last errors of those two loops
    steps_to_trim=floats(),  # the steps until those two loops next act
)


def start_controller(controller: Record, readings: np.ndarray) -> None:
    """Set up the controller to hold the plant at these readings, which have one column for each lane."""
    controller["outer"]["output"][:] = np.array(OUTER.start)[:, None]
    controller["inner"]["output"][:] = np.array(INNER.start)[:, None]
    controller["setpoints"][:] = readings[list(REGULATED)]
    controller["reactor_temperature"][:] = readings[Channel.REACTOR_TEMPERATURE]
    controller["production"][:] = controller["production_target"][:] = readings[Channel.PRODUCTION]
    g = readings[Channel.PRODUCT_G]
    controller["feed_ratios"][:2] = [np.polyval(D_RATIO_CURVE, g), np.polyval(E_RATIO_CURVE, g)]
    controller["feed_ratios"][2:] = [[A_RATIO], [AC_RATIO]]
    a, c = readings[Channel.REACTOR_FEED_A], readings[Channel.REACTOR_FEED_C]
    controller["trim_setpoints"][:] = [100.0 * a / (a + c), a + c]


@inlined
def _update(loops: Block, tuning: Tuning, setpoints: Pack, readings: Pack) -> Pack:
    """Take a PI step in velocity form. Remembering the clipped output keeps the integral from winding up."""
    error = setpoints - readings[tuning.channels]
    change = tuning.gain * (error - loops.error + tuning.steps_per_reset * error)
    output = clip(loops.output + change, tuning.low, tuning.high)
    loops.error, loops.output = error, output
    return output


@inlined
def _trim_feed_ratios(controller: Block, due: Lanes, a: Lanes, c: Lanes) -> None:
    ratios = controller.feed_ratios
    error = controller.trim_setpoints - join(where(a + c == 0.0, 0.0, 100.0 * a / (a + c)), a + c)
    more_a, more_reactants = entries(TRIM_GAIN * (error - controller.trim_errors + TRIM_STEPS_PER_RESET * error))
    controller.trim_errors = where(due, error, controller.trim_errors)
    controller.feed_ratios = where(due, ratios + join(0.0, 0.0, more_a, more_reactants - more_a), ratios)


@inlined
def command_valves(controller: Block, readings: Pack) -> Pack:
    """Return the twelve valve commands for a step, from the readings at its start."""
    due = controller.steps_to_trim == 0.0
    if any_lane(due):
        _trim_feed_ratios(controller, due, readings[Channel.REACTOR_FEED_A], readings[Channel.REACTOR_FEED_C])
    controller.steps_to_trim = where(due, TRIM_STEPS, controller.steps_to_trim) - 1.0
    production = clip(
        controller.production_target, controller.production - PRODUCTION_RAMP, controller.production + PRODUCTION_RAMP
    )
    controller.production = production
    index_trim, separator_temperature, purge_ratio, separator_ratio, stripper_ratio = entries(
        _update(controller.outer, OUTER, join(production, controller.setpoints), readings)
    )
    flows = join(controller.feed_ratios, purge_ratio, separator_ratio, stripper_ratio) * (NOMINAL_INDEX + index_trim)
    d, e, a, ac, purge, separator, stripper, reactor_water, condenser_water = entries(
        _update(controller.inner, INNER, join(flows, controller.reactor_temperature, separator_temperature), readings)
    )
    return join(
        d, e, a, ac, RECYCLE_VALVE, purge, separator, stripper, STEAM_VALVE, reactor_water, condenser_water, AGITATOR
    )
