"""The base class that the readers of npz, HDF5 and Parquet exports share."""

import io
import json
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tegva.dataset.action_features import codes_of
from tegva.dataset.fields import ERROR_BAR_ARRAYS, array_shape
from tegva.dataset.reading.sources import Source, TableSource
from tegva.dataset.split_rule import SPLITS
from tegva.dataset.stored_vocabulary import TENSOR_FORMAT
from tegva.errors import InputError
from tegva.recipe.value_types import CODE_KEYS, split_follow_up
from tegva.store.manifest import Plan
from tegva.store.storage import LocalStorage, Storage
from tegva.store.versions import notices_for
from tegva.vocabulary import PUBLISHED
from tegva.vocabulary.clock import STEP_SECONDS

META, PARQUET_META, HDF5_FILE = "meta.json", "vocabulary.json", "dataset.h5"
ERROR_BAR_KEYS = "error_bar_keys"  # the key of meta.json that lists those arrays
WITHHELD = "test_labels_withheld"  # a key of the provenance


def read_json(storage: Storage, file: str) -> dict[str, Any]:
    """Read one of an export's JSON files. Raise `InputError` if it is missing or damaged."""
    try:
        return json.loads(storage.read(file))
    except (FileNotFoundError, ValueError) as error:
        raise InputError(f"Cannot read {file} in {storage}: {error}. Copy the file again.") from error


class ExportedSource(Source):
    """A source whose metadata is that of meta.json. It loads an array whole when first asked, and keeps it."""

    def __init__(self, storage: Storage, meta_file: str, meta: dict[str, Any]) -> None:
        self.storage, self.attributes = storage, meta
        self._loaded: dict[Any, Any] = {}
        try:
            found = meta["vocab"]["format"]
            for split in SPLITS:
                self._counts(split)
            meta["scaler"]["sources"]
            # The authors' own files have the published rows, but may spell the columns otherwise.
            rows = tuple(tuple(meta["vocab"][key]) for key in ("causes", "tools"))
            has_more = {"whole_moves", "crews", "operating_modes", "observer"} & meta["vocab"].keys()
            is_published = rows == (PUBLISHED.causes, PUBLISHED.tools) and not has_more
            self.vocabulary = PUBLISHED if is_published else self.stored_vocabulary()
        except (KeyError, TypeError) as error:
            raise InputError(
                f"{meta_file} in {storage} is not that of a TE-GvA set ({error!r}). Check the path."
            ) from None
        if found != TENSOR_FORMAT:
            raise InputError(f"{storage} has the format {found!r}, and tegva reads {TENSOR_FORMAT!r}.")
        self.stores_error_bars = bool(meta.get(ERROR_BAR_KEYS))
        self.scaled = self.provenance().get("payloads_scaled", True)
        self.withholds_test_labels = self.provenance().get(WITHHELD, False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_loaded": {}}

    def has(self, name: str) -> bool:
        if name in ERROR_BAR_ARRAYS:
            return self.stores_error_bars or isinstance(self, TableSource)
        return super().has(name) and name != "item_serial"

    def read(self, split: str, name: str, rows: range) -> np.ndarray:
        return self._whole(split, name)[rows.start : rows.stop]

    def features(self, split: str) -> np.ndarray:
        features = np.zeros((len(self.vocabulary.actions), len(self.vocabulary.action_columns)), np.float32)
        features[self._whole(split, "cand_action")] = self._whole(split, "cand_features")
        return features

    def provenance(self) -> dict[str, Any]:
        recorded = self.attributes.get("provenance")
        return recorded if isinstance(recorded, dict) else {"source": recorded}

    def notices(self) -> list[str]:
        """Judge the build by its provenance, since a fault may have been found after the export was written."""
        provenance = self.provenance()
        if not {"recipe", "results_version"} <= provenance.keys():  # the authors' own files
            return []
        # An export records no hashes of users' files. The notices depend only on whether there was such a file.
        files = {
            f"{key}_sha256": split_follow_up(str(provenance["recipe"].get(key))) and "unknown" for key in CODE_KEYS
        }
        plan = Plan.from_fields({"settings_digest": "", "canary": "", "part_size": 1} | provenance | files)
        return notices_for(plan) or list(provenance.get("notices", ()))  # a later release may know of more

    @abstractmethod
    def _member(self, split: str, name: str) -> np.ndarray:
        """Read one whole array of the published layout."""

    def _counts(self, split: str) -> tuple[int, int]:
        counts = self.attributes["splits"][split]
        return counts["decisions"], counts["candidates"]

    def _whole(self, split: str, name: str) -> np.ndarray:
        """Return a whole array. The two that the published layout lacks are derived from others."""
        if (split, name) not in self._loaded:
            if name == "cand_action":
                values = codes_of(self._whole(split, "cand_features"), self.vocabulary)
            elif name == "dec_step":
                values = np.rint(self._whole(split, "decision_time") / STEP_SECONDS).astype(np.int64)
            else:
                values = self._member(split, name)
            self._loaded[split, name] = values
        return self._loaded[split, name]

    def _file(self, file: str) -> Path | io.BytesIO:
        """Return a file of the export for a library to open. A file on S3 is fetched whole, and kept in memory."""
        if isinstance(self.storage, LocalStorage):
            return self.storage.root / file
        if file not in self._loaded:
            self._loaded[file] = self.storage.read(file)
        return io.BytesIO(self._loaded[file])

    @contextmanager
    def _reading(self, name: str, file: str, *damage: type[Exception]) -> Iterator[None]:
        """Turn the errors of a missing or damaged file into an `InputError`. `damage` adds a library's own errors."""
        failures: tuple[type[Exception], ...] = (OSError, KeyError, ValueError, EOFError, *damage)
        try:
            yield
        except failures as error:
            raise InputError(
                f"Cannot read {name} from {file} in {self.storage}: {error}. Copy the file again."
            ) from error

    def _check_shape(self, split: str, name: str, file: str, shape: tuple[int, ...]) -> None:
        expected = array_shape(name, *self._counts(split), shape[-1] if shape else 0, self.vocabulary)
        if shape != expected:
            raise InputError(
                f"{name} in {file} has the shape {shape}, but the set's metadata implies {expected}. "
                f"Check that the files in {self.storage} belong to one set."
            )
