"""Copies of a dataset that a stranger can read without tegva."""

import os
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args

from tegva.dataset.reader import Dataset, Location, open_dataset
from tegva.errors import InputError
from tegva.release.exports.destination import staged
from tegva.release.exports.release import Release

Format = Literal["npz", "parquet", "hdf5", "splits"]
WRITERS = {"npz": "npz", "parquet": "parquet", "hdf5": "hdf5", "splits": "split_lists"}


def export(
    source: Dataset | Location,
    dest: str | os.PathLike[str],
    format: Format = "npz",
    *,
    overwrite: bool = False,
    license: str | None = None,
    authors: Sequence[str] = (),
    notify: Callable[[str], None] = lambda name: None,
) -> list[Path]:
    """Write all three splits into the folder `dest`, with labels, hidden fields and look-ahead slots.

    An open dataset is written with its labels and its scaling. The files appear only once all are complete.
    `notify` is told what is being written. Returns the files' paths.
    """
    if format not in get_args(Format):
        raise InputError(f"There is no format {format!r}. The formats are: {', '.join(get_args(Format))}.")
    data = source if isinstance(source, Dataset) else open_dataset(source)
    names = (authors,) if isinstance(authors, str) else tuple(authors)
    release = Release(data.reopen(hidden=True, look_ahead=True, test_labels=True), license, names, notify)
    writer = import_module(f"{__name__}.{WRITERS[format]}")
    with staged(dest, format, writer.FILES, overwrite) as folder:
        writer.write(release, folder)
    return [Path(dest).expanduser() / name for name in writer.FILES]
