"""A sweep's grid: its cells, and the builds that they need."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tegva.dataset.relabelling import can_relabel
from tegva.errors import InputError
from tegva.recipe import Recipe, identifying_settings, load_recipe, parse_overrides
from tegva.recipe.loading import load_variant
from tegva.recipe.writing import toml_value

MAX_CELLS = 64


class Cell(NamedTuple):
    """One combination of the varied values."""

    values: dict[str, Any]  # by the varied keys
    recipe: Recipe

    @property
    def name(self) -> str:
        return ", ".join(f"{key}={value_text(value)}" for key, value in self.values.items())


def value_text(value: Any) -> str:
    """Return a value as `--vary` would spell it."""
    return value if isinstance(value, str) else toml_value(value)


def parse_grid(options: Iterable[str]) -> dict[str, list[Any]]:
    """Return the values of each key, given `--vary KEY=VALUE,VALUE` options. A value is read as `--set` reads one."""
    grid: dict[str, list[Any]] = {}
    for option in options:
        key, _, text = (part.strip() for part in option.partition("="))
        values = [value for value in _split_values(text) if value.strip()]
        if not key or not values:
            raise InputError(f"--vary takes KEY=VALUE,VALUE, such as costs.trip=100,200, not {option!r}.")
        if key in grid:
            raise InputError(f"{key} is varied twice. Give its values in one --vary, separated by commas.")
        grid[key] = [parse_overrides([f"{key}={value}"])[key] for value in values]
    return grid


def _split_values(text: str) -> Iterator[str]:
    """Split the text at the commas that are outside lists, tables and quotes."""
    start, depth, quoted = 0, 0, False
    for place, sign in enumerate(text):
        quoted ^= sign == '"'
        if quoted:
            continue
        if sign in "[{":
            depth += 1
        elif sign in "]}":
            depth -= 1
        elif sign == "," and not depth:
            yield text[start:place]
            start = place + 1
    yield text[start:]


def plain_grid(vary: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    """Return the grid with plain lists and numbers in place of NumPy's, so that it can be stored as JSON."""
    for key, values in vary.items():
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise InputError(f"Give the values of {key} as a list, such as [{values!r}].")
    try:
        listed = {key: list(values) for key, values in vary.items()}
        return json.loads(json.dumps(listed, default=lambda value: np.asarray(value).tolist()))
    except (TypeError, ValueError) as error:
        raise InputError(f"A value to vary is a number, a name, a list or a table ({error}).") from None


def cells_of(base: Recipe, grid: Mapping[str, Sequence[Any]], max_cells: int | None) -> list[Cell]:
    """Return the grid's cells. The last key varies fastest, so the first cell, the baseline, has each first value."""
    size = math.prod(map(len, grid.values()))
    if not grid or not size:
        raise InputError("A sweep needs values to vary, such as: --vary results.trace_accuracy=0.6,0.97")
    if max_cells is not None and size > max_cells:
        shape = " × ".join(str(len(values)) for values in grid.values())
        raise InputError(
            f"The grid has {size:,} cells ({shape}), and the limit is {max_cells:,}. Vary less; or raise the limit "
            f"with --max-cells {size}, and see the cost with --dry-run."
        )
    cells: dict[str, Cell] = {}
    for combination in product(*grid.values()):
        values = dict(zip(grid, combination, strict=True))
        cell = Cell(values, load_variant(base, values))
        if cell.recipe.seeds != base.seeds:
            raise InputError("All cells have the same seeds, so episodes and first_seed cannot vary. Use --episodes.")
        if (same := cells.setdefault(cell.recipe.model_dump_json(), cell)) is not cell:
            load_recipe(base, values)  # if the cause is a key that this cell has no use for, this says so
            raise InputError(f"Two cells have the same recipe: {same.name}; and {cell.name}. Drop a value or a key.")
    return list(cells.values())


def simulated_settings(recipe: Recipe) -> dict[str, Any]:
    """Return the settings that relabelling cannot change. Cells that agree in them share a build."""
    settings = identifying_settings(recipe)
    if not recipe.labels.wanted_error:  # with a precision, the costs and the horizon decide the replicates
        settings = {key: value for key, value in settings.items() if not can_relabel(key)}
    if recipe.summed_clock:  # on that clock a rollout may last a step longer than a relabelled one
        settings["horizon"] = recipe.horizon
    return settings | {"numerics": recipe.numerics, "first_seed": recipe.first_seed, "follow_up": recipe.follow_up}


def sharing_builds(cells: Sequence[Cell]) -> list[tuple[Recipe, list[int]]]:
    """Return each build's recipe, with the numbers of the cells that share it.

    The recipe is that of the first of those cells that has the longest horizon.
    """
    groups: dict[str, list[int]] = {}
    for number, cell in enumerate(cells):
        groups.setdefault(json.dumps(simulated_settings(cell.recipe), sort_keys=True), []).append(number)
    return [
        (max((cells[number].recipe for number in numbers), key=lambda recipe: recipe.horizon), numbers)
        for numbers in groups.values()
    ]
