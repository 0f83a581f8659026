"""Steps a block of lanes. Each lane has a plant, a controller, a network, detectors and meters of the running costs."""

import numpy as np

from tegva.jit import Record, compiled, entry_point, inlined
from tegva.jit.bits import has
from tegva.jit.blocks import allocate, load, one_lane, record, simd, store, unchanging, words
from tegva.jit.calls import Signature
from tegva.jit.lanes import WIDTH, any_lane, maximum, where
from tegva.jit.records import copy_array, room_on_stack
from tegva.plant.controller import CONTROLLER, command_valves, start_controller
from tegva.plant.dynamics import (
    PLANT,
    latest_analysis,
    needs_stages,
    read_instruments,
    report_analyses,
    start_plant,
    step_plant,
)
from tegva.plant.numerics import operating_point
from tegva.plant.seam import ALL_CHANNELS, CHANNELS, CONTINUOUS_CHANNELS, FIRST_GAS_ANALYSER, Channel
from tegva.plant.tape import PROCESS_TAPES, place_in_window
from tegva.recipe import Recipe
from tegva.vocabulary import PRODUCTION_FRACTIONS
from tegva.vocabulary.clock import WINDOW_STEPS
from tegva.world.physical.detectors import DETECTORS, close_window, observe, start_detectors
from tegva.world.physical.injection import FORGED, inject_commands, inject_readings
from tegva.world.physical.meters import METERS, add_costs, note_trips
from tegva.world.physical.network import (
    FEED_RESTORED,
    NETWORK,
    PRODUCTION_LEVEL,
    READINGS,
    analysers_settled_by,
    apply_setting,
    copy_channels,
    corrupt,
    pass_commands,
    place_in_line,
    published_at,
    reroute,
    start_network,
    unusual_channels,
)
from tegva.world.physical.window_statistics import WINDOW, sample_at
from tegva.world.rules import RULES

LANES = record(
    plant=PLANT,  # the process and its instruments
    controller=CONTROLLER,
    meters=METERS,  # the running costs and the trip
    schedule=words(WINDOW_STEPS),  # the new setting for each coming step, by step modulo the window; or 0
    detectors=DETECTORS,  # the stale and deviation detectors
    network=NETWORK,  # the links and their faults. It must come last; see shared_block.py
)
LANE = one_lane(LANES)
# What passes between `advance_lanes` and its caller in one window, beside the lanes and the tapes.
TRAFFIC = record(
    forged=FORGED,  # the readings that attackers inject, which the caller writes
    window=WINDOW,  # the values delivered at each step. Only those of rerouted channels are always written
    keeps_samples="?",  # whether the caller needs the delivered values of all channels
    stops_at_trip="?",  # whether the call ends with the step in which a lane trips
    last_step="i8",  # the last step that the call took
    padding=("i8", (6,)),  # it makes the record a whole number of cache lines
)
new_readings = room_on_stack(READINGS)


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


@inlined
def _has_new_setting(block: Record, step: int) -> bool:
    return any_lane(load(block.schedule, place_in_window(step)) != 0)


@compiled
def _apply_schedule(block: Record, step: int) -> None:
    """Apply the settings that are scheduled for this step, and clear them."""
    for lane in range(WIDTH):
        setting = np.int64(block.schedule[place_in_window(step), lane])
        if setting:
            apply_setting(block.network, lane, setting, int(block.plant.step[lane]) + 1)
            block.plant.feed_restored[lane] = has(setting, FEED_RESTORED)
            fraction = PRODUCTION_FRACTIONS[(setting >> PRODUCTION_LEVEL) - 1]
            block.controller.production_target[lane] = fraction * block.meters.nominal_production[lane]
    store(block.schedule, place_in_window(step), 0)


@inlined
def _analysers_are_busy(block: Record, tapes: Record) -> bool:
    """Return whether an analyser's channel may change in the rest of the window. While none can, all are skipped."""
    lanes = simd(block)
    until = maximum(lanes.network.analysers_busy_until, latest_analysis(block.plant, tapes))
    return any_lane((lanes.plant.process.live > 0.0) & (until > lanes.plant.step))


