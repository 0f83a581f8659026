"""One step of the plant around either process model: valves, integration, disturbances, noise and analysers."""

import numpy as np

from tegva.jit import Record, entry_point, inlined
from tegva.jit.bits import lowest, without_lowest
from tegva.jit.blocks import floats, load, record, simd, store, words
from tegva.jit.calls import Signature, call_c
from tegva.jit.lanes import Lanes, Pack, any_lane, maximum, permute, where
from tegva.plant.disturbances import A_FEED_LOST, ANY_STICKING, BASE_CONDITIONS, STICTION_PERCENT, VALVE_STUCK_BY
from tegva.plant.seam import CHANNELS, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER, PROCESS, STATES, Condition
from tegva.plant.stiffness import STIFFNESS_LIMIT, stiffness
from tegva.plant.tape import PROCESS_TAPES, RESTORED_A_FEED, place_in_window
from tegva.vocabulary import VALVES
from tegva.vocabulary.clock import STEP_HOURS, STEP_SECONDS

VALVE_LAG_SECONDS = (8, 8, 6, 9, 7, 5, 5, 5, 120, 5, 5, 5)
VALVE_RESPONSE = tuple(STEP_SECONDS / lag for lag in VALVE_LAG_SECONDS)
TEMPERATURE_GUESSES = (120.0, 80.0, 65.0, 86.0)


def _settled_share(lags: Pack) -> Pack:
    """Return the share of its way that a valve goes in a time of so many lags: 1 - exp(-lags), to third order."""
    return lags * (1.0 - lags * (0.5 - lags * (1 / 6)))


settled_share = inlined(_settled_share)
SETTLED_SHARE = tuple(map(_settled_share, VALVE_RESPONSE))

PLANT = record(
    process=PROCESS,  # what the process model reads and writes
    # The positions that the valves move towards. They are up to date only if a valve can stick, or during a step with
    # several stages.
    valve_targets=floats(len(VALVES)),
    earlier_rates=floats(2 * STATES),  # those of the last even and the last odd step, for the second-order method
    field=floats(CHANNELS),  # what the instruments read, with noise and before any sensor fault
    in_analysis=floats(CHANNELS),  # the samples that the analysers will report next
    step=floats(),  # the last step taken, on the clock of the lane's own tape
    tape=words(),  # the index of the tape that the lane reads
    feed_restored=words(),  # 1 if the lane ignores the loss of the A feed on its tape, because the attacker is gone
)
# A step is one step of Euler's method, unless a lane needs several stages. Then another function integrates it.
INTEGRATOR = record(
    model="i8",  # the address of the process model
    in_stages="i8",  # the address of the function that integrates a step in several stages
    always_in_stages="?",  # whether that function takes every step
    second_order="?",  # whether Euler's method is corrected to second order, with the finer estimate of stiffness
    least_substeps="f8",  # the recipe's plant.substeps
)
IN_STAGES = Signature(PLANT, PROCESS_TAPES, INTEGRATOR, int)
integrate_in_stages = IN_STAGES.call


def start_plant(plants: np.ndarray, model: int, operating_point: tuple[float, ...]) -> None:
    """Put one PLANT block at the states and valve positions of an operating point. `model` is a model's address."""
    process = plants["process"]
    for name, values in [
        ("states", operating_point[:STATES]),
        ("valves", operating_point[STATES:]),
        ("temperatures", TEMPERATURE_GUESSES),
        ("conditions", BASE_CONDITIONS),
    ]:
        process[name] = np.array(values)[:, None]
    process["live"][:, 0] = 1
    evaluate_model(process, model, 2)  # the second evaluation starts from solved temperatures
    plants["valve_targets"] = process["valves"]
    plants["field"] = plants["in_analysis"] = process["readings"]


@entry_point
def evaluate_model(processes: np.ndarray, model: int, times: int) -> None:
    """Evaluate the process model at an address on each PROCESS block, `times` times over."""
    for index in range(len(processes)):
        for _ in range(times):
            call_c(model, processes[index])


@inlined
def from_own_tape(plant: Record, by_tape: Lanes) -> Lanes:
    """Turn a vector with one value for each tape into one that gives each lane the value of the tape that it reads."""
    return permute(by_tape, simd(plant).tape)


@inlined
def _valve_targets(plant: Record, commands: Pack, tapes: Record) -> Pack:
    """Return the positions that the valves move towards. A sticking valve ignores a small change of its command."""
    if not tapes.all_disturbances & ANY_STICKING:
        return commands
    lanes, by_tape = simd(plant), simd(tapes)
    begun = from_own_tape(plant, by_tape.onset_step) <= lanes.step
    active = from_own_tape(plant, by_tape.background) | where(begun, from_own_tape(plant, by_tape.incident), 0)
    stuck = (active & VALVE_STUCK_BY != 0) & (abs(commands - lanes.valve_targets) <= STICTION_PERCENT)
    lanes.valve_targets = where(stuck, lanes.valve_targets, commands)
    return lanes.valve_targets


