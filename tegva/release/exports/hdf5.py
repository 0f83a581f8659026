"""The HDF5 export: one file with a group per split. It has the npz layout's arrays, which can be read in slices."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from tegva.dataset.fields import ARRAYS, SLOTS
from tegva.dataset.reading.split import Split
from tegva.release.exports.contents import Release, array_blocks, numbered_items, published_arrays

FILES = ("dataset.h5",)
_CHUNK_BYTES = 1 << 19  # fits in a reader's default chunk cache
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
                for block in _item_ids(split, group) if array == "item_id" else array_blocks(split, array):
                    _append(group, array, block)
                _describe(group[array], array)


def _item_ids(split: Split, group: h5py.Group) -> Iterator[np.ndarray]:
    """Yield the blocks of `item_id`, and meanwhile write `item_keys`, which stands for the npz layout's id file."""
    for block in numbered_items(split):
        _append(group, "item_keys", np.array(block.keys, _KEY))
        yield block.dense_ids(SLOTS)


def _append(group: h5py.Group, name: str, block: np.ndarray) -> None:
    row = block.shape[1:]
    if name not in group:
        chunk = min(8192, max(1, _CHUNK_BYTES // (block.itemsize * int(np.prod(row)))))
        group.create_dataset(
            name,
            (0, *row),
            block.dtype,
            maxshape=(None, *row),
            chunks=(chunk, *row),
            compression="gzip",  # the only filter that every HDF5 reader has
            compression_opts=1,
            fletcher32=True,
        )
    dataset = group[name]
    dataset.resize(len(dataset) + len(block), axis=0)
    dataset[len(dataset) - len(block) :] = block


def _describe(dataset: h5py.Dataset, name: str) -> None:
    field = ARRAYS[name]
    dataset.attrs.update(long_name=field.meaning, unit=field.unit, role=field.role)
    for axis, label in zip(dataset.dims, field.dims, strict=True):
        axis.label = label
