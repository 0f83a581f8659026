"""Faults, disturbances and attacks as users name them."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

from tegva import vocabulary as v
from tegva.errors import InputError
from tegva.recipe import names
from tegva.simulation.attack_names import ATTACK_FORMS, split_attack, with_uncovered_attack
from tegva.world.incidents.scenario import Scenario, idv_numbers

Names: TypeAlias = Iterable[str | int] | str | int
SENSOR_FORMS = "MEASUREMENT:frozen, MEASUREMENT:bias=SHARE or MEASUREMENT:drift=SHARE_PER_HOUR"


def with_chosen(scenario: Scenario, incident: Names | None, background: Names | None) -> Scenario:
    """Return the scenario with the named faults or background in place of those that were drawn. Its times stay."""
    if background is not None:
        scenario = replace(scenario, background=_disturbance_numbers(_real_names(background)))
    if incident is None:
        return scenario
    typed = _real_names(incident)
    attacks = {name: parts for name in typed if (parts := split_attack(name))}
    if len(attacks) > 1:
        raise InputError(f"A run takes one attack, not {' and '.join(attacks)}. Keep one.")
    if not attacks:
        return _with_faults(scenario, typed)
    ((name, (subject, kind, value)),) = attacks.items()
    others = _with_faults(scenario, [each for each in typed if each != name])
    if others.target >= 0:
        raise InputError(f"A run takes the attack {name} or a fault of a link, module or sensor. Keep one.")
    if kind != "attack":
        return with_uncovered_attack(others, name, subject, kind, value)
    if value or _find_disturbance(subject) not in (None, *idv_numbers(v.SABOTAGE)) or not _real_names(subject):
        raise InputError(
            f"Cannot apply {name!r}. Write FAULT:attack, with the fault of a link, module or sensor, or {v.SABOTAGE}."
        )
    return _with_faults(scenario, [subject if each == name else each for each in typed]).imitated() or scenario


def names_an_attack(incident: Names) -> bool:
    return any(map(split_attack, split_names(incident)))


def _with_faults(scenario: Scenario, typed: list[str]) -> Scenario:
    equipment = [name for name in typed if _find_disturbance(name) is None]
    disturbances = _disturbance_numbers([name for name in typed if name not in equipment])
    cause = v.Cause.DISTURBANCE if disturbances else v.Cause.NONE
    times = (scenario.onset, scenario.onset_step, scenario.end_step)
    sound = Scenario(scenario.seed, scenario.background, cause, *times, scenario.backup_available)
    sound = replace(sound, disturbances=disturbances, operating_mode=scenario.operating_mode)
    faults = {_with_fault(sound, name) for name in equipment}
    if len(faults) > 1:
        raise InputError(f"A run takes one fault of a link, module or sensor, not {' and '.join(equipment)}. Keep one.")
    return faults.pop() if faults else sound


def split_names(typed: Names) -> list[str]:
    """Return the single names in what the user typed. Each entry may itself be a list with commas."""
    entries = typed if isinstance(typed, Iterable) and not isinstance(typed, str) else [typed]
    texts = list(map(str, entries))
    for text in texts:
        if found := re.search(r"=\s*[-+]?\d+,\d+", text):  # The digits after the comma would name a disturbance.
            raise InputError(
                f"Cannot read {found[0]!r} in {text!r}. Write decimals with a point and no thousands mark, "
                "and a disturbance with its name, such as IDV5."
            )
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def _real_names(typed: Names) -> list[str]:
    return [name for name in split_names(typed) if name.casefold() != "none"]


def _find_disturbance(name: str) -> int | None:
    match = names.find(f"IDV{int(name)}" if name.isdecimal() else name, v.DISTURBANCES)
    return idv_numbers(match)[0] if match else None


def _disturbance_numbers(typed: Sequence[str]) -> tuple[int, ...]:
    numbers = {name: _find_disturbance(name) for name in typed}
    for name, number in numbers.items():
        if number is None:
            raise InputError(f"Cannot apply the {names.unknown('disturbance', name, v.DISTURBANCES)}.")
    return tuple(sorted(set(filter(None, numbers.values()))))


def _with_fault(sound: Scenario, name: str) -> Scenario:
    if target := names.find(name, v.LINKS + v.MODULES):
        cause = v.Cause.LINK_FAULT if target in v.LINKS else v.Cause.IO_MODULE_FAULT
        return replace(sound, cause=cause, target=v.TARGETS.index(target))
    sensor, _, detail = name.partition(":")
    if not (measurement := names.find(sensor, v.MEASUREMENTS)):
        choices = [*v.DISTURBANCES, *v.LINKS, *v.MODULES]
        guess = names.nearest(sensor, v.MEASUREMENTS) or names.nearest(name, choices)
        raise InputError(
            f"Cannot apply the {names.unknown('fault', name, choices, guess)}; or {SENSOR_FORMS}; or {ATTACK_FORMS}. "
            "`tegva simulate --list` describes them."
        )
    fault, magnitude = _sensor_fault(name, detail)
    target_index = v.TARGETS.index(measurement)
    return replace(sound, cause=v.Cause.SENSOR_FAULT, target=target_index, sensor_fault=fault, magnitude=magnitude)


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
    """Return the list of every mode, fault and channel that `tegva simulate --list` prints."""
    sections = {
        "Operating modes": [f"{name:<6} {words}" for name, words in v.MODE_WORDS.items()],
        "Disturbances": [f"{name:<6} {words}" for name, words in v.DISTURBANCES.items()],
        "Links, which break": v.LINKS,
        "I/O modules, which freeze": v.MODULES,
        f"Measurements; a sensor fault is {SENSOR_FORMS}": [
            f"XMEAS {number:<2} {name} [{unit}]" for number, (name, unit) in enumerate(v.MEASUREMENT_UNITS.items(), 1)
        ],
        "Valves": [f"XMV {number:<2} {name} [%]" for number, name in enumerate(v.VALVES, 1)],
        "Attacks": [
            f"FAULT:attack              imitates the fault of a link, module or sensor, or {v.SABOTAGE}",
            "SENSOR_LINK:replay        loops what the link carried at the end of the warm-up",
            "MEASUREMENT:forced=VALUE  delivers that value, in the measurement's unit",
            "VALVE:forced=PERCENT      replaces the valve's command; also =shut and =open",
        ],
    }
    return "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items())
