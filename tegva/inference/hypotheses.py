"""Lists every incident that a recipe can draw, apart from its onset, with its prior."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from tegva import vocabulary as v
from tegva.recipe import Recipe
from tegva.support.arithmetic import plain_sum
from tegva.vocabulary.clock import NEVER
from tegva.world.incidents.scenario import Scenario, idv_numbers, with_forced_valve

NO_INCIDENT = Scenario(0, (), v.Cause.NONE, float(NEVER), NEVER, NEVER, backup_available=False)


class Hypothesis(NamedTuple):
    """An incident without its onset. A size that the sampler draws from a range has that range's middle."""

    scenario: Scenario
    half_range: float = 0.0  # how far the scenario's `magnitude` can be from that middle

    @property
    def effect(self) -> Scenario:
        """The simplest incident that has the same effect on the plant. Hypotheses with one effect share their gains."""
        scenario = self.scenario
        if scenario.attack == v.Attack.FORCED_READING:
            return replace(
                NO_INCIDENT, cause=v.Cause.SENSOR_FAULT, target=scenario.target, sensor_fault=v.SensorFault.FROZEN
            )
        plain = scenario.under(v.Cause.LINK_FAULT) or scenario.under(scenario.cover) or scenario
        return replace(plain, onset=NO_INCIDENT.onset, onset_step=NEVER, magnitude=abs(plain.magnitude))


def shares(weights: Mapping[str, float]) -> dict[str, float]:
    """Return the chance of each name that has weight."""
    total = plain_sum(weights.values())
    return {name: weight / total for name, weight in weights.items() if weight}


def priors_of(recipe: Recipe, background: str) -> dict[Hypothesis, float]:
    """Return the chance of each incident in the episodes with this background. The first is that there is none."""
    priors = {Hypothesis(NO_INCIDENT): 0.0}
    for kind, of_kind in shares(recipe.incidents.kind).items():
        for hypothesis, chance in _of_kind(recipe, kind, background):
            attack = None if kind in v.UNCOVERED_ATTACKS else hypothesis.scenario.imitated()
            share = recipe.attacks.share if attack else 0.0
            priors[hypothesis] = of_kind * chance * (1 - share)
            if attack and share:
                priors[hypothesis._replace(scenario=attack)] = of_kind * chance * share
    return priors


def _of_kind(recipe: Recipe, kind: str, background: str) -> Iterator[tuple[Hypothesis, float]]:
    """Yield the incidents of one kind, each with its chance among them."""
    incidents, sensors = recipe.incidents, shares(Counter(recipe.incidents.sensors))
    if kind in v.UNCOVERED_ATTACKS:
        scenario = replace(NO_INCIDENT, cause=v.Cause.LINK_ATTACK, attack=v.Attack[kind.upper()])
    else:
        scenario = replace(NO_INCIDENT, cause=v.CAUSES.index(kind))

    def on_targets(
        chances: Mapping[str, float], like: Hypothesis, share: float = 1.0
    ) -> list[tuple[Hypothesis, float]]:
        return [
            (like._replace(scenario=replace(like.scenario, target=v.TARGETS.index(name))), share * chance)
            for name, chance in chances.items()
        ]

    if scenario.attack == v.Attack.REPLAY:
        yield from on_targets(shares(incidents.sensor_links), Hypothesis(scenario))
    elif scenario.attack == v.Attack.FORCED_READING:
        yield from on_targets(sensors, _sized(scenario, recipe.attacks.forced_reading))
    elif scenario.attack == v.Attack.FORCED_VALVE:
        for valve in v.MOVED_VALVES:
            for percent in (0.0, 100.0):
                yield Hypothesis(with_forced_valve(scenario, valve, percent)), 0.5 / len(v.MOVED_VALVES)
    elif scenario.fault == v.Fault.HOLDS_LINK:
        yield from on_targets(shares(incidents.link), Hypothesis(scenario))
    elif scenario.fault == v.Fault.FREEZES_MODULE:
        modules = {f"source:{group}": weight for group, weight in incidents.module.items()}
        yield from on_targets(shares(modules), Hypothesis(scenario))
    elif scenario.fault == v.Fault.CORRUPTS_SENSOR:
        for name, share in shares(incidents.sensor_fault).items():
            faulty = replace(scenario, sensor_fault=v.SensorFault[name.upper()])
            if faulty.sensor_fault == v.SensorFault.FROZEN:
                yield from on_targets(sensors, Hypothesis(faulty), share)
            else:
                for sign in (1.0, -1.0):
                    yield from on_targets(sensors, _sized(faulty, getattr(incidents, name), sign), share / 2)
    elif scenario.fault == v.Fault.DISTURBS_PROCESS:
        for name, chance in shares(Counter(each for each in incidents.disturbances if each != background)).items():
            yield Hypothesis(replace(scenario, disturbances=idv_numbers(name))), chance
    else:
        yield Hypothesis(scenario), 1.0


def _sized(scenario: Scenario, span: tuple[float, float], sign: float = 1.0) -> Hypothesis:
    low, high = span
    return Hypothesis(replace(scenario, magnitude=sign * (low + high) / 2), (high - low) / 2)
