"""`tegva.open`: a build, or a folder in the published npz layout, read lazily and safe by default."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from tegva.clock import CHECKPOINT_SECONDS
from tegva.dataset.decision import Decision
from tegva.dataset.npz_folder import META, PublishedSource
from tegva.dataset.scaler import Scaler
from tegva.dataset.sources import BuildSource, RelabelledSource, Source
from tegva.dataset.split import Access, Split
from tegva.dataset.split_rule import SPLITS
from tegva.errors import InputError
from tegva.recipe import Recipe, load_recipe
from tegva.store.manifest import MANIFEST, PLAN, Manifest, finished_manifest
from tegva.store.storage import Storage, open_storage
from tegva.vocabulary import Vocabulary

Location = str | os.PathLike[str] | Storage


class Dataset(Mapping[str, Split]):
    """The three splits of one set, as `data.train` or `data["train"]`. Made by `tegva.open`."""

    def __init__(self, source: Source, access: Access) -> None:
        self._source, self._access = source, access
        self.train, self.val, self.test = (Split(source, name, access) for name in SPLITS)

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
        return f"<TE-GvA dataset in {self.path}: {sizes} decisions>"

    @property
    def path(self) -> str:
        return str(self._source.storage)

    @property
    def recipe(self) -> Recipe | None:
        """With the weights and horizon of the labels, if relabelled. None for an npz folder."""
        return self._source.recipe

    @property
    def manifest(self) -> Manifest | None:
        """The build's `content_hash`, `plan`, `versions` and `files`. None for an npz folder."""
        return self._source.manifest

    @property
    def scaler(self) -> Scaler:
        """The scaler that payloads get, unless the set was opened with `scaled=False`."""
        return self._access.scaler

    @property
    def vocab(self) -> dict[str, Any]:
        """The names behind every index and column, as in meta.json."""
        return self._source.attributes["vocab"]

    @property
    def vocabulary(self) -> Vocabulary:
        """The causes, tools and layouts of `vocab`, which the arrays and tables are decoded by."""
        return self._source.vocabulary

    @property
    def provenance(self) -> dict[str, Any]:
        """Where the data came from and how it is being read, as plain JSON. Exports carry it."""
        scaling = {"payloads_scaled": self._access.scaled, "own_scaler": self.scaler == self._source.scaler}
        return scaling | self._source.provenance()

    def decision(self, seed: int, number: int = 0) -> Decision:
        """An episode's first decision, or its second for `number=1`, and so on."""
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
    ) -> "Dataset":
        """The same decisions with other labels. Nothing is simulated or written; what is omitted stays as it is.

        costs: new values for any of the weights `trip`, `near_limit`, `lost_production`, `backup` and `effort`.
        horizon: seconds; a multiple of 1800, up to the built horizon.
        temperature, shift: the paper's T and δ. Each world weighs as its prior × its likelihood to the power T, and
            the link cause e^δ times as much. `math.inf` gives hard labels.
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
        changes = {f"costs.{name}": _plain(weight) for name, weight in (costs or {}).items()}
        recipe = load_recipe(source.recipe, {**changes, "horizon": int(horizon or source.recipe.horizon)})
        return Dataset(RelabelledSource(source, recipe, float(temperature), float(shift)), self._access)

    def reopen(self, **options: Any) -> "Dataset":
        """The same data and labels, with other values for some options of `tegva.open`."""
        if "scaler" in options:
            options["scaler"] = _scaler_of(options["scaler"], self._source)
        return Dataset(self._source, _checked(self._source, replace(self._access, **options)))


def open_dataset(
    path: Location,
    *,
    hidden: bool = False,
    look_ahead: bool = False,
    test_labels: bool = False,
    scaled: bool = True,
    scaler: "Scaler | Dataset | Location | None" = None,
) -> Dataset:
    """Open a finished build (a folder or an s3:// address), or a folder in the published npz layout.

    By default a row holds only the evidence that is valid at its decision, and nothing that the defender cannot know.

    hidden: also give the fields that are for scoring only, such as the cause and the posterior.
    look_ahead: give the 256 slots as published, with items that have expired or are yet to arrive.
    test_labels: also give the labels of the test split.
    scaled: scale payloads, as published. False gives them in the plant's units.
    scaler: scale by another set's scaler, so that a model trained there can be run here.
    """
    source = _open_source(open_storage(path))
    return Dataset(
        source, _checked(source, Access(hidden, look_ahead, test_labels, scaled, _scaler_of(scaler, source)))
    )


def _open_source(storage: Storage) -> Source:
    if any(storage.read_if_present(name) is not None for name in (PLAN, MANIFEST)):
        return BuildSource(storage, finished_manifest(storage))
    if storage.read_if_present(META) is not None:
        return PublishedSource(storage)
    raise InputError(
        f"{storage} holds no build: it has no {PLAN}, nor the {META} of a folder of npz files. "
        "Check the path, or make one with `tegva build`."
    )


def _scaler_of(owner: Scaler | Dataset | Location | None, source: Source) -> Scaler:
    if owner is None:
        return source.scaler
    if isinstance(owner, Scaler):
        return owner
    return owner.scaler if isinstance(owner, Dataset) else open_dataset(owner).scaler


def _checked(source: Source, access: Access) -> Access:
    if source.scaled and not (access.scaled and access.scaler == source.scaler):
        raise InputError(
            f"The payloads in {source.storage} are already scaled and clipped, which cannot be undone. "
            "Open it without `scaled` and `scaler`, or open a build."
        )
    return access


def _plain(number: Any) -> Any:
    return number.item() if isinstance(number, np.generic) else number
