"""Plotting a reviewed episode: the readings at stake, and under them each policy's alerts and tools."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tegva.playing.review.episode import Side, move_words
from tegva.playing.review.tables import Review, clock, cost_words, heading
from tegva.report import plant_plots as plots
from tegva.report.tool_bars import BAR_HEIGHT, Course, bar_rows, draw_tool_bars, finish_strip, label_row
from tegva.simulation import TRIP_READINGS
from tegva.simulation.incidents import Incident, incident_of
from tegva.simulation.timeline import signals, tool_runs
from tegva.support.text import printable
from tegva.vocabulary import MEASUREMENTS, TARGET_GROUP, TARGETS
from tegva.vocabulary.clock import WARM_UP_STEPS, seconds

MOST_TOOL_ROWS, MARGIN_SECONDS, LONGEST_TITLE = 10, 300, 140
READING_INCHES, ROW_INCHES = 1.9, 0.3
ONSET_LINE: dict[str, Any] = {"color": "0.3", "linewidth": 1, "linestyle": ":"}
PARTING_LINE: dict[str, Any] = {"color": "#007A5A", "linewidth": 0.9, "linestyle": "-."}


def review_figure(told: Review, sides: Sequence[Side]) -> Figure:
    """Return the figure of a reviewed episode."""
    paths = [side.position.episode.state.trajectory[: side.position.episode.step + 1] for side in sides]
    codes = list(dict.fromkeys(filter(None, (side.position.episode.trip_code for side in sides))))
    codes = codes or [plots.nearest_limit([path["field"] for path in paths])]
    misread = _most_misread(incident_of(sides[0].position.episode), paths)
    channels = list(dict.fromkeys([*(TRIP_READINGS[code].channel for code in codes), *misread]))
    courses = [Course(tool_runs(side.position.episode), side.position.episode.now) for side in sides]
    rows = [bar_rows([course], MOST_TOOL_ROWS) for course in courses]
    heights = [READING_INCHES] * len(channels) + [ROW_INCHES * (len(set(each.values())) + 2) for each in rows]
    figure = Figure(figsize=(11, sum(heights) + 2.6), layout="constrained")
    figure.suptitle(textwrap.fill(heading(told), 120), fontsize=11)
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    span = _span(told)

    for axes, channel in zip(panels, channels, strict=False):
        for path, colour in zip(paths, plots.COLOURS, strict=False):
            _draw_reading(axes, path, channel, span, colour)
        for code in codes:
            if TRIP_READINGS[code].channel == channel:
                plots.draw_limit(axes, code)
        axes.set_ylabel(textwrap.fill(plots.channel_words(channel), 24), fontsize=9)
        plots.tidy(axes)
    for number, (axes, side) in enumerate(zip(panels[len(channels) :], sides, strict=True)):
        colour, episode = plots.COLOURS[number], side.position.episode
        _draw_events(
            axes,
            told["timelines"][number],
            side,
            draw_tool_bars(axes, courses[number : number + 1], rows[number], float, colour),
        )
        axes.set_title(_title(told, number), loc="left", fontsize=9.5, color=colour, parse_math=False)
        if episode.trip_code:
            channel = TRIP_READINGS[episode.trip_code].channel
            plots.mark_trip(panels[channels.index(channel)], episode.now, paths[number]["field"][-1, channel])
    _draw_moments(figure, panels, told)
    panels[-1].set(xlim=span, xlabel="seconds since the plant started")
    return figure


def _misreading(path: np.ndarray) -> np.ndarray:
    """Return each delivered value minus the one that a sound path delivers, which is the field's of the step before."""
    return path["delivered"] - np.concatenate([path["field"][:1], path["field"][:-1]])


def _most_misread(incident: Incident, paths: Sequence[np.ndarray]) -> list[int]:
    """Return the channel of the incident's group whose delivered value strays furthest, if any strays at all.

    The distance counts in the channel's standard deviations during the warm-up.
    """
    if (target := incident.target or incident.attacked_link) is None:
        return []
    group_of = dict(zip(TARGETS, TARGET_GROUP, strict=True))
    in_group = np.array([group_of[name] == group_of[target] for name in MEASUREMENTS])
    gaps = np.max([np.abs(_misreading(path)).mean(axis=0) for path in paths], axis=0) * in_group
    usual = paths[0]["field"][:WARM_UP_STEPS].std(axis=0)
    return [int(np.argmax(gaps / np.where(usual > 0, usual, np.inf)))] if gaps.any() else []


