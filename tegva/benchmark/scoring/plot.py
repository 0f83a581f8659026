"""Draws the results of `evaluate`: each rule's regret, and its paired difference from one rule."""

import io
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from tegva.benchmark.scoring.tables import Results, heading, rules_in_order
from tegva.errors import InputError
from tegva.report.colours import LABEL_COLOURS
from tegva.store.archives import write_file

STYLES = {"belief": ("o", -0.14), "hindsight": ("s", 0.14)}  # marker, offset


def check_plot_file(path: str | os.PathLike[str]) -> None:
    """Refuse a path that cannot be drawn to, and make its folder. Call it before any slow work."""
    path = Path(path).expanduser()
    if path.suffix.lower()[1:] not in FigureCanvasBase.get_supported_filetypes() or path.is_dir():
        raise InputError(f"Cannot draw to {path}. Name a file that ends in .png, .svg or .pdf.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder of {path}: {error.strerror}. Choose another place.") from error


def plot_results(results: Results, path: str | os.PathLike[str]) -> None:
    """Draw the regrets that `evaluate` returned, with their intervals, to a .png, .svg or .pdf file.

    A second panel shows the paired differences from the last of your models, or else from `gbm_belief_trained`.
    """
    check_plot_file(path)
    rules, compared = rules_in_order(results), list(results["difference"])[-1:]
    figure = Figure(figsize=(6.5 + 4 * len(compared), 1.6 + 0.36 * len(rules)), layout="constrained")
    panels = figure.subplots(1, 1 + len(compared), sharey=True, squeeze=False)[0]
    _draw_intervals(panels[0], [results["regret"][name] for name in rules], "Regret (cost points)")
    for name in compared:
        differences = [results["difference"][name].get(other) for other in rules]
        _draw_intervals(panels[1], differences, f"{name} minus each rule, paired")
    panels[0].set_yticks(range(len(rules)), list(rules.values()), parse_math=False)
    panels[0].invert_yaxis()
    panels[0].legend(title="scored with", loc="lower right")
    figure.suptitle(f"{heading(results).capitalize()}. Bars are 95 % intervals; * marks a reference.", fontsize=10)
    save_plot(figure, path)


def save_plot(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure in the format that the path's ending names."""
    check_plot_file(path)
    picture = io.BytesIO()
    figure.savefig(picture, format=Path(path).suffix.lower()[1:], dpi=130)
    write_file(path, picture.getvalue())


def _draw_intervals(axes: Axes, rows: Sequence[Results | None], label: str) -> None:
    """Draw a mean and interval for each row and label set. A row holds estimates by label set and subset."""
    for labels, (marker, offset) in STYLES.items():
        colour = LABEL_COLOURS[labels]
        estimates = {place + offset: row[labels]["all"] for place, row in enumerate(rows) if row}
        known = {place: estimate for place, estimate in estimates.items() if estimate["mean"] is not None}
        mean, low, high = (np.array([each[key] for each in known.values()], float) for key in ("mean", "low", "high"))
        axes.hlines(list(known), low, high, color=colour)
        axes.plot(mean, list(known), marker, color=colour, markersize=4, label=f"{labels} labels")
    axes.axvline(0, color="0.4", linewidth=0.8)
    axes.grid(axis="x", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(label, parse_math=False)
