"""From what the user asked for, and what OUT holds, to the sweep's builds. Every refusal comes before any write."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tegva.dataset.relabelling import relabelled_values
from tegva.errors import InputError
from tegva.pipeline import planning
from tegva.recipe import Recipe, load_recipe
from tegva.recipe.loading import RecipeSource, load_variant, require_effect
from tegva.simulation.settings import behaviour_source, follow_up_source
from tegva.store.storage import Storage, checksum, open_storage
from tegva.sweeps.grid import Cell, cells_of, plain_grid, sharing_builds, simulated_settings

PLAN = "sweep.json"
RESULTS = CELLS, DIFFERENCES, PLOT, FIGURES = "cells.csv", "differences.csv", "sweep.png", "sweep.csv"
FORMAT = 1


class Build(NamedTuple):
    folder: str  # within the sweep
    storage: Storage
    request: planning.Request
    cells: list[int]


@dataclass(frozen=True)
class SweepPlan:
    storage: Storage
    base: Recipe
    grid: dict[str, list[Any]]
    kernel: str | None
    cells: list[Cell]
    builds: list[Build]
    measuring: dict[str, Any]  # the subset and the scores, as `Scoring.options` gives them

    @property
    def has_results(self) -> bool:
        """For these cells, whatever they measure."""
        stored = replace(self, measuring=_stored(self.storage).get("measuring", {})).to_bytes()
        return self.storage.read_if_present(PLAN) == stored and self.storage.read_if_present(FIGURES) is not None

    def to_bytes(self) -> bytes:
        fields = {"format": FORMAT, "recipe": self.base.model_dump(mode="json"), "vary": self.grid}
        return json.dumps(fields | {"kernel": self.kernel, "measuring": self.measuring}, indent=1).encode() + b"\n"


def plan_sweep(
    path: str | os.PathLike[str],
    recipe: RecipeSource | None,
    vary: Mapping[str, Iterable[Any]] | None,
    overrides: Mapping[str, Any],
    kernel: str | os.PathLike[str] | None,
    max_cells: int,
) -> SweepPlan:
    """Whatever is omitted comes from the stored sweep, if there is one.

    Naming a recipe starts afresh from it, and naming a grid forgets the subset and the scores.
    """
    storage = open_storage(path)
    stored = _stored(storage)
    if stored and recipe is None:
        recipe, kernel = stored["recipe"], kernel or stored["kernel"]
    source = "natural" if recipe is None else recipe
    base = load_variant(source, overrides)
    grid = plain_grid(vary or stored.get("vary", {}))
    if twice := grid.keys() & overrides.keys():
        raise InputError(f"{min(twice)} is both set and varied. Keep one.")
    cells = cells_of(base, grid, max_cells if vary else 2**31)
    varied = cells[0].values if vary else {}  # a stored grid is taken as it is
    require_effect(source, {**overrides, **varied}, [cell.recipe for cell in cells])
    kernel = None if kernel is None else os.path.abspath(os.path.expanduser(kernel))  # noqa: PTH100, PTH111
    builds = [_build(storage, built, numbers, kernel) for built, numbers in sharing_builds(cells)]
    return SweepPlan(storage, base, grid, kernel, cells, builds, {} if vary else stored.get("measuring", {}))


def _stored(storage: Storage) -> dict[str, Any]:
    if (data := storage.read_if_present(PLAN)) is None:
        if (other := planning.first_file(storage)) is not None and not other.startswith("builds/"):
            raise InputError(
                f"{storage} holds other files, such as {other}, and no sweep. Nothing was touched. "
                "Name a new or empty folder."
            )
        return {}
    try:
        stored = json.loads(data)
        if stored["format"] != FORMAT:
            raise InputError(f"{storage} holds a sweep of a later tegva. Upgrade this one, or name another folder.")
        return {key: stored[key] for key in ("recipe", "vary", "kernel")} | {
            "measuring": dict(stored.get("measuring", {}))
        }
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{PLAN} in {storage} is damaged. Delete it and give all the options again; the builds are kept."
        ) from None


def _build(sweep: Storage, recipe: Recipe, cells: list[int], kernel: str | None) -> Build:
    """Its folder is named by what was simulated, so that another grid or more episodes find it again."""
    process_model = None
    if kernel is not None:
        from tegva.kernel import load_kernel

        process_model = load_kernel(kernel).sha256
    identity = [
        simulated_settings(recipe),
        recipe.horizon,
        process_model,
        follow_up_source(recipe),
        behaviour_source(recipe),
    ]
    folder = f"builds/{checksum(json.dumps(identity, sort_keys=True).encode())[:12]}"
    storage = open_storage(f"{sweep.location.rstrip('/')}/{folder}")
    if stored := planning.stored_plan(storage):
        recipe = load_recipe(recipe, relabelled_values(load_recipe(stored.recipe)))
    return Build(folder, storage, planning.resolve(storage, recipe.model_dump(mode="json"), {}, kernel), cells)