def _span(told: Review) -> tuple[float, float]:
    """Return the times to show: from just before the onset or the first move, to just after the last event."""
    timelines = told["timelines"]
    times = [
        event["time"] for each in timelines for event in each["events"] if event["kind"] in ("hidden", "result", "trip")
    ]
    times += [run["submitted"] for each in timelines for run in each["tools"]]
    end = max(each["end"] for each in timelines)
    first, last = min(times, default=seconds(WARM_UP_STEPS)), max(times, default=end)
    goes_on = any(event["kind"] == "end" and event["what"] for each in timelines for event in each["events"])
    last = end if goes_on or last == first else min(end, last + (last - first) / 4 + MARGIN_SECONDS)
    return first - MARGIN_SECONDS - (last - first) / 25, last + (last - first) / 100


def _draw_reading(axes: Axes, path: np.ndarray, channel: int, span: tuple[float, float], colour: str) -> None:
    times = seconds(np.arange(len(path)))
    shown = (span[0] <= times) & (times <= span[1])
    field, delivered = path["field"][shown, channel], path["delivered"][shown, channel]
    axes.plot(times[shown], field, color=colour, linewidth=1.1, alpha=0.85)
    axes.plot(
        times[shown],
        np.where(_misreading(path)[shown, channel], delivered, np.nan),
        color=colour,
        linewidth=1.1,
        linestyle="--",
    )


def _draw_events(axes: Axes, timeline: Review, side: Side, row: int) -> None:
    """Draw two rows under a policy's tools: its alerts and reports, and what was hidden or ended the episode."""
    heard, middle = signals(side.position.episode), 1 - BAR_HEIGHT / 2
    for is_new, colour in ((False, "0.78"), (True, "0.1")):
        times = [each.time for each in heard if each.is_new == is_new]
        axes.vlines(times, row + 1 - BAR_HEIGHT, row + 1, color=colour, linewidth=0.9)
    label_row(axes, row, "alerts and reports (black: new)")
    later = [event for event in timeline["events"] if event["kind"] == "hidden"][1:]
    axes.plot([event["time"] for event in later], [row + 1 + middle] * len(later), "o", color="0.3", markersize=4)
    words = [f"{event['what']} at {clock(event['time'])} (hidden)" for event in later[-1:]]
    if timeline["trip"]:
        plots.mark_trip(axes, timeline["end"], row + 1 + middle)
        words.append(f"trip: {timeline['trip']} at {clock(timeline['end'])}")
    else:
        words.append("; ".join(filter(None, ("no trip", timeline["events"][-1]["what"]))))
    label_row(axes, row + 1, "; ".join(words), plots.LIMIT_COLOUR if timeline["trip"] else "0.15")
    finish_strip(axes, row + 2)


def _title(told: Review, number: int) -> str:
    lines = [cost_words(told["timelines"][number])]
    if told["parting"]:
        move = told["parting"]["moves"][number]
        lines.append(f"Where they part: {move_words(move['actions'])}")
        if move["note"]:
            lines.append(f"Its note: {' '.join(move['note'].split())}")
    texts = map(printable, lines)
    return "\n".join(text if len(text) <= LONGEST_TITLE else f"{text[: LONGEST_TITLE - 3]}..." for text in texts)


def _draw_moments(figure: Figure, panels: Sequence[Axes], told: Review) -> None:
    """Draw the onset and the parting through all the panels, and give the figure its legend."""
    panels[0].plot([], [], color="0.3", label="reading in the field")
    panels[0].plot([], [], color="0.3", linestyle="--", label="delivered, where it differs")
    moments = [(told["incident"]["onset"], "onset (hidden)", ONSET_LINE)]
    moments.append((told["parting"] and told["parting"]["time"], "they part", PARTING_LINE))
    for time, label, style in moments:
        for axes in panels if time else ():
            axes.axvline(time, label=label if axes is panels[0] else None, **style)
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=9)
