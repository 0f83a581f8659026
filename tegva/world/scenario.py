"""The incident sampler. Its streams and the order of its draws are the published ones."""

from dataclasses import dataclass, replace

import numpy as np

from tegva.clock import STEP_SECONDS, WARM_UP_STEPS, seconds, steps_covering
from tegva.recipe import Recipe
from tegva.recipe.model import Incidents
from tegva.vocabulary import FIRST_ACTUATOR_LINK, FIRST_MODULE, GROUPS, LINKS, TARGETS, Cause, SensorFault

SCENARIO_STREAM = 104729


@dataclass(frozen=True)
class Scenario:
    seed: int
    background: int  # IDV number, or 0
    cause: Cause
    onset: float
    onset_step: int  # the step that applies the incident
    end_step: int
    backup_available: bool
    target: int = -1
    sensor_fault: SensorFault = SensorFault.NONE
    magnitude: float = 0.0
    disturbance: int = 0

    @property
    def ambiguous_group(self) -> int | None:
        """The group whose sensor link or I/O module fails, if one does."""
        if self.cause == Cause.IO_MODULE_FAULT:
            return self.target - FIRST_MODULE
        return self.target if self.cause == Cause.LINK_FAULT and self.target < FIRST_ACTUATOR_LINK else None

    def twin(self) -> "Scenario":
        """The other cause. A module freezes one step before a link breaks, and both then hold the same values."""
        if self.cause == Cause.LINK_FAULT:
            cause, target, shift = Cause.IO_MODULE_FAULT, self.target + FIRST_MODULE, -1
        else:
            cause, target, shift = Cause.LINK_FAULT, self.target - FIRST_MODULE, 1
        onset = self.onset + shift * STEP_SECONDS
        return replace(self, cause=cause, target=target, onset=onset, onset_step=self.onset_step + shift)


def sample_scenario(recipe: Recipe, seed: int) -> Scenario:
    incidents = recipe.incidents
    draws = np.random.default_rng([seed, SCENARIO_STREAM])
    background = idv_number(_weighted(draws, incidents.background))
    cause = Cause[_weighted(draws, incidents.kind).upper()]
    onset = seconds(WARM_UP_STEPS) + draws.uniform(*incidents.onset)
    backup_draw = np.random.default_rng([seed, SCENARIO_STREAM, 1]).random()
    scenario = Scenario(
        seed=seed,
        background=background,
        cause=cause,
        onset=onset,
        onset_step=max(steps_covering(onset), WARM_UP_STEPS + 1) + 1,  # a twin's onset follows the warm-up too
        end_step=max(steps_covering(onset + incidents.duration), WARM_UP_STEPS + 1),
        backup_available=backup_draw >= incidents.backup_missing,
    )
    return _with_details(scenario, incidents, draws)


def _with_details(scenario: Scenario, incidents: Incidents, draws: np.random.Generator) -> Scenario:
    if scenario.cause == Cause.LINK_FAULT:
        return replace(scenario, target=TARGETS.index(_weighted(draws, incidents.link)))
    if scenario.cause == Cause.IO_MODULE_FAULT:
        return replace(scenario, target=FIRST_MODULE + GROUPS.index(_weighted(draws, incidents.module)))
    if scenario.cause == Cause.DISTURBANCE:
        disturbance = scenario.background
        while disturbance == scenario.background:
            disturbance = idv_number(_uniform(draws, incidents.disturbances))
        return replace(scenario, disturbance=disturbance)
    target = TARGETS.index(_uniform(draws, incidents.sensors))
    fault = SensorFault[_weighted(draws, incidents.sensor_fault).upper()]
    sign = 1.0 if draws.random() < 0.5 else -1.0
    span = incidents.drift if fault == SensorFault.DRIFT else incidents.bias
    magnitude = 0.0 if fault == SensorFault.FROZEN else sign * draws.uniform(*span)
    return replace(scenario, target=target, sensor_fault=fault, magnitude=magnitude)


def link_prior(recipe: Recipe, group: int) -> float:
    """The sampler's chance of the link, given that this group's sensor link or its module failed."""
    incidents = recipe.incidents
    link = _share(incidents.kind, "link_fault") * _share(incidents.link, LINKS[group])
    module = _share(incidents.kind, "io_module_fault") * _share(incidents.module, GROUPS[group])
    return link / (link + module)


def idv_number(name: str) -> int:
    return 0 if name == "none" else int(name.removeprefix("IDV"))


def _share(weights: dict[str, float], name: str) -> float:
    return weights.get(name, 0.0) / _total(weights)


def _total(weights: dict[str, float]) -> float:
    # Python's own sum rounds differently from version 3.12 on.
    return float(np.cumsum(list(weights.values()))[-1])


def _weighted(draws: np.random.Generator, weights: dict[str, float]) -> str:
    return list(weights)[draws.choice(len(weights), p=np.array(list(weights.values())) / _total(weights))]


def _uniform(draws: np.random.Generator, options: tuple[str, ...]) -> str:
    return options[draws.choice(len(options))]
