"""A trajectory's arrays, and writing them as a table."""

import io
import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tegva import vocabulary as v
from tegva.dataset.files.arrow import from_numpy
from tegva.errors import InputError
from tegva.report.plant_plots import checked_file, write_whole
from tegva.simulation.settings import File
from tegva.vocabulary.clock import seconds

TABLE_SUFFIXES = (".parquet", ".csv")


class Event(NamedTuple):
    """Something that happened at one step of a run."""

    step: int
    kind: str  # background, fault, attack, action, repair or trip
    what: str


class Spell(NamedTuple):
    """A period in which a fault is active. It includes the step `start` and excludes `stop`."""

    what: str
    start: int
    stop: int


class Trip(NamedTuple):
    """The shutdown that ended a run."""

    time: float  # seconds on the episode clock, which starts with the warm-up
    reason: str


@dataclass(frozen=True, eq=False)
class TrajectoryTable:
    """A run's readings, with one row for each step of 1.8 s from the start of the warm-up to the end or the trip."""

    field: np.ndarray  # [steps, 41]: what the instruments read
    delivered: np.ndarray  # [steps, 41]: what reaches the controller and the defender
    valves: np.ndarray  # [steps, 12]: positions
    commands: np.ndarray  # [steps, 12]: what the controller sends to the valves, whether or not it gets through
    events: tuple[Event, ...]
    trip: Trip | None
    spells: tuple[Spell, ...] = ()

    def __repr__(self) -> str:
        return f"<Trajectory of {len(self.field):,} steps, {self.trip or 'no trip'}>"

    @property
    def time(self) -> np.ndarray:
        """The time of each step, in seconds from the start of the warm-up."""
        return seconds(np.arange(len(self.field)))

    def table(self, every: int = 1) -> pa.Table:
        """Return the run as an Arrow table, whose column names include their units.

        Its rows are the steps 0, `every`, 2 × `every` and so on. An event goes into the first row at or after it. One
        that comes after the last row, as a trip may, goes into that row.
        """
        if every < 1:
            raise InputError(f"--every must be 1 or more, not {every}.")
        steps = np.arange(0, len(self.field), min(every, len(self.field)))
        events: dict[int, list[str]] = {}
        for event in self.events:
            step = min(-(-event.step // every) * every, int(steps[-1]))
            events.setdefault(step, []).append(f"{event.kind}: {event.what}")
        columns = {"step": from_numpy(steps), "time [s]": from_numpy(seconds(steps))}
        for place, readings in (("field", self.field), ("delivered", self.delivered)):
            for (name, unit), values in zip(v.MEASUREMENT_UNITS.items(), readings[steps].T, strict=True):
                columns[f"{place}.{name} [{unit.replace('°', 'deg')}]"] = from_numpy(values)  # ASCII survives any tool
        for place, percents in (("valve", self.valves), ("command", self.commands)):
            for name, values in zip(v.VALVES, percents[steps].T, strict=True):
                columns[f"{place}.{name} [%]"] = from_numpy(values)
        columns["event"] = pa.array(["; ".join(events.get(step, ())) or None for step in steps.tolist()], pa.string())
        active = ([each.what for each in self.spells if each.start <= step < each.stop] for step in steps.tolist())
        columns["active"] = pa.array(["; ".join(words) or None for words in active], pa.string())
        return pa.table(columns, metadata={"trip": json.dumps(self.trip and self.trip._asdict())})

    def write(self, path: File, every: int = 1) -> None:
        """Write `table(every)` to a .parquet or .csv file, which appears whole or not at all."""
        from pyarrow import csv, parquet

        file, data = checked_file(path, TABLE_SUFFIXES), io.BytesIO()
        (csv.write_csv if file.suffix.lower() == ".csv" else parquet.write_table)(self.table(every), data)
        write_whole(file, data.getvalue())
