"""`tegva compare`."""

from typing import Annotated

from cyclopts import Parameter

from tegva.cli.build import Flag


def compare(a: str, b: str, /, *, as_json: Annotated[Flag, Parameter(name="--json")] = False) -> None:
    """Show the settings in which two builds differ, and what that did to the headline figures.

    Parameters
    ----------
    a
        A build's folder or s3:// address.
    b
        Another. Differences are B minus A, paired by seed where the builds share seeds.
    as_json
        Print one JSON object.
    """
    from tegva.statistics import comparison
    from tegva.statistics.formatting import json_text

    result = comparison.compare(a, b)
    print(json_text(result) if as_json else comparison.comparison_text(result))
