"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Json = Annotated[Flag, Parameter(name="--json", help="Print one JSON object.")]
Repeated = Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)]
TableFile = Annotated[Path | None, Parameter(help="Also write the main table to this .csv, .md or .tex file.")]
Where = Annotated[
    Repeated,
    Parameter(
        help="Only the episodes with FIELD=VALUES or FIELD!=VALUES, such as group=stripper,reactor. The fields are "
        "cause, cover, group, background, backup and seed. May be repeated."
    ),
]
TrainWhere = Annotated[Repeated, Parameter(help="Like --where, but for the episodes to train on. May be repeated.")]
Workers = Annotated[
    int | None, Parameter(help="How many processes work. By default one for each core, or fewer for a small dataset.")
]
Ray = Annotated[str | None, Parameter(help="Run on Ray: local, auto, or the HOST:PORT of a cluster's head.")]
By = Annotated[str | None, Parameter(help="Break the figures down by cause, cover, group, background or backup.")]
