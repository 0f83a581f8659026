"""The `tegva check` command."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING

from tegva.cli.options import Json, Ray, Workers
from tegva.errors import TegvaError

if TYPE_CHECKING:
    from tegva.pipeline.checks.findings import CheckResult

_MARKS = {"passed": "ok", "failed": "FAILED", "skipped": "skipped"}


def check(
    out: str,
    *,
    kernel: Path | None = None,
    sample: int = 16,
    follow_up: Path | None = None,
    behaviour: Path | None = None,
    workers: Workers = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Check a build for damage and leakage, and that it can be reproduced.

    Parameters
    ----------
    out
        The build's folder or s3:// address.
    kernel
        temexd_mod.c, its folder or the authors' zip, to audit the sample's labels on.
    sample
        How many episodes to simulate again. Every row gets the other checks.
    follow_up
        The follow-up file that the build was made with, if any. It is run.
    behaviour
        The behaviour file that the build was made with, if any. It is run. Without it, the logged moves are replayed.
    """
    from tegva.pipeline.checks import running

    report = running.check(
        out,
        kernel=kernel,
        sample=sample,
        follow_up=follow_up,
        behaviour=behaviour,
        workers=workers,
        ray=ray,
        progress=True,
    )
    if as_json:
        results = {result.name: dataclasses.asdict(result) for result in report.results}
        fields = {"ok": report.ok, "content_hash": report.content_hash, "checks": results, "notices": report.notices}
        print(json.dumps(fields))
    else:
        print("\n".join(line for result in report.results for line in _lines(result)))
    if failed := [result.name for result in report.results if result.failed]:
        raise TegvaError(f"{out} failed these checks: {', '.join(failed)}.")


def _lines(result: "CheckResult") -> list[str]:
    start = f"{_MARKS[result.state]:<8}{result.name:<14}"
    if result.state == "skipped":
        return [f"{start}{'':<24}({result.note})"]
    note = f" ({result.note})" if result.note else ""
    lines = [f"{start}{result.examined:>11,} {result.unit:<12}{result.statement}{note}"]
    lines += [f"    {failure}" for failure in result.failures]
    if more := result.failed - len(result.failures):
        lines.append(f"    and {more:,} more")
    return lines
