"""The npz export, which is the published layout: an npz file and an id file for each split, and meta.json."""

import io
import json
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from tegva.dataset.fields import ARRAYS, EVIDENCE_ARRAYS, array_shape
from tegva.dataset.reading.exported import META
from tegva.dataset.reading.npz_folder import ids_file
from tegva.dataset.reading.split import Split
from tegva.dataset.split_rule import SPLITS
from tegva.errors import InputError
from tegva.release.exports.contents import Release, published_arrays
from tegva.release.exports.pieces import (
    NumberedItems,
    Readers,
    evidence_pieces,
    numbered_pieces,
    other_pieces,
    published_ids,
)
from tegva.release.exports.zip_members import Deflated, deflated, write_member

FILES = (*(name for split in SPLITS for name in (f"{split}.npz", ids_file(split))), META)


def write(release: Release, folder: Path) -> None:
    if not release.data.provenance["payloads_scaled"]:
        raise InputError("The published npz layout holds scaled payloads. For unscaled ones, export hdf5 or parquet.")
    for name, split in release.data.items():
        with zipfile.ZipFile(folder / f"{name}.npz", "w") as archive:
            for array in published_arrays(split):
                release.notify(f"{name}.npz: {array}")
                write_member(archive, f"{array}.npy", _npy(release.readers, split, array, folder / ids_file(name)))
    (folder / META).write_bytes(json.dumps(release.meta(), indent=1).encode() + b"\n")


def _npy(readers: Readers, split: Split, name: str, ids_path: Path) -> Iterator[Deflated]:
    """Yield the pieces of an array's .npy file."""
    dtype, header = np.dtype(ARRAYS[name].dtype), io.BytesIO()
    width = split.array(name, slice(0)).shape[-1]
    shape = array_shape(name, len(split), split.counts["candidates"], width, split.vocabulary)
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    yield deflated(header.getvalue())
    encode = partial(_deflated_values, dtype)
    if name == "item_id":
        yield from map(encode, _item_ids(readers, split, ids_path))
    elif name in EVIDENCE_ARRAYS:
        yield from evidence_pieces(readers, split, name, encode)
    else:
        yield from map(encode, other_pieces(split, name))


def _deflated_values(dtype: np.dtype, values: np.ndarray) -> Deflated:
    return deflated(np.ascontiguousarray(values, dtype).ravel().view(np.uint8).data)


def _item_ids(readers: Readers, split: Split, path: Path) -> Iterator[np.ndarray]:
    """Yield the pieces of `item_id`, and meanwhile write the id file that they index to `path`."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write('{"keys": [')
        for first_id, (ids, keys) in numbered_pieces(readers, split, _ids_and_keys):
            file.write((", " if first_id and keys else "") + keys)
            yield published_ids(ids, first_id)
        file.write("]}\n")


def _ids_and_keys(numbered: NumberedItems) -> tuple[np.ndarray, str]:
    keys = list(zip(numbered.segments.tolist(), numbered.identifiers, strict=True))
    return numbered.dense_ids(), json.dumps(keys, check_circular=False)[1:-1]
