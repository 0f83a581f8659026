"""The cells of a sweep, and the builds that they need."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tegva.dataset.relabelling import can_relabel
from tegva.errors import InputError
from tegva.recipe import Recipe, changed_settings, load_recipe, parse_overrides
from tegva.recipe.loading import load_variant
from tegva.recipe.writing import toml_value

MAX_CELLS = 64


class Cell(NamedTuple):
    values: dict[str, Any]  # by the varied keys
    recipe: Recipe

    @property
    def name(self) -> str:
        return ", ".join(f"{key}={value_text(value)}" for key, value in self.values.items())


def value_text(value: Any) -> str:
    return value if isinstance(value, str) else toml_value(value)


def parse_grid(options: Iterable[str]) -> dict[str, list[Any]]:
    """Of `--vary KEY=VALUE,VALUE` options. Each value is read as `--set` reads one."""
    grid: dict[str, list[Any]] = {}
    for option in options:
        key, _, text = (part.strip() for part in option.partition("="))
        values = [value for value in _separated(text) if value.strip()]
        if not key or not values:
            raise InputError(f"--vary takes KEY=VALUE,VALUE, such as costs.trip=100,200, not {option!r}.")
        if key in grid:
            raise InputError(f"{key} is varied twice. Give its values in one --vary, separated by commas.")
        grid[key] = [parse_overrides([f"{key}={value}"])[key] for value in values]
    return grid


def _separated(text: str) -> Iterator[str]:
    """At the commas that are in no list, table or quotes."""
    start, depth, quoted = 0, 0, False
    for place, sign in enumerate(text):
        quoted ^= sign == '"'
        depth += 0 if quoted else (sign in "[{") - (sign in "]}")
        if sign == "," and not depth and not quoted:
            yield text[start:place]
            start = place + 1
    yield text[start:]


def plain_grid(vary: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    """With Python's own lists and numbers in place of NumPy's."""
    for key, values in vary.items():
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise InputError(f"Give the values of {key} as a list, such as [{values!r}].")
    try:
        listed = {key: list(values) for key, values in vary.items()}
        return json.loads(json.dumps(listed, default=lambda value: np.asarray(value).tolist()))
    except (TypeError, ValueError) as error:
        raise InputError(f"A value to vary is a number, a name, a list or a table ({error}).") from None


def cells_of(base: Recipe, grid: Mapping[str, Sequence[Any]], max_cells: int) -> list[Cell]:
    """The last key varies fastest. The first cell, with each key's first value, is the baseline."""
    size = math.prod(map(len, grid.values()))
    if not grid or not size:
        raise InputError("A sweep needs values to vary, such as: --vary results.trace_accuracy=0.6,0.97")
    if size > max_cells:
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
            load_recipe(base, values)  # it names the cause, if that is a key which this cell has no use for
            raise InputError(f"Two cells have the same recipe: {same.name}; and {cell.name}. Drop a value or a key.")
    return list(cells.values())


def simulated_settings(recipe: Recipe) -> dict[str, Any]:
    """What no relabelling can change. Cells that agree in it share a build."""
    settings = {key: value for key, value in changed_settings(recipe).items() if not can_relabel(key)}
    if recipe.summed_clock:  # on which a rollout may last a step longer than a relabelled one
        settings["horizon"] = recipe.horizon
    return settings | {"numerics": recipe.numerics, "first_seed": recipe.first_seed, "follow_up": recipe.follow_up}


def sharing_builds(cells: Sequence[Cell]) -> list[tuple[Recipe, list[int]]]:
    """The recipe of each build, with the numbers of its cells. It is that of the first with the longest horizon."""
    groups: dict[str, list[int]] = {}
    for number, cell in enumerate(cells):
        groups.setdefault(json.dumps(simulated_settings(cell.recipe), sort_keys=True), []).append(number)
    return [
        (max((cells[number].recipe for number in numbers), key=lambda recipe: recipe.horizon), numbers)
        for numbers in groups.values()
    ]
