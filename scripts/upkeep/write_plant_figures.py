"""Write the normal readings and the trip limits that the briefing states, as the simulator has them.

A stored decision is read without the simulator, so the briefing takes them from a file. A test compares the two.
"""

import json
from pathlib import Path

import tegva
from tegva.briefing import plant
from tegva.simulation import TRIP_READINGS
from tegva.vocabulary import MEASUREMENTS, OPERATING_MODES, TRIP_REASONS


def figures() -> dict:
    normal = {}
    for mode in OPERATING_MODES:
        readings = tegva.Simulation("natural", {"plant.mode": mode}, keep_trajectory=True).hidden.trajectory()["field"][
            0
        ]
        normal[mode] = {name: float(f"{value:.5g}") for name, value in zip(MEASUREMENTS, readings, strict=True)}
    trips: dict[str, dict[str, float]] = {}
    for code, (channel, reading) in TRIP_READINGS.items():
        side = "above" if TRIP_REASONS[code].startswith("high") else "below"
        trips.setdefault(MEASUREMENTS[channel], {})[side] = round(reading, 1)
    return {"trips": trips, "normal": normal}


if __name__ == "__main__":
    path = Path(plant.__file__).with_name(plant.FIGURES_FILE)
    path.write_text(json.dumps(figures(), indent=1) + "\n", encoding="utf-8")
