"""Plotting a trajectory, with a panel for each channel that shows its field and delivered readings."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tegva.report import plant_plots as plots
from tegva.report.trajectory_table import TrajectoryTable
from tegva.simulation import TRIP_READINGS
from tegva.vocabulary import TRIP_REASONS
from tegva.vocabulary.clock import seconds

MOST_WRONG_CHANNELS, MOST_LEGEND_EVENTS = 3, 12
EVENT_STYLES = {
    "fault": ("0.1", ":"),
    "attack": ("0.1", "-."),
    "action": (plots.COLOURS[3], "-"),
    "repair": (plots.COLOURS[2], "--"),
}


def trajectory_figure(trajectory: TrajectoryTable, channels: list[int]) -> Figure:
    code = TRIP_REASONS.index(trajectory.trip.reason) if trajectory.trip else 0
    channels = channels or _default_channels(trajectory)
    events = [event for event in trajectory.events if event.kind in EVENT_STYLES]
    figure = Figure(figsize=(11, 1.8 + 1.8 * len(channels)), layout="constrained")
    panels, hours = figure.subplots(len(channels), sharex=True, squeeze=False)[:, 0], trajectory.time / 3600
    for axes, channel in zip(panels, channels, strict=True):
        axes.plot(hours, trajectory.delivered[:, channel], color=plots.COLOURS[1], linewidth=1.4, label="delivered")
        axes.plot(hours, trajectory.field[:, channel], color=plots.COLOURS[0], linewidth=0.7, label="field")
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
    handles = [*panels[0].get_legend_handles_labels()[0], *named]
    figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    figure.suptitle(f"Trip at {hours[-1]:.2f} h: {TRIP_REASONS[code]}" if code else f"No trip in {hours[-1]:.2f} h")
    return figure


def _style(kind: str) -> dict:
    colour, dashes = EVENT_STYLES[kind]
    return {"color": colour, "linestyle": dashes, "linewidth": 1}


def _default_channels(trajectory: TrajectoryTable) -> list[int]:
    """Return the channels with a shutdown limit, and those whose delivered readings were furthest from the field's."""
    field, delivered = trajectory.field[:-1], trajectory.delivered[1:]  # delivery takes a step
    errors = np.abs(delivered - field).mean(axis=0) / np.maximum(field.std(axis=0), 1e-9)
    wrong = [channel for channel in np.argsort(-errors)[:MOST_WRONG_CHANNELS].tolist() if errors[channel] > 0]
    return sorted({*(int(limit.channel) for limit in TRIP_READINGS.values()), *wrong})
