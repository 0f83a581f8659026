"""Work out a sweep's cells and builds from what the user asked for and what its folder holds, and store that.

sweep.json describes the result files beside it. While other cells are being built, their settings are in
pending.json, so that the old results stay until the new ones replace them.
"""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tegva.dataset.relabelling import relabelled_values
from tegva.errors import InputError
from tegva.pipeline import planning
from tegva.recipe import Recipe, differences, load_recipe, recipe_options
from tegva.recipe.loading import RecipeSource, dropped_values, load_variant, require_effect
from tegva.simulation.settings import behaviour_code, follow_up_code
from tegva.store.manifest import PLAN
from tegva.store.sealed import seal, unseal
from tegva.store.storage import Storage, checksum, open_storage
from tegva.sweeps.grid import Cell, cells_of, plain_grid, sharing_builds, simulated_settings
from tegva.work.folder import WorkFolder

SETTINGS_FILE = "sweep.json"
PENDING_FILE = "pending.json"
CELLS_FILE = "cells.csv"
DIFFERENCES_FILE = "differences.csv"
PLOT_FILE = "sweep.png"
FIGURES_FILE = "sweep.csv"
RESULT_FILES = (CELLS_FILE, DIFFERENCES_FILE, PLOT_FILE, FIGURES_FILE)  # in the order of writing
_CELL_KEYS = ("recipe", "vary", "kernel")  # the stored settings that decide the cells


class Build(NamedTuple):
    """One of a sweep's builds."""

    folder: str  # relative to the sweep's folder
    storage: Storage
    request: planning.Request
    cells: list[int]  # the numbers of the cells that it serves


@dataclass(frozen=True)
class SweepRequest:
    """What to build and measure."""

    folder: WorkFolder
    base: Recipe  # what the cells have in common
    source_digest: str | None  # of the base recipe before its overrides
    grid: dict[str, list[Any]]  # the values of each varied key
    kernel: str | None
    cells: list[Cell]
    builds: list[Build]
    measuring: dict[str, Any]  # the subset and the scores, as `Scoring.options` gives them

    @property
    def storage(self) -> Storage:
        return self.folder.storage

    def build_of(self, cell: int) -> Build:
        """Return the build that serves the cell with this number."""
        return next(build for build in self.builds if cell in build.cells)

    def begin(self) -> None:
        """Store the request, so that a plain `tegva sweep OUT` resumes it. Earlier results are left as they are.

        A request that only measures finished cells in another way is not stored until it has succeeded, so that a
        mistaken subset is not remembered.
        """
        if self.folder.create_plan(seal(self._settings())) or self._has_results_for_these_cells():
            self.storage.delete(PENDING_FILE)
        else:
            self.storage.write(PENDING_FILE, seal(self._settings()))

    def replace_results(self, contents: Mapping[str, bytes]) -> None:
        """Write the result files. sweep.csv goes first and comes last, so it never stands beside other results."""
        settings = seal(self._settings())
        self.storage.write(PENDING_FILE, settings)
        self.storage.delete(FIGURES_FILE)
        self.storage.write(SETTINGS_FILE, settings)
        for name in RESULT_FILES:
            self.storage.write(name, contents[name])
        self.storage.delete(PENDING_FILE)
        self.folder.tidy()

    def _has_results_for_these_cells(self) -> bool:
        stored = unseal(self.storage.read_if_present(SETTINGS_FILE), checksum_required=False) or {}
        wanted = self._settings()
        same_cells = all(json.dumps(stored.get(key)) == json.dumps(wanted[key]) for key in _CELL_KEYS)
        return same_cells and self.storage.read_if_present(FIGURES_FILE) is not None

    def _settings(self) -> dict[str, Any]:
        return {
            "recipe": self.base.model_dump(mode="json"),
            "vary": self.grid,
            "kernel": self.kernel,
            "measuring": self.measuring,
            "source_digest": self.source_digest,
        }


