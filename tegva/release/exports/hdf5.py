"""The HDF5 export: one file with a group per split. It has the npz layout's arrays, which can be read in slices."""

import json
import math
import os
import re
import zlib
from functools import partial
from itertools import chain
from pathlib import Path

import h5py
import numpy as np
from numcodecs import Fletcher32

from tegva.dataset.fields import ARRAYS, EVIDENCE_ARRAYS
from tegva.dataset.reading.split import Split
from tegva.release.exports.contents import Release, published_arrays
from tegva.release.exports.pieces import (
    PIECE_ROWS,
    NumberedItems,
    Readers,
    evidence_pieces,
    numbered_pieces,
    other_pieces,
    published_ids,
)

FILES = ("dataset.h5",)
_CHUNK_BYTES = 1 << 19  # fits in a reader's default chunk cache
_LEVEL = 1
_KEY = np.dtype([("segment", "<i8"), ("identifier", "S72")])


def write(release: Release, folder: Path) -> None:
    try:
        _write_file(release, folder / FILES[0])
    except (OSError, RuntimeError) as error:  # h5py raises either for a failed write, with HDF5's whole report
        if number := re.search(r"errno = (\d+)", str(error)):
            raise OSError(int(number[1]), os.strerror(int(number[1]))) from None
        raise


def _write_file(release: Release, path: Path) -> None:
    # Network disks often have no locks. With a chunk cache, HDF5 crashes when it cannot flush that to a full disk.
    with h5py.File(path, "w", locking=False, rdcc_nbytes=0) as file:
        file.attrs["meta"] = json.dumps(release.meta())
        for name, split in release.data.items():
            group = file.create_group(name)
            for array in published_arrays(split):
                release.notify(f"{FILES[0]}: {name}/{array}")
                _write_array(release.readers, split, group, array)
                _describe(group[array], array)


def _write_array(readers: Readers, split: Split, group: h5py.Group, name: str) -> None:
    if name == "item_id":
        for first_id, (ids, keys) in numbered_pieces(readers, split, _ids_and_keys):
            _append(group, "item_keys", keys)  # it stands for the npz layout's id file
            _append(group, name, published_ids(ids, first_id))
    elif name in EVIDENCE_ARRAYS:
        dataset = _new_dataset(group, name, split.array(name, slice(0)))
        dataset.resize(len(split), axis=0)
        length = dataset.chunks[0]
        pieces = evidence_pieces(
            readers, split, name, partial(_chunks, length), length * math.ceil(PIECE_ROWS / length)
        )
        for number, chunk in enumerate(chain.from_iterable(pieces)):
            dataset.id.write_direct_chunk((number * length, *[0] * (dataset.ndim - 1)), chunk)
    else:
        for piece in other_pieces(split, name):
            _append(group, name, piece)


def _ids_and_keys(numbered: NumberedItems) -> tuple[np.ndarray, np.ndarray]:
    keys = np.empty(len(numbered.segments), _KEY)
    keys["segment"], keys["identifier"] = numbered.segments, numbered.identifiers
    return numbered.dense_ids(), keys


def _chunks(length: int, values: np.ndarray) -> list[bytes]:
    """Cut rows into chunks of this length, and pass each through the filters that `_new_dataset` names."""
    chunks = []
    for start in range(0, len(values), length):
        rows = values[start : start + length]
        if len(rows) < length:
            rows = np.concatenate([rows, np.zeros((length - len(rows), *rows.shape[1:]), rows.dtype)])
        chunks.append(bytes(Fletcher32().encode(zlib.compress(rows.data, _LEVEL))))
    return chunks


def _new_dataset(group: h5py.Group, name: str, like: np.ndarray) -> h5py.Dataset:
    """Create an empty dataset for rows like these."""
    row = like.shape[1:]
    return group.create_dataset(
        name,
        (0, *row),
        like.dtype,
        maxshape=(None, *row),
        chunks=(min(8192, max(1, _CHUNK_BYTES // (like.itemsize * math.prod(row)))), *row),
        compression="gzip",  # the only filter that every HDF5 reader has
        compression_opts=_LEVEL,
        fletcher32=True,
    )


def _append(group: h5py.Group, name: str, rows: np.ndarray) -> None:
    dataset = group[name] if name in group else _new_dataset(group, name, rows)
    dataset.resize(len(dataset) + len(rows), axis=0)
    dataset[len(dataset) - len(rows) :] = rows


def _describe(dataset: h5py.Dataset, name: str) -> None:
    field = ARRAYS[name]
    dataset.attrs.update(long_name=field.meaning, unit=field.unit, role=field.role)
    for axis, label in zip(dataset.dims, field.dims, strict=True):
        axis.label = label
