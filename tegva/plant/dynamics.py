"""One step of the plant around either process model: valves, integration, disturbances, noise and analysers."""

import numpy as np

from tegva.clock import STEP_HOURS, STEP_SECONDS, WINDOW_STEPS
from tegva.jit import Record, entry_point, inlined
from tegva.jit.blocks import Block, floats, load, prefetch, record, simd, store, words
from tegva.jit.calls import Signature, call_c
from tegva.jit.lanes import Lanes, Pack, any_lane, broadcast, permute, where
from tegva.plant.disturbances import A_FEED_LOST, ANY_STICKING, BASE_CONDITIONS, STICTION_PERCENT, VALVE_STUCK_BY
from tegva.plant.seam import CHANNELS, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER, PROCESS, STATES, Condition
from tegva.plant.stiffness import stiffness
from tegva.plant.tape import PROCESS_TAPES, RESTORED_A_FEED
from tegva.vocabulary import VALVES

VALVE_LAG_SECONDS = (8, 8, 6, 9, 7, 5, 5, 5, 120, 5, 5, 5)
VALVE_RESPONSE = tuple(STEP_SECONDS / lag for lag in VALVE_LAG_SECONDS)
TEMPERATURE_GUESSES = (120.0, 80.0, 65.0, 86.0)

PLANT = record(
    process=PROCESS,
    valve_targets=floats(len(VALVES)),  # kept only for stages, and in episodes where a valve can stick
    field=floats(CHANNELS),  # what the instruments read
    in_analysis=floats(CHANNELS),  # the samples that the analysers will report next
    tape=words(),
    feed_restored=words(),  # the incident's loss of the A feed, which is on the tape, is over for this lane
)
# A step is one of Euler's unless a lane needs more stages. Then a function moves the states and valves instead.
INTEGRATOR = record(model="i8", in_stages="i8", always_in_stages="?", least_substeps="f8", stiffness_limit="f8")
IN_STAGES = Signature(PLANT, PROCESS_TAPES, INTEGRATOR, int)
integrate_in_stages = IN_STAGES.call


def start_plant(plants: np.ndarray, model: int, base_case: tuple[float, ...]) -> None:
    """Puts one PLANT block at these states and valve positions. `model` is the address of a process model."""
    process = plants["process"]
    for name, values in [
        ("states", base_case[:STATES]),
        ("valves", base_case[STATES:]),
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
def _valve_targets(plant: Record, commands: Pack, tapes: Record, step: int) -> Pack:
    if not (tapes.background | tapes.incident) & ANY_STICKING:
        return commands
    lanes = simd(plant)
    begun = permute(simd(tapes).onset_step, lanes.tape) <= step
    sticking = (broadcast(tapes.background) & VALVE_STUCK_BY != 0) | (
        begun & (broadcast(tapes.incident) & VALVE_STUCK_BY != 0)
    )
    stuck = sticking & (abs(commands - lanes.valve_targets) <= STICTION_PERCENT)
    lanes.valve_targets = where(stuck, lanes.valve_targets, commands)
    return lanes.valve_targets


@inlined
def set_conditions(plant: Record, tapes: Record, moved: np.ndarray) -> None:
    """Gives each lane its own tape's values of the conditions that disturbances move."""
    for slot in range(tapes.moved_count):
        store(plant.process.conditions, tapes.moved[slot], permute(load(moved, slot), simd(plant).tape))
    if tapes.incident & A_FEED_LOST:
        conditions, feed = plant.process.conditions, Condition.A_FEED_RANGE.value
        restored = permute(load(moved, RESTORED_A_FEED), simd(plant).tape)
        store(conditions, feed, where(simd(plant).feed_restored != 0, restored, load(conditions, feed)))


@inlined
def _one_euler_step_will_do(process: Block, integrator: Record) -> bool:
    if integrator.always_in_stages:
        return False
    limit = integrator.stiffness_limit
    return limit == np.inf or not any_lane((process.live > 0.0) & (stiffness(process) > limit))


@inlined
def _report_analyses(plant: Record, tapes: Record, first_channel: int, end_channel: int) -> None:
    for channel in range(first_channel, end_channel):
        noise = permute(load(tapes.analyser_noise, channel), simd(plant).tape)
        store(plant.field, channel, load(plant.in_analysis, channel) + noise)
        store(plant.in_analysis, channel, load(plant.process.readings, channel))


@inlined
def step_plant(plant: Record, commands: Pack, tapes: Record, step: int, integrator: Record) -> None:
    """Integrates to the end of `step`, where the analysers may report."""
    process = simd(plant).process
    targets = _valve_targets(plant, commands, tapes, step)
    if _one_euler_step_will_do(process, integrator):
        process.states = process.states + STEP_HOURS * process.rates
        process.valves = process.valves + (targets - process.valves) * VALVE_RESPONSE
    else:
        simd(plant).valve_targets = targets
        integrate_in_stages(integrator.in_stages, plant, tapes, integrator, step)
    set_conditions(plant, tapes, tapes.ahead[step % WINDOW_STEPS].moved)
    call_c(integrator.model, plant.process)
    if step == tapes.gas_report_step:
        _report_analyses(plant, tapes, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER)
    if step == tapes.product_report_step:
        _report_analyses(plant, tapes, FIRST_PRODUCT_ANALYSER, CHANNELS)


@inlined
def read_instrument(plant: Record, tapes: Record, step: int, channel: int) -> Lanes:
    """Updates the field value of a channel that is read at every step."""
    noise = permute(load(tapes.ahead[step % WINDOW_STEPS].noise, channel), simd(plant).tape)
    prefetch(tapes.ahead[(step + 1) % WINDOW_STEPS].noise, channel)
    reading = load(plant.process.readings, channel) + noise
    store(plant.field, channel, reading)
    return reading
