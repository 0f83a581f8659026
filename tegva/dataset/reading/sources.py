"""The sources of a dataset's stored values: their base classes, a build, and a relabelled build."""

from __future__ import annotations

import copy
import json
import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tegva.dataset.action_features import action_features
from tegva.dataset.columns import STORED_NAMES
from tegva.dataset.evidence import identifiers
from tegva.dataset.fields import ARRAYS, ERROR_BAR_ARRAYS, arrays_of
from tegva.dataset.files import zarr_chunks
from tegva.dataset.labels import (
    LABEL_TABLES,
    Arrays,
    decision_arrays,
    first_checkpoints,
    label_arrays,
    perturbed,
    shortened,
    with_attack_share,
)
from tegva.dataset.scaler import FITTED_EPISODES, Scaler, fit_scaler
from tegva.dataset.schema import tables_for
from tegva.dataset.split_rule import split_of, take_rows
from tegva.dataset.writing.jobs import table_prefix
from tegva.errors import InputError
from tegva.recipe import Recipe, load_recipe, recipe_options
from tegva.store.manifest import Manifest
from tegva.store.parts import Tables, read_part
from tegva.store.storage import Storage
from tegva.store.versions import notices_for
from tegva.vocabulary import Vocabulary

if TYPE_CHECKING:
    import pyarrow as pa


class Source(ABC):
    """Reads stored values and withholds nothing. `Split` decides what a user may see."""

    storage: Storage
    attributes: dict[str, Any]  # `vocab`, `scaler` and `splits`, as in meta.json
    vocabulary: Vocabulary
    manifest: Manifest | None = None
    recipe: Recipe | None = None
    scaled = False  # whether the stored payloads are already scaled
    withholds_test_labels = False
    stores_error_bars = True  # whether the files hold the `ERROR_BAR_ARRAYS`

    @abstractmethod
    def read(self, split: str, name: str, rows: range) -> np.ndarray:
        """Return consecutive rows of an array. The result may be shared, so copy it before changing it."""

    @abstractmethod
    def features(self, split: str) -> np.ndarray:
        """Return the `cand_features` of each action that the split offers, as [actions, action columns]."""

    @abstractmethod
    def identifiers(self, split: str, items: Arrays) -> list[str]:
        """Return the published names of some items, which are given as flat evidence arrays."""

    @abstractmethod
    def provenance(self) -> dict[str, Any]:
        """Return where the data came from, as plain JSON."""

    @abstractmethod
    def notices(self) -> list[str]:
        """Return a notice for each known fault of the build that the data came from."""

    @property
    def scaler(self) -> Scaler:
        return Scaler.from_json(self.attributes["scaler"])

    @cached_property
    def recorded_recipe(self) -> Recipe | None:
        """The recipe of the labels, after any relabelling. It is None for files that do not record one."""
        provenance = self.provenance()
        if "recipe" not in provenance:
            return None
        labels = provenance.get("relabelled", {})
        changes = {key: value for key, value in labels.items() if key not in ("temperature", "shift", "attack_share")}
        return load_recipe(provenance["recipe"], changes)

    def stored_vocabulary(self) -> Vocabulary:
        try:
            return Vocabulary.stored(self.attributes["vocab"])
        except ValueError as error:
            raise InputError(
                f"Cannot read {self.storage}: {error}, which this tegva lacks. Use the tegva that made it."
            ) from None

    @cached_property
    def _arrays(self) -> set[str]:
        return set(arrays_of(self.vocabulary))

    def has(self, name: str) -> bool:
        """Return whether this source has the array `name`."""
        return name in self._arrays

    def build(self, purpose: str) -> BuildSource:
        """Return this source if it is a build. Otherwise raise `InputError`, saying that `purpose` needs one."""
        if not isinstance(self, BuildSource):
            raise InputError(f"{self.storage} is an export, and {purpose} needs a build. Make one with `tegva build`.")
        return self

    def tables(self) -> TableSource:
        """Return this source if it has tables. Otherwise raise `InputError`."""
        if not isinstance(self, TableSource):
            raise InputError(
                f"{self.storage} holds only the published arrays, and a table needs a build or its Parquet export. "
                "Make one with `tegva build`."
            )
        return self

    def fit_scaler(self, seeds: np.ndarray) -> Scaler | None:
        """Fit a scaler on these training episodes. Return None if the source lacks their full evidence."""
        return None


