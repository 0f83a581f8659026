"""Copies of a dataset that a stranger can read without tegva."""

import os
import re
from collections.abc import Callable, Sequence
from datetime import date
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
    url: str | None = None,
    data_version: str = "1.0.0",
    published: date | str | None = None,
    notify: Callable[[str], None] = lambda name: None,
) -> list[Path]:
    """Write all three splits into the folder `dest`, with labels, hidden fields and look-ahead slots.

    An open dataset is written with its labels and its scaling. The files appear only once all are complete.
    `url`, `data_version` and the day it is `published` (today by default) are for Parquet's Croissant metadata.
    `notify` is told what is being written. Returns the files' paths.
    """
    if format not in get_args(Format):
        raise InputError(f"There is no format {format!r}. The formats are: {', '.join(get_args(Format))}.")
    if not re.fullmatch(r"\d+\.\d+\.\d+([-+][0-9A-Za-z.+-]+)?", data_version):
        raise InputError(f"The data's version has three numbers, such as 1.0.0, not {data_version!r}.")
    if url is not None and not re.fullmatch(r"https?://\S+", url):
        raise InputError(f"The URL is the address of the dataset's page, starting with https://, not {url!r}.")
    try:
        day = published if isinstance(published, date) else date.fromisoformat(published or str(date.today()))
    except ValueError:
        raise InputError(f"Give the day of publication as YEAR-MM-DD, such as 2027-01-31, not {published!r}.") from None
    data = source if isinstance(source, Dataset) else open_dataset(source)
    names = (authors,) if isinstance(authors, str) else tuple(authors)
    everything = data.reopen(hidden=True, look_ahead=True, test_labels=True)
    release = Release(everything, license, names, notify, url, data_version, day)
    writer = import_module(f"{__name__}.{WRITERS[format]}")
    with staged(dest, format, writer.FILES, overwrite) as folder:
        writer.write(release, folder)
    return [Path(dest).expanduser() / name for name in writer.FILES]
