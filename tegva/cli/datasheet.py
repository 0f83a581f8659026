"""`tegva datasheet`."""

from dataclasses import asdict
from pathlib import Path

from tegva.cli.options import Flag, Ray, Workers
from tegva.cli.release_options import AS_BUILT, UNSTATED, ContentOptions, CreditOptions
from tegva.errors import TegvaError


def datasheet(
    out: str,
    dest: str,
    /,
    *,
    content: ContentOptions = AS_BUILT,
    credits: CreditOptions = UNSTATED,
    kernel: Path | None = None,
    follow_up: Path | None = None,
    sample: int = 16,
    workers: Workers = None,
    ray: Ray = None,
    overwrite: Flag = False,
) -> None:
    """Check a build and write its datasheet: DATASHEET.md with its plots, and a self-contained HTML page.

    Parameters
    ----------
    out
        A finished build's folder or s3:// address.
    dest
        The folder to write into.
    kernel
        The authors' kernel, on which the checks audit the labels.
    follow_up
        The build's follow-up file, which the checks run.
    sample
        How many episodes the checks simulate again.
    overwrite
        Replace a datasheet that is in DEST.
    """
    import tegva

    written = tegva.datasheet(
        content.open(out),
        dest,
        kernel=kernel,
        follow_up=follow_up,
        sample=sample,
        workers=workers,
        ray=ray,
        overwrite=overwrite,
        progress=True,
        **asdict(credits),
    )
    credits.remind("purpose")
    print(written.markdown, written.page, sep="\n")
    if not written.checks.ok:
        raise TegvaError(f"{out} failed its checks, and the datasheet says so. `tegva check` on it gives the details.")
