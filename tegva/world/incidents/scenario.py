"""Draws an episode's incident from its seed, and lists the other incidents that look the same, with their priors.

The streams and the order of their draws are those of the published generator.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tegva.recipe import Recipe
from tegva.recipe.sections import Incidents
from tegva.support.arithmetic import plain_sum
from tegva.vocabulary import (
    CAUSE_ROWS,
    CAUSES,
    FIRST_ACTUATOR_LINK,
    FIRST_MODULE,
    GROUPS,
    LINKS,
    MOVED_VALVES,
    OPERATING_MODES,
    SABOTAGE,
    SABOTAGED_LINK,
    TARGET_GROUP,
    TARGETS,
    UNCOVERED_ATTACKS,
    VALVE_GROUPS,
    VALVES,
    Attack,
    Cause,
    Fault,
    SensorFault,
)
from tegva.vocabulary.clock import STEP_SECONDS, WARM_UP_STEPS, seconds, steps_covering

SCENARIO_STREAM = 104729
BACKUP_DRAW, ATTACK_DRAW, MODE_DRAW = 1, 2, 9  # these three have streams of their own


@dataclass(frozen=True)
class Scenario:
    """What goes wrong in one episode, and when."""

    seed: int  # the episode's seed
    # The IDV numbers of the disturbances that act from the start. The sampler draws at most one.
    background: tuple[int, ...]
    cause: int  # a Cause
    onset: float  # the time at which the incident begins, in seconds
    onset_step: int  # the step that applies the incident
    end_step: int  # the episode's last step, unless the plant trips
    backup_available: bool  # whether the sensor links have backups
    target: int = -1  # the link, module or sensor that is hit, as an index into TARGETS
    sensor_fault: SensorFault = SensorFault.NONE  # how a faulty sensor fails
    magnitude: float = 0.0  # a bias, an hour's drift or a forced reading, as a share of the base reading
    disturbances: tuple[int, ...] = ()  # the IDV numbers of the disturbances that begin at the onset
    attack: Attack = Attack.NONE
    imitates: int = Cause.NONE  # the Cause that an attacker imitates
    forced_valve: int = -1  # an index into VALVES
    forced_value: float | None = None  # the forced command or reading. Without it, `magnitude` sets a forced reading
    attack_end_step: int | None = None  # when the attacker leaves. A sampled one never does
    operating_mode: int = 0  # an index into OPERATING_MODES

    @property
    def cover(self) -> int:
        """Return the cause whose effect the incident has: the imitated one under an attack, and otherwise its own."""
        return self.imitates if self.attack else self.cause

    @property
    def identity(self) -> tuple[int, int]:
        """Return the cause and the cover, which together set a world apart from its look-alikes."""
        return int(self.cause), int(self.cover)

    @property
    def fault(self) -> Fault:
        return CAUSE_ROWS[self.cover].fault

    @property
    def link(self) -> int:
        """Return the link on which an attacker would sit to bring this about, or -1 if there is none."""
        if self.target < 0:
            return SABOTAGED_LINK if idv_numbers(SABOTAGE)[0] in self.disturbances else -1
        return self.target if self.target < len(LINKS) else TARGET_GROUP[self.target]

    @property
    def attacked_link(self) -> int:
        return self.link if self.attack else -1

    def imitated(self) -> "Scenario | None":
        """Return the attack that imitates this fault, or None if no attack can."""
        if self.link < 0:
            return None
        return replace(self, cause=Cause.LINK_ATTACK, attack=Attack.IMITATION, imitates=self.cover)

    def under(self, cause: int) -> "Scenario | None":
        """Return the fault of another cause that delivers exactly the same readings, or None if there is none."""
        if self.attack == Attack.IMITATION:
            fault = replace(self, cause=self.cover, attack=Attack.NONE, imitates=Cause.NONE, attack_end_step=None)
            return fault.under(cause)
        if self.attack or cause == Cause.LINK_ATTACK:
            return None
        faults = (self.fault, CAUSE_ROWS[cause].fault)
        if faults[0] == faults[1]:
            return replace(self, cause=cause)
        # A module freezes one step before its sensor link is held, and both then deliver the same values.
        if faults == (Fault.HOLDS_LINK, Fault.FREEZES_MODULE) and self.target < FIRST_ACTUATOR_LINK:
            target, shift = self.target + FIRST_MODULE, -1
        elif faults == (Fault.FREEZES_MODULE, Fault.HOLDS_LINK):
            target, shift = self.target - FIRST_MODULE, 1
        else:
            return None
        onset = self.onset + shift * STEP_SECONDS
        return replace(self, cause=cause, target=target, onset=onset, onset_step=self.onset_step + shift)


def look_alikes(recipe: Recipe, scenario: Scenario) -> list[Scenario]:
    """Return the other incidents that deliver the same readings: first the faults, then the attacks imitating them."""
    faults = [fault for name in recipe.causes if (fault := scenario.under(CAUSES.index(name)))]
    attacks = [attack for fault in faults if recipe.has_attacks and (attack := fault.imitated())]
    return [other for other in (*faults, *attacks) if other.identity != scenario.identity]


def sample_scenario(recipe: Recipe, seed: int) -> Scenario:
    """Draw the scenario of the episode with this seed."""
    incidents = recipe.incidents
    draws = np.random.default_rng([seed, SCENARIO_STREAM])
    mode = _operating_mode(recipe, seed)
    background = idv_numbers(_weighted_choice(draws, incidents.backgrounds_in(mode)))
    kind = _weighted_choice(draws, incidents.kind)
    onset = seconds(WARM_UP_STEPS) + _between(draws, *incidents.onset)
    backup_draw = np.random.default_rng([seed, SCENARIO_STREAM, BACKUP_DRAW]).random()
    scenario = Scenario(
        seed=seed,
        background=background,
        cause=Cause.LINK_ATTACK if kind in UNCOVERED_ATTACKS else CAUSES.index(kind),
        onset=onset,
        onset_step=onset_step_of(onset),
        end_step=end_step_of(onset, incidents.duration),
        backup_available=backup_draw >= incidents.backup_missing,
        operating_mode=OPERATING_MODES.index(mode),
    )
    if kind in UNCOVERED_ATTACKS:
        return _with_uncovered_attack(replace(scenario, attack=Attack[kind.upper()]), recipe, draws)
    fault, share = _DETAILS[scenario.fault](scenario, incidents, draws), recipe.attacks.share
    imitated = share and np.random.default_rng([seed, SCENARIO_STREAM, ATTACK_DRAW]).random() < share
    return (fault.imitated() if imitated else None) or fault


def onset_step_of(onset: float) -> int:
    """Return the step that applies an incident with this onset. It leaves a twin's onset after the warm-up too."""
    return max(steps_covering(onset), WARM_UP_STEPS + 1) + 1


