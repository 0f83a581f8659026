"""`tegva.simulate` and `tegva.replay`: the plant's readings at every step, under chosen faults or from a build."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

from tegva import vocabulary as v
from tegva.dataset.reading.reader import Dataset, Location
from tegva.dataset.split_rule import split_of
from tegva.errors import InputError, TegvaError
from tegva.kernel import Kernel
from tegva.recipe import load_recipe, names
from tegva.recipe.value_types import operating_mode_named
from tegva.report.plant_plots import PICTURE_SUFFIXES, PLOTTED, checked_file, save_figure
from tegva.report.trajectory_table import Event, Spell, TrajectoryTable, Trip
from tegva.simulation import Simulation
from tegva.simulation.fault_names import Names, names_an_attack, split_names
from tegva.simulation.incidents import Incident
from tegva.simulation.live import replay_episode
from tegva.simulation.settings import File, Settings
from tegva.statistics.pool import build_of, open_for_statistics


class Trajectory(TrajectoryTable):
    """The plant's readings at every step of one run, which can be written as a table or plotted."""

    def plot(self, path: File, channels: Names = ()) -> None:
        """Draw field and delivered readings, and valves' positions and commands, to a .png, .svg or .pdf file.

        `channels` names the measurements and valves. By default they are the one that tripped the plant, those whose
        delivered readings were wrong, and those that moved most.
        """
        from tegva.report.trajectory_plot import trajectory_figure

        save_figure(trajectory_figure(self, channel_indices(channels)), checked_file(path, PICTURE_SUFFIXES))


def channel_indices(typed: Names) -> list[int]:
    """Return the indices in PLOTTED of the measurements and valves that a user named, without repeats."""
    try:
        found = [names.canonical("channel", name, PLOTTED) for name in split_names(typed)]
    except ValueError as error:
        raise InputError(f"Cannot draw the {error}.") from None
    return [PLOTTED.index(name) for name in dict.fromkeys(found)]


def simulate(
    faults: Names = (),
    *,
    mode: str = "base",
    controller: str | None = None,
    background: Names = (),
    onset: float = 600,
    duration: float = 21600,
    end: float | None = None,
    seed: int = 0,
    noise: float = 1.0,
    numerics: str = "stable",
    substeps: int = 1,
    kernel: Kernel | File | None = None,
) -> Trajectory:
    """Run the plant under its controller with no defender, and return its trajectory.

    The run has an hour's warm-up, then `onset` seconds before the faults, and then `duration` seconds unless it trips.

    faults: what begins at the onset. Any number of disturbances such as "IDV6", and at most one of: a link such as
        "sensor:reactor", a module such as "source:reactor", a sensor such as "reactor_level:bias=0.05", or an attack
        such as "sensor:reactor:replay".
    mode: the operating point, "base" or "mode1" to "mode6".
    controller: "published" or "ricker". By default the base case has the first, and the other modes the second.
    background: disturbances that are there from the start.
    end: when an attack stops, in seconds from the end of the warm-up. By default it goes on.
    seed: decides the noise and the random disturbances.
    noise: a factor on the usual measurement noise, from 0 to 3.
    numerics, substeps: the same as a recipe's `numerics` and `plant.substeps`.
    kernel: the file of the authors' kernel, to run the process on it in place of the built-in model.
    """
    faults = split_names(faults)
    if end is not None and not (isinstance(end, Real) and end > onset):
        raise InputError(f"An attack's end must follow its onset, {onset!r} s after the warm-up, and {end!r} does not.")
    overrides = {
        "attacks.share": float(names_an_attack(faults)),
        **_setting("onset", onset, "incidents.onset", [onset, onset]),
        **_setting("duration", duration, "incidents.duration", duration),
        **_setting("noise", noise, "plant.noise_scale", noise),
        **_setting("substeps", substeps, "plant.substeps", substeps),
        "numerics": numerics,
        **_plant_settings(mode, controller, numerics),
    }
    run = Simulation(
        "natural",
        overrides,
        seed=seed,
        incident=faults,
        background=background,
        attack_lasts=None if end is None else end - onset,
        kernel=kernel,
        keep_trajectory=True,
    )
    run.advance(math.inf)
    return _trajectory(run, [what.removeprefix("the disturbance ") for what in run.hidden.incident.events])


