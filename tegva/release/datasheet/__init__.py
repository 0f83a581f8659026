"""`tegva.datasheet`: a build's datasheet, as Markdown with its plots and as one self-contained HTML page."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tegva.pipeline.checks.findings import CheckReport
from tegva.pipeline.checks.running import check
from tegva.release.datasheet import facts, plots, rendering
from tegva.release.exports.destination import staged
from tegva.statistics.pool import build_of, development_pool, open_for_statistics

MARKDOWN, PAGE = "DATASHEET.md", "datasheet.html"
FILES = (*plots.PLOTS, PAGE, MARKDOWN)


class Datasheet(NamedTuple):
    markdown: Path
    page: Path
    checks: CheckReport


def datasheet(
    path: str | os.PathLike[str],
    dest: str | os.PathLike[str],
    *,
    title: str | None = None,
    authors: Sequence[str] = (),
    license: str | None = None,
    purpose: str | None = None,
    funding: str | None = None,
    contact: str | None = None,
    kernel: str | os.PathLike[str] | None = None,
    follow_up: str | os.PathLike[str] | None = None,
    sample: int = 16,
    overwrite: bool = False,
    progress: bool = False,
) -> Datasheet:
    """Check a build, and write its datasheet into the folder `dest`. A failed check is reported in it.

    The options from `title` to `contact` are plain text; what is omitted appears as not stated. `kernel`, `follow_up`
    and `sample` are those of `tegva.check`.
    """
    data = open_for_statistics(path)
    build = build_of(data, "a datasheet")
    names = (authors,) if isinstance(authors, str) else authors
    stated = {"license": license, "purpose": purpose, "funding": funding, "contact": contact, "title": title}
    context = {name: (text or "").strip() for name, text in stated.items()}
    with staged(dest, "datasheet", FILES, overwrite) as folder:
        checks = check(path, kernel=kernel, follow_up=follow_up, sample=sample, progress=progress)
        pool = development_pool(data)
        markdown = rendering.markdown(
            **context,
            authors=[name for name in names if name.strip()],
            checks=checks,
            **facts.measured(data, build, pool),
        )
        pictures = plots.draw_all(pool)
        for name, text in {**pictures, MARKDOWN: markdown, PAGE: rendering.page(markdown, pictures)}.items():
            (folder / name).write_text(text, encoding="utf-8", errors="replace", newline="\n")
    return Datasheet(Path(dest).expanduser() / MARKDOWN, Path(dest).expanduser() / PAGE, checks)
