"""The npz export, which is the published layout: an npz file and an id file for each split, and meta.json."""

import json
import zipfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from tegva.dataset.fields import ARRAYS, SLOTS, array_shape
from tegva.dataset.reading.exported import META
from tegva.dataset.reading.npz_folder import ids_file
from tegva.dataset.reading.split import Split
from tegva.dataset.split_rule import SPLITS
from tegva.errors import InputError
from tegva.release.exports.contents import Release, array_blocks, numbered_items, published_arrays

FILES = (*(name for split in SPLITS for name in (f"{split}.npz", ids_file(split))), META)


def write(release: Release, folder: Path) -> None:
    if not release.data.provenance["payloads_scaled"]:
        raise InputError("The published npz layout holds scaled payloads. For unscaled ones, export hdf5 or parquet.")
    for name, split in release.data.items():
        with zipfile.ZipFile(folder / f"{name}.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for array in published_arrays(split):
                release.notify(f"{name}.npz: {array}")
                blocks = _item_ids(split, folder / ids_file(name)) if array == "item_id" else array_blocks(split, array)
                _write_member(archive, split, array, blocks)
    (folder / META).write_bytes(json.dumps(release.meta(), indent=1).encode() + b"\n")


def _write_member(archive: zipfile.ZipFile, split: Split, name: str, blocks: Iterator[np.ndarray]) -> None:
    first, dtype = next(blocks), np.dtype(ARRAYS[name].dtype)
    shape = array_shape(name, len(split), split.counts["candidates"], first.shape[-1], split.vocabulary)
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, {"descr": dtype.str, "fortran_order": False, "shape": shape})
        for block in chain([first], blocks):
            member.write(block.astype(dtype, copy=False).tobytes())


def _item_ids(split: Split, path: Path) -> Iterator[np.ndarray]:
    """Yield the blocks of `item_id`, and meanwhile write the id file that they index to `path`."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write('{"keys": [')
        for block in numbered_items(split):
            file.write((", " if block.first_id and block.keys else "") + json.dumps(block.keys)[1:-1])
            yield block.dense_ids(SLOTS)
        file.write("]}\n")
