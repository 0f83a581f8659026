"""The plant's readings step by step: run alone with chosen faults, or replayed from a build."""

import io
import json
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tegva import vocabulary as v
from tegva.clock import seconds
from tegva.dataset.arrow import from_numpy
from tegva.dataset.reader import Dataset, Location
from tegva.dataset.split_rule import split_of
from tegva.errors import InputError, TegvaError
from tegva.kernel import Kernel
from tegva.labelling.behaviour import BehaviourRun
from tegva.recipe import load_recipe, names
from tegva.report import faults as chosen
from tegva.report.explain.findings import disturbance_words, incident_words
from tegva.report.plant_plots import PICTURE_SUFFIXES, checked_file, save_figure, write_whole
from tegva.report.replay import File, engine_of, start_engine
from tegva.statistics.pool import build_of, open_for_statistics
from tegva.world.episode import Episode
from tegva.world.scenario import sample_scenario

TABLE_SUFFIXES = (".parquet", ".csv")
Names = Iterable[str | int] | str | int


class Event(NamedTuple):
    step: int
    kind: str  # background, fault, action, repair or trip
    what: str


class Trip(NamedTuple):
    time: float  # seconds on the episode clock, which starts with the warm-up
    reason: str


@dataclass(frozen=True, eq=False)
class Trajectory:
    """One row for each step of 1.8 s, from the start of the warm-up to the end or the trip."""

    field: np.ndarray  # [steps, 41]: what the instruments read
    delivered: np.ndarray  # [steps, 41]: what reaches the controller and the defender
    valves: np.ndarray  # [steps, 12]: positions
    events: tuple[Event, ...]
    trip: Trip | None

    def __repr__(self) -> str:
        return f"<Trajectory of {len(self.field):,} steps, {self.trip or 'no trip'}>"

    @property
    def time(self) -> np.ndarray:
        return seconds(np.arange(len(self.field)))

    def table(self, every: int = 1) -> pa.Table:
        """Each column has its unit in its name. With `every`, one step in so many, and those that have an event."""
        if every < 1:
            raise InputError(f"--every must be 1 or more, not {every}.")
        events: dict[int, list[str]] = {}
        for event in self.events:
            events.setdefault(event.step, []).append(f"{event.kind}: {event.what}")
        steps = np.union1d(np.arange(0, len(self.field), every), [*events, len(self.field) - 1])
        columns = {"step": from_numpy(steps), "time [s]": from_numpy(seconds(steps))}
        for place, readings in (("field", self.field), ("delivered", self.delivered)):
            for (name, unit), values in zip(v.MEASUREMENT_UNITS.items(), readings[steps].T, strict=True):
                columns[f"{place}.{name} [{unit.replace('°', 'deg')}]"] = from_numpy(values)  # ASCII survives any tool
        for name, values in zip(v.VALVES, self.valves[steps].T, strict=True):
            columns[f"valve.{name} [%]"] = from_numpy(values)
        columns["event"] = pa.array(["; ".join(events.get(step, ())) or None for step in steps.tolist()], pa.string())
        return pa.table(columns, metadata={"trip": json.dumps(self.trip and self.trip._asdict())})

    def write(self, path: File, every: int = 1) -> None:
        """To a .parquet or .csv file, whole or not at all."""
        from pyarrow import csv, parquet

        file, data = checked_file(path, TABLE_SUFFIXES), io.BytesIO()
        (csv.write_csv if file.suffix.lower() == ".csv" else parquet.write_table)(self.table(every), data)
        write_whole(file, data.getvalue())

    def plot(self, path: File, channels: Names = ()) -> None:
        """To a .png, .svg or .pdf file. By default, the readings that can trip the plant and those that went wrong."""
        from tegva.report.trajectory_plot import trajectory_figure

        save_figure(trajectory_figure(self, channel_indices(channels)), checked_file(path, PICTURE_SUFFIXES))


