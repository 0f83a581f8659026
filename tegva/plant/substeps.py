"""The stable integrator: Euler's method, in as many sub-steps as each lane's stiffness needs."""

from tegva.jit import Record, entry_point
from tegva.jit.blocks import simd, store
from tegva.jit.calls import call_c
from tegva.jit.elementary import clip
from tegva.jit.lanes import any_lane, ceil, where
from tegva.plant.dynamics import VALVE_RESPONSE, corrected_rate, set_conditions, settled_share
from tegva.plant.seam import STATES
from tegva.plant.stiffness import STIFFNESS_LIMIT, stiffness
from tegva.vocabulary.clock import STEP_HOURS, WINDOW_STEPS

MOST_SUBSTEPS = 1000.0


@entry_point
def integrate(plant: Record, tapes: Record, integrator: Record, step: int) -> None:
    """Integrate one step, in the fewest equal sub-steps that keep each lane stable.

    A lane that has finished its sub-steps waits unchanged, so its results do not depend on the other lanes.
    """
    process, targets = simd(plant).process, simd(plant).valve_targets
    live = process.live
    needed = ceil(stiffness(process, integrator.second_order) / STIFFNESS_LIMIT)
    left = where(live > 0.0, clip(needed, integrator.least_substeps, MOST_SUBSTEPS), 1.0)
    share = 1.0 / left
    response = share * VALVE_RESPONSE
    if integrator.second_order:
        response = settled_share(response)
        for row in range(STATES):
            store(plant.process.rates, row, corrected_rate(plant, row, step))
    set_conditions(plant, tapes, tapes.ahead[step % WINDOW_STEPS].conditions)
    while True:
        moving, states, valves = left > 0.0, process.states, process.valves
        process.states = where(moving, states + (share * STEP_HOURS) * process.rates, states)
        process.valves = where(moving, valves + (targets - valves) * response, valves)
        left = left - 1.0
        if not any_lane(left > 0.0):
            break
        guesses = process.temperatures
        process.live = where(left > 0.0, 1.0, 0.0)
        call_c(integrator.model, plant.process)
        process.temperatures = where(left > 0.0, process.temperatures, guesses)
    process.live = live
