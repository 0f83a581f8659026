"""How a build's figures agree with the published ones. scripts/upkeep/measure_tolerances.py writes tolerances.csv."""

import csv
import math
from collections import Counter
from collections.abc import Collection, Mapping
from decimal import Decimal
from importlib import resources
from typing import Literal, NamedTuple

from tegva.recipe import Recipe, differences, load_recipe
from tegva.statistics.summaries import Figures

SETS = ("natural", "stress")
# Each kind of figure, with the share of them that must match. `further` ones are only reported.
REQUIRED_SHARES = {"sampler": 1.0, "size": 1.0, "headline": 1.0, "other": 0.9, "further": 0.0}
SIZE_TOLERANCE = 0.02
LEAST_TOLERANCE = 0.01
DEVIATIONS = 4

Verdict = Literal["match", "match in the mean", "miss", "not read", "not comparable"]


class Published(NamedTuple):
    kind: str
    value: float
    rounding: float  # half a unit of its last digit


class Agreement(NamedTuple):
    kind: str
    ours: float
    mean: float  # across noise seeds
    published: float
    tolerance: float
    verdict: Verdict


class Tally(NamedTuple):
    compared: int
    matched: int
    only_in_the_mean: int  # of those matched
    passed: bool


def published_figures(name: str) -> dict[str, Published]:
    """Of the set `natural` or `stress`."""
    return {row["key"]: _published(row["kind"], row[name]) for row in _packaged("published.csv") if row[name]}


def _published(kind: str, text: str) -> Published:
    decimals = -int(Decimal(text).as_tuple().exponent)
    return Published(kind, float(text) if decimals else int(text), 0.5 * 10.0**-decimals)


def tolerance(figure: Published, deviation: float) -> float:
    """How far ours may lie from a published figure, if it has this standard deviation across noise seeds."""
    if figure.kind == "sampler":
        return figure.rounding
    if figure.kind == "size":
        return SIZE_TOLERANCE * figure.value
    return max(DEVIATIONS * deviation, figure.rounding, LEAST_TOLERANCE * abs(figure.value))


def measured(name: str, column: str) -> Figures:
    """A column of a set's tolerance table: `mean` or `sd` across noise seeds, or `tolerance`."""
    return {row["key"]: float(row[column]) for row in _packaged("tolerances.csv") if row["set"] == name}


def nearest_set(recipe: Recipe) -> tuple[str, list[str]]:
    """The published set that is most like a recipe, and the settings that differ, apart from how it is computed."""
    alike = {"noise_seed": recipe.noise_seed, "numerics": recipe.numerics, "plant.substeps": recipe.plant.substeps}
    changes = {name: differences(load_recipe(name, alike), recipe) for name in SETS}
    return min(changes.items(), key=lambda entry: len(entry[1]))


def judge(ours: float, mean: float, published: float, allowed: float) -> Verdict:
    """A figure matches if its mean across noise seeds does. One build scatters about that mean, but not by more."""

    def near(one: float, other: float) -> bool:
        return abs(one - other) <= allowed + 1e-12

    if not near(mean, published):
        return "miss"
    return "match" if near(ours, published) else "match in the mean" if near(ours, mean) else "miss"


def agreement(figures: Mapping[str, float], name: str, comparable: bool = True) -> dict[str, Agreement]:
    """Every published figure of a set beside ours."""
    means, tolerances, rows = measured(name, "mean"), measured(name, "tolerance"), {}
    for key, figure in published_figures(name).items():
        numbers = figures.get(key, math.nan), means[key], figure.value, tolerances[key]
        verdict: Verdict = "not read" if key not in figures else judge(*numbers) if comparable else "not comparable"
        rows[key] = Agreement(figure.kind, *numbers, verdict)
    return rows


def tallies(rows: Collection[Agreement]) -> dict[str, Tally]:
    """For each kind, how many of the compared figures match, and whether that is enough."""
    result = {}
    for kind, required in REQUIRED_SHARES.items():
        found = Counter(row.verdict for row in rows if row.kind == kind)
        matched = found["match"] + found["match in the mean"]
        if compared := matched + found["miss"]:
            result[kind] = Tally(compared, matched, found["match in the mean"], matched / compared >= required)
    return result


def _packaged(file: str) -> list[dict[str, str]]:
    lines = resources.files(__package__).joinpath(file).read_text(encoding="utf-8").splitlines()
    return list(csv.DictReader(line for line in lines if not line.startswith("#")))
