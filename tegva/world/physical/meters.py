"""The meters of a lane's running costs: time near a limit, lost production, and the trip."""

import numpy as np

from tegva.jit import Record, inlined
from tegva.jit.blocks import Block, floats, record
from tegva.jit.lanes import Pack, any_lane, maximum, where
from tegva.jit.packs import any_entry, join
from tegva.plant.limits import LEVELS, MOST_PRESSURE_KPA, MOST_TEMPERATURE
from tegva.plant.seam import Channel
from tegva.vocabulary.clock import STEP_HOURS

# The plant has eight margins: how far these five channels are below their upper limits, and the three levels above 0.
CAPPED = (Channel.REACTOR_PRESSURE.value, Channel.REACTOR_TEMPERATURE.value, *LEVELS)
UPPER_LIMITS = (MOST_PRESSURE_KPA, MOST_TEMPERATURE, 100.0, 100.0, 100.0)

METERS = record(
    least_margins=floats(len(CAPPED) + len(LEVELS)),  # a step is near a limit if any margin is below its value here
    nominal_production=floats(),  # m³/h at the operating point
    near_limit_steps=floats(),  # the number of steps near a limit
    lost_production=floats(),  # m³/h below nominal, summed over the steps
    trip_code=floats(),  # an index into TRIP_REASONS, or 0 until the plant trips
    trip_step=floats(),  # the step at which it tripped
)


def start_meters(block: Record, near_limit_share: float) -> None:
    """Start the costs from zero. From now on, a margin below this share of its present size counts as near a limit."""
    field, meters = block["plant"]["field"], block["meters"]
    margins = np.vstack([np.array(UPPER_LIMITS)[:, None] - field[list(CAPPED)], field[list(LEVELS)]])
    meters["least_margins"][:] = np.where(margins > 0, near_limit_share * margins, -np.inf)
    meters["near_limit_steps"][:] = meters["lost_production"][:] = 0


@inlined
def lost_production_hours(meters: Record, lane: int) -> float:
    """Return a lane's lost production, in hours at the nominal rate."""
    return meters.lost_production[lane] / meters.nominal_production[lane] * STEP_HOURS


@inlined
def note_trips(meters: Block, plant: Block) -> bool:
    """Return whether a lane has just tripped. Such a lane stops being live: its numbers change but do not count."""
    process = plant.process
    trips = (process.live > 0.0) & (process.trip_code > 0.0)
    if not any_lane(trips):
        return False
    meters.trip_code = where(trips, process.trip_code, meters.trip_code)
    meters.trip_step = where(trips, plant.step, meters.trip_step)
    process.live = where(trips, 0.0, process.live)
    return True


@inlined
def add_costs(meters: Block, plant: Block, field: Pack) -> None:
    """Add a step's costs to the meters of the live lanes, given what the instruments read."""
    live = plant.process.live > 0.0
    near = any_entry(join(UPPER_LIMITS - field[CAPPED], field[LEVELS]) < meters.least_margins)
    meters.near_limit_steps = meters.near_limit_steps + where(live & near, 1.0, 0.0)
    shortfall = maximum(meters.nominal_production - field[Channel.PRODUCTION], 0.0)
    meters.lost_production = meters.lost_production + where(live, shortfall, 0.0)
