"""Judges whether a build's figures agree with the published ones. The tolerances allow for no sampling noise."""

import csv
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from importlib import resources
from typing import Literal, NamedTuple

from tegva.recipe import Recipe, differences
from tegva.recipe.loading import load_variant

SETS = ("natural", "stress")
# A second run of the published generator is itself 0.7 % off the published stress set.
SIZE_TOLERANCE = {"natural": 0.0, "stress": 0.007}
TOLERANCE = 0.01
COUNTS = ("sampler", "size")
REQUIRED_KEYS = ("dev.amb.brier", "dev.twin_rollouts.trips")

Verdict = Literal["match", "miss", "not read", "not comparable"]


class Group(NamedTuple):
    """A group of figures, and the share of them that must match for a build to agree."""

    label: str
    holds: Callable[[str, str], bool]  # whether a figure, given by its key and kind, is in the group
    required_share: float


GROUPS = {
    "sampler": Group("Figures of the sampler alone", lambda _, kind: kind == "sampler", 1.0),
    "size": Group("Counts of decisions, candidates and rollouts", lambda _, kind: kind == "size", 1.0),
    "other": Group("All other figures", lambda _, kind: kind not in COUNTS, 0.95),
    "required": Group("Of those, the Brier score and the twins' trips", lambda key, _: key in REQUIRED_KEYS, 1.0),
    "headline": Group("Of those, the headline figures", lambda _, kind: kind == "headline", 0.0),
    "further": Group("Of those, the figures of the paper's text and tables", lambda _, kind: kind == "further", 0.0),
}


class Published(NamedTuple):
    """One figure of a published set."""

    kind: str
    value: float
    rounding: float  # half a unit of its last digit


class Agreement(NamedTuple):
    """One of our figures beside the published one."""

    kind: str
    ours: float
    published: float
    tolerance: float
    verdict: Verdict


class Tally(NamedTuple):
    """How many figures of a group were compared and matched, and whether that is enough."""

    compared: int
    matched: int
    passed: bool


def published_figures(name: str) -> dict[str, Published]:
    """Return the figures of the published set `natural` or `stress`, by key."""
    lines = resources.files(__package__).joinpath("published.csv").read_text(encoding="utf-8").splitlines()
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    return {row["key"]: _published(row["kind"], row[name]) for row in rows if row[name]}


def _published(kind: str, text: str) -> Published:
    decimals = -int(Decimal(text).as_tuple().exponent)
    return Published(kind, float(text) if decimals else int(text), 0.5 * 10.0**-decimals)


def tolerance(figure: Published, name: str) -> float:
    """Return how far our value may lie from a figure of the published set `name`."""
    share = {"sampler": 0.0, "size": SIZE_TOLERANCE[name]}.get(figure.kind, TOLERANCE)
    return max(figure.rounding, share * abs(figure.value))


def nearest_set(recipe: Recipe) -> tuple[str, list[str]]:
    """Return the name of the published set that is most like a recipe, and the settings that differ from it.

    The noise seed, the numerics, the number of substeps and the sampling do not count as differences. None of them
    changes what a label estimates.
    """
    alike = {"noise_seed": recipe.noise_seed, "numerics": recipe.numerics, "plant.substeps": recipe.plant.substeps}
    alike["labels.sampling"] = recipe.labels.sampling
    changes = {name: differences(load_variant(name, alike), recipe) for name in SETS}
    return min(changes.items(), key=lambda entry: len(entry[1]))


def agreement(figures: Mapping[str, float], name: str, comparable: bool = True) -> dict[str, Agreement]:
    """Compare our figures with every figure of the published set `name`. Unless `comparable`, none gets a verdict."""
    rows = {}
    for key, figure in published_figures(name).items():
        ours, allowed = figures.get(key, math.nan), tolerance(figure, name)
        verdict: Verdict
        if key not in figures:
            verdict = "not read"
        elif not comparable:
            verdict = "not comparable"
        else:
            verdict = "match" if abs(ours - figure.value) <= allowed + 1e-12 else "miss"
        rows[key] = Agreement(figure.kind, ours, figure.value, allowed, verdict)
    return rows


def tallies(rows: Mapping[str, Agreement]) -> dict[str, Tally]:
    """Return the tally of each group that has any compared figures."""
    result = {}
    for name, group in GROUPS.items():
        found = [row.verdict for key, row in rows.items() if group.holds(key, row.kind)]
        matched = found.count("match")
        if compared := matched + found.count("miss"):
            result[name] = Tally(compared, matched, matched / compared >= group.required_share)
    return result
