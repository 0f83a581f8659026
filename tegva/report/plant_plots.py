"""What the plots of the plant share: drawing shutdown limits and trips, and saving to a file."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tegva import simulation
from tegva.errors import InputError
from tegva.store.storage import open_storage
from tegva.vocabulary import MEASUREMENT_UNITS, MEASUREMENTS, TRIP_REASONS, VALVES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
PLOTTED = (*MEASUREMENTS, *VALVES)  # what a trajectory's plot can show
COLOURS = ("#0072B2", "#B86E00", "#007A5A", "#A8487F")
LIMIT_COLOUR = "#B00020"


def nearest_limit(fields: list[np.ndarray]) -> int:
    """Return the trip code of the limit toward which a path went furthest, as a share of its distance at the start.

    Each of `fields` is a path of readings, [steps, channels].
    """

    def share_of_distance(code: int) -> float:
        channel, reading = simulation.TRIP_READINGS[code]
        return max(((path[:, channel] - path[0, channel]) / (reading - path[0, channel])).max() for path in fields)

    return max(simulation.TRIP_READINGS, key=share_of_distance)


def channel_words(channel: int) -> str:
    """Return the name and unit of a measurement or a valve in PLOTTED, as an axis label."""
    name = PLOTTED[channel]
    return f"{name.replace('_', ' ')} ({MEASUREMENT_UNITS.get(name, '%')})"


def draw_limit(axes: Axes, code: int) -> None:
    """Draw and label the shutdown limit that has this trip code."""
    reading, beyond = simulation.TRIP_READINGS[code].reading, 1 if TRIP_REASONS[code].startswith("high") else -1
    axes.axhline(reading, color=LIMIT_COLOUR, linestyle="--", linewidth=0.9)
    place: dict[str, Any] = {
        "xycoords": ("axes fraction", "data"),
        "textcoords": "offset points",
        "xytext": (4, 7 * beyond),
    }
    axes.annotate("shutdown limit", (0, reading), ha="left", va="center", color=LIMIT_COLOUR, fontsize=8, **place)
    axes.margins(y=0.12)


def mark_trip(axes: Axes, time: float, reading: float) -> None:
    axes.plot(time, reading, "x", color=LIMIT_COLOUR, markersize=8, markeredgewidth=2, zorder=5, clip_on=False)


def name_trip(axes: Axes, reason: str, when: str, place: tuple[float, float]) -> None:
    """Write a trip's reason and time beside its mark at `place`, on the side with more room and inside the limit."""
    is_late, is_high = place[0] > sum(axes.get_xlim()) / 2, reason.startswith("high")
    axes.annotate(
        f"trip: {reason}\nat {when}",
        place,
        xytext=(-12 if is_late else 12, -6 if is_high else 6),
        textcoords="offset points",
        ha="right" if is_late else "left",
        va="top" if is_high else "bottom",
        color=LIMIT_COLOUR,
        fontsize=9,
        bbox={"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1},
    )


def tidy(axes: Axes) -> None:
    """Give a panel the light grid and open frame that all these plots have."""
    axes.grid(color="0.93")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def checked_file(path: str | os.PathLike[str], suffixes: tuple[str, ...]) -> Path:
    """Return `path` as a `Path`. Refuse a wrong suffix or an unusable place, before anything is simulated."""
    file = Path(path).expanduser()
    if file.suffix.lower() not in suffixes or file.is_dir():
        raise InputError(f"Cannot write {path}. Name a file that ends in {' or '.join(suffixes)}.")
    if blocker := next((folder for folder in file.parents if folder.is_file()), None):
        raise InputError(f"Cannot write {path}, since {blocker} is a file. Choose another place.")
    return file


def write_whole(file: Path, data: bytes) -> None:
    """Write a file so that it appears whole or not at all."""
    open_storage(file.absolute().parent).write(file.name, data)


def save_figure(figure: Figure, file: Path) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=file.suffix.lower()[1:], dpi=120)
    write_whole(file, picture.getvalue())
