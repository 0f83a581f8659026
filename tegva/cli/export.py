"""`tegva export`."""

import json
from dataclasses import asdict
from typing import Literal

from tegva.cli.options import Flag, Json, Ray, Workers
from tegva.cli.release_options import AS_BUILT, UNSTATED, ContentOptions, CreditOptions


def export(
    out: str,
    dest: str,
    /,
    *,
    format: Literal["npz", "parquet", "hdf5", "splits", "minari"] = "npz",
    content: ContentOptions = AS_BUILT,
    withhold_test_labels: Flag = False,
    scaler: str | None = None,
    unscaled: Flag = False,
    credits: CreditOptions = UNSTATED,
    workers: Workers = None,
    ray: Ray = None,
    overwrite: Flag = False,
    as_json: Json = False,
) -> None:
    """Write a dataset in a form that needs no tegva: all three splits, with labels and hidden fields.

    Parameters
    ----------
    out
        A finished build, or an export.
    dest
        The folder to write into.
    format
        npz is the published layout. parquet comes with Croissant metadata and a dataset card.
        minari has whole episodes, for offline learning. splits lists each split's seeds and decisions.
    withhold_test_labels
        Leave out the labels of the test split. A DEST in which other files hold them is refused.
    scaler
        Scale the payloads by this other set's scaler.
    unscaled
        Leave the payloads in the plant's units (parquet and hdf5).
    overwrite
        Replace files of the same names in DEST.
    """
    from rich.console import Console
    from rich.text import Text

    import tegva
    from tegva.release.exports import citation
    from tegva.release.exports.licences import zenodo_licence

    data = content.open(out, scaled=not unscaled, scaler=scaler)
    kept = () if overwrite else citation.already_in(dest)
    console = Console(stderr=True, soft_wrap=True)
    with console.status("Exporting") as status:
        files = tegva.export(
            data,
            dest,
            format,
            withhold_test_labels=withhold_test_labels,
            overwrite=overwrite,
            workers=workers,
            ray=ray,
            notify=lambda name: status.update(Text(f"Writing {name}")),
            **asdict(credits),
        )
    size, decisions = sum(path.stat().st_size for path in files), sum(map(len, data.values()))
    console.print(Text(f"Exported {decisions:,} decisions ({size / 1e6:,.1f} MB) as {format}."))
    for notice in data.notices:
        console.print(Text(notice))
    if kept:
        console.print(Text(f"Kept the folder's own {' and '.join(kept)}, which --overwrite would replace."))
    if credits.license and not zenodo_licence(credits.license):
        console.print(Text(f"Wrote no {citation.ZENODO}, since Zenodo may not know this licence. Set it on Zenodo."))
    if format == "parquet":
        credits.remind("url")  # Croissant requires it
    else:
        credits.remind()
    outcome = {"path": dest, "format": format, "files": list(map(str, files)), "size": size, "decisions": decisions}
    print(json.dumps(outcome | {"notices": data.notices}) if as_json else dest)
