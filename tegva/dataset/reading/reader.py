"""`tegva.open` and the `Dataset` that it returns, which reads a build or an export lazily."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tegva.dataset.reading.decision import Decision
from tegva.dataset.reading.exported import HDF5_FILE, META, PARQUET_META
from tegva.dataset.reading.hdf5_file import Hdf5Source
from tegva.dataset.reading.notebook_tables import sizes_table
from tegva.dataset.reading.npz_folder import PublishedSource
from tegva.dataset.reading.sources import BuildSource, RelabelledSource, Source
from tegva.dataset.reading.split import Access, Split
from tegva.dataset.reading.subsets import (
    Condition,
    Selection,
    Where,
    conditions,
    field_to_group_by,
    selected_seeds,
    selection_text,
    value_names,
)
from tegva.dataset.scaler import Scaler
from tegva.dataset.split_rule import SPLITS
from tegva.errors import InputError
from tegva.recipe import Recipe, load_recipe
from tegva.store.manifest import MANIFEST, PLAN, Manifest, finished_manifest
from tegva.store.storage import Storage, open_storage
from tegva.vocabulary import Vocabulary
from tegva.vocabulary.clock import CHECKPOINT_SECONDS

Location = str | os.PathLike[str] | Storage


class Subset(NamedTuple):
    """The episodes that a dataset is narrowed to. A split that is whole has no entry in `selection` or `seeds`."""

    selection: Selection
    seeds: dict[str, np.ndarray]
    scaler: Scaler  # the subset's own scaler, which applies unless the user names another
    scaler_is_stale: bool = False  # it should have been fitted on fewer training episodes, but the source is an export


class Dataset(Mapping[str, Split]):
    """A dataset that `tegva.open` has opened. Its splits are `data.train`, `data.val` and `data.test`.

    It is also a mapping from those names to the splits. `where`, `relabel` and `reopen` return new datasets and leave
    this one as it is.
    """

    def __init__(self, source: Source, access: Access, subset: Subset | None = None) -> None:
        self._source, self._access, self._subset = source, access, subset or Subset({}, {}, source.scaler)
        self.train, self.val, self.test = (Split(source, name, access, self._subset.seeds.get(name)) for name in SPLITS)

    def __getitem__(self, name: str) -> Split:
        if name not in SPLITS:
            raise KeyError(f"There is no split {name!r}. The splits are: {', '.join(SPLITS)}.")
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(SPLITS)

    def __len__(self) -> int:
        return len(SPLITS)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} {len(split):,}" for name, split in self.items())
        return f"<TE-GvA dataset in {self.title}: {sizes} decisions>"

    def _repr_html_(self) -> str:
        return sizes_table(self.title, {name: split.counts for name, split in self.items()})._repr_html_()

    @property
    def title(self) -> str:
        """The dataset's path, followed by the conditions of a subset."""
        return f"{self.path} ({selection_text(self._subset.selection)})" if self._subset.selection else self.path

    @property
    def stored_scaled(self) -> bool:
        """Whether the files hold scaled and clipped payloads, as most exports do."""
        return self._source.scaled

    @property
    def path(self) -> str:
        """The folder or address that the dataset was opened from."""
        return str(self._source.storage)

    @property
    def recipe(self) -> Recipe | None:
        """The recipe, with any cost weights and horizon that `relabel` set. It is None for an npz or HDF5 export."""
        return self._source.recipe

    @property
    def manifest(self) -> Manifest | None:
        """The build's manifest, with its `content_hash`, `plan`, `versions` and `files`. It is None for an export."""
        return self._source.manifest

    @property
    def scaler(self) -> Scaler:
        """The scaler that is applied to payloads, unless the dataset was opened with `scaled=False`."""
        return self._access.scaler

    @property
    def vocab(self) -> dict[str, Any]:
        """The names behind every index and column, as the plain JSON that meta.json has."""
        return self._source.attributes["vocab"]

    @property
    def vocabulary(self) -> Vocabulary:
        """The causes, tools, actions, sources and payload layouts by which the arrays and tables are decoded."""
        return self._source.vocabulary

    @property
    def notices(self) -> list[str]:
        """A notice for each known fault of the build, or of the build that an export was made from."""
        return self._source.notices()

    @property
    def provenance(self) -> dict[str, Any]:
        """Where the data came from and how it is being read, as plain JSON. Exports carry it."""
        scaling = {"payloads_scaled": self._access.scaled, "own_scaler": self.scaler == self._subset.scaler}
        stored = self._source.provenance()
        provenance = scaling | stored | ({} if self.stored_scaled else scaling)
        if self._subset.selection:
            before, selection = stored.get("where", {}), self._subset.selection
            provenance["where"] = {name: [*before.get(name, ()), *map(str, selection.get(name, ()))] for name in SPLITS}
        return provenance

    def where(
        self, where: Where = (), train_where: Where | None = None, *, refit_scaler: bool = True, **values: Any
    ) -> "Dataset":
        """Return the episodes that meet every condition, as a dataset: `where("group!=stripper", backup=False)`.

        where: conditions as texts, or as a dict of values by field. The fields are cause, cover, group, background,
            backup and seed.
        train_where: conditions that take the place of all the others in the training split.
        refit_scaler: fit a build's scaler again on the selected training episodes, if there are any.
        values: further conditions, as keywords.
        """
        common = conditions(where, self.vocabulary) + conditions(values, self.vocabulary)
        training = common if train_where is None else conditions(train_where, self.vocabulary)
        subset = self._narrowed(dict.fromkeys(SPLITS, common) | {"train": training})
        if len(subset.seeds) == len(SPLITS) and not any(map(len, subset.seeds.values())):
            raise InputError(f"No episode of {self.path} has {selection_text(subset.selection)}. Widen the conditions.")
        access = self._access
        if refit_scaler and training and len(subset.seeds["train"]):
            if scaler := self._source.fit_scaler(subset.seeds["train"]):
                access = replace(access, scaler=scaler) if access.scaler == subset.scaler else access
                subset = subset._replace(scaler=scaler)
            elif not np.isin(self.reopen(hidden=True).train.array("dec_episode_seed"), subset.seeds["train"]).all():
                subset = subset._replace(scaler_is_stale=True)
        return Dataset(self._source, access, subset)

    @property
    def scaler_is_stale(self) -> bool:
        """Whether the scaler has seen training episodes that `where` left out, because an export cannot fit another."""
        return self._subset.scaler_is_stale and self.scaler == self._subset.scaler

    def by(self, field: str) -> dict[str, "Dataset"]:
        """Return a subset for each value that `field` takes, by that value.

        All of them keep this dataset's scaler, so that one model can be run on each.
        """
        field = field_to_group_by(field)
        subsets = {
            name: self._narrowed(dict.fromkeys(SPLITS, (Condition(field, "=", (name,)),)))
            for name in value_names(field, self.vocabulary)
        }
        return {
            name: Dataset(self._source, self._access, subset)
            for name, subset in subsets.items()
            if any(map(len, subset.seeds.values()))
        }

    def _narrowed(self, added: Selection) -> Subset:
        joined = {name: self._subset.selection.get(name, ()) + added[name] for name in SPLITS}
        selection = {name: wanted for name, wanted in joined.items() if wanted}
        seeds = {name: selected_seeds(self._source, name, wanted) for name, wanted in selection.items()}
        return self._subset._replace(selection=selection, seeds=seeds)

    def decision(self, seed: int, number: int = 0) -> Decision:
        """Return a decision of the episode with this seed, in whichever split. `number` counts its decisions from 0."""
        for split in self.values():
            if len(rows := np.flatnonzero(split.array("dec_episode_seed") == seed)):
                break
        else:
            built = self.recipe.seeds if self.recipe else None
            hint = f" Its seeds are {built[0]} to {built[-1]}, and a few episodes have no decision." if built else ""
            raise InputError(f"{self.path} has no decision with the seed {seed}.{hint}")
        if not 0 <= number < len(rows):
            raise InputError(f"The episode with the seed {seed} has the decisions 0 to {len(rows) - 1}, not {number}.")
        return split[int(rows[number])]

    def relabel(
        self,
        *,
        costs: Mapping[str, float] | None = None,
        horizon: int | None = None,
        temperature: float | None = None,
        shift: float | None = None,
        attack_share: float | None = None,
    ) -> "Dataset":
        """Return the same decisions with other labels. Nothing is simulated or written.

        An argument that is omitted keeps its present value.

        costs: new values for any of the weights `trip`, `near_limit`, `lost_production`, `backup`, `effort` and
            `open_fault`.
        horizon: seconds; a multiple of 1800, up to the built horizon.
        temperature, shift: the paper's T and δ. A world's weight becomes proportional to its prior × its likelihood to
            the power T, times e^δ for the link cause. With T = `math.inf` the likeliest world takes all the weight.
        attack_share: the share of attacks that the defender believes in, as with `belief.attacks.share` in a recipe.
        """
        source = self._source.build("relabelling")
        horizons = range(CHECKPOINT_SECONDS, source.built_recipe.horizon + 1, CHECKPOINT_SECONDS)
        if horizon is not None and horizon not in horizons:
            raise InputError(
                f"The horizon must be a multiple of {CHECKPOINT_SECONDS} s, up to the built {horizons[-1]} s, not "
                f"{horizon!r}. For a longer one, build again with --set horizon=SECONDS."
            )
        temperature = source.temperature if temperature is None else temperature
        shift = source.shift if shift is None else shift
        if not (
            isinstance(temperature, Real) and temperature >= 0 and isinstance(shift, Real) and math.isfinite(shift)
        ):
            raise InputError(
                f"The temperature must be 0 or more and the shift finite, not {temperature!r} and {shift!r}."
            )
        if not isinstance(costs or {}, Mapping):
            raise InputError(f"The costs are weights by name, such as costs.trip=200, not {costs!r}.")
        share = source.attack_share if attack_share is None else _attack_share(attack_share, source)
        changes = {f"costs.{name}": _python_number(weight) for name, weight in (costs or {}).items()}
        recipe = load_recipe(source.recipe, {**changes, "horizon": int(horizon or source.recipe.horizon)})
        return Dataset(
            RelabelledSource(source, recipe, float(temperature), float(shift), share), self._access, self._subset
        )

    def reopen(self, **options: Any) -> "Dataset":
        """Return the same episodes and labels under other options of `tegva.open`.

        The options are `hidden`, `look_ahead`, `test_labels`, `scaled` and `scaler`.
        """
        if "scaler" in options:
            options["scaler"] = _scaler_of(options["scaler"]) or self._subset.scaler
        return Dataset(self._source, _checked(self._source, replace(self._access, **options)), self._subset)


