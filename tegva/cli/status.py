"""`tegva status`."""

from __future__ import annotations

import dataclasses
import json
import sys
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from tegva.cli.build import Flag, contents_text
from tegva.errors import TegvaError
from tegva.work.progress import command_text, counted

if TYPE_CHECKING:
    from tegva.pipeline.status import Status

LISTED_FILES = 10


def status(out: str, /, *, quick: Flag = False, as_json: Annotated[Flag, Parameter(name="--json")] = False) -> None:
    """Say whether a build is finished and whole, or how far it has come. Exits 1 unless it is finished.

    Parameters
    ----------
    out
        A build's folder or s3:// address.
    quick
        Compare only the files' sizes with the manifest, and do not read them.
    as_json
        Print one JSON object.
    """
    import tegva

    found = tegva.status(out, quick=quick, progress=sys.stderr.isatty())
    print(json.dumps(dataclasses.asdict(found)) if as_json else _text(found))
    if not found.finished:
        sys.exit(TegvaError.exit_code)


def _text(found: Status) -> str:
    command = command_text("build", found.path)
    if found.finished:
        copy = "" if found.parts_stored else f"\nThis copy has no raw parts in episodes/. To make them again: {command}"
        return f"{found.path} is finished ({found.process_model} process model).\n{contents_text(found)}{copy}"
    if found.damaged:
        names = "".join(f"\n  {name}" for name in found.damaged[:LISTED_FILES])
        more = "\n  ..." if len(found.damaged) > LISTED_FILES else ""
        files = counted(len(found.damaged), "file")
        return f"{found.path} is damaged: {files} missing or changed.{names}{more}\nTo mend it: {command}"
    left = "; assembly is left" if found.episodes_done == found.episodes else ""
    back = f"\nTo go back to the episodes that it had: {command} --episodes {found.grown_from}"
    return (
        f"{found.path} is unfinished: {found.episodes_done:,} of {found.episodes:,} episodes are stored{left}.\n"
        f"Unless a build is running, go on with: {command}{back if found.grown_from else ''}"
    )
