"""`tegva export`."""

from typing import Annotated, Any, Literal

from cyclopts import Parameter

from tegva.errors import InputError

Repeated = Parameter(negative=(), show_default=False)
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]


def export(
    out: str,
    dest: str,
    /,
    *,
    format: Literal["npz", "parquet", "hdf5", "splits"] = "npz",
    assignments: Annotated[tuple[str, ...], Repeated, Parameter(name="--set")] = (),
    temperature: float | None = None,
    shift: float | None = None,
    scaler: str | None = None,
    unscaled: Flag = False,
    license: str | None = None,
    authors: Annotated[tuple[str, ...], Repeated, Parameter(name="--author")] = (),
    url: str | None = None,
    data_version: str = "1.0.0",
    published: str | None = None,
    overwrite: Flag = False,
) -> None:
    """Write a dataset in a form that needs no tegva: all three splits, with labels and hidden fields.

    Parameters
    ----------
    out
        A finished build, or a folder in the published npz layout.
    dest
        The folder to write into.
    format
        npz is the published layout. parquet comes with Croissant metadata and a dataset card.
    assignments
        Relabel first, with horizon=SECONDS or costs.NAME=WEIGHT. May be repeated.
    temperature
        Relabel first, with the posterior's log-likelihood ratio times this.
    shift
        Relabel first, with this added to the log-odds of the link cause.
    scaler
        Scale the payloads by this other set's scaler.
    unscaled
        Leave the payloads in the plant's units (parquet and hdf5).
    license
        The data's licence, for the metadata.
    authors
        An author, for the metadata. May be repeated.
    url
        The address of the dataset's page, for the Croissant metadata.
    data_version
        The version of this release of the data, for the Croissant metadata.
    published
        The day of publication as YEAR-MM-DD, for the Croissant metadata. By default, today.
    overwrite
        Replace files of the same names in DEST.
    """
    from rich.console import Console
    from rich.text import Text

    import tegva

    data = tegva.open(out, scaled=not unscaled, scaler=scaler)
    if assignments or temperature is not None or shift is not None:
        data = data.relabel(**_relabelling(assignments), temperature=temperature, shift=shift)
    console = Console(stderr=True, soft_wrap=True)
    with console.status("Exporting") as status:
        files = tegva.export(
            data,
            dest,
            format,
            overwrite=overwrite,
            license=license,
            authors=authors,
            url=url,
            data_version=data_version,
            published=published,
            notify=lambda name: status.update(Text(f"Writing {name}")),
        )
    megabytes = sum(path.stat().st_size for path in files) / 1e6
    console.print(Text(f"Exported {sum(map(len, data.values())):,} decisions ({megabytes:,.1f} MB) as {format}."))
    required = {"--url": url, "--license": license, "--author": authors}
    if format == "parquet" and (missing := ", ".join(name for name, value in required.items() if not value)):
        console.print(Text(f"Croissant requires more. Before you publish, export again with --overwrite, {missing}."))
    print(dest)


def _relabelling(assignments: tuple[str, ...]) -> dict[str, Any]:
    from tegva.recipe import parse_overrides

    overrides = parse_overrides(assignments)
    horizon = overrides.pop("horizon", None)
    for key in overrides:
        if not key.startswith("costs."):
            raise InputError(f"An export can change only horizon and costs.NAME. To change {key}, build again.")
    return {"horizon": horizon, "costs": {key.removeprefix("costs."): weight for key, weight in overrides.items()}}
