"""Writing many small HDF5 objects: quickly, and without crashing on a full disk."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5p, h5s, h5t


def add_array(group: h5py.h5g.GroupID, name: str, values: np.ndarray) -> None:
    """Store an array, and compress it if it has several axes. `create_dataset` takes several times as long."""
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_obj_track_times(False)
    if values.ndim > 1:
        properties.set_chunk(values.shape)
        properties.set_deflate(1)
    stored_type = _stored_type(values.dtype)
    dataset = h5d.create(group, name.encode(), stored_type, h5s.create_simple(values.shape), properties)
    dataset.write(h5s.ALL, h5s.ALL, np.ascontiguousarray(values), stored_type)


def add_attribute(group: h5py.h5g.GroupID, name: str, number: float) -> None:
    value = np.array(number)
    stored_type = _stored_type(value.dtype)
    h5a.create(group, name.encode(), stored_type, h5s.create(h5s.SCALAR)).write(value, stored_type)


@cache
def _stored_type(dtype: np.dtype) -> h5t.TypeID:
    return h5t.py_create(dtype)


@contextmanager
def new_file(path: Path) -> Iterator[tuple[h5py.File, Callable[[], None]]]:
    """Yield a new HDF5 file, and a function that raises the error of any write that has failed. Call that often.

    HDF5 crashes the process if the disk fills while it writes small objects, so it is never told of a failure.
    """
    with _PatientFile(path, "w+") as disk:
        with h5py.File(disk, "w", track_order=True) as file:
            yield file, disk.raise_failure
        disk.raise_failure()


class _PatientFile(io.FileIO):
    """A file that keeps all writes in memory once one has failed, so that its user can go on and close it."""

    def __init__(self, path: Path, mode: str) -> None:
        super().__init__(path, mode)
        self._failure: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []  # each with its offset

    def raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest and not self._failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._failure = error.with_traceback(None)  # the traceback would keep HDF5's buffer
        if rest:
            self._unwritten.append((self.tell(), bytes(rest)))
            self.seek(len(rest), os.SEEK_CUR)
        return len(data)

    def readinto(self, buffer: Any) -> int:
        start, target = self.tell(), memoryview(buffer)
        found = super().readinto(target) or 0
        target[found:] = bytes(len(target) - found)
        for offset, data in self._unwritten:
            first, last = max(start, offset), min(start + len(target), offset + len(data))
            if first < last:
                target[first - start : last - start] = data[first - offset : last - offset]
        return len(target)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._failure = self._failure or error
            return 0