def resolve_sweep(
    path: str | os.PathLike[str],
    source: RecipeSource | None,
    vary: Mapping[str, Iterable[Any]] | None,
    overrides: Mapping[str, Any],
    kernel: str | os.PathLike[str] | None,
    max_cells: int,
) -> SweepRequest:
    """Return the request for these options of `tegva.sweep`. Nothing is written.

    Whatever is omitted comes from the stored sweep, if there is one. Giving `vary` forgets the subset and the scores.
    """
    folder = _open_folder(open_storage(path))
    stored = _stored_settings(folder)
    grid = plain_grid(vary or stored.get("vary", {}))
    if twice := grid.keys() & overrides.keys():
        raise InputError(f"{min(twice)} is both set and varied. Keep one.")

    named = source is not None or not stored
    base, digest = planning.resolve_recipe(source, overrides, load=load_variant) if named else (None, None)
    if base is None or (stored and grid == stored["vary"] and _came_from(stored, base, digest)):
        # This goes on with the stored sweep, so its overrides and its kernel still apply.
        digest = digest or stored.get("source_digest")
        base, _ = planning.resolve_recipe(source, overrides, stored["recipe"], digest, load=load_variant)
        kernel = kernel or stored["kernel"]
    elif stored and not vary:
        if changes := differences(load_variant(stored["recipe"], overrides), base, seed_range=False):
            folder.refuse(changes, "To go on with it, leave out --recipe. To replace its results, add --vary.")
        kernel = kernel or stored["kernel"]

    cells = cells_of(base, grid, max_cells if vary else None)
    varied = cells[0].values if vary else {}  # a stored grid is taken as it is
    origin = base if source is None else source
    require_effect(origin, {**overrides, **varied}, [cell.recipe for cell in cells])
    _refuse_dropped_values(origin, overrides, cells)
    kernel_path = None if kernel is None else str(Path(kernel).expanduser().absolute())
    builds = [_build(folder.storage, recipe, numbers, kernel_path) for recipe, numbers in sharing_builds(cells)]
    measuring = {} if vary else stored.get("measuring", {})
    return SweepRequest(folder, base, digest, grid, kernel_path, cells, builds, measuring)


def _refuse_dropped_values(source: RecipeSource, overrides: Mapping[str, Any], cells: list[Cell]) -> None:
    """Refuse values of attack tools if only the grid brings attacks. The base recipe cannot pass them to the cells."""
    dropped = dropped_values(source, overrides, but_for=cells[0].values)
    if dropped and any(cell.recipe.has_attacks for cell in cells):
        options = " ".join(f"--vary {key}={value}" for key, value in dropped.items())
        raise InputError(
            f"{', '.join(dropped)} would not reach the cells, since the recipe has attacks only through --vary. "
            f"Give {options} in place of --set, or start from a recipe with attacks."
        )


def _open_folder(storage: Storage) -> WorkFolder:
    """Return the sweep's folder. One with a sweep's builds is still recognised after sweep.json is lost."""
    lost_settings = storage.read_if_present(SETTINGS_FILE) is None and any(
        name.endswith(f"/{PLAN}") for name, _ in storage.walk("builds")
    )
    own_names = ("builds", "scores", PENDING_FILE, *RESULT_FILES) if lost_settings else ()
    return WorkFolder(storage, SETTINGS_FILE, "a sweep", own_names)


def _stored_settings(folder: WorkFolder) -> dict[str, Any]:
    """Return the settings of the sweep that was last asked for in the folder, or {} if there is none."""
    stored = folder.read_plan(required=_CELL_KEYS)
    if stored and folder.storage.read_if_present(PENDING_FILE) is not None:
        stored = WorkFolder(folder.storage, PENDING_FILE, folder.work).read_plan(required=_CELL_KEYS)
    return stored or {}


def _came_from(stored: Mapping[str, Any], recipe: Recipe, source_digest: str | None) -> bool:
    """Return whether the stored sweep was made from the recipe that the user names now, whatever its overrides.

    A sweep that has no digest of its source is taken to come from the named recipe that it is nearest to, or from any
    recipe that differs from it only in its seeds.
    """
    if source_digest is None:
        return False
    if stored.get("source_digest"):
        return bool(stored["source_digest"] == source_digest)
    earlier = load_recipe(stored["recipe"])
    _, nearest_name, *_ = recipe_options(earlier)
    _, nearest_digest = planning.resolve_recipe(nearest_name, {})
    return source_digest == nearest_digest or not differences(earlier, recipe, seed_range=False)


def _build(sweep: Storage, recipe: Recipe, cells: list[int], kernel: str | None) -> Build:
    """Return the build of a recipe. Its folder is named by what is simulated, so that another grid finds it again."""
    kernel_sha256 = None
    if kernel is not None:
        from tegva.kernel import load_kernel

        kernel_sha256 = load_kernel(kernel).sha256
    texts = [code and code.text for code in (follow_up_code(recipe), behaviour_code(recipe))]
    identity = [simulated_settings(recipe), recipe.horizon, kernel_sha256, *texts]
    folder = f"builds/{checksum(json.dumps(identity, sort_keys=True).encode())[:12]}"
    storage = open_storage(f"{sweep.location.rstrip('/')}/{folder}")
    if stored := planning.stored_plan(storage):  # it keeps its costs, and the cells are relabelled from those
        recipe = load_variant(recipe, relabelled_values(load_recipe(stored.recipe)))
    return Build(folder, storage, planning.resolve(storage, recipe.model_dump(mode="json"), {}, kernel), cells)