class TableSource(Source):
    """A source that has tables as well as arrays: a build or a Parquet export."""

    recipe: Recipe
    built_recipe: Recipe  # the recipe of the stored rollouts, before any relabelling

    @abstractmethod
    def _blocks(self, split: str) -> Sequence[Any]:
        """Return a key for each block of the split's episodes. Every table is cut into the same blocks."""

    @abstractmethod
    def _parquet(self, split: str, name: str, block: Any, columns: Sequence[str]) -> pa.Table:
        """Read these columns of one block of a table."""

    def table_blocks(self, split: str, name: str, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Yield these columns of a table as Arrow, in blocks of whole episodes."""
        from tegva.dataset.files.parquet_tables import from_parquet, readable_table, to_parquet

        if self._stores(name, columns):
            yield from (self._parquet(split, name, block, columns) for block in self._blocks(split))
            return
        for tables in self.record_blocks(split, LABEL_TABLES):
            # The round trip through Parquet gives the columns exactly the types of a stored table.
            yield from_parquet(to_parquet(readable_table(name, tables, self.recipe)), columns)

    def _stores(self, table: str, columns: Sequence[str]) -> bool:
        """Return whether the files hold these columns of a table. If not, they are worked out from the rollouts."""
        return self.stores_error_bars or set(ERROR_BAR_ARRAYS).isdisjoint(columns)

    def _worked_out(self, split: str, name: str) -> np.ndarray:
        """Return a whole array of labels or of decisions, as the rollouts give it."""
        if split not in self._labels:
            blocks = [
                decision_arrays(tables) | label_arrays(tables, self.recipe)
                for tables in self.record_blocks(split, LABEL_TABLES)
            ]
            self._labels[split] = {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
        return self._labels[split][name]

    @cached_property
    def _labels(self) -> dict[str, Arrays]:
        """The arrays that have been worked out so far, by split."""
        return {}

    @property
    def table_dtypes(self) -> dict[str, np.dtype]:
        """The record type of each raw table."""
        vocabulary = self.vocabulary
        return tables_for(self.built_recipe.checkpoints, vocabulary)

    def record_blocks(self, split: str, names: Sequence[str]) -> Iterator[Tables]:
        """Yield raw tables with the record types of `schema`, in blocks of whole episodes."""
        for block in self._blocks(split):
            yield {name: self._records(split, name, block) for name in names}

    def _records(self, split: str, name: str, block: Any) -> np.ndarray:
        from tegva.dataset.files.parquet_tables import coded_table

        dtype = self.table_dtypes[name]
        columns = [STORED_NAMES.get(field, field) for field in dtype.names or ()]
        return coded_table(self._parquet_for_records(split, name, block, columns), dtype, self.vocabulary)

    def _parquet_for_records(self, split: str, name: str, block: Any, columns: Sequence[str]) -> pa.Table:
        """Return what `_parquet` does, in any form that `coded_table` takes."""
        return self._parquet(split, name, block, columns)

    def features(self, split: str) -> np.ndarray:
        return action_features(self.recipe)


class BuildSource(TableSource):
    """A finished build. Each file is checked against the manifest as it is read."""

    manifest: Manifest
    temperature, shift = 1.0, 0.0  # the posterior as it was built
    attack_share: float | None = None

    def __init__(self, storage: Storage, manifest: Manifest) -> None:
        self.storage, self.manifest = storage, manifest
        root = json.loads(manifest.read_file(storage, zarr_chunks.ROOT_METADATA))
        self.attributes, self._nodes = root["attributes"], root["consolidated_metadata"]["metadata"]
        self.vocabulary = self.stored_vocabulary()
        self.recipe = self.built_recipe = load_recipe(manifest.plan.recipe)
        self.stores_error_bars = manifest.format > 1
        self._latest: dict[tuple[str, str], tuple[int, np.ndarray]] = {}  # the last chunk of each split's arrays

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_latest": {}}

    def read(self, split: str, name: str, rows: range) -> np.ndarray:
        if name in ERROR_BAR_ARRAYS and not self.stores_error_bars:
            return self._worked_out(split, name)[rows.start : rows.stop]
        shape = self._chunk_shape(split, name)
        starts = _chunk_starts(rows, shape[0])

        def piece(start: int) -> np.ndarray:
            chunk = self._chunk(split, name, start // shape[0], shape)
            return chunk[max(rows.start - start, 0) : rows.stop - start]

        if len(starts) == 1:
            return piece(starts[0])
        values = np.empty((len(rows), *shape[1:]), ARRAYS[name].dtype)
        for start in starts:
            values[max(start - rows.start, 0) : start + shape[0] - rows.start] = piece(start)
        return values

    def chunk_files(self, split: str, rows: Mapping[str, range], names: Iterable[str] = ARRAYS) -> Iterator[str]:
        """Yield the files that hold some rows of a split's arrays. `rows` gives those by the name of their axis."""
        for name in names:
            if ARRAYS[name].dims[0] in rows and zarr_chunks.array_path(split, name) in self._nodes:
                length = self._chunk_shape(split, name)[0]
                for start in _chunk_starts(rows[ARRAYS[name].dims[0]], length):
                    yield zarr_chunks.chunk_file(split, name, start // length)

    def excerpt(self, storage: Storage, files: Iterable[str]) -> Self:
        """Return a copy that reads only these files, through `storage`. Its size does not grow with the build's."""
        other = copy.copy(self)
        other.storage, other.manifest = storage, self.manifest.excerpt(files)
        vars(other).pop("_labels", None)
        return other

    def _chunk_shape(self, split: str, name: str) -> list[int]:
        return self._nodes[zarr_chunks.array_path(split, name)]["chunk_grid"]["configuration"]["chunk_shape"]

    def _chunk(self, split: str, name: str, number: int, shape: list[int]) -> np.ndarray:
        latest = self._latest.get((split, name))
        if latest is None or latest[0] != number:
            content = self.manifest.read_file(self.storage, zarr_chunks.chunk_file(split, name, number))
            latest = self._latest[split, name] = (number, zarr_chunks.decode_chunk(name, content, shape))
        return latest[1]

    def episode_records(self, name: str) -> Callable[[int], np.ndarray]:
        """Return a function from a seed to that episode's rows of a raw table. It reads only the blocks it needs."""
        blocks = cache(self._blocks)

        @cache
        def block_with_seeds(split: str, block: str) -> tuple[np.ndarray, np.ndarray]:
            rows = self._records(split, name, block)
            return rows, rows["seed"].copy()

        def of_episode(seed: int) -> np.ndarray:
            split = split_of(seed)
            place = bisect_right(blocks(split), seed, key=lambda block: int(block.removesuffix(".parquet")))
            rows, seeds = block_with_seeds(split, blocks(split)[max(place - 1, 0)])
            return take_rows(rows, seeds == seed)

        return of_episode

    def fit_scaler(self, seeds: np.ndarray) -> Scaler:
        seeds, plan = seeds[:FITTED_EPISODES], self.manifest.plan
        holding = (part for part in plan.parts(range(seeds[0], seeds[-1] + 1)) if np.isin(part, seeds).any())
        pools = (read_part(self.storage, part, plan.settings_digest, ["items"])["items"] for part in holding)
        chosen = (take_rows(items, np.isin(items["seed"], seeds)) for items in pools)
        return fit_scaler(chosen, self.vocabulary, self.built_recipe.plant.modes)

    def identifiers(self, split: str, items: Arrays) -> list[str]:
        return identifiers(self.vocabulary, items["source"], items["item_serial"], items["payload"])

    def provenance(self) -> dict[str, Any]:
        plan = self.manifest.plan
        return {
            "content_hash": self.manifest.content_hash,
            "process_model": plan.process_model,
            "kernel_sha256": plan.kernel_sha256,
            "results_version": plan.results_version,
            "versions": self.manifest.versions,
            "build_options": list(self._build_options),
            "recipe": plan.recipe,
        }

    @cached_property
    def _build_options(self) -> list[str]:
        return recipe_options(self.built_recipe)

    def notices(self) -> list[str]:
        return notices_for(self.manifest.plan)

    def _blocks(self, split: str) -> list[str]:
        """Return the endings of the split's file names, which are the same for every table."""
        prefix = table_prefix("episodes", split)
        return sorted(name.removeprefix(prefix) for name in self.manifest.files if name.startswith(prefix))

    def _parquet(self, split: str, name: str, block: str, columns: Sequence[str]) -> pa.Table:
        from tegva.dataset.files.parquet_tables import from_parquet

        return from_parquet(self.manifest.read_file(self.storage, table_prefix(name, split) + block), columns)

    def _parquet_for_records(self, split: str, name: str, block: str, columns: Sequence[str]) -> pa.Table:
        from tegva.dataset.files.parquet_tables import from_parquet_coded

        return from_parquet_coded(self.manifest.read_file(self.storage, table_prefix(name, split) + block), columns)


def _chunk_starts(rows: range, length: int) -> range:
    """Return the first row of each chunk that holds any of these rows."""
    return range(rows.start - rows.start % length, rows.stop, length) if rows else range(0)


class RelabelledSource(BuildSource):
    """A build under other cost weights, a shorter horizon or a perturbed posterior."""

    _CHANGED_TABLES = ("decisions", "candidates", "worlds", "rollouts")

    def __init__(
        self, built: BuildSource, recipe: Recipe, temperature: float, shift: float, attack_share: float | None
    ) -> None:
        super().__init__(built.storage, built.manifest)
        self.recipe, self.temperature, self.shift = recipe, temperature, shift
        self.attack_share = attack_share

    def read(self, split: str, name: str, rows: range) -> np.ndarray:
        if ARRAYS[name].role != "label" and name not in ("dec_posterior", "dec_belief_fallback"):
            return super().read(split, name, rows)
        return self._worked_out(split, name)[rows.start : rows.stop]

    def provenance(self) -> dict[str, Any]:
        temperature = self.temperature if math.isfinite(self.temperature) else "inf"  # JSON has no infinity
        posterior = {"temperature": temperature, "shift": self.shift}
        if self.attack_share is not None:
            posterior["attack_share"] = self.attack_share
        labels = {"costs": self.recipe.costs.model_dump(), "horizon": self.recipe.horizon, **posterior}
        return super().provenance() | {"relabelled": labels}

    def _records(self, split: str, name: str, block: str) -> np.ndarray:
        rows = super()._records(split, name, block)
        if name == "rollouts" and self.recipe.horizon != self.built_recipe.horizon:
            rows = shortened(rows, self.recipe.checkpoints)
        if name == "candidates" and self.vocabulary.has_observer:
            rows = first_checkpoints(rows, self.recipe.checkpoints)
        if name == "worlds" and self.attack_share is not None:
            rows = with_attack_share(rows, self.attack_share)
        if name == "worlds" and (self.temperature, self.shift, self.attack_share) != (1, 0, None):
            rows = perturbed(rows, self.temperature, self.shift)
        return rows

    def _stores(self, table: str, columns: Sequence[str]) -> bool:
        return table not in self._CHANGED_TABLES
