"""Measures how closely the built-in model agrees with the kernel, one step at a time, on states of disturbed runs."""

import numpy as np

from tegva.jit import Record, entry_point
from tegva.jit.blocks import allocate, duplicate, simd
from tegva.jit.calls import Signature
from tegva.jit.lanes import WIDTH
from tegva.kernel import Kernel
from tegva.plant import model
from tegva.plant.controller import CONTROLLER, command_valves, start_controller
from tegva.plant.dynamics import (
    PLANT,
    evaluate_model,
    needs_stages,
    read_instruments,
    report_analyses,
    start_plant,
    step_plant,
)
from tegva.plant.noise import noise_key
from tegva.plant.numerics import integrator_of
from tegva.plant.operating_points import BASE_CASE
from tegva.plant.seam import PROCESS
from tegva.plant.tape import WRITE_AHEAD, new_tape, process_tapes, write_ahead
from tegva.recipe import load_recipe
from tegva.vocabulary import DISTURBANCES
from tegva.vocabulary.clock import NEVER

call_write_ahead = WRITE_AHEAD.call

RUN_STEPS, SAMPLE_EVERY = 16000, 100


@entry_point
def _run(
    plants: np.ndarray,
    controllers: np.ndarray,
    tapes: np.ndarray,
    integrator: Record,
    writer: int,
    first: int,
    last: int,
) -> None:
    """Run the plant under its controller from step `first` to step `last`, or to a trip.

    The temperatures are put back to the guesses that the final step began with, so that both models start from them.
    """
    plant = plants[0]
    for step in range(first, last + 1):
        guesses = simd(plant).process.temperatures
        call_write_ahead(writer, tapes[0], step, step)
        commands = command_valves(simd(controllers[0]), simd(plant).field)
        step_plant(plant, commands, tapes[0], step, integrator, needs_stages(plant, integrator))
        report_analyses(plant, tapes[0])
        read_instruments(plant, tapes[0], step, plant.field, plant.field)
        if step == last or plant.process.trip_code[0]:
            simd(plant).process.temperatures = guesses
            return


def compare_models(processes: np.ndarray, kernel: Kernel) -> dict[str, float]:
    """Evaluate both models on the first lane of each PROCESS block, and return their largest relative differences.

    Rates pass through zero, so their differences are relative to the largest value of each rate.
    """
    ours, theirs = duplicate(processes), duplicate(processes)
    ours["live"][:, 0] = theirs["live"][:, 0] = 1
    evaluate_model(ours, Signature(PROCESS).c_address(model.evaluate), 1)
    evaluate_model(theirs, kernel.address(WIDTH), 1)

    def difference(name: str, scale: np.ndarray) -> float:
        return float(np.max(np.abs(ours[name][..., 0] - theirs[name][..., 0]) / np.maximum(scale, 1e-300)))

    rates, readings = np.abs(theirs["rates"][..., 0]), np.abs(theirs["readings"][..., 0])
    return {
        "states": len(processes),
        "rates": difference("rates", rates.max(axis=0)),
        "readings": difference("readings", readings),
        "trips_agree": bool(np.array_equal(ours["trip_code"][:, 0], theirs["trip_code"][:, 0])),
    }


def model_agreement(kernel: Kernel) -> dict[str, float]:
    """Compare the built-in model with the kernel on states from eight hours under each disturbance, or up to its trip.

    Returns the number of `states`, the largest relative differences of the `rates` and the `readings`, and whether the
    `trips_agree`.
    """
    integrator = integrator_of(load_recipe(), Signature(PROCESS).c_address(model.evaluate))
    writer = WRITE_AHEAD.address(write_ahead)
    samples = [
        sample for idv in range(1, len(DISTURBANCES) + 1) for sample in _disturbed_states(idv, integrator, writer)
    ]
    return compare_models(np.concatenate([sample.view(np.uint8) for sample in samples]).view(PROCESS), kernel)


def _disturbed_states(idv: int, integrator: Record, writer: int) -> list[np.ndarray]:
    """Run the plant under one disturbance, and return its PROCESS block at every hundredth step."""
    plants, controllers = allocate(PLANT), allocate(CONTROLLER)
    start_plant(plants, int(integrator["model"]), BASE_CASE)
    start_controller(controllers[0], "published", plants["field"][0, :, 0], plants["valve_targets"][0, :, 0])
    tapes = process_tapes(new_tape(noise_key(idv), 1.0, [idv] if idv else [], (), NEVER), np.zeros(1, np.int64))
    samples = []
    for first in range(1, RUN_STEPS, SAMPLE_EVERY):
        _run(plants, controllers, tapes, integrator, writer, first, first + SAMPLE_EVERY - 1)
        samples.append(plants["process"].copy())
        if samples[-1]["trip_code"][0, 0]:
            break
    return samples