def end_step_of(onset: float, duration: float) -> int:
    """Return the last step of an episode that goes on for `duration` seconds after this onset."""
    return max(steps_covering(onset + duration), WARM_UP_STEPS + 1)


def _operating_mode(recipe: Recipe, seed: int) -> str:
    """Draw the operating mode of the episode with this seed."""
    modes = recipe.plant.modes
    if len(modes) == 1:
        return next(iter(modes))
    return _weighted_choice(np.random.default_rng([seed, SCENARIO_STREAM, MODE_DRAW]), modes)


def _with_uncovered_attack(scenario: Scenario, recipe: Recipe, draws: np.random.Generator) -> Scenario:
    """Draw the details of an attack that imitates no fault."""
    if scenario.attack == Attack.REPLAY:
        return replace(scenario, target=TARGETS.index(_weighted_choice(draws, recipe.incidents.sensor_links)))
    if scenario.attack == Attack.FORCED_READING:
        target = TARGETS.index(_choice(draws, recipe.incidents.sensors))
        return replace(scenario, target=target, magnitude=_between(draws, *recipe.attacks.forced_reading))
    return with_forced_valve(scenario, _choice(draws, MOVED_VALVES), 100.0 * (draws.random() < 0.5))


def with_forced_valve(scenario: Scenario, valve: str, percent: float) -> Scenario:
    """Return the scenario with an attacker who forces the named valve to a position."""
    link = LINKS.index(f"actuator:{VALVE_GROUPS[valve]}")
    return replace(scenario, target=link, forced_valve=VALVES.index(valve), forced_value=percent)


