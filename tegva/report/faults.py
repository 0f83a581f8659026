"""Faults as users name them, and an episode that has just those."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tegva import vocabulary as v
from tegva.errors import InputError
from tegva.plant.disturbances import first_segments, moved_conditions
from tegva.plant.tape import MOST_MOVED
from tegva.recipe import names
from tegva.world.engine import Engine
from tegva.world.episode import Episode
from tegva.world.scenario import Scenario, idv_number

SENSOR_FORMS = "MEASUREMENT:frozen, MEASUREMENT:bias=SHARE or MEASUREMENT:drift=SHARE_PER_HOUR"


class ChosenEpisode(Episode):
    """A scenario names one disturbance and one background. The process tape takes sets of them."""

    def __init__(self, engine: Engine, scenario: Scenario, background: list[int], disturbances: list[int]) -> None:
        self._masks = [sum(1 << number for number in numbers) for numbers in (background, disturbances)]
        self._moved = moved_conditions(self._masks[0] | self._masks[1])
        if len(self._moved) > MOST_MOVED:
            raise InputError(
                f"These disturbances move {len(self._moved)} of the plant's outside conditions, and one run can move "
                f"{MOST_MOVED}. Leave some out; IDV2, IDV8 and IDV13 move two each."
            )
        super().__init__(engine, scenario, keep_trajectory=True)

    def _warm_up(self) -> None:
        tapes, count = self.state.tapes, len(self._moved)
        tapes["background"], tapes["incident"] = self._masks
        tapes["onset_step"], tapes["moved_count"] = self.scenario.onset_step, count
        tapes["moved"][0, :count] = self._moved
        tapes["segments"][0, 0, :count] = first_segments()[np.array(self._moved, np.int64)]
        super()._warm_up()


def split_names(typed: Iterable[str | int] | str | int) -> list[str]:
    """Each entry may itself be a list with commas."""
    entries = [typed] if isinstance(typed, str | int) else typed
    return [name.strip() for entry in entries for name in str(entry).split(",") if name.strip()]


def find_disturbance(name: str) -> int | None:
    match = names.find(f"IDV{int(name)}" if name.isdecimal() else name, v.DISTURBANCES)
    return idv_number(match) if match else None


def disturbance_numbers(typed: Sequence[str]) -> list[int]:
    numbers = {name: find_disturbance(name) for name in typed}
    for name, number in numbers.items():
        if number is None:
            raise InputError(f"Cannot apply the {names.unknown('disturbance', name, v.DISTURBANCES)}.")
    return sorted(set(filter(None, numbers.values())))


def with_equipment_fault(scenario: Scenario, typed: Sequence[str]) -> Scenario:
    """The scenario with the named link, module or sensor as its incident; with none, if none is named."""
    quiet = Scenario(
        scenario.seed, 0, v.Cause.DISTURBANCE, scenario.onset, scenario.onset_step, scenario.end_step, True
    )
    faults = {_with_fault(quiet, name) for name in typed}
    if len(faults) > 1:
        raise InputError(f"A run takes one fault of a link, module or sensor, not {' and '.join(typed)}. Keep one.")
    return faults.pop() if faults else quiet


def _with_fault(quiet: Scenario, name: str) -> Scenario:
    if target := names.find(name, v.LINKS + v.MODULES):
        cause = v.Cause.LINK_FAULT if target in v.LINKS else v.Cause.IO_MODULE_FAULT
        return replace(quiet, cause=cause, target=v.TARGETS.index(target))
    sensor, _, detail = name.partition(":")
    if not (measurement := names.find(sensor, v.MEASUREMENTS)):
        choices = [*v.DISTURBANCES, *v.LINKS, *v.MODULES]
        guess = names.nearest(sensor, v.MEASUREMENTS) or names.nearest(name, choices)
        raise InputError(
            f"Cannot apply the {names.unknown('fault', name, choices, guess)}; or {SENSOR_FORMS}. "
            "`tegva simulate --list` describes them."
        )
    fault, magnitude = _sensor_fault(name, detail)
    target_index = v.TARGETS.index(measurement)
    return replace(quiet, cause=v.Cause.SENSOR_FAULT, target=target_index, sensor_fault=fault, magnitude=magnitude)


def _sensor_fault(name: str, detail: str) -> tuple[v.SensorFault, float]:
    kind, _, size = (part.strip() for part in detail.casefold().partition("="))
    if kind == "frozen" and not size:
        return v.SensorFault.FROZEN, 0.0
    try:
        share = float(size[:-1]) / 100 if size.endswith("%") else float(size)
    except ValueError:
        share = math.nan
    if kind not in ("bias", "drift") or not abs(share) <= 1:
        raise InputError(
            f"Cannot apply the sensor fault {name!r}. Write {SENSOR_FORMS}, with a share of the base reading from "
            "-1 to 1, such as reactor_level:bias=0.05."
        )
    return v.SensorFault[kind.upper()], share


def catalogue() -> str:
    """Every fault and channel, for `--list`."""
    sections = {
        "Disturbances": [f"{name:<6} {words}" for name, words in v.DISTURBANCES.items()],
        "Links, which break": v.LINKS,
        "I/O modules, which freeze": v.MODULES,
        f"Measurements; a sensor fault is {SENSOR_FORMS}": [
            f"XMEAS {number:<2} {name} [{unit}]" for number, (name, unit) in enumerate(v.MEASUREMENT_UNITS.items(), 1)
        ],
        "Valves": [f"XMV {number:<2} {name} [%]" for number, name in enumerate(v.VALVES, 1)],
    }
    return "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items())
