"""`tegva simulate`."""

import json
import sys
from typing import Annotated, Any

from cyclopts import Parameter

from tegva.cli.options import Flag, Json, Repeated
from tegva.errors import InputError


def simulate(
    dest: str | None = None,
    /,
    *,
    fault: Repeated = (),
    mode: str | None = None,
    controller: str | None = None,
    background: Repeated = (),
    onset: float | None = None,
    duration: float | None = None,
    end: float | None = None,
    noise: float | None = None,
    numerics: str | None = None,
    substeps: int | None = None,
    seed: int | None = None,
    build: str | None = None,
    kernel: str | None = None,
    every: int = 1,
    plot: str | None = None,
    channel: Repeated = (),
    show_list: Annotated[Flag, Parameter(name="--list")] = False,
    as_json: Json = False,
) -> None:
    """Run the plant alone with chosen faults, or replay an episode of a build, and write its trajectories.

    Parameters
    ----------
    dest
        A .parquet or .csv file. Without it, the run is only reported.
    fault
        A disturbance such as IDV6, a link such as sensor:reactor, a module such as source:reactor, or a sensor such
        as reactor_level:frozen, :bias=0.05 or :drift=0.02. Or an attack: sensor:reactor:replay,
        reactor_level:forced=60, purge_valve:forced=0, or a fault followed by :attack. May be repeated.
    mode
        The operating point: base (the default), or Ricker's mode1 to mode6.
    controller
        published or ricker. By default the base case has the first, and the other modes the second.
    background
        A disturbance that is there from the start. May be repeated.
    onset
        Seconds from the end of the one-hour warm-up to the faults. 600 by default.
    duration
        Seconds from the onset to the end. 21600 by default, and at most 720000.
    end
        Seconds from the end of the warm-up to the end of an attack. By default it goes on.
    noise
        A factor on the usual measurement noise, from 0 to 3.
    numerics
        The integrator and noise: stable (the default), or published for those of the paper.
    substeps
        The fewest integrator sub-steps in a step of 1.8 s. Raise it to audit the integrator.
    seed
        The seed of the noise. With --build, the seed of the episode to replay.
    build
        Replay an episode of this build.
    kernel
        Run the process on the authors' kernel, in this file.
    every
        Write only every Nth step of 1.8 s, with each event in the next row. 100 gives the customary sample every
        three minutes.
    plot
        Also draw the readings to this .png, .svg or .pdf file.
    channel
        A measurement or a valve to draw, by name or as XMEAS7 or XMV3. May be repeated.
    show_list
        List the modes, faults, attacks, measurements and valves, and stop.
    """
    import tegva
    from tegva.report import trajectories
    from tegva.report.plant_plots import PICTURE_SUFFIXES, checked_file
    from tegva.report.trajectory_table import TABLE_SUFFIXES
    from tegva.simulation.fault_names import catalogue
    from tegva.vocabulary.clock import seconds

    if show_list:
        print(catalogue())
        return
    for path, suffixes in ((dest, TABLE_SUFFIXES), (plot, PICTURE_SUFFIXES)):
        if path is not None:
            checked_file(path, suffixes)
    if trajectories.channel_indices(channel) and plot is None:
        raise InputError("--channel chooses what to draw; the file has every channel. Add --plot FILE.")

    options = {
        "mode": mode,
        "controller": controller,
        "onset": onset,
        "duration": duration,
        "end": end,
        "noise": noise,
        "numerics": numerics,
        "substeps": substeps,
    }
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    notices = []
    if build is None:
        run = trajectories.simulate(fault, background=background, seed=seed or 0, kernel=kernel, **given)
    elif seed is None or fault or background or given:
        raise InputError("A replay takes --build OUT --seed S. Its faults, mode, times and numerics are the build's.")
    else:
        data = tegva.open(build)
        run, notices = trajectories.replay(data, seed, kernel=kernel), data.notices
    for notice in notices:
        print(notice, file=sys.stderr)
    if dest is not None:
        run.write(dest, every)
    if plot is not None:
        run.plot(plot, channel)

    events = [{"time": seconds(event.step), "kind": event.kind, "what": event.what} for event in run.events]
    if as_json:
        trip = run.trip and run.trip._asdict()
        print(json.dumps({"end": run.time[-1], "trip": trip, "events": events, "notices": notices}))
        return
    if not run.trip:
        events.append({"time": run.time[-1], "kind": "end", "what": "no trip"})
    for event in events:
        print(f"{event['time']:9.1f} s {event['time'] / 3600:6.2f} h  {event['kind']}: {event['what']}")
    for path in filter(None, (dest, plot)):
        print(f"Wrote {path}")
