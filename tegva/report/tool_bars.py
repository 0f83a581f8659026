"""Drawing the defender's tools as bars, each from its start to its end."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from tegva.report import plant_plots as plots
from tegva.simulation.timeline import ToolRun

BAR_HEIGHT = 0.45  # The rest of a row holds its label.


class Course(NamedTuple):
    """The tools of one episode or rollout, and the time at which that ended."""

    runs: Sequence[ToolRun]
    end: float


def bar_rows(courses: Sequence[Course], most: int) -> dict[str, str]:
    """Return the label of each action's row, in order of first use. Beyond `most` rows, the briefest share the last."""
    runs = sorted(((run, end) for runs, end in courses for run in runs), key=lambda each: each[0].submitted)
    lengths: Counter[str] = Counter()
    for run, end in runs:
        lengths[run.action] += round((run.ended or end) - run.submitted)
    own = set(lengths) if len(lengths) <= most else {action for action, _ in lengths.most_common(most - 1)}
    others = {action: f"{len(lengths) - len(own)} other actions" for action in lengths if action not in own}
    return {action: action for action in lengths if action in own} | others


def draw_tool_bars(
    axes: Axes, courses: Sequence[Course], rows: dict[str, str], place: Callable[[float], float], colour: str
) -> int:
    """Draw the `bar_rows` downwards from y = 0, and return their number. Several courses divide a row's height.

    `place` turns a time into an x. A rejected action is a small grey ring, and overlapping runs are darker.
    """
    labels, height = list(dict.fromkeys(rows.values())), BAR_HEIGHT / len(courses)
    for number, (runs, end) in enumerate(courses):
        spans: dict[int, list[tuple[float, float]]] = {}
        for run in runs:
            row = labels.index(rows[run.action])
            if run.started is not None:
                left, right = place(run.started), place(min(run.ended or end, end))
                spans.setdefault(row, []).append((left, right - left))
            elif run.rejected:
                axes.plot(
                    place(run.submitted), row + 1 - BAR_HEIGHT / 2, "o", color="0.4", fillstyle="none", markersize=3
                )
        for row, own in spans.items():
            top = row + 1 - BAR_HEIGHT + number * height
            axes.broken_barh(own, (top, height), facecolor=colour, alpha=0.65)
            axes.vlines([left for left, _ in own], top, top + height, color=colour)  # A brief run has no width.
    for row, label in enumerate(labels):
        label_row(axes, row, label)
    return len(labels)


def label_row(axes: Axes, row: int, label: str, colour: str = "0.15") -> None:
    """Write a row's label at the left, above its bars."""
    place: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points", "xytext": (3, 1)}
    backing = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 0}
    axes.annotate(label, (0, row + 1 - BAR_HEIGHT), va="bottom", fontsize=7.5, color=colour, bbox=backing, **place)


def finish_strip(axes: Axes, rows: int) -> None:
    """Make room for this many rows, and take away the y axis."""
    axes.set_ylim(rows + 0.15, -0.1)
    axes.set_yticks([])
    plots.tidy(axes)