def channel_indices(typed: Names) -> list[int]:
    try:
        found = [names.canonical("channel", name, v.MEASUREMENTS) for name in chosen.split_names(typed)]
    except ValueError as error:
        raise InputError(f"Cannot draw the {error}.") from None
    return [v.MEASUREMENTS.index(name) for name in dict.fromkeys(found)]


def simulate(
    faults: Names = (),
    *,
    background: Names = (),
    onset: float = 600,
    duration: float = 21600,
    seed: int = 0,
    noise: float = 1.0,
    kernel: Kernel | File | None = None,
) -> Trajectory:
    """Runs the plant under its controller, with no defender: an hour's warm-up, `onset` seconds, and then `duration`.

    faults: begin at the onset. Disturbances such as "IDV6", and at most one of: a link such as "sensor:reactor", a
        module such as "source:reactor", or a sensor such as "reactor_level:bias=0.05".
    background: disturbances that are there from the start.
    noise: times the kernel's measurement noise.
    """
    typed = chosen.split_names(faults)
    equipment = [name for name in typed if chosen.find_disturbance(name) is None]
    at_onset = chosen.disturbance_numbers([name for name in typed if name not in equipment])
    from_start = chosen.disturbance_numbers(chosen.split_names(background))
    settings = {"incidents.onset": [onset, onset], "incidents.duration": duration, "plant.noise_scale": noise}
    recipe = load_recipe("natural", settings | {"first_seed": operator.index(seed)})
    scenario = chosen.with_equipment_fault(sample_scenario(recipe, seed), equipment)
    episode = chosen.ChosenEpisode(start_engine(recipe, kernel), scenario, from_start, at_onset)
    episode.recorder["summaries_until"] = 0  # nobody reads them
    episode.run_to(scenario.end_step)
    begin = [f"{disturbance_words(number)} begins" for number in at_onset] + [
        incident_words(scenario) for _ in equipment[:1]
    ]
    events = [Event(0, "background", disturbance_words(number)) for number in from_start]
    return _trajectory(episode, events + [Event(scenario.onset_step, "fault", what) for what in begin])


def replay(data: Dataset | Location, seed: int, *, kernel: File | None = None) -> Trajectory:
    """One episode of a build, as its behaviour policy played it."""
    data = open_for_statistics(data)
    seeds = build_of(data, "a replay").recipe.seeds
    if seed not in seeds:
        raise InputError(f"{data.path} has the seeds {seeds[0]} to {seeds[-1]}, not {seed}.")
    run = BehaviourRun(engine_of(data, kernel), int(seed), keep_trajectory=True)
    run.play()
    episode, scenario, stored = run.episode, run.episode.scenario, data[split_of(seed)].records("episodes")
    if stored[stored["seed"] == seed][["last_step", "trip_code"]].item() != (episode.step, episode.trip_code):
        raise TegvaError(f"The episode with seed {seed} does not end as it was stored. Run `tegva check` on the build.")
    events = [Event(0, "background", disturbance_words(scenario.background))] if scenario.background else []
    events.append(Event(scenario.onset_step, "fault", incident_words(scenario)))
    if (repaired := int(episode.desk["repaired_step"])) >= 0:
        events.append(Event(repaired, "repair", "the fault is gone"))
    for _, _, _, step, action, accepted, _ in run.submissions:
        events.append(Event(int(step), "action", v.ACTION_NAMES[int(action)] + ("" if accepted else ", rejected")))
    return _trajectory(episode, events)


def _trajectory(episode: Episode, events: list[Event]) -> Trajectory:
    rows, reason = episode.state.trajectory[: episode.step + 1], v.TRIP_REASONS[episode.trip_code]
    events = sorted((event for event in events if event.step <= episode.step), key=lambda event: event.step)
    if episode.trip_code:
        events.append(Event(episode.step, "trip", reason))
    trip = Trip(episode.now, reason) if episode.trip_code else None
    return Trajectory(rows["field"].copy(), rows["delivered"].copy(), rows["valves"].copy(), tuple(events), trip)
