"""The published integrator: one fourth-order Runge-Kutta step, in which the third stage reuses the second's rates."""

from tegva.jit import Record, entry_point
from tegva.jit.blocks import simd
from tegva.jit.calls import call_c
from tegva.plant.dynamics import VALVE_LAG_SECONDS, set_conditions
from tegva.plant.published.clock import summed_hours
from tegva.vocabulary.clock import WINDOW_STEPS

VALVE_SPEED = tuple(3600 / lag for lag in VALVE_LAG_SECONDS)  # per hour


@entry_point
def integrate(plant: Record, tapes: Record, integrator: Record, step: int) -> None:
    """Integrate one step as the published run did.

    The kernel does not recompute its rates while the time is unchanged, so only the valves have a true third stage.
    """
    process, targets = simd(plant).process, simd(plant).valve_targets
    hours = summed_hours(step) - summed_hours(step - 1)
    states, valves, first_rates = process.states, process.valves, process.rates

    first_moves = (targets - valves) * VALVE_SPEED
    valves_halfway = valves + (0.5 * hours) * first_moves
    second_moves = (targets - valves_halfway) * VALVE_SPEED
    third_moves = (targets - (valves + (0.5 * hours) * second_moves)) * VALVE_SPEED
    valves_at_end = valves + hours * third_moves
    fourth_moves = (targets - valves_at_end) * VALVE_SPEED

    process.states, process.valves = states + (0.5 * hours) * first_rates, valves_halfway
    set_conditions(plant, tapes, tapes.halfway[step % WINDOW_STEPS].conditions)
    call_c(integrator.model, plant.process)
    so_far = first_rates + 4.0 * process.rates

    process.states, process.valves = states + hours * process.rates, valves_at_end
    set_conditions(plant, tapes, tapes.ahead[step % WINDOW_STEPS].conditions)
    call_c(integrator.model, plant.process)

    process.states = states + (hours / 6.0) * (so_far + process.rates)
    process.valves = valves + (hours / 6.0) * (first_moves + 2.0 * (second_moves + third_moves) + fourth_moves)
