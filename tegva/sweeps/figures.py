"""The figures that are measured in each cell. They are kept as totals by episode, so that cells can be paired."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tegva.dataset.reading.reader import Dataset, Location, open_dataset
from tegva.dataset.reading.subsets import Where
from tegva.dataset.relabelling import relabel_arguments, relabelled_values
from tegva.recipe import Recipe
from tegva.statistics.bootstrap import Estimate, summarise
from tegva.statistics.headlines import FURTHER_FIGURES, HEADLINES, Resampled, Terms, resample
from tegva.statistics.pool import development_pool, open_for_statistics
from tegva.store.storage import Storage

BUILD_FIGURES = HEADLINES | FURTHER_FIGURES
# In the table of `stats`, these two figures have labels that make sense only under the row above them.
_FULL_LABELS = {
    f"dev.amb.{part}.belief.gather_optimal_share": f"Ambiguous, {words} a backup channel: gathering is best, belief"
    for part, words in (("backup", "with"), ("nobackup", "without"))
}
Totals = dict[str, Terms]  # by figure. Each has one row for each of its episodes


class FigureInfo(NamedTuple):
    """How to show a figure."""

    label: str
    is_share: bool
    labels: str | None  # "belief" or "hindsight", if the figure is computed from those labels


def figure_info(figure: str) -> FigureInfo:
    """Describe a figure, given its key, such as `play.frugal.cost`."""
    if figure in BUILD_FIGURES:
        label, is_share = _FULL_LABELS.get(figure, BUILD_FIGURES[figure].label), BUILD_FIGURES[figure].is_share
        return FigureInfo(label, is_share, next((each for each in ("belief", "hindsight") if each in label), None))
    scope, _, rest = figure.partition(".")
    name, _, quantity = rest.rpartition(".")
    if scope == "play":
        return FigureInfo(f"{name}: {quantity.replace('_', ' ')} in whole episodes", quantity == "trip_rate", None)
    labels = quantity.removesuffix("_regret")
    return FigureInfo(f"{name}: regret, {labels}", False, labels)


def open_cell(location: Location, recipe: Recipe, **options: Any) -> Dataset:
    """Open the build that serves a cell, relabelled with the costs and horizon of the cell's recipe."""
    data = open_dataset(location, **options)
    assert data.recipe is not None
    wanted = relabelled_values(recipe)
    return data if wanted == relabelled_values(data.recipe) else data.relabel(**relabel_arguments(wanted))


def build_totals(where: Where, cell: tuple[int, Storage, Recipe]) -> Totals:
    """Return the totals of a cell's dataset. `cell` is its number, its build and its recipe. This runs in a worker."""
    _, storage, recipe = cell
    data = open_cell(storage, recipe)
    pool = development_pool(open_for_statistics(data.where(where, refit_scaler=False)))
    seeds = np.sort(pool.episodes["seed"])
    return {key: Terms(seeds, each.terms(pool).per_episode(seeds)) for key, each in BUILD_FIGURES.items()}


def estimates(cells: Sequence[Totals]) -> tuple[list[dict[str, Estimate]], list[dict[str, Estimate]]]:
    """Return each cell's figures, and their differences from the first cell's.

    Every cell is resampled with the same draws of seeds, which pairs the differences.
    """
    drawn: dict[tuple[int, str], Resampled] = {}
    for scope in dict.fromkeys(figure.partition(".")[0] for figure in cells[0]):
        own = {(n, key): terms for n, cell in enumerate(cells) for key, terms in cell.items() if key.startswith(scope)}
        seeds = np.unique(np.concatenate([terms.seeds for terms in own.values()]))
        drawn |= resample(own, seeds, shares={(n, key) for n, key in own if figure_info(key).is_share})
    return (
        [{key: summarise(*drawn[number, key]) for key in cells[0]} for number in range(len(cells))],
        [{key: drawn[number, key].minus(drawn[0, key]) for key in cells[0]} for number in range(len(cells))],
    )
