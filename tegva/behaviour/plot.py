"""The regime belief along one episode."""

import io

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tegva.behaviour.log import Log
from tegva.behaviour.model import Model, require
from tegva.behaviour.predictions import regime_names
from tegva.behaviour.tree import path_name

PLOT_FORMATS = ("png", "svg", "pdf")
PLOTTED_REGIMES = 9
PLOTTED_ACTIONS = 45


def plot_bytes(model: Model, log: Log, suffix: str) -> bytes:
    """The regime belief along a log of one episode, above its actions and their surprise."""
    kind = suffix.lower().removeprefix(".")
    require(kind in PLOT_FORMATS, f"The plot's name must end in one of: .{', .'.join(PLOT_FORMATS)}.")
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
