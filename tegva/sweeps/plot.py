"""Plot a sweep: a panel for each figure, against the first varied key."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from tegva.report.colours import LABEL_COLOURS
from tegva.statistics.bootstrap import Estimate
from tegva.sweeps.figures import figure_info
from tegva.sweeps.grid import value_text

# The colour shows belief or hindsight, so the lines of a panel are told apart by marker and dashes.
STYLES: list[tuple[str, Any]] = list(zip("os^Dv*PX", ["-", "--", ":", "-."] * 2, strict=True))
NEUTRAL = "0.25"


class Picture(Figure):
    """A matplotlib figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format="png", dpi=110)
        return content.getvalue()


def draw(
    values: Sequence[Mapping[str, Any]], cells: Sequence[Mapping[str, Estimate]], titles: Mapping[str, str], subset: str
) -> Picture:
    """Return the plot of a whole grid, whose last key varies fastest.

    values, cells: each cell's varied values, and its estimates by figure.
    titles: the figures to draw, each with the title of its panel.
    subset: a sentence on which episodes were measured, or "".
    """
    figures = list(titles)
    levels = {key: list(dict.fromkeys(value_text(each[key]) for each in values)) for key in values[0]}
    keys = list(levels)
    # The first `across` keys go on the x axis: as few as leave a style for each combination of the others.
    across = next(n for n in range(1, len(keys) + 1) if np.prod([len(levels[k]) for k in keys[n:]]) <= len(STYLES))
    ticks = [", ".join(each) for each in product(*(levels[key] for key in keys[:across]))]
    series = [", ".join(each) for each in product(*(levels[key] for key in keys[across:]))]
    places = _x_positions([each[keys[0]] for each in values[:: len(series)]] if across == 1 else ticks)
    dodge = 0.012 * (np.ptp(places) or 1) * (np.arange(len(series)) - (len(series) - 1) / 2)

    columns = min(len(figures), 2 if len(figures) == 4 else 3)
    rows = -(-len(figures) // columns)
    picture = Picture(figsize=(max(4.0, 0.3 * len(ticks)) * columns, 3.1 * rows + 0.7), layout="constrained")
    for number, figure in enumerate(figures, start=1):
        axes = picture.add_subplot(rows, columns, number)
        _, is_share, labels = figure_info(figure)
        colour = LABEL_COLOURS.get(labels or "", NEUTRAL)
        for line, (marker, dashes) in enumerate(STYLES[: len(series)]):
            mean, low, high, _ = np.array([cell[figure] for cell in cells[line :: len(series)]]).T
            order, x = np.argsort(places), places + dodge[line]
            axes.vlines(x, low, high, color=colour, linewidth=1, alpha=0.6)
            axes.plot(x[order], mean[order], marker=marker, linestyle=dashes, color=colour, markersize=5)
        slanted: dict[str, Any] = {"rotation": 35, "ha": "right"} if sum(map(len, ticks)) > 36 else {}
        axes.set_xticks(places, [_shortened(tick) for tick in ticks], parse_math=False, **slanted)
        axes.set_xlabel(", ".join(keys[:across]), parse_math=False, wrap=True)
        axes.set_title(textwrap.fill(titles[figure], 44), fontsize=10, parse_math=False)
        if is_share:
            axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=" %"))
        axes.grid(axis="y", color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    if len(series) > 1:
        handles = [Line2D([], [], marker=marker, linestyle=dashes, color=NEUTRAL) for marker, dashes in STYLES]
        names, title = list(map(_shortened, series)), ", ".join(keys[across:])
        legend = picture.legend(handles[: len(series)], names, title=title, loc="outside lower center", ncols=4)
        for text in (*legend.get_texts(), legend.get_title()):
            text.set_parse_math(False)
    picture.suptitle(f"{subset}Bars are 95 % intervals over episodes.", fontsize=9, wrap=True)
    return picture


def _x_positions(values: Sequence[Any]) -> np.ndarray:
    """Return the x of each value. Numbers lie on their own scale, unless two would be too close to read."""
    if len(values) > 1 and all(type(value) in (int, float) for value in values):
        numbers = np.array(values, float)
        if np.diff(np.sort(numbers)).min() >= 0.1 * np.ptp(numbers):
            return numbers
        return np.argsort(np.argsort(numbers)).astype(float)
    return np.arange(len(values), dtype=float)


def _shortened(text: str) -> str:
    return text if len(text) <= 40 else f"{text[:18]}…{text[-21:]}"