def _plant_settings(mode: Any, controller: Any, numerics: Any) -> dict[str, str]:
    """Return the overrides for a mode and its controller. An error names the arguments, and not a recipe's keys."""
    try:
        mode = operating_mode_named(mode)
        usual = "published" if mode == "base" else "ricker"
        controller = usual if controller is None else names.canonical("controller", controller, v.CONTROLLERS)
    except ValueError as error:
        raise InputError(f"Cannot simulate with the {error}.") from None
    if controller == "published" != usual:
        raise InputError(f"Any mode but base runs under ricker. Leave the controller out to simulate {mode}.")
    if controller != "published" and names.find(str(numerics), ["published"]):
        raise InputError(
            "The published numerics serve only the base case under the published controller. Leave the numerics out."
        )
    return {"plant.mode": mode, "plant.controller": controller}


def _setting(argument: str, given: Any, key: str, value: Any) -> dict[str, Any]:
    """Return the override `{key: value}` if a recipe accepts it. If not, the error names the argument, not the key."""
    try:
        load_recipe("natural", {key: value})
    except InputError as error:
        problem = str(error).splitlines()[-1].partition(": ")[2]
        raise InputError(f"Cannot simulate with {argument}={given!r}: it {problem}") from None
    return {key: value}


def replay(data: Dataset | Location, seed: int, *, kernel: File | None = None) -> Trajectory:
    """Play the episode with this seed again, as the build's behaviour policy did, and return its trajectory.

    `data` is a build or an open dataset. `kernel` is the kernel's file, for a build that used it and no longer finds
    it.
    """
    data = open_for_statistics(data)
    build = build_of(data, "a replay")
    if seed not in (seeds := build.recipe.seeds):
        raise InputError(f"{data.path} has the seeds {seeds[0]} to {seeds[-1]}, not {seed}.")
    run = replay_episode(Settings.of_build(build, kernel), int(seed), keep_trajectory=True)
    stored = data[split_of(seed)].records("episodes")
    last_step, trip_code = stored[stored["seed"] == seed][["last_step", "trip_code"]].item()
    if (last_step, v.TRIP_REASONS[trip_code]) != (run.step, run.trip or "none"):
        raise TegvaError(f"The episode with seed {seed} does not end as it was stored. Run `tegva check` on the build.")
    return _trajectory(run, run.hidden.incident.events)


def _trajectory(run: Simulation, faults: Sequence[str]) -> Trajectory:
    rows, incident = run.hidden.trajectory(), run.hidden.incident
    events = [Event(0, "background", what) for what in incident.background]
    attacks = [what for index, what in enumerate(faults) if index == incident.attack_event]
    events += [Event(incident.onset_step, "attack" if what in attacks else "fault", what) for what in faults]
    events += [Event(step, "attack", "the attacker comes back") for step in incident.return_steps]
    if incident.secured_step is not None:
        events.append(Event(incident.secured_step, "repair", "the attacker is gone"))
    elif incident.repaired_step is not None and not attacks:
        events.append(Event(incident.repaired_step, "repair", "the fault is gone"))
    for step, action, accepted in run.submissions:
        events.append(Event(step, "action", v.ACTION_NAMES[action] + ("" if accepted else ", rejected")))
    events = sorted((event for event in events if event.step <= run.step), key=lambda event: event.step)
    if run.trip:
        events.append(Event(run.step, "trip", run.trip))
    trip = Trip(run.time, run.trip) if run.trip else None
    field, delivered, valves, commands = (rows[name].copy() for name in ("field", "delivered", "valves", "commands"))
    return Trajectory(field, delivered, valves, commands, tuple(events), trip, _spells(incident, faults, run.step + 1))


def _spells(incident: Incident, faults: Sequence[str], never: int) -> tuple[Spell, ...]:
    """Return when each fault is active: a disturbance for good, a fault until its repair, an attack until it ends."""
    ending = incident.repaired_step if incident.attack == "none" else incident.secured_step
    spells = [Spell(what, 0, never) for what in incident.background]
    for index, what in enumerate(faults):
        ends = index == incident.attack_event or (incident.target and incident.attack == "none" and what == faults[-1])
        spells.append(Spell(what, incident.onset_step, ending + 1 if ends and ending is not None else never))
    return tuple(spells)
