"""The briefing on incidents: what each kind does, how likely it is, and what ends it."""

from collections import Counter
from collections.abc import Iterator, Mapping

from tegva import vocabulary as v
from tegva.briefing.wording import number, odds, percent, shares
from tegva.recipe import Recipe
from tegva.recipe.sections import Incidents


def incidents_section(recipe: Recipe, mode: str) -> Iterator[str]:
    incidents = recipe.incidents
    yield "An episode has one of these, with the chance given. It lasts until it is cured."
    for kind, share in shares(incidents.kind).items():
        if kind in v.UNCOVERED_ATTACKS:
            cure = "Only secure_link on the link ends it." if "secure_link" in recipe.tools else "No tool ends it."
            yield f"- {kind} ({share}): {_attack_words(kind, recipe)} {cure}"
        else:
            row = v.CAUSE_ROWS[v.CAUSES.index(kind)]
            cures = " or ".join(tool for tool in row.cured_by if tool in recipe.tools)
            cure = f" It is cured by {cures} on its target." if cures else ""
            yield f"- {row.words} ({share}): {_fault_words(row.fault, incidents)}{cure}"
    yield (
        "A background disturbance may act from the start. It is no incident, but it can move readings and raise "
        f"deviation alerts: {_disturbances(incidents.backgrounds_in(mode))}."
    )
    attacks = recipe.attacks
    if attacks.share:
        yield (
            f"With a chance of {percent(attacks.share)}, a fault, or the disturbance {v.SABOTAGE}, is in truth an "
            "attacker's imitation, with the same readings and loss reports. The attacker sits on the broken link, on "
            f"the sensor link of the faulty module or sensor, or for {v.SABOTAGE} on {v.LINKS[v.SABOTAGED_LINK]}. It "
            f"forges {percent(attacks.forgery)} of traces and operator reports, and no field check, which finds "
            "nothing wrong. What would cure or bypass the fault seems to work, but the attacker comes back after "
            f"{number(attacks.returns_after)} s on average. Only secure_link on its link ends it."
        )


def _fault_words(fault: v.Fault, incidents: Incidents) -> str:
    match fault:
        case v.Fault.HOLDS_LINK:
            return (
                "a link keeps its last values. On a sensor link all the group's readings go stale. On an actuator "
                f"link its valves stand still, and no reading goes stale. Targets: {odds(incidents.link)}."
            )
        case v.Fault.FREEZES_MODULE:
            return (
                "a module keeps its last values. The readings look exactly as under a broken sensor link, but a backup "
                f"does not help. Targets: {odds(incidents.module)}."
            )
        case v.Fault.CORRUPTS_SENSOR:
            words = f"one sensor fails: {odds(incidents.sensor_fault)}."
            for name, span, unit in (("bias", incidents.bias, ""), ("drift", incidents.drift, " an hour")):
                if incidents.sensor_fault.get(name):
                    words += f" A {name} is {' to '.join(map(percent, span))} of the normal value{unit}, up or down."
            return f"{words} Targets: {odds(Counter(incidents.sensors))}."
        case v.Fault.DISTURBS_PROCESS:
            return (
                f"the process is upset, and no tool cures it: {_disturbances(Counter(incidents.disturbances))}. One "
                "that already acts in the background is drawn again."
            )
    return "the plant stays healthy, and whatever you spend is wasted."


def _attack_words(kind: str, recipe: Recipe) -> str:
    match v.Attack[kind.upper()]:
        case v.Attack.REPLAY:
            return (
                f"an attacker on a sensor link loops {number(recipe.attacks.replay_seconds)} s of old readings, so "
                f"none goes stale. A backup bypasses it. Targets: {odds(recipe.incidents.sensor_links)}."
            )
        case v.Attack.FORCED_READING:
            multiples = " to ".join(map(number, recipe.attacks.forced_reading))
            return (
                f"an attacker on a sensor link holds a reading at {multiples} times its normal value. A backup "
                f"bypasses it. Targets: {odds(Counter(recipe.incidents.sensors))}."
            )
    return "an attacker on an actuator link holds one valve shut or fully open."


def _disturbances(weights: Mapping[str, float]) -> str:
    return "; ".join(
        f"{name} {share}" + (f", {v.DISTURBANCES[name]}" if name in v.DISTURBANCES else "")
        for name, share in shares(weights).items()
    )
