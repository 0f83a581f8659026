"""Plot a model's regime belief along one episode, or the actions that it prefers."""

import io
import math
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from tegva.behaviour.logs.action_tree import path_name
from tegva.behaviour.logs.log import Log
from tegva.behaviour.models.base import Model
from tegva.behaviour.reports.predictions import regime_names
from tegva.errors import require

PLOT_FORMATS = ("png", "svg", "pdf")
PLOTTED_REGIMES = 9
PLOTTED_ACTIONS = 45
PLOTTED_ROWS, PLOTTED_CHOICES = 30, 20


def plot_bytes(model: Model, log: Log, suffix: str) -> bytes:
    """Draw the regime belief along a log of one episode, above its actions and the log loss of each.

    Return the content of an image file with this suffix.
    """
    kind = _format(suffix)
    forecast = model.forecast(log)
    require(forecast.after is not None, "This model has no regimes to plot. Fit hmpm or two_stage.")
    assert forecast.after is not None
    buffer = io.BytesIO()
    with matplotlib.rc_context({"text.parse_math": False}):  # names are the user's text
        figure = Figure(figsize=(10, 9), layout="constrained")
        beliefs, actions, surprise = figure.subplots(3, sharex=True, height_ratios=(2.5, 5, 1.2))
        _draw_beliefs(beliefs, forecast.after, regime_names(model, forecast.after.shape[1]))
        beliefs.set_title(_title(log), loc="left")
        _draw_actions(actions, log)
        with np.errstate(divide="ignore"):
            surprise.vlines(log.positions, 0, -np.log(log.likelihood(forecast.probabilities)), color="0.3")
        surprise.set(xlabel="Step", ylabel="Log loss, nats")
        figure.savefig(buffer, format=kind, dpi=120)
    return buffer.getvalue()


def preferences_bytes(shown: Mapping[str, Any], suffix: str) -> bytes:
    """Draw the result of `show_model`: a heat map of the likeliest actions, and each regime's chance of staying.

    Return the content of an image file with this suffix.
    """
    kind, rows = _format(suffix), shown["rows"][:PLOTTED_ROWS]
    columns = min(PLOTTED_CHOICES, len(rows[0]["preferences"]))
    title = "Next action, %"
    if len(rows) < len(shown["rows"]):
        title += f" (the first {len(rows)} of {len(shown['rows'])} rows)"
    buffer = io.BytesIO()
    with matplotlib.rc_context({"text.parse_math": False}):  # names are the user's text
        figure = Figure(figsize=(4.5 + 0.45 * columns, 2.8 + 0.3 * len(rows)), layout="constrained")
        if "stay" in rows[0]:
            heat_map, stays = figure.subplots(1, 2, sharey=True, width_ratios=(4, 1))
            _draw_preferences(heat_map, rows)
            _draw_stays(stays, rows)
        else:
            heat_map = figure.subplots()
            _draw_preferences(heat_map, rows)
        heat_map.set(title=title, ylabel=shown["subject"].capitalize())
        figure.savefig(buffer, format=kind, dpi=120)
    return buffer.getvalue()


def _draw_preferences(axes: Axes, rows: list[dict[str, Any]]) -> None:
    names = list(rows[0]["preferences"])
    percents = 100 * np.array([list(row["preferences"].values()) for row in rows])
    favoured = np.argsort(-percents.max(axis=0), kind="stable")[:PLOTTED_CHOICES]
    percents = percents[:, favoured]
    axes.imshow(percents, cmap="Greys", norm=PowerNorm(0.5, 0, 100), aspect="auto")
    for (row, column), percent in np.ndenumerate(percents):
        if percent >= 0.05:
            text = f"{percent:.0f}" if percent >= 9.95 else f"{percent:.1f}"
            axes.text(column, row, text, ha="center", va="center", fontsize=8, color="k" if percent < 30 else "w")
    axes.set_xticks(range(len(favoured)), [names[each][:40] for each in favoured], rotation=45, ha="right")
    labels = [f"{row['rank']}. {row['name']}" if "rank" in row else row["name"] for row in rows]
    axes.set_yticks(range(len(rows)), [label[:50] for label in labels])


def _draw_stays(axes: Axes, rows: list[dict[str, Any]]) -> None:
    bars = axes.barh(range(len(rows)), [100 * row["stay"] for row in rows], color="0.75")
    axes.bar_label(bars, fmt="%.1f", label_type="center", fontsize=8)
    axes.set(title="Stays, %", xlim=(0, 100))


def _format(suffix: str) -> str:
    kind = suffix.lower().removeprefix(".")
    require(kind in PLOT_FORMATS, f"The plot's name must end in one of: .{', .'.join(PLOT_FORMATS)}.")
    return kind


def _title(log: Log) -> str:
    episode = str(log.episodes[0])
    title = f"Episode {episode}" if episode else "The log"
    if log.regimes is None:
        return title
    changes = np.flatnonzero(np.diff(log.regimes, prepend=-2))
    names = (*log.regime_names, "unknown")
    spells = [f"{names[log.regimes[step]]} from step {step}" for step in changes[:3]]
    return f"{title}. True regime: {', '.join(spells)}{', ...' if len(changes) > 3 else ''}"


def _draw_beliefs(axes: Axes, belief: np.ndarray, names: list[str]) -> None:
    shown = np.sort(np.argsort(-belief.sum(axis=0), kind="stable")[:PLOTTED_REGIMES])
    layers, labels = list(belief.T[shown]), [names[index] for index in shown]
    if len(shown) < len(names):
        layers, labels = [*layers, 1 - sum(layers)], [*labels, "the others"]
    edges = np.arange(len(belief) + 1) - 0.5
    areas = axes.stackplot(edges, [np.append(layer, layer[-1]) for layer in layers], step="post")
    axes.legend(areas, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.set(ylim=(0, 1), xlim=edges[[0, -1]], ylabel="Belief after the step")


def _draw_actions(axes: Axes, log: Log) -> None:
    nodes, row = np.unique(log.actions, return_inverse=True)
    names = [path_name(log.tree.paths[node]) or "(not seen)" for node in nodes]
    axes.scatter(log.positions, row, s=14, color="0.2")
    every = math.ceil(len(nodes) / PLOTTED_ACTIONS)
    axes.set_yticks(range(0, len(nodes), every), [name[:40] for name in names[::every]], fontsize=7)
    axes.grid(axis="y", color="0.9")
    axes.set_axisbelow(True)
