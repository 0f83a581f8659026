"""The names of attacks, and the scenarios of those attacks that imitate no fault."""

import math
from dataclasses import replace

from tegva import vocabulary as v
from tegva.errors import InputError
from tegva.recipe import names
from tegva.world.incidents.scenario import Scenario, with_forced_valve

ATTACK_FORMS = "FAULT:attack, SENSOR_LINK:replay, MEASUREMENT:forced=VALUE or VALVE:forced=PERCENT"
VALVE_POSITIONS = {"shut": 0.0, "open": 100.0}


def split_attack(name: str) -> tuple[str, str, str] | None:
    """Return the subject, kind and value in an attack's name, or None if the name is not an attack's."""
    subject, _, detail = name.rpartition(":")
    kind, _, value = (part.strip() for part in detail.casefold().partition("="))
    return (subject.strip(), kind, value) if kind in ("attack", "replay", "forced") else None


def with_uncovered_attack(sound: Scenario, name: str, subject: str, kind: str, value: str) -> Scenario:
    """Return a scenario without a fault, with a replay, a forced reading or a forced valve added."""
    attacked = replace(sound, cause=v.Cause.LINK_ATTACK)
    if kind == "replay":
        sensor_links = v.LINKS[: v.FIRST_ACTUATOR_LINK]
        if value or not (link := names.find(subject, sensor_links)):
            raise InputError(f"Cannot apply {name!r}. Write LINK:replay, with one of {', '.join(sensor_links)}.")
        return replace(attacked, attack=v.Attack.REPLAY, target=v.TARGETS.index(link))
    if measurement := names.find(subject, v.MEASUREMENTS):
        if not math.isfinite(number := _number(value)):
            unit = v.MEASUREMENT_UNITS[measurement]
            raise InputError(f"Cannot apply {name!r}. Write {measurement}:forced=VALUE, with a number in {unit}.")
        target = v.TARGETS.index(measurement)
        return replace(attacked, attack=v.Attack.FORCED_READING, target=target, forced_value=number)
    if not (valve := names.find(subject, v.VALVES)):
        problem = names.unknown("measurement or valve", subject, (*v.VALVES, *v.MEASUREMENTS))
        raise InputError(f"Cannot force the {problem}.")
    if not 0 <= (percent := VALVE_POSITIONS.get(value, _number(value.removesuffix("%")))) <= 100:
        raise InputError(f"Cannot apply {name!r}. Write {valve}:forced=PERCENT, from 0 to 100, or shut or open.")
    return with_forced_valve(replace(attacked, attack=v.Attack.FORCED_VALVE), valve, percent)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
