"""The datasheet's plots, as SVG that is the same each time it is drawn."""

import io
from collections.abc import Callable
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import PercentFormatter

from tegva.recipe.sections import Costs
from tegva.report.colours import LABEL_COLOURS
from tegva.statistics.bootstrap import Estimate, summarise
from tegva.statistics.figures.ambiguity import link_forecasts
from tegva.statistics.headlines import mean_terms, resample
from tegva.statistics.pool import Pool
from tegva.vocabulary import ACTIONS, TOOLS, TRIP_REASONS

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#F0E442", "#555555")
STYLE = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "tegva",
}
BAR_WIDTH = 0.38


def _gathering(figure: Figure, pool: Pool) -> None:
    axes, ambiguous = figure.subplots(), pool.ambiguous
    parts = {
        "All": pool,
        "Ambiguous": ambiguous,
        "Ambiguous, with backup": ambiguous.with_backup,
        "Ambiguous, no backup": ambiguous.without_backup,
    }
    parts = {name: part for name, part in parts.items() if len(part)}
    if not parts:
        return _nothing(axes, "No decisions")
    columns = [(part, getattr(part, labels).gather) for labels in ("hindsight", "belief") for part in parts.values()]
    both = _shares(columns, pool)
    for side, labels, shares in ((-0.5, "hindsight", both[: len(parts)]), (0.5, "belief", both[len(parts) :])):
        places = np.arange(len(parts)) + side * BAR_WIDTH
        style: dict[str, Any] = {"color": LABEL_COLOURS[labels], "label": f"{labels} labels"}
        bars = axes.bar(places, [s.mean for s in shares], BAR_WIDTH, yerr=_errors(shares), **style)
        axes.bar_label(bars, fmt=lambda share: f"{100 * share:.1f}", padding=2)
    axes.set_xticks(range(len(parts)), [f"{name}\n{len(part):,} decisions" for name, part in parts.items()])
    axes.set(ylabel="Gathering is best", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=" %"))
    figure.legend(loc="outside upper center", ncols=2)


def _calibration(figure: Figure, pool: Pool) -> None:
    axes, ambiguous = figure.subplots(), pool.ambiguous
    if not len(ambiguous):
        return _nothing(axes, "No ambiguous decisions")
    p_link, is_link, bins = link_forecasts(ambiguous)
    members = [bins == number for number in np.unique(bins)]
    forecasts = [p_link[chosen].mean() for chosen in members]
    shares = _shares([(ambiguous, np.where(chosen, is_link, np.nan)) for chosen in members], pool)
    axes.plot([0, 1], [0, 1], "--", color="#999999", linewidth=1)
    axes.errorbar(forecasts, [share.mean for share in shares], _errors(shares), fmt="o")
    for forecast, share, chosen in zip(forecasts, shares, members, strict=True):
        axes.annotate(f"{chosen.sum():,}", (forecast, share.mean), (5, -9), textcoords="offset points")
    axes.set(
        xlabel="Posterior of a link fault", ylabel="Share that are link faults", xlim=(-0.05, 1.1), ylim=(-0.1, 1.05)
    )


def _trips(figure: Figure, pool: Pool) -> None:
    axes, codes, hours = figure.subplots(), pool.candidates["trip_code"], pool.candidates["trip_time"] / 3600
    reasons = np.unique(codes[codes > 0])
    if not len(reasons):
        return _nothing(axes, "No rollout trips")
    edges = np.linspace(0, np.ceil(2 * np.nanmax(hours)) / 2, 19)
    below = np.zeros(len(edges) - 1)
    for reason in reasons:
        above = below + np.histogram(hours[codes == reason], edges)[0]
        axes.stairs(above, edges, baseline=below, fill=True, color=COLOURS[reason - 1], label=TRIP_REASONS[reason])
        below = above
    axes.set(xlabel="Hours from the decision to the trip", ylabel="Rollouts", xlim=(0, edges[-1]), ylim=(0, None))
    figure.legend(loc="outside right upper", reverse=True)


def _costs(figure: Figure, pool: Pool) -> None:
    if not len(pool):
        return _nothing(figure.subplots(), "No decisions")
    histogram, by_tool = figure.subplots(1, 2)
    histogram.stairs(*np.histogram(pool.candidates["cost"], 50), fill=True, color=COLOURS[-1])
    histogram.set(xlabel="Cost (points)", ylabel="Candidates", yscale="log")
    tools, tool = np.unique(
        np.array([action.tool for action in ACTIONS])[pool.candidates["action"]], return_inverse=True
    )
    left = np.zeros(len(tools))
    terms = [term for term in Costs.model_fields if term != "open_fault" or pool.candidates["open_fault_cost"].any()]
    for term in terms:
        means = np.bincount(tool, pool.candidates[f"{term}_cost"]) / np.bincount(tool)
        by_tool.barh([TOOLS[code] for code in tools], means, left=left, label=term.replace("_", " "))
        left += means
    by_tool.set(xlabel="Mean cost (points)")
    by_tool.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=len(terms), columnspacing=1, handlelength=1)


def _shares(columns: list[tuple[Pool, np.ndarray]], whole: Pool) -> list[Estimate]:
    """Return the share of each part's values that are 1, with an interval that resamples all episodes of the whole.

    The table of headline figures resamples the same episodes, so both give the same interval.
    """
    terms = {place: mean_terms(part.decisions["seed"], values) for place, (part, values) in enumerate(columns)}
    return [summarise(*each) for each in resample(terms, np.sort(whole.episodes["seed"]), shares=terms).values()]


def _errors(estimates: list[Estimate]) -> np.ndarray:
    return np.maximum([[each.mean - each.low for each in estimates], [each.high - each.mean for each in estimates]], 0)


def _nothing(axes: Axes, reason: str) -> None:
    axes.set_axis_off()
    axes.text(0.5, 0.5, f"{reason} in the train and val splits", horizontalalignment="center")


# By file name: how to draw it, and its size in inches.
PLOTS: dict[str, tuple[Callable[[Figure, Pool], None], tuple[float, float]]] = {
    "gathering.svg": (_gathering, (7.5, 3.2)),
    "calibration.svg": (_calibration, (4.6, 3.8)),
    "trips.svg": (_trips, (7.5, 3.0)),
    "costs.svg": (_costs, (7.5, 3.4)),
}


def draw_all(pool: Pool) -> dict[str, str]:
    """Return the SVG text of every plot, by its file name."""
    pictures = {}
    with matplotlib.style.context(STYLE, after_reset=True):  # whatever the user's own style is
        for name, (draw, size) in PLOTS.items():
            figure, text = Figure(size, layout="constrained"), io.StringIO()
            draw(figure, pool)
            # `savefig` would draw the figure twice, the first time for its layout.
            FigureCanvasSVG(figure).print_svg(text, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
            pictures[name] = text.getvalue()
    return pictures