def _attack_share(share: object, source: BuildSource) -> float:
    if not source.recipe.has_attacks:
        raise InputError(
            f"{source.storage} has no rollouts under attack to weigh. Build with --set belief.attacks.share=SHARE."
        )
    if not (isinstance(share, Real) and 0 <= float(share) <= 1):
        raise InputError(f"The share of attacks is a number from 0 to 1, not {share!r}.")
    return float(share)


def open_dataset(
    path: Location,
    *,
    hidden: bool = False,
    look_ahead: bool = False,
    test_labels: bool = False,
    scaled: bool = True,
    scaler: "Scaler | Dataset | Location | None" = None,
    where: Where = (),
    train_where: Where | None = None,
) -> Dataset:
    """Open a finished build (a folder or an s3:// address), or its export as npz, HDF5 or Parquet.

    By default a row holds only the evidence that is valid at its decision, and nothing that the defender cannot know.

    hidden: also give the fields that are for scoring only, such as the cause and the posterior.
    look_ahead: give the 256 slots as published, with items that have expired or are yet to arrive.
    test_labels: also give the labels of the test split.
    scaled: scale payloads, as published. False gives them in the plant's units.
    scaler: scale by another set's scaler, so that a model trained there can be run here.
    where, train_where: only some episodes, as `Dataset.where` selects them.
    """
    source = _open_source(path)
    access = Access(hidden, look_ahead, test_labels, scaled, _scaler_of(scaler) or source.scaler)
    return Dataset(source, _checked(source, access)).where(where, train_where)


