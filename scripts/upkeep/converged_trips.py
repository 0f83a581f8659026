"""Writes tests/fixtures/converged_trips.csv: how faults end in tep-studio, at a fortieth of the step and without noise.

Usage: python scripts/upkeep/converged_trips.py

The controller still runs every 1.8 s, and the times are those of `tegva simulate`. It takes about ten minutes.
"""

import csv
from pathlib import Path

import numpy as np
from tep_studio import RickerMultiLoopController, TennesseeEastmanProcess

from tegva.recipe import load_recipe
from tegva.vocabulary import GROUP_CHANNELS, GROUPS, MEASUREMENTS
from tegva.vocabulary.clock import STEP_HOURS

TABLE = Path(__file__).parents[2] / "tests" / "fixtures" / "converged_trips.csv"
SUBSTEPS, NO_NOISE = 40, 0x10
LAST_SOUND_STEP, END_STEP = 2334, 14334
CONTROLLED = (1, 2, 3, 4, 7, 8, 9, 10, 11, 12, 14, 15, 17, 23, 25)  # no other XMEAS reaches a valve
TEMPERATURE, PRESSURE = (MEASUREMENTS.index(name) for name in ("reactor_temperature", "reactor_pressure"))


def cases() -> list[tuple[str, str]]:
    incidents = load_recipe().incidents
    limits = {"drift": incidents.drift[1], "bias": incidents.bias[1]}
    sensors = [
        f"{MEASUREMENTS[number - 1]}:{kind}={sign * limit}"
        for number in CONTROLLED
        for kind, limit in limits.items()
        for sign in (1, -1)
    ]
    sensors += [f"reactor_temperature:drift={drift}" for drift in (-0.07, -0.0575, -0.045, -0.03, 0.03)]
    groups = [(f"source:{group}", background) for group in GROUPS for background in ("", "IDV1")]
    return [(sensor, "") for sensor in sensors] + groups


def spoiled(fault: str, readings: np.ndarray, base: np.ndarray, last_sound: np.ndarray, hours: float) -> np.ndarray:
    subject, _, detail = fault.partition(":")
    readings = readings.copy()
    if subject == "source":
        channels = list(GROUP_CHANNELS[GROUPS.index(detail)])
        readings[channels] = last_sound[channels]
    else:
        (kind, _, share), channel = detail.partition("="), MEASUREMENTS.index(subject)
        readings[channel] += float(share) * base[channel] * (hours if kind == "drift" else 1)
    return readings


def ending(fault: str, background: str) -> tuple[int, int, str, str]:
    plant = TennesseeEastmanProcess(ms_flag=NO_NOISE, solver_method="Euler", fixed_step=STEP_HOURS / SUBSTEPS)
    base = last_sound = delivered = plant.reset()[0]
    controller = RickerMultiLoopController()
    controller.reset(base)
    disturbances = np.array([background == f"IDV{number}" for number in range(1, 29)], float)
    for step in range(1, END_STEP + 1):
        commands, _ = controller.compute_action(delivered, time=plant.time)
        result = plant.advance(commands, control_interval=STEP_HOURS, disturbances=disturbances)
        readings, code = result.measurements, int(result.shutdown_status["code"])
        if code:
            break
        if step <= LAST_SOUND_STEP:
            delivered = last_sound = readings
        else:
            delivered = spoiled(fault, readings, base, last_sound, (step - LAST_SOUND_STEP) * STEP_HOURS)
    return step, code, f"{readings[TEMPERATURE]:.3f}", f"{readings[PRESSURE]:.2f}"


if __name__ == "__main__":
    with TABLE.open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["fault", "background", "last_step", "trip_code", "temperature", "pressure"])
        table.writerows((*case, *ending(*case)) for case in cases())
