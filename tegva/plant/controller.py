"""Ricker's (1996) decentralised controller, with an operating point as its data.

Level and pressure loops set flows as ratios of a production index; fast loops then move the valves. The *complete* law
has three parts that the published controller lacks: the index follows the production set-point at once, a loop holds
the product's %G, and the recycle valve closes when the condenser's cooling runs out. Neither has Ricker's other
overrides.
"""

from typing import NamedTuple

import numpy as np

from tegva.jit import Record, inlined
from tegva.jit.blocks import Block, floats, record
from tegva.jit.elementary import clip
from tegva.jit.lanes import Lanes, Pack, any_lane, maximum, where
from tegva.jit.packs import entries, join
from tegva.plant.seam import Channel, Valve
from tegva.vocabulary.clock import STEP_HOURS

MINUTE = 1 / 60


class Tuning(NamedTuple):
    """The settings of a bank of PI loops. Each field has one entry for each loop."""

    channels: tuple[int, ...]  # the measurement that the loop controls
    gain: tuple[float, ...]
    steps_per_reset: tuple[float, ...]  # the step length over the reset time
    low: tuple[float, ...]  # the lower limit of the output
    high: tuple[float, ...]  # the upper limit


def _bank(*loops: tuple[Channel, float, float, float, float]) -> Tuning:
    """Return a bank's tuning from one row for each loop.

    A row holds the measurement, the gain, the reset time in hours, and the output's two limits.
    """
    channels, gain, reset, low, high = np.array(loops).T
    numbers = (tuple(column.tolist()) for column in (gain, STEP_HOURS / reset, low, high))
    return Tuning(tuple(map(int, channels)), *numbers)


OUTER = _bank(
    (Channel.PRODUCTION, 3.2, 120 * MINUTE, -30, 30),  # trims the production index
    (Channel.REACTOR_LEVEL, 0.8, 60 * MINUTE, 0, 120),  # sets the separator's temperature
    (Channel.REACTOR_PRESSURE, -1e-4, 20 * MINUTE, 0, 100),  # sets the purge ratio
    (Channel.SEPARATOR_LEVEL, -1e-3, 200 * MINUTE, 0, 100),  # sets its underflow ratio
    (Channel.STRIPPER_LEVEL, -2e-4, 200 * MINUTE, 0, 100),  # sets its underflow ratio
)
INNER = _bank(
    (Channel.FEED_D, 1.6e-6, 0.001 * MINUTE, 0, 100),
    (Channel.FEED_E, 1.8e-6, 0.001 * MINUTE, 0, 100),
    (Channel.FEED_A, 0.01, 0.001 * MINUTE, 0, 100),
    (Channel.FEED_AC, 0.003, 0.001 * MINUTE, 0, 100),
    (Channel.PURGE, 0.01, 0.001 * MINUTE, 0, 100),
    (Channel.SEPARATOR_UNDERFLOW, 4e-4, 0.001 * MINUTE, 0, 100),
    (Channel.PRODUCTION, 4e-4, 0.001 * MINUTE, 0, 100),
    (Channel.REACTOR_TEMPERATURE, -8.0, 7.5 * MINUTE, 0, 100),
    (Channel.SEPARATOR_TEMPERATURE, -4.0, 15 * MINUTE, 0, 100),
)
HELD_VALVES = (Valve.COMPRESSOR_RECYCLE.value, Valve.STRIPPER_STEAM.value, Valve.AGITATOR.value)  # they have no loop
LOOP_VALVES = tuple(valve.value for valve in Valve if valve not in HELD_VALVES)  # in the order of INNER
NOMINAL_INDEX = 100.0
INDEX_PER_PRODUCTION = NOMINAL_INDEX / 22.89  # per m³/h
PRODUCTION_RAMP = 0.3 * 22.95 / 24 * STEP_HOURS  # m³/h per step

# The D and E feed ratios are quadratics in the product's %G.
D_RATIO_CURVE, E_RATIO_CURVE = (1.5192e-3, 5.9446e-1, 2.7690e-1), (-1.1377e-3, -8.0893e-1, 9.1060e1)
# The %G loop shifts the feed from D to E, by these kg/h for each unit of its output.
QUALITY_GAIN, QUALITY_STEPS_PER_RESET, QUALITY_FLOWS = -0.4, STEP_HOURS / (100 * MINUTE), (-32.0, 46.0)
# For each percent that the condenser's water valve opens beyond its limit, the recycle valve closes by the gain.
CONDENSER_WATER_LIMIT, RECYCLE_OVERRIDE_GAIN = 90.0, 2.0
# Two slow loops trim the A and A+C ratios, from A's share of A+C and from A+C itself in the reactor feed.
TRIM_STEPS = 200
TRIM_GAIN = (2e-4, 3e-4)
TRIM_STEPS_PER_RESET = (0.1 / 1.0, 0.1 / 2.0)
REGULATED = OUTER.channels[1:]


class Start(NamedTuple):
    """The controller's outputs at time 0."""

    separator_temperature: float  # its set-point
    gas_ratios: tuple[float, ...]  # the A and A+C feeds, as ratios of the production index
    outlet_ratios: tuple[float, ...]  # the same for the purge and the two underflows
    loop_valves: tuple[float, ...]  # the commands for LOOP_VALVES
    held_valves: tuple[float, ...]  # the positions of HELD_VALVES without the override
    index_trim: float = 0.0  # the output of the production loop
    quality_shift: float = 0.0  # the output of the %G loop


