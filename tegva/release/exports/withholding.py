"""Keeping the test split's labels out of a folder that holds, or is to hold, an export without them.

A folder is published whole, so it is not enough that the export's own files lack the labels.
"""

import os
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import h5py
import numpy as np
import pyarrow.parquet as pq

from tegva.dataset.files.zarr_chunks import STORE
from tegva.dataset.reading.exported import HDF5_FILE, META, PARQUET_META, WITHHELD, ExportedSource
from tegva.dataset.reading.hdf5_file import Hdf5Source
from tegva.dataset.reading.npz_folder import PublishedSource
from tegva.dataset.reading.parquet_folder import ParquetSource
from tegva.dataset.split_rule import split_of
from tegva.errors import InputError
from tegva.store.manifest import PLAN
from tegva.store.parts import TABLES
from tegva.store.storage import open_storage

_MOST_NAMED = 5
_ZIP_START, _PARQUET_START = b"PK\3\4", b"PAR1"


def refuse_test_labels(folder: Path, replaced: Collection[Path]) -> None:
    """Refuse a folder in which anything but the `replaced` paths holds labels of a test split."""
    found = [path.relative_to(folder).as_posix() for path in _with_test_labels(folder, replaced, set())]
    if found:
        more = f" and {len(found) - _MOST_NAMED} more" if len(found) > _MOST_NAMED else ""
        raise InputError(
            f"{folder} holds labels of the test split, in {', '.join(found[:_MOST_NAMED])}{more}. They would be "
            "published with this export, which withholds them. Export to a new folder, or move those away."
        )


def refuse_withholding_export(folder: Path, replaced: Collection[Path]) -> None:
    """Refuse to add test labels to a folder that keeps an export which withholds them."""
    storage = open_storage(folder)
    readers: dict[str, Callable[[], ExportedSource]] = {
        META: lambda: PublishedSource(storage),
        PARQUET_META: lambda: ParquetSource(storage),
        HDF5_FILE: lambda: Hdf5Source(storage, HDF5_FILE),
    }
    for name, read in readers.items():
        if folder / name in replaced or not (folder / name).is_file():
            continue
        try:
            withholds = read().provenance().get(WITHHELD)
        except InputError:  # a file of the user's that only has this name
            continue
        if withholds:
            raise InputError(
                f"{folder / name} belongs to an export that withholds the test labels, and this one would put them "
                "beside it. Add --withhold-test-labels, or export to another folder."
            )


def _with_test_labels(folder: Path, skipped: Collection[Path], visited: set[str]) -> Iterator[Path]:
    """Yield the files and builds under `folder` that hold test labels. Links are followed, as an upload may."""
    if not folder.is_dir() or os.path.realpath(folder) in visited or folder.name == "lost+found":
        return
    visited.add(os.path.realpath(folder))
    for path in sorted(folder.iterdir()):
        if path in skipped:
            continue
        if _is_build(path) or (path.is_file() and _file_has_test_labels(path)):
            yield path
        else:
            yield from _with_test_labels(path, skipped, visited)


def _is_build(path: Path) -> bool:
    """Return whether `path` is a build, or a copy of a build's arrays."""
    has_parts = (path / PLAN).is_file() and (path / "episodes").is_dir()
    return has_parts or (path.name == STORE and (path / "test").is_dir())


def _file_has_test_labels(path: Path) -> bool:
    """Judge a file by its content, so that a renamed one is found too."""
    try:
        with path.open("rb") as file:
            start = file.read(4)
        if start == _ZIP_START:
            return _in_npz(path)
        if start == _PARQUET_START:
            return _in_parquet(path)
        return h5py.is_hdf5(path) and _in_hdf5(path)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        # A file that was cut off, as by a killed export, may hold them still. Only its name can tell.
        return path.name == HDF5_FILE or "test" in path.stem or path.parent.parent.name == "test-v0"


def _in_npz(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        if not {"y_J.npy", "dec_episode_seed.npy"} <= set(archive.namelist()):
            return False
        with archive.open("dec_episode_seed.npy") as member:
            seeds = np.lib.format.read_array(member)
    return len(seeds) > 0 and split_of(seeds[0]) == "test"


def _in_hdf5(path: Path) -> bool:
    with h5py.File(path, "r", locking=False) as file:
        if "episode_0/infos/propensity" in file:  # a Minari export, whose rewards give each episode's cost
            return split_of(file["episode_0"].attrs["seed"]) == "test"
        if set(TABLES) <= set(file):  # a part of a build
            return "test" in map(split_of, file["episodes"]["seed"])
        return "test/y_J" in file


def _in_parquet(path: Path) -> bool:
    with pq.ParquetFile(path) as file:
        columns = file.schema_arrow.names
        labels = [name for name in ("y_J", "cost") if name in columns]  # of the candidates and of the rollouts
        if not labels or not {"split", "seed", "action"} <= set(columns):
            return False
        batches = file.iter_batches(columns=["split", labels[0]])
        return any("test" in batch.drop_null()["split"].unique().to_pylist() for batch in batches)
