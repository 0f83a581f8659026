"""Reading a folder in the published layout: train.npz, val.npz, test.npz, their id files and meta.json."""

import io
import json
import zipfile
import zlib
from typing import Any

import numpy as np

from tegva.clock import STEP_SECONDS
from tegva.dataset.fields import ARRAYS, array_shape
from tegva.dataset.labels import Arrays
from tegva.dataset.layouts import TENSOR_FORMAT, actions_of
from tegva.dataset.sources import Source
from tegva.dataset.split_rule import SPLITS
from tegva.errors import InputError
from tegva.store.storage import LocalStorage, Storage
from tegva.vocabulary import PUBLISHED

META = "meta.json"


def ids_file(split: str) -> str:
    return f"{split}_item_ids.json"


class PublishedSource(Source):
    """An npz member cannot be read in pieces, so each array is loaded whole when first needed, and kept."""

    scaled = True

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.attributes = self._json(META)
        self._loaded: dict[tuple[str, str], Any] = {}
        try:
            found = self.attributes["vocab"]["format"]
            for split in SPLITS:
                self._counts(split)
            self.attributes["scaler"]["sources"]
            # The authors' own files have the published rows, but may spell the columns otherwise.
            rows = tuple(tuple(self.attributes["vocab"][key]) for key in ("causes", "tools"))
            self.vocabulary = PUBLISHED if rows == (PUBLISHED.causes, PUBLISHED.tools) else self.stored_vocabulary()
        except (KeyError, TypeError) as error:
            raise InputError(f"{META} in {storage} is not that of a TE-GvA set ({error!r}). Check the path.") from None
        if found != TENSOR_FORMAT:
            raise InputError(f"{storage} has the format {found!r}, and tegva reads {TENSOR_FORMAT!r}.")

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_loaded": {}}

    def has(self, name: str) -> bool:
        return name in ARRAYS and name != "item_serial"

    def read(self, split: str, name: str, rows: range) -> np.ndarray:
        return self._whole(split, name)[rows.start : rows.stop]

    def features(self, split: str) -> np.ndarray:
        features = np.zeros((len(self.vocabulary.actions), len(self.vocabulary.action_columns)), np.float32)
        features[self._whole(split, "cand_action")] = self._whole(split, "cand_features")
        return features

    def identifiers(self, split: str, items: Arrays) -> list[str]:
        if (split, "keys") not in self._loaded:
            self._loaded[split, "keys"] = self._json(ids_file(split))["keys"]
        return [self._loaded[split, "keys"][number][1] for number in items["item_id"].tolist()]

    def provenance(self) -> dict[str, Any]:
        recorded = self.attributes.get("provenance")
        return recorded if isinstance(recorded, dict) else {"source": recorded}

    def _counts(self, split: str) -> tuple[int, int]:
        counts = self.attributes["splits"][split]
        return counts["decisions"], counts["candidates"]

    def _whole(self, split: str, name: str) -> np.ndarray:
        if (split, name) not in self._loaded:
            if name == "cand_action":
                values = actions_of(self._whole(split, "cand_features"), self.vocabulary)
            elif name == "dec_step":
                values = np.rint(self._whole(split, "decision_time") / STEP_SECONDS).astype(np.int64)
            else:
                values = self._member(split, name)
            self._loaded[split, name] = values
        return self._loaded[split, name]

    def _member(self, split: str, name: str) -> np.ndarray:
        file, storage = f"{split}.npz", self.storage
        try:
            where = storage.root / file if isinstance(storage, LocalStorage) else io.BytesIO(storage.read(file))
            with zipfile.ZipFile(where) as archive, archive.open(f"{name}.npy") as member:
                values = np.lib.format.read_array(member)
        except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"Cannot read {name} from {file} in {storage}: {error}. Copy the file again.") from error
        expected = array_shape(name, *self._counts(split), values.shape[-1] if values.ndim else 0, self.vocabulary)
        if values.shape != expected:
            raise InputError(
                f"{name} in {file} has the shape {values.shape}, but {META} implies {expected}. "
                f"Check that the files in {storage} belong to one set."
            )
        return values

    def _json(self, file: str) -> dict[str, Any]:
        try:
            return json.loads(self.storage.read(file))
        except (FileNotFoundError, ValueError) as error:
            raise InputError(f"Cannot read {file} in {self.storage}: {error}. Copy the file again.") from error
