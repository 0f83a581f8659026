"""An episode's incident, by name and in words."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tegva import vocabulary as v
from tegva.recipe import Recipe
from tegva.vocabulary.clock import seconds
from tegva.world.episode import Episode
from tegva.world.incidents.scenario import Scenario, idv_numbers, sample_scenario


class Incident(NamedTuple):
    """What goes wrong in an episode, and what has become of it so far."""

    cause: str
    target: str | None
    onset: float  # It is in seconds on the episode clock.
    onset_step: int  # This step applies the incident.
    events: tuple[str, ...]  # These say in words what happens then.
    background: tuple[str, ...]  # These disturbances are there from the start.
    repaired_step: int | None
    cover: str  # This is the cause itself, or the one that an attack imitates, or "none" if it imitates none.
    attack: str  # It is none, imitation, replay, forced_reading or forced_valve.
    attacked_link: str | None
    attack_event: int | None  # This says which of the `events` is the attack.
    return_steps: tuple[int, ...]  # The attacker came back at these steps.
    secured_step: int | None  # The attacker was thrown out, or left, at this step.

    @property
    def what(self) -> str:
        """What happens at the onset, in words."""
        return "; ".join(self.events) or v.CAUSE_ROWS[v.Cause.NONE].event

    @property
    def repaired(self) -> float | None:
        """The time of the repair in seconds, or None if there has been none."""
        return None if self.repaired_step is None else seconds(self.repaired_step)


def incident_of(episode: Episode) -> Incident:
    """Return an episode's incident as it stands now."""
    scenario, repaired = episode.scenario, int(episode.desk["repaired_step"])
    target, row = v.TARGETS[scenario.target] if scenario.target >= 0 else None, v.CAUSE_ROWS[scenario.cover]
    disturbs = row if scenario.fault == v.Fault.DISTURBS_PROCESS else v.CAUSE_ROWS[v.Cause.DISTURBANCE]
    events = [disturbs.event.format(how=_disturbance_words(number)) for number in scenario.disturbances]
    if target:
        events.append(row.event.format(target=target, how=_sensor_words(scenario)))
    link, secured = v.LINKS[scenario.link] if scenario.attack else None, int(episode.desk["attacker"]["secured_step"])
    own = None
    if link:
        own = len(events) - 1 if target else scenario.disturbances.index(*idv_numbers(v.SABOTAGE))
        how = _attack_words(episode, events[own])
        events[own] = v.CAUSE_ROWS[scenario.cause].event.format(target=link, how=how)
    return Incident(
        cause=v.CAUSES[scenario.cause],
        target=target,
        onset=scenario.onset,
        onset_step=scenario.onset_step,
        events=tuple(events),
        background=tuple(map(_disturbance_words, scenario.background)),
        repaired_step=repaired if repaired >= 0 else None,
        cover=row.name,
        attack=v.ATTACKS[scenario.attack],
        attacked_link=link,
        attack_event=own,
        return_steps=tuple(episode.return_steps().tolist()),
        secured_step=secured if secured >= 0 else None,
    )


def scenario_columns(scenario: Scenario) -> dict[str, Any]:
    """Return those columns of an episode's row in the episodes table that are known before it is played."""
    return vars(scenario) | {
        "background": max(scenario.background, default=0),
        "disturbance": max(scenario.disturbances, default=0),
        "cover": scenario.cover,
        "attacked_link": scenario.attacked_link,
    }


def scenario_table(recipe: Recipe, seeds: Sequence[int]) -> np.ndarray:
    """Return the whole numbers among the `scenario_columns` of these seeds, as a table."""
    first = scenario_columns(sample_scenario(recipe, seeds[0]))
    names = [name for name, value in first.items() if isinstance(value, int | np.integer | np.bool)]
    rows = (scenario_columns(sample_scenario(recipe, seed)) for seed in seeds)
    return np.fromiter((tuple(row[name] for name in names) for row in rows), [(name, "i8") for name in names])


def _attack_words(episode: Episode, cover_words: str) -> str:
    scenario, value = episode.scenario, float(episode.state.injection["value"][0])
    match scenario.attack:
        case v.Attack.REPLAY:
            return f"replays the last {seconds(len(episode.state.loop)):.0f} s of the warm-up"
        case v.Attack.FORCED_READING:
            name = v.TARGETS[scenario.target]
            return f"forces {name} to {value:.6g} {v.MEASUREMENT_UNITS[name]}"
        case v.Attack.FORCED_VALVE:
            return f"forces {v.VALVES[scenario.forced_valve]} to {value:g} %"
    return f"pretends that {cover_words}"


def _disturbance_words(number: int) -> str:
    return f"IDV{number} ({v.DISTURBANCES[f'IDV{number}']})"


def _sensor_words(scenario: Scenario) -> str:
    size = f"{100 * scenario.magnitude:+.1f} % of its base reading"
    words = {v.SensorFault.DRIFT: f"begins to drift by {size} an hour", v.SensorFault.BIAS: f"takes a bias of {size}"}
    return words.get(scenario.sensor_fault, "freezes")
