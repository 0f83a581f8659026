"""`tegva datasheet`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tegva.cli.build import Flag
from tegva.errors import TegvaError


def datasheet(
    out: str,
    dest: str,
    /,
    *,
    title: str | None = None,
    authors: Annotated[tuple[str, ...], Parameter(name="--author", negative=(), show_default=False)] = (),
    license: Annotated[str | None, Parameter(alias="--licence")] = None,
    purpose: str | None = None,
    funding: str | None = None,
    contact: str | None = None,
    kernel: Path | None = None,
    follow_up: Path | None = None,
    sample: int = 16,
    overwrite: Flag = False,
) -> None:
    """Check a build and write its datasheet: DATASHEET.md with its plots, and a self-contained HTML page.

    Parameters
    ----------
    out
        A finished build's folder or s3:// address.
    dest
        The folder to write into.
    title
        The dataset's name.
    authors
        An author. May be repeated.
    license
        The data's licence.
    purpose
        Why the dataset was made.
    funding
        Who funded it.
    contact
        Whom to ask about it.
    kernel
        As for `tegva check`: the kernel, to audit labels on.
    follow_up
        As for `tegva check`: the build's follow-up file, which is run.
    sample
        As for `tegva check`: how many episodes to simulate again.
    overwrite
        Replace a datasheet that is in DEST.
    """
    import tegva

    written = tegva.datasheet(
        out,
        dest,
        title=title,
        authors=authors,
        license=license,
        purpose=purpose,
        funding=funding,
        contact=contact,
        kernel=kernel,
        follow_up=follow_up,
        sample=sample,
        overwrite=overwrite,
        progress=True,
    )
    needed = {"--author": authors, "--license": license, "--purpose": purpose}
    if missing := [option for option, given in needed.items() if not given]:
        print(f"Before publishing, write it again with --overwrite and {', '.join(missing)}.", file=sys.stderr)
    print(written.markdown, written.page, sep="\n")
    if not written.checks.ok:
        raise TegvaError(f"{out} failed its checks, and the datasheet says so. `tegva check` on it gives the details.")