# tep-studio's defaults, which are the base case's values as Downs and Vogel rounded them.
PUBLISHED_START = Start(
    separator_temperature=80.1,
    gas_ratios=(0.251 / 100, 9.35 / 100),
    outlet_ratios=(0.337 / 100, 25.16 / 100, 22.95 / 100),
    loop_valves=(63.053, 53.98, 24.644, 61.302, 40.064, 38.10, 46.534, 41.106, 18.114),
    held_valves=(22.21, 47.446, 50.0),
)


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
    held_valves=floats(len(HELD_VALVES)),  # the positions of HELD_VALVES without the override
    recycle_command=floats(),  # the last command for the recycle valve, which the override may have lowered
    complete=floats(),  # 1 for Ricker's complete law, and 0 for the published controller
    quality_setpoint=floats(),  # the product's %G
    quality_error=floats(),  # the last error of the %G loop
    quality_shift=floats(),  # its last output
)


def start_controller(controller: Record, name: str, readings: np.ndarray, valves: np.ndarray) -> None:
    """Set up every lane's controller to hold the plant at these readings and valve positions.

    `name` is one of CONTROLLERS. The published one is tuned for the base case alone.
    """
    a, c, g = readings[[Channel.REACTOR_FEED_A, Channel.REACTOR_FEED_C, Channel.PRODUCT_G]]
    curves = np.array([np.polyval(D_RATIO_CURVE, g), np.polyval(E_RATIO_CURVE, g)])
    start = PUBLISHED_START if name == "published" else _ricker_start(readings, valves, curves)
    for rows, values in [
        (controller["outer"]["output"], (start.index_trim, start.separator_temperature, *start.outlet_ratios)),
        (controller["inner"]["output"], start.loop_valves),
        (controller["held_valves"], start.held_valves),
        (controller["setpoints"], readings[list(REGULATED)]),
        (controller["feed_ratios"], (*curves, *start.gas_ratios)),
        (controller["trim_setpoints"], (100.0 * a / (a + c), a + c)),
    ]:
        rows[:] = np.array(values)[:, None]
    controller["reactor_temperature"][:] = readings[Channel.REACTOR_TEMPERATURE]
    controller["production"][:] = controller["production_target"][:] = readings[Channel.PRODUCTION]
    controller["quality_setpoint"][:], controller["quality_shift"][:] = g, start.quality_shift
    controller["recycle_command"][:], controller["complete"][:] = start.held_valves[0], name != "published"


def _ricker_start(readings: np.ndarray, valves: np.ndarray, curves: np.ndarray) -> Start:
    """Return the outputs with which Ricker's law asks for just the flows, temperatures and valves that the plant has.

    The production index and the %G loop's output are the pair that gives both the D feed and the E feed.
    """
    d, e, *others = readings[list(INNER.channels[:7])]
    (d_ratio, e_ratio), (d_flow, e_flow) = curves, QUALITY_FLOWS
    index = (d * e_flow - e * d_flow) / (d_ratio * e_flow - e_ratio * d_flow)
    recycle, *fixed = valves[list(HELD_VALVES)]
    closing = RECYCLE_OVERRIDE_GAIN * max(valves[Valve.CONDENSER_WATER] - CONDENSER_WATER_LIMIT, 0.0)
    return Start(
        separator_temperature=readings[Channel.SEPARATOR_TEMPERATURE],
        gas_ratios=tuple(flow / index for flow in others[:2]),
        outlet_ratios=tuple(flow / index for flow in others[2:]),
        loop_valves=tuple(valves[list(LOOP_VALVES)]),
        held_valves=(recycle + closing, *fixed),
        index_trim=index - INDEX_PER_PRODUCTION * readings[Channel.PRODUCTION],
        quality_shift=(d - d_ratio * index) / d_flow,
    )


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
def _shift_for_quality(controller: Block, percent_g: Lanes) -> Pack:
    """Take a step of the %G loop, which has no limits. Return what it adds to the seven flow set-points."""
    error = controller.quality_setpoint - percent_g
    change = QUALITY_GAIN * (error - controller.quality_error + QUALITY_STEPS_PER_RESET * error)
    controller.quality_error, controller.quality_shift = error, controller.quality_shift + change
    return join(controller.quality_shift * QUALITY_FLOWS, 0.0, 0.0, 0.0, 0.0, 0.0)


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
    ratios = join(controller.feed_ratios, purge_ratio, separator_ratio, stripper_ratio)
    flows, complete = ratios * (NOMINAL_INDEX + index_trim), controller.complete > 0.0
    if any_lane(complete):
        shifts = _shift_for_quality(controller, readings[Channel.PRODUCT_G])
        flows = where(complete, ratios * (INDEX_PER_PRODUCTION * production + index_trim) + shifts, flows)
    d, e, a, ac, purge, separator, stripper, reactor_water, condenser_water = entries(
        _update(controller.inner, INNER, join(flows, controller.reactor_temperature, separator_temperature), readings)
    )
    recycle, steam, agitator = entries(controller.held_valves)
    if any_lane(complete):
        closing = RECYCLE_OVERRIDE_GAIN * maximum(condenser_water - CONDENSER_WATER_LIMIT, 0.0)
        recycle = controller.recycle_command = where(complete, maximum(recycle - closing, 0.0), recycle)
    return join(d, e, a, ac, recycle, purge, separator, stripper, steam, reactor_water, condenser_water, agitator)


@inlined
def copy_commands(controller: Record, lane: int, commands: np.ndarray) -> None:
    """Write one lane's last twelve valve commands to `commands`."""
    for loop in range(len(LOOP_VALVES)):
        commands[LOOP_VALVES[loop]] = controller.inner.output[loop, lane]
    for held in range(len(HELD_VALVES)):
        commands[HELD_VALVES[held]] = controller.held_valves[held, lane]
    commands[Valve.COMPRESSOR_RECYCLE.value] = controller.recycle_command[lane]
