"""Reading the HDF5 export. Evidence is read in slices."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tegva.dataset.fields import EVIDENCE_ARRAYS
from tegva.dataset.files.zarr_chunks import EVIDENCE_CHUNK_ROWS
from tegva.dataset.labels import Arrays
from tegva.dataset.reading.exported import ExportedSource
from tegva.store.storage import Storage


class Hdf5Source(ExportedSource):
    """An HDF5 export."""

    def __init__(self, storage: Storage, file: str) -> None:
        self.storage, self._name, self._loaded = storage, file, {}
        with self._open("the metadata") as root:
            meta = json.loads(root.attrs["meta"])
        fetched = self._loaded
        super().__init__(storage, file, meta)
        self._loaded = fetched

    @contextmanager
    def _open(self, name: str) -> Iterator[Any]:
        """Open the file. Each read does this anew, since an open file survives neither a fork nor pickling."""
        import h5py

        with self._reading(name, self._name), h5py.File(self._file(self._name), "r", locking=False) as root:
            yield root

    def read(self, split: str, name: str, rows: range) -> np.ndarray:
        if name not in EVIDENCE_ARRAYS:
            return super().read(split, name, rows)
        held, values = self._loaded.get((split, name), (None, None))
        if held is None or rows.start < held.start or rows.stop > held.stop:
            held = range(rows.start, max(rows.stop, rows.start + EVIDENCE_CHUNK_ROWS))
            values = self._member(split, name, slice(held.start, held.stop))
            self._loaded[split, name] = held, values
        return values[rows.start - held.start : rows.stop - held.start]

    def _member(self, split: str, name: str, rows: slice = slice(None)) -> np.ndarray:
        with self._open(name) as root:
            shape, values = root[split][name].shape, root[split][name][rows]
        self._check_shape(split, name, self._name, shape)
        return values

    def identifiers(self, split: str, items: Arrays) -> list[str]:
        if (split, "keys") not in self._loaded:
            with self._open("item_keys") as root:
                self._loaded[split, "keys"] = root[split]["item_keys"]["identifier"]
        return [name.decode() for name in self._loaded[split, "keys"][items["item_id"]]]
