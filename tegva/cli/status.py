"""The `tegva status` command."""

from __future__ import annotations

import dataclasses
import json
import sys
from typing import TYPE_CHECKING

from tegva.cli.build import contents_text
from tegva.cli.options import Flag, Json
from tegva.errors import TegvaError
from tegva.support.commands import command_text
from tegva.work.progress import counted

if TYPE_CHECKING:
    from tegva.pipeline.status import Status

LISTED_FILES = 10


def status(out: str, /, *, quick: Flag = False, as_json: Json = False) -> None:
    """Say whether a build is finished and whole, or how far it has come. Exits 1 unless it is finished.

    Parameters
    ----------
    out
        A build's folder or s3:// address.
    quick
        Compare only the files' sizes with the manifest, and do not read them.
    """
    import tegva

    found = tegva.status(out, quick=quick, progress=sys.stderr.isatty())
    print(json.dumps(dataclasses.asdict(found)) if as_json else _text(found))
    if not found.finished:
        sys.exit(TegvaError.exit_code)


def _text(found: Status) -> str:
    return "\n".join([*_state_lines(found), *found.notices, *_advice_lines(found)])


def _state_lines(found: Status) -> list[str]:
    if found.finished:
        lines = [f"{found.path} is finished ({found.process_model} process model).", contents_text(found)]
        return lines if found.parts_stored else [*lines, "This copy has no raw parts in episodes/."]
    if found.damaged:
        lines = [f"{found.path} is damaged: {counted(len(found.damaged), 'file')} missing or changed."]
        lines += [f"  {name}" for name in found.damaged[:LISTED_FILES]]
        return [*lines, "  ..."] if len(found.damaged) > LISTED_FILES else lines
    left = "; assembly is left" if found.episodes_done == found.episodes else ""
    return [f"{found.path} is unfinished: {found.episodes_done:,} of {found.episodes:,} episodes are stored{left}."]


def _advice_lines(found: Status) -> list[str]:
    command = command_text("build", found.path)
    lacks_parts = found.parts_stored != found.parts
    lines = []
    if not (found.rebuild_command and lacks_parts):  # an outdated build cannot get its parts again
        if found.damaged:
            lines.append(f"To mend it: {command}")
        elif not found.finished:
            lines.append(f"Unless a build is running, go on with: {command}")
        elif lacks_parts:
            lines.append(f"To make them again: {command}")
    if found.grown_from:
        lines.append(f"To go back to the episodes that it had: {command} --episodes {found.grown_from}")
    if found.rebuild_command:
        lines.append(f"It was made under rules that are no longer simulated. To build it anew: {found.rebuild_command}")
    return lines