def _with_link(scenario: Scenario, incidents: Incidents, draws: np.random.Generator) -> Scenario:
    return replace(scenario, target=TARGETS.index(_weighted_choice(draws, incidents.link)))


def _with_module(scenario: Scenario, incidents: Incidents, draws: np.random.Generator) -> Scenario:
    return replace(scenario, target=FIRST_MODULE + GROUPS.index(_weighted_choice(draws, incidents.module)))


def _with_disturbance(scenario: Scenario, incidents: Incidents, draws: np.random.Generator) -> Scenario:
    disturbances = scenario.background
    while disturbances == scenario.background:
        disturbances = idv_numbers(_choice(draws, incidents.disturbances))
    return replace(scenario, disturbances=disturbances)


def _with_sensor(scenario: Scenario, incidents: Incidents, draws: np.random.Generator) -> Scenario:
    target = TARGETS.index(_choice(draws, incidents.sensors))
    fault = SensorFault[_weighted_choice(draws, incidents.sensor_fault).upper()]
    sign = 1.0 if draws.random() < 0.5 else -1.0
    span = incidents.drift if fault == SensorFault.DRIFT else incidents.bias
    magnitude = 0.0 if fault == SensorFault.FROZEN else sign * _between(draws, *span)
    return replace(scenario, target=target, sensor_fault=fault, magnitude=magnitude)


_DETAILS: dict[Fault, Callable[[Scenario, Incidents, np.random.Generator], Scenario]] = {
    Fault.NONE: lambda scenario, *_: scenario,
    Fault.HOLDS_LINK: _with_link,
    Fault.FREEZES_MODULE: _with_module,
    Fault.CORRUPTS_SENSOR: _with_sensor,
    Fault.DISTURBS_PROCESS: _with_disturbance,
}


def priors(recipe: Recipe, scenarios: list[Scenario]) -> list[float]:
    """Return the sampler's chance of each of some look-alikes, given that one of them happened.

    If the sampler can draw none of them, as may be with an incident that a user chose, their covers are equally likely.
    """
    in_order = sorted(scenarios, key=lambda scenario: scenario.cover)
    chances = {CAUSES[each.cover]: _chance(recipe.incidents, each) for each in in_order}
    chances = {name: chance for name, chance in chances.items() if chance} or dict.fromkeys(chances, 1.0)
    *others, last = chances
    shares = {name: _share(chances, name) for name in others}
    shares[last] = 1 - _total(shares) if shares else 1.0
    both_ways = len({bool(each.attack) for each in scenarios}) > 1
    of_attacks = (1 - recipe.attacks.share, recipe.attacks.share) if both_ways else (1.0, 1.0)
    return [shares.get(CAUSES[each.cover], 0.0) * of_attacks[bool(each.attack)] for each in scenarios]


def _chance(incidents: Incidents, scenario: Scenario) -> float:
    """Return the chance of a scenario's cover and target. Factors that all its look-alikes share are left out."""
    of_cause = _share(incidents.kind, CAUSES[scenario.cover])
    if scenario.fault == Fault.HOLDS_LINK:
        return of_cause * _share(incidents.link, TARGETS[scenario.target])
    if scenario.fault == Fault.FREEZES_MODULE:
        return of_cause * _share(incidents.module, GROUPS[scenario.target - FIRST_MODULE])
    return of_cause


def idv_numbers(name: str) -> tuple[int, ...]:
    """Return `(6,)` for the name "IDV6", and an empty tuple for "none"."""
    return () if name == "none" else (int(name.removeprefix("IDV")),)


def _share(weights: dict[str, float], name: str) -> float:
    return weights.get(name, 0.0) / _total(weights)


def _total(weights: dict[str, float]) -> float:
    return plain_sum(weights.values())


def _weighted_choice(draws: np.random.Generator, weights: dict[str, float]) -> str:
    return list(weights)[draws.choice(len(weights), p=np.array(list(weights.values())) / _total(weights))]


def _between(draws: np.random.Generator, low: float, high: float) -> float:
    """Draw a uniform number. NumPy's `uniform` fuses this multiply and add on some CPUs, which changes the last bit."""
    return low + (high - low) * draws.random()


def _choice(draws: np.random.Generator, options: tuple[str, ...]) -> str:
    return options[draws.choice(len(options))]
