"""Reading a folder in the published layout: train.npz, val.npz, test.npz, their id files and meta.json."""

import zipfile
import zlib

import numpy as np

from tegva.dataset.labels import Arrays
from tegva.dataset.reading.exported import META, ExportedSource, read_json
from tegva.store.storage import Storage


def ids_file(split: str) -> str:
    return f"{split}_item_ids.json"


class PublishedSource(ExportedSource):
    """An npz export or a published set. An npz member cannot be read in pieces, so even evidence is loaded whole."""

    def __init__(self, storage: Storage) -> None:
        super().__init__(storage, META, read_json(storage, META))

    def identifiers(self, split: str, items: Arrays) -> list[str]:
        if (split, "keys") not in self._loaded:
            self._loaded[split, "keys"] = read_json(self.storage, ids_file(split))["keys"]
        return [self._loaded[split, "keys"][number][1] for number in items["item_id"].tolist()]

    def _member(self, split: str, name: str) -> np.ndarray:
        file = f"{split}.npz"
        with (
            self._reading(name, file, zipfile.BadZipFile, zlib.error),
            zipfile.ZipFile(self._file(file)) as archive,
            archive.open(f"{name}.npy") as member,
        ):
            values = np.lib.format.read_array(member)
        self._check_shape(split, name, file, values.shape)
        return values