@inlined
def set_conditions(plant: Record, tapes: Record, written: np.ndarray) -> None:
    """Give each lane its own tape's values of the conditions that disturbances move."""
    conditions, left, moved = plant.process.conditions, tapes.all_moved, from_own_tape(plant, simd(tapes).moved)
    while left:
        condition = lowest(left)
        value = from_own_tape(plant, load(written, condition))
        store(conditions, condition, where(moved & (1 << condition) != 0, value, load(conditions, condition)))
        left = without_lowest(left)
    if tapes.all_disturbances & A_FEED_LOST:
        feed, lost = Condition.A_FEED_RANGE.value, from_own_tape(plant, simd(tapes).incident) & A_FEED_LOST != 0
        restored = from_own_tape(plant, load(written, RESTORED_A_FEED))
        store(conditions, feed, where(lost & (simd(plant).feed_restored != 0), restored, load(conditions, feed)))


@inlined
def needs_stages(plant: Record, integrator: Record) -> bool:
    """Return whether the next step needs more than one stage of Euler's method in some lane."""
    if integrator.always_in_stages:
        return True
    process = simd(plant).process
    return any_lane((process.live > 0.0) & (stiffness(process, integrator.second_order) > STIFFNESS_LIMIT))


@inlined
def corrected_rate(plant: Record, row: int, step: int) -> Lanes:
    """Return a state's rate, extrapolated so that a step which begins with it is accurate to second order.

    Euler's method lags by half a step, and the change of the rate over the last two steps makes up for that. Unlike
    the change over one step, as in the Adams-Bashforth method, it leaves the limit of stability at 2. It serves for the
    first of any number of sub-steps, since they shorten the lag and the correction alike.
    """
    rate, earlier_row = load(plant.process.rates, row), (step & 1) * STATES + row
    corrected = rate + 0.25 * (rate - load(plant.earlier_rates, earlier_row))
    store(plant.earlier_rates, earlier_row, rate)
    return corrected


@inlined
def _report_analyses(plant: Record, tapes: Record, report_step: Lanes, first_channel: int, end_channel: int) -> Lanes:
    """Where an analyser is due, report its last sample and take the next. Return the lanes in which it was due."""
    due = from_own_tape(plant, report_step) == simd(plant).step
    for channel in range(first_channel, end_channel if any_lane(due) else 0):
        sample, noise = load(plant.in_analysis, channel), from_own_tape(plant, load(tapes.analyser_noise, channel))
        store(plant.field, channel, where(due, sample + noise, load(plant.field, channel)))
        store(plant.in_analysis, channel, where(due, load(plant.process.readings, channel), sample))
    return due


@inlined
def step_plant(plant: Record, commands: Pack, tapes: Record, step: int, integrator: Record, in_stages: bool) -> None:
    """Integrate to the end of `step` on the tapes' common clock. `in_stages` is the answer of `needs_stages`.

    The caller asks for that before it works out the commands, which then need not wait in registers.
    """
    process = simd(plant).process
    simd(plant).step = simd(plant).step + 1.0
    targets = _valve_targets(plant, commands, tapes)
    states, rates = plant.process.states, plant.process.rates
    if in_stages:
        simd(plant).valve_targets = targets
        integrate_in_stages(integrator.in_stages, plant, tapes, integrator, step)
    elif integrator.second_order:
        process.valves = process.valves + (targets - process.valves) * SETTLED_SHARE
        for row in range(STATES):
            store(states, row, load(states, row) + STEP_HOURS * corrected_rate(plant, row, step))
    else:
        process.valves = process.valves + (targets - process.valves) * VALVE_RESPONSE
        for row in range(STATES):  # as one pack they would not fit in the registers
            store(states, row, load(states, row) + STEP_HOURS * load(rates, row))
    set_conditions(plant, tapes, tapes.ahead[place_in_window(step)].conditions)
    call_c(integrator.model, plant.process)


@inlined
def latest_analysis(plant: Record, tapes: Record) -> Lanes:
    """Return the latest step for which a lane's tape holds a report of an analyser."""
    return from_own_tape(plant, maximum(simd(tapes).gas_report_step, simd(tapes).product_report_step))


@inlined
def report_analyses(plant: Record, tapes: Record) -> Lanes:
    """Let the analysers report that are due at the step just taken. Return the lanes in which one was."""
    gas = _report_analyses(plant, tapes, simd(tapes).gas_report_step, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER)
    return gas | _report_analyses(plant, tapes, simd(tapes).product_report_step, FIRST_PRODUCT_ANALYSER, CHANNELS)


@inlined
def read_instruments(plant: Record, tapes: Record, step: int, values: np.ndarray, copy: np.ndarray) -> None:
    """Add noise to the channels that are read at every step. Write them to `values` and to `copy`."""
    noise, own_tape = tapes.ahead[place_in_window(step)].noise, simd(plant).tape
    for channel in range(FIRST_GAS_ANALYSER):
        reading = load(plant.process.readings, channel) + permute(load(noise, channel), own_tape)
        store(values, channel, reading)
        store(copy, channel, reading)
