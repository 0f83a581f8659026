"""`tegva.datasheet`: a build's datasheet, as Markdown with its plots and as one self-contained HTML page."""

import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from tegva.dataset.reading.reader import Dataset, Location
from tegva.pipeline.checks.findings import CheckReport
from tegva.pipeline.checks.running import check
from tegva.release.about import About
from tegva.release.datasheet import plots, rendering, variables
from tegva.release.exports.destination import staged
from tegva.statistics.pool import build_of, development_pool, open_for_statistics

MARKDOWN, PAGE = "DATASHEET.md", "datasheet.html"
FILES = (*plots.PLOTS, PAGE, MARKDOWN)


class Datasheet(NamedTuple):
    """The paths of a written datasheet, and the report of the checks that it shows."""

    markdown: Path
    page: Path
    checks: CheckReport


def datasheet(
    path: Dataset | Location,
    dest: str | os.PathLike[str],
    *,
    title: str | None = None,
    authors: Sequence[str] = (),
    license: str | None = None,
    purpose: str | None = None,
    funding: str | None = None,
    contact: str | None = None,
    url: str | None = None,
    data_version: str | None = None,
    published: date | str | None = None,
    kernel: str | os.PathLike[str] | None = None,
    follow_up: str | os.PathLike[str] | None = None,
    sample: int = 16,
    workers: int | None = None,
    ray: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Datasheet:
    """Check a build, and write its datasheet into the folder `dest`. A failed check is reported in the datasheet.

    path: a build, or an open dataset, which is described with its subset and labels.
    title, authors, license, purpose, funding, contact, url, data_version, published: plain text, as for `tegva.export`.
    kernel, follow_up, sample, workers, ray: are passed to `tegva.check`.
    overwrite: replace a datasheet that is already in `dest`.
    progress: show the checks' progress on stderr.
    """
    texts = {"title": title, "license": license, "purpose": purpose, "funding": funding, "contact": contact}
    about = About.checked(authors, published, url=url, data_version=data_version, **texts)
    data = open_for_statistics(path)
    build = build_of(data, "a datasheet")
    with staged(dest, "datasheet", FILES, overwrite) as folder:
        checks = check(
            build.storage.location,
            kernel=kernel,
            follow_up=follow_up,
            sample=sample,
            workers=workers,
            ray=ray,
            progress=progress,
        )
        pool = development_pool(data)
        markdown = rendering.markdown(about=about, checks=checks, **variables.measured(data, build, pool))
        pictures = plots.draw_all(pool)
        for name, text in {**pictures, MARKDOWN: markdown, PAGE: rendering.page(markdown, pictures)}.items():
            (folder / name).write_text(text, encoding="utf-8", errors="replace", newline="\n")
    return Datasheet(Path(dest).expanduser() / MARKDOWN, Path(dest).expanduser() / PAGE, checks)
