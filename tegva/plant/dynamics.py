"""One step of the plant around either process model: valves, integration, disturbances, noise and analysers."""

import numpy as np

from tegva.clock import STEP_HOURS, STEP_SECONDS, WINDOW_STEPS
from tegva.jit import Record, entry_point, inlined
from tegva.jit.blocks import floats, load, prefetch, record, simd, store, words
from tegva.jit.calls import call_c
from tegva.jit.lanes import Lanes, Pack, broadcast, permute, where
from tegva.plant.disturbances import ANY_STICKING, BASE_CONDITIONS, STICTION_PERCENT, VALVE_STUCK_BY
from tegva.plant.noise import measurement_noise
from tegva.plant.seam import BASE_STATES, BASE_VALVES, CHANNELS, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER, PROCESS
from tegva.vocabulary import VALVES

VALVE_LAG_SECONDS = (8, 8, 6, 9, 7, 5, 5, 5, 120, 5, 5, 5)
VALVE_RESPONSE = tuple(STEP_SECONDS / lag for lag in VALVE_LAG_SECONDS)
GAS_ANALYSER_STEPS, PRODUCT_ANALYSER_STEPS = 200, 500
TEMPERATURE_GUESSES = (120.0, 80.0, 65.0, 86.0)

PLANT = record(
    process=PROCESS,
    valve_targets=floats(len(VALVES)),  # kept only in episodes where a valve can stick
    field=floats(CHANNELS),  # what the instruments read
    in_analysis=floats(CHANNELS),  # the samples that the analysers will report next
    tape=words(),
)


def start_plant(plants: np.ndarray, model: int) -> None:
    """Puts one PLANT block at the base case. `model` is the address of a process model."""
    process = plants["process"]
    for name, values in [
        ("states", BASE_STATES),
        ("valves", BASE_VALVES),
        ("temperatures", TEMPERATURE_GUESSES),
        ("conditions", BASE_CONDITIONS),
    ]:
        process[name] = np.array(values)[:, None]
    process["live"][:, 0] = 1
    evaluate_model(process, model, 2)  # the second time from exact temperatures
    plants["valve_targets"] = process["valves"]
    plants["field"] = plants["in_analysis"] = process["readings"]


@entry_point
def evaluate_model(processes: np.ndarray, model: int, times: int) -> None:
    for index in range(len(processes)):
        for _ in range(times):
            call_c(model, processes[index])


@inlined
def analyser_reports(step: int, period: int) -> bool:
    """The kernel's single-precision schedule makes a report fall one step after its nominal time."""
    return step % period == 1 and step > period


@inlined
def _move_valves(plant: Record, commands: Pack, tapes: Record, step: int) -> None:
    lanes = simd(plant)
    targets = commands
    if (tapes.background | tapes.incident) & ANY_STICKING:
        begun = permute(simd(tapes).onset_step, lanes.tape) <= step
        sticking = (broadcast(tapes.background) & VALVE_STUCK_BY != 0) | (
            begun & (broadcast(tapes.incident) & VALVE_STUCK_BY != 0)
        )
        stuck = sticking & (abs(commands - lanes.valve_targets) <= STICTION_PERCENT)
        targets = where(stuck, lanes.valve_targets, commands)
        lanes.valve_targets = targets
    lanes.process.valves = lanes.process.valves + (targets - lanes.process.valves) * VALVE_RESPONSE


@inlined
def _report_analyses(plant: Record, tapes: Record, step: int, first_channel: int, end_channel: int) -> None:
    for channel in range(first_channel, end_channel):
        noise = permute(measurement_noise(simd(tapes).key, step, channel, tapes.noise_scale), simd(plant).tape)
        store(plant.field, channel, load(plant.in_analysis, channel) + noise)
        store(plant.in_analysis, channel, load(plant.process.readings, channel))


@inlined
def step_plant(plant: Record, commands: Pack, tapes: Record, step: int, model: int) -> None:
    """Integrates by Euler's method to the end of `step`, where the analysers may report."""
    lanes = simd(plant)
    ahead = tapes.ahead[step % WINDOW_STEPS]
    own_tape = lanes.tape
    lanes.process.states = lanes.process.states + STEP_HOURS * lanes.process.rates
    _move_valves(plant, commands, tapes, step)
    for slot in range(tapes.moved_count):
        store(plant.process.conditions, tapes.moved[slot], permute(load(ahead.moved, slot), own_tape))
    call_c(model, plant.process)
    if analyser_reports(step, GAS_ANALYSER_STEPS):
        _report_analyses(plant, tapes, step, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER)
    if analyser_reports(step, PRODUCT_ANALYSER_STEPS):
        _report_analyses(plant, tapes, step, FIRST_PRODUCT_ANALYSER, CHANNELS)


@inlined
def read_instrument(plant: Record, tapes: Record, step: int, channel: int) -> Lanes:
    """Updates the field value of a channel that is read at every step."""
    noise = permute(load(tapes.ahead[step % WINDOW_STEPS].noise, channel), simd(plant).tape)
    prefetch(tapes.ahead[(step + 1) % WINDOW_STEPS].noise, channel)
    reading = load(plant.process.readings, channel) + noise
    store(plant.field, channel, reading)
    return reading