def _open_source(path: Location) -> Source:
    if not isinstance(path, Storage) and Path(path).suffix.lower() in (".h5", ".hdf5"):
        folder, file = os.path.split(path)
        if "://" in folder or Path(path).expanduser().is_file():
            return Hdf5Source(open_storage(folder or "."), file)
    storage = open_storage(path)
    if any(storage.read_if_present(name) is not None for name in (PLAN, MANIFEST)):
        return BuildSource(storage, finished_manifest(storage))
    if storage.read_if_present(META) is not None:  # npz comes first where several formats share a folder
        return PublishedSource(storage)
    if storage.read_if_present(PARQUET_META) is not None:
        from tegva.dataset.reading.parquet_folder import ParquetSource

        return ParquetSource(storage)
    if storage.holds(HDF5_FILE):
        return Hdf5Source(storage, HDF5_FILE)
    raise InputError(
        f"{storage} holds no build: it has no {PLAN}, nor the {META}, {PARQUET_META} or {HDF5_FILE} of an export. "
        f"Check the path, or make one with `tegva build`.{storage.missing_file_caveat}"
    )


def _scaler_of(owner: Scaler | Dataset | Location | None) -> Scaler | None:
    if owner is None or isinstance(owner, Scaler):
        return owner
    return owner.scaler if isinstance(owner, Dataset) else open_dataset(owner).scaler


def _checked(source: Source, access: Access) -> Access:
    if source.scaled and not (access.scaled and access.scaler == source.scaler):
        raise InputError(
            f"The payloads in {source.storage} are already scaled and clipped, which cannot be undone. "
            "Open it without `scaled` and `scaler`, or open a build."
        )
    return access


def _python_number(number: Any) -> Any:
    return number.item() if isinstance(number, np.generic) else number
