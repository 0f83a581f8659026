"""`tegva.export`: copies of a dataset that can be read without tegva.

Each format has a module with `FILES`, the names of its files, and `write(release, folder)`.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args

from tegva.dataset.reading.exported import WITHHELD
from tegva.dataset.reading.reader import Dataset, Location, open_dataset
from tegva.errors import InputError
from tegva.release.about import About
from tegva.release.exports import citation, withholding
from tegva.release.exports.contents import Release
from tegva.release.exports.destination import Guard, staged
from tegva.work.runners import Runner, check_workers
from tegva.work.runners.ordered import open_runner_for

Format = Literal["npz", "parquet", "hdf5", "splits", "minari"]
WRITERS = {"npz": "npz", "parquet": "parquet", "hdf5": "hdf5", "splits": "split_lists", "minari": "minari"}


def export(
    source: Dataset | Location,
    dest: str | os.PathLike[str],
    format: Format = "npz",
    *,
    overwrite: bool = False,
    withhold_test_labels: bool = False,
    title: str | None = None,
    authors: Sequence[str] = (),
    license: str | None = None,
    purpose: str | None = None,
    funding: str | None = None,
    contact: str | None = None,
    url: str | None = None,
    data_version: str | None = None,
    published: date | str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    notify: Callable[[str], None] = lambda name: None,
) -> list[Path]:
    """Write all three splits into the folder `dest`, with their labels, hidden fields and look-ahead slots.

    The files appear only once all of them are complete. Return the paths of the format's own files.

    source: a build, an export, or an open dataset, which keeps its subset, labels and scaling.
    format: `npz` (the published layout), `parquet`, `hdf5`, `splits` (lists of seeds) or `minari` (whole episodes).
    overwrite: replace files of the same names. Without it they are refused, but the folder's own citation file and
        Zenodo metadata are kept.
    withhold_test_labels: leave out the labels of the test split, and refuse a `dest` in which other files hold them.
    title, authors, license, purpose, funding, contact, url, data_version, published: plain text for the metadata, the
        citation file and Zenodo.
    workers: how many processes work. By default one for each core, or fewer for a small dataset. The files do not
        depend on it.
    ray: "local", "auto" or HOST:PORT, to run the workers on Ray. Only this process writes to `dest`.
    notify: is called with the name of each piece as it is written.
    """
    if format not in get_args(Format):
        raise InputError(f"There is no format {format!r}. The formats are: {', '.join(get_args(Format))}.")
    check_workers(workers, ray)
    texts = {"title": title, "license": license, "purpose": purpose, "funding": funding, "contact": contact}
    about = About.checked(authors, published or date.today(), url=url, data_version=data_version, **texts)
    data = source if isinstance(source, Dataset) else open_dataset(source)
    withheld = withhold_test_labels or data.provenance.get(WITHHELD, False)
    shown = data.reopen(hidden=True, look_ahead=True, test_labels=not withheld)
    release = Release(shown, about, withheld, notify, Runner())
    writer, target = import_module(f"{__name__}.{WRITERS[format]}"), Path(dest).expanduser()
    kept = () if overwrite else citation.already_in(target)
    cited = {name: text for name, text in citation.citation_files(release).items() if name not in kept}
    guard: Guard | None = None
    if withheld:
        guard = withholding.refuse_test_labels
    elif format != "splits":  # split lists have no labels
        guard = withholding.refuse_withholding_export
    with staged(dest, format, [*cited, *writer.FILES], overwrite, guard) as folder:
        with open_runner_for(sum(map(len, data.values())), workers, ray) as runner:
            writer.write(replace(release, runner=runner), folder)
        for name, text in cited.items():
            (folder / name).write_bytes(text.encode())
    if overwrite and citation.ZENODO not in cited:
        citation.remove_earlier_zenodo(target)  # it would state another licence, or none
    return [target / name for name in writer.FILES]
