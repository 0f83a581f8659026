"""An episode's incident, by name and in words."""

from typing import NamedTuple

from tegva import vocabulary as v
from tegva.clock import seconds
from tegva.world.episode import Episode
from tegva.world.scenario import Scenario


class Incident(NamedTuple):
    cause: str
    target: str | None
    onset: float  # seconds on the episode clock
    onset_step: int  # the step that applies it
    events: tuple[str, ...]  # what happens then, in words
    background: tuple[str, ...]  # the disturbances that are there from the start, in words
    repaired_step: int | None

    @property
    def what(self) -> str:
        return "; ".join(self.events)

    @property
    def repaired(self) -> float | None:
        return None if self.repaired_step is None else seconds(self.repaired_step)


def incident_of(episode: Episode) -> Incident:
    scenario, repaired = episode.scenario, int(episode.desk["repaired_step"])
    target, row = v.TARGETS[scenario.target] if scenario.target >= 0 else None, v.CAUSE_ROWS[scenario.cause]
    disturbs = row if scenario.fault == v.Fault.DISTURBS_PROCESS else v.CAUSE_ROWS[v.Cause.DISTURBANCE]
    events = [disturbs.event.format(how=_disturbance_words(number)) for number in scenario.disturbances]
    if target:
        events.append(row.event.format(target=target, how=_sensor_words(scenario)))
    background = tuple(map(_disturbance_words, scenario.background))
    when = (scenario.onset, scenario.onset_step)
    return Incident(row.name, target, *when, tuple(events), background, repaired if repaired >= 0 else None)


def _disturbance_words(number: int) -> str:
    return f"IDV{number} ({v.DISTURBANCES[f'IDV{number}']})"


def _sensor_words(scenario: Scenario) -> str:
    size = f"{100 * scenario.magnitude:+.1f} % of its base reading"
    words = {v.SensorFault.DRIFT: f"begins to drift by {size} an hour", v.SensorFault.BIAS: f"takes a bias of {size}"}
    return words.get(scenario.sensor_fault, "freezes")
