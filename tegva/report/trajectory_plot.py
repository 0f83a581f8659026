"""Plotting a trajectory, with a panel for each measurement or valve."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tegva.report import plant_plots as plots
from tegva.report.trajectory_table import TrajectoryTable
from tegva.simulation import TRIP_READINGS
from tegva.vocabulary import MEASUREMENTS, TRIP_REASONS
from tegva.vocabulary.clock import WARM_UP_STEPS, seconds

MOST_WRONG_CHANNELS, MOVED_MEASUREMENTS, MOVED_VALVES, MOST_LEGEND_EVENTS = 2, 4, 2, 12
LEAST_SCALE = 0.01  # a move is measured against at least this share of a reading, or of a valve's range
EVENT_STYLES = {
    "fault": ("0.1", ":"),
    "attack": ("0.1", "-."),
    "action": (plots.COLOURS[3], "-"),
    "repair": (plots.COLOURS[2], "--"),
}


def trajectory_figure(trajectory: TrajectoryTable, channels: list[int]) -> Figure:
    code = TRIP_REASONS.index(trajectory.trip.reason) if trajectory.trip else 0
    channels = channels or _default_channels(trajectory, code)
    events = [event for event in trajectory.events if event.kind in EVENT_STYLES]
    figure = Figure(figsize=(11, 1.8 + 1.8 * len(channels)), layout="constrained")
    panels, hours = figure.subplots(len(channels), sharex=True, squeeze=False)[:, 0], trajectory.time / 3600
    for axes, channel in zip(panels, channels, strict=True):
        (sent_label, sent), (true_label, true) = _lines(trajectory, channel)
        axes.plot(hours, sent, color=plots.COLOURS[1], linewidth=1.4, label=sent_label)
        axes.plot(hours, true, color=plots.COLOURS[0], linewidth=0.7, label=true_label)
        for event in events:
            axes.axvline(seconds(event.step) / 3600, **_style(event.kind))
        axes.set_title(plots.channel_words(channel), loc="left", fontsize=10)
        axes.ticklabel_format(useOffset=False)
        plots.tidy(axes)
        if code and TRIP_READINGS[code].channel == channel:
            plots.draw_limit(axes, code)
            plots.mark_trip(axes, hours[-1], trajectory.field[-1, channel])
            plots.name_trip(axes, TRIP_REASONS[code], f"{hours[-1]:.2f} h", (hours[-1], trajectory.field[-1, channel]))
    panels[-1].set_xlabel("hours from the start of the warm-up")
    named = [
        Line2D([], [], label=f"{seconds(event.step) / 3600:.2f} h: {event.what}", **_style(event.kind))
        for event in events[:MOST_LEGEND_EVENTS]
    ]
    lines = {line.get_label(): line for axes in panels for line in axes.get_legend_handles_labels()[0]}
    handles = [*lines.values(), *named]
    figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    figure.suptitle(f"Trip at {hours[-1]:.2f} h: {TRIP_REASONS[code]}" if code else f"No trip in {hours[-1]:.2f} h")
    return figure


def _style(kind: str) -> dict:
    colour, dashes = EVENT_STYLES[kind]
    return {"color": colour, "linestyle": dashes, "linewidth": 1}


def _lines(trajectory: TrajectoryTable, channel: int) -> list[tuple[str, np.ndarray]]:
    """Return a panel's two lines with their labels: what the controller has, and then what the plant has."""
    valve = channel - len(MEASUREMENTS)
    if valve < 0:
        return [("delivered", trajectory.delivered[:, channel]), ("field", trajectory.field[:, channel])]
    return [("command", trajectory.commands[:, valve]), ("position", trajectory.valves[:, valve])]


def _default_channels(trajectory: TrajectoryTable, trip_code: int) -> list[int]:
    """Return the channel that tripped, those delivered furthest from the field's, and those that moved most."""
    field, delivered = trajectory.field[:-1], trajectory.delivered[1:]  # delivery takes a step
    errors = np.abs(delivered - field).mean(axis=0) / np.maximum(field.std(axis=0), 1e-9)
    wrong = [channel for channel in _largest(errors, MOST_WRONG_CHANNELS) if errors[channel] > 0]
    readings = _largest(_moves(trajectory.field, np.abs(trajectory.field[0])), MOVED_MEASUREMENTS)
    valves = [len(MEASUREMENTS) + valve for valve in _largest(_moves(trajectory.valves, 100.0), MOVED_VALVES)]
    tripped = [int(TRIP_READINGS[trip_code].channel)] if trip_code else []
    return sorted({*tripped, *wrong, *readings, *valves})


def _moves(values: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    """Return how far each column was from its start on average, against its noise and a share of its size."""
    warm_up = values[: WARM_UP_STEPS + 1]
    # An analyser repeats its sample for many steps, so its noise shows in the largest jump and not in the usual one.
    noise = np.abs(np.diff(warm_up, axis=0)).max(axis=0)
    return np.abs(values - values[0]).mean(axis=0) / (noise + LEAST_SCALE * size)


def _largest(scores: np.ndarray, count: int) -> list[int]:
    return np.argsort(-scores, kind="stable")[:count].tolist()
