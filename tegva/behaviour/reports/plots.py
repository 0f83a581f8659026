"""Plots of a model: its regime belief along one episode, and its preferences."""

import io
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
    """The regime belief along a log of one episode, above its actions and their surprise."""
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
    """The rows of `show_model` as a heat map over the actions that any of them favours, beside their stickiness."""
    kind, rows, buffer = _format(suffix), shown["rows"][:PLOTTED_ROWS], io.BytesIO()
    laws = 100 * np.array([list(row["preferences"].values()) for row in rows])
    favoured, names = np.argsort(-laws.max(axis=0), kind="stable")[:PLOTTED_CHOICES], list(rows[0]["preferences"])
    laws, sticky = laws[:, favoured], "stay" in rows[0]
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(4.5 + 0.45 * len(favoured), 2.8 + 0.3 * len(rows)), layout="constrained")
        panels = figure.subplots(1, 1 + sticky, sharey=True, squeeze=False, width_ratios=(4, 1)[: 1 + sticky])[0]
        panels[0].imshow(laws, cmap="Greys", norm=PowerNorm(0.5, 0, 100), aspect="auto")
        for (row, column), chance in np.ndenumerate(laws):
            text = f"{chance:.0f}" if chance >= 9.95 else f"{chance:.1f}" if chance >= 0.05 else ""
            panels[0].text(column, row, text, ha="center", va="center", fontsize=8, color="wk"[int(chance < 30)])
        panels[0].set_xticks(range(len(favoured)), [names[each][:40] for each in favoured], rotation=45, ha="right")
        labels = [f"{row['rank']}. {row['name']}" if "rank" in row else row["name"] for row in rows]
        panels[0].set_yticks(range(len(rows)), [label[:50] for label in labels])
        cut = f" (the first {len(rows)} of {len(shown['rows'])} rows)" * (len(rows) < len(shown["rows"]))
        panels[0].set(title=f"Next action, %{cut}", ylabel=shown["subject"].capitalize())
        if sticky:
            bars = panels[1].barh(range(len(rows)), [100 * row["stay"] for row in rows], color="0.75")
            panels[1].bar_label(bars, fmt="%.1f", label_type="center", fontsize=8)
            panels[1].set(title="Stays, %", xlim=(0, 100))
        figure.savefig(buffer, format=kind, dpi=120)
    return buffer.getvalue()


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
    every = -(-len(nodes) // PLOTTED_ACTIONS)
    axes.set_yticks(range(0, len(nodes), every), [name[:40] for name in names[::every]], fontsize=7)
    axes.grid(axis="y", color="0.9")
    axes.set_axisbelow(True)