@inlined
def _read_analysers(block: Record, tapes: Record, step: int, values: np.ndarray, copy: np.ndarray) -> None:
    """Let the analysers that are due report. Write every analyser's latest report to `values` and to `copy`."""
    lanes, analysed = simd(block), report_analyses(block.plant, tapes)
    if any_lane(analysed):
        settled, busy_until = lanes.plant.step + (analysers_settled_by(step) - step), lanes.network.analysers_busy_until
        lanes.network.analysers_busy_until = where(analysed, maximum(busy_until, settled), busy_until)
    for channel in range(FIRST_GAS_ANALYSER, CHANNELS):
        report = load(block.plant.field, channel)
        store(values, channel, report)
        store(copy, channel, report)


@inlined
def _finish_steps(block: Record, tapes: Record, traffic: Record, changing: int, rerouted: int, first_step: int) -> None:
    """Do what the steps from `first_step` on have left undone, since no later step needed it.

    A channel that is not rerouted delivers what the step before published, so its samples are in the delay line.
    """
    plant, network, detectors, last_step = block.plant, block.network, block.detectors, traffic.last_step
    read_instruments(plant, tapes, last_step, plant.field, plant.field)
    direct, count, place = changing & ~rerouted, last_step - first_step + 1, place_in_window(first_step - 1)
    copy_channels(direct, published_at(network, last_step - 1).values, network.delivered)
    observe(detectors, direct, network.line, place_in_line(first_step - 1), count, place == 0)
    observe(detectors, rerouted, traffic.window.samples, place, count, place == 0)
    for step in range(first_step, last_step + 1 if traffic.keeps_samples else 0):
        sample = sample_at(traffic.window, step)
        copy_channels(ALL_CHANNELS & ~rerouted, published_at(network, step - 1).values, sample.values)


@inlined
def _run_steps(block: Record, tapes: Record, traffic: Record, rules: Record, first_step: int, last_step: int) -> bool:
    """Run some steps in which no lane's setting changes. Return whether a trip has ended the call."""
    lanes, plant, network = simd(block), block.plant, block.network
    injected, rerouted, corrupted = unusual_channels(network, plant.process.live)
    changing = ALL_CHANNELS if _analysers_are_busy(block, tapes) else CONTINUOUS_CHANNELS
    # `arriving` is a copy of what the last step published, which the links then turn into the controller's input.
    previous, arriving, stops = published_at(network, first_step - 1).values, new_readings(), False
    copy_array(arriving.values, previous)
    for step in range(first_step, last_step + 1):
        published, in_stages = published_at(network, step).values, needs_stages(plant, rules.integrator)
        inject_readings(network, plant, traffic.forged, step, injected)
        reroute(network, rerouted, published, arriving.values, sample_at(traffic.window, step).values)
        commands = pass_commands(network, command_valves(lanes.controller, unchanging(simd(arriving)).values))
        step_plant(plant, inject_commands(network, commands), tapes, step, rules.integrator, in_stages)
        read_instruments(plant, tapes, step, published, arriving.values)
        stops = note_trips(lanes.meters, lanes.plant) and traffic.stops_at_trip
        add_costs(lanes.meters, lanes.plant, simd(arriving).values)
        if changing == ALL_CHANNELS:
            _read_analysers(block, tapes, step, published, arriving.values)
        corrupt(network, corrupted & changing, lanes.plant.step, previous, published, arriving.values)
        previous, traffic.last_step = published, step
        if stops:
            break
    _finish_steps(block, tapes, traffic, changing, rerouted, first_step)
    return stops


@entry_point
def advance_lanes(block: Record, tapes: Record, traffic: Record, rules: Record, first: int, last: int) -> None:
    """Run these steps of the tapes' common clock. They must lie in one window, and be written on the tapes already."""
    traffic.last_step, stops = first - 1, False
    while traffic.last_step < last and not stops:
        step = until = traffic.last_step + 1
        if _has_new_setting(block, step):
            _apply_schedule(block, step)
        while until < last and not _has_new_setting(block, until + 1):
            until += 1
        stops = _run_steps(block, tapes, traffic, rules, step, until)
    if place_in_window(traffic.last_step) == 0:
        close_window(block.detectors, block.network.delivered, rules, simd(block).plant.step)


ADVANCE_LANES = Signature(LANES, PROCESS_TAPES, TRAFFIC, RULES, int, int)
