"""Steps a block of lanes. Each lane has a plant, a controller, a network, detectors and meters of the running costs."""

import numpy as np

from tegva.jit import Record, compiled, entry_point, inlined
from tegva.jit.bits import has, lowest, without_lowest
from tegva.jit.blocks import allocate, floats, load, one_lane, record, simd, store, words
from tegva.jit.calls import Signature
from tegva.jit.lanes import WIDTH, any_lane, maximum, where
from tegva.jit.packs import join, total
from tegva.plant.controller import CONTROLLER, command_valves, start_controller
from tegva.plant.dynamics import PLANT, read_instruments, start_plant, step_plant
from tegva.plant.limits import LEVELS, MOST_PRESSURE_KPA, MOST_TEMPERATURE
from tegva.plant.numerics import operating_point
from tegva.plant.seam import CHANNELS, FIRST_GAS_ANALYSER, Channel
from tegva.plant.tape import PROCESS_TAPES
from tegva.recipe import Recipe
from tegva.vocabulary import PRODUCTION_FRACTIONS
from tegva.vocabulary.clock import STEP_HOURS, WINDOW_STEPS
from tegva.world.physical.detectors import DETECTORS, close_window, observe, start_detectors
from tegva.world.physical.injection import FORGED, inject_commands, inject_readings
from tegva.world.physical.network import (
    FEED_RESTORED,
    NETWORK,
    PRODUCTION_LEVEL,
    analysers_settled_by,
    apply_setting,
    corrupted_reading,
    pass_commands,
    published_at,
    rerouted_reading,
    start_network,
    unusual_channels,
)
from tegva.world.rules import RULES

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
LANES = record(
    plant=PLANT,  # the process and its instruments
    controller=CONTROLLER,
    meters=METERS,  # the running costs and the trip
    schedule=words(WINDOW_STEPS),  # the new setting for each coming step, by step modulo the window; or 0
    detectors=DETECTORS,  # the stale and deviation detectors
    network=NETWORK,  # the links and their faults. It must come last; see shared_block.py
)
LANE = one_lane(LANES)


def block_at_rest(recipe: Recipe, mode: str, model: int) -> np.ndarray:
    """Return one block at time 0 in an operating mode, whose first lane is live. `model` is a model's address."""
    blocks = allocate(LANES)
    start_plant(blocks["plant"], model, operating_point(recipe, mode))
    block = blocks[0]
    readings, valves = block["plant"]["field"][:, :1], block["plant"]["process"]["valves"][:, :1]
    start_controller(block["controller"], recipe.plant.controller, readings[:, 0], valves[:, 0])
    start_network(block["network"], readings, valves)
    start_detectors(block["detectors"], readings)
    block["meters"]["nominal_production"][:] = readings[Channel.PRODUCTION]
    return blocks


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


@compiled
def _apply_schedule(block: Record, step: int) -> None:
    """Apply the settings that are scheduled for this step, and clear them."""
    for lane in range(WIDTH):
        setting = np.int64(block.schedule[step % WINDOW_STEPS, lane])
        if setting:
            apply_setting(block.network, lane, setting, int(block.plant.step[lane]) + 1)
            block.plant.feed_restored[lane] = has(setting, FEED_RESTORED)
            fraction = PRODUCTION_FRACTIONS[(setting >> PRODUCTION_LEVEL) - 1]
            block.controller.production_target[lane] = fraction * block.meters.nominal_production[lane]
    store(block.schedule, step % WINDOW_STEPS, 0)


@inlined
def _meter(block: Record) -> None:
    """Add this step's costs, and note a trip. A tripped lane stops being live: its numbers change but do not count."""
    lanes = simd(block)
    process, meters, field = lanes.plant.process, lanes.meters, lanes.plant.field
    trips = (process.live > 0.0) & (process.trip_code > 0.0)
    if any_lane(trips):
        meters.trip_code = where(trips, process.trip_code, meters.trip_code)
        meters.trip_step = where(trips, lanes.plant.step, meters.trip_step)
        process.live = where(trips, 0.0, process.live)
    live = process.live > 0.0
    margins = join(UPPER_LIMITS - field[CAPPED], field[LEVELS])
    near = total(where(margins < meters.least_margins, 1.0, 0.0)) > 0.0
    meters.near_limit_steps = meters.near_limit_steps + where(live & near, 1.0, 0.0)
    shortfall = maximum(meters.nominal_production - field[Channel.PRODUCTION], 0.0)
    meters.lost_production = meters.lost_production + where(live, shortfall, 0.0)


@inlined
def _channels_in_use(block: Record, steps_ahead: float) -> int:
    """Return how many of the first channels need work. The analysers' come last, and are skipped while none changes."""
    lanes = simd(block)
    busy = (lanes.plant.process.live > 0.0) & (lanes.network.analysers_busy_until >= lanes.plant.step + steps_ahead)
    return CHANNELS if any_lane(busy) else FIRST_GAS_ANALYSER


@inlined
def _deliver(block: Record, step: int, rerouted: int) -> None:
    """Pass the last step's published values through the links, to the controller and the detectors."""
    network, newest, moved = block.network, published_at(block.network, step - 1).values, simd(block).detectors.moved
    opens_window = step % WINDOW_STEPS == 1
    for channel in range(_channels_in_use(block, 1.0)):
        reading = load(newest, channel)
        if has(rerouted, channel):
            reading = rerouted_reading(network, step, channel, reading)
        store(network.delivered, channel, reading)
        moved = moved | observe(block.detectors, channel, reading, opens_window)
    simd(block).detectors.moved = moved


@inlined
def _publish(block: Record, tapes: Record, step: int, corrupted: int) -> None:
    """Read the instruments, and publish the values with any sensor fault or module fault applied."""
    network, field, channels = block.network, block.plant.field, _channels_in_use(block, 0.0)
    published, previous = published_at(network, step).values, published_at(network, step - 1).values
    read_instruments(block.plant, tapes, step, published)
    for channel in range(FIRST_GAS_ANALYSER, channels):
        store(published, channel, load(field, channel))
    corrupted &= (1 << channels) - 1
    while corrupted:
        channel, own_step = lowest(corrupted), simd(block).plant.step
        store(
            published,
            channel,
            corrupted_reading(network, channel, load(field, channel), load(previous, channel), own_step),
        )
        corrupted = without_lowest(corrupted)


@entry_point
def advance_lanes(block: Record, tapes: Record, forged: Record, rules: Record, first_step: int, last_step: int) -> None:
    """Run these steps of the tapes' common clock. They must lie in one window, and be written on the tapes already."""
    lanes, plant, network, detectors = simd(block), block.plant, block.network, block.detectors
    injected, rerouted, corrupted = unusual_channels(network, plant.process.live)
    for step in range(max(first_step, 1), last_step + 1):
        if any_lane(load(block.schedule, step % WINDOW_STEPS) != 0):
            _apply_schedule(block, step)
            injected, rerouted, corrupted = unusual_channels(network, plant.process.live)
        inject_readings(network, plant, forged, step, injected)
        _deliver(block, step, rerouted)
        commands = pass_commands(network, command_valves(lanes.controller, lanes.network.delivered))
        analysed = step_plant(plant, inject_commands(network, commands), tapes, step, rules.integrator)
        own_step, busy_until = lanes.plant.step, lanes.network.analysers_busy_until
        if any_lane(analysed):
            settled = own_step + (analysers_settled_by(step) - step)
            lanes.network.analysers_busy_until = where(analysed, maximum(busy_until, settled), busy_until)
        _publish(block, tapes, step, corrupted)
        _meter(block)
    if last_step % WINDOW_STEPS == 0:
        close_window(detectors, network.delivered, rules, lanes.plant.step)


ADVANCE_LANES = Signature(LANES, PROCESS_TAPES, FORGED, RULES, int, int)
