"""The commands `tegva kernel fetch` and `tegva kernel verify`."""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from tegva.errors import TegvaError

TOLERANCE = 1e-9

app = App(name="kernel", help="Get and verify temexd_mod.c, the authors' C model of the process.")


@app.command
def fetch(*, index_url: str | None = None) -> None:
    """Download the kernel into the cache and print its path.

    Parameters
    ----------
    index_url
        The package index to download from. By default, those that uv and pip are set to use.
    """
    from tegva.kernel import fetch_kernel

    print(fetch_kernel(index_url))


@app.command
def verify(path: Path, *, as_json: Annotated[bool, Parameter(name="--json", negative=())] = False) -> None:
    """Check a kernel's hash, compile it, and compare one step of the built-in model with it.

    Parameters
    ----------
    path
        The file temexd_mod.c, the folder that holds it, or the authors' zip archive.
    as_json
        Print one JSON object.
    """
    from tegva.kernel import load_kernel

    kernel = load_kernel(path)
    kernel.address()  # a missing compiler is reported before anything slow starts

    from tegva.simulation import model_agreement

    found = model_agreement(kernel)
    agrees = bool(found["trips_agree"] and found["rates"] <= TOLERANCE and found["readings"] <= TOLERANCE)
    if as_json:
        print(json.dumps({"sha256": kernel.sha256, **found, "tolerance": TOLERANCE, "ok": agrees}))
    else:
        print(f"sha256 {kernel.sha256} (temexd_mod.c 1.3.3)")
        print(f"Largest relative difference from the built-in model in {found['states']} states:")
        print(f"  rates     {found['rates']:.1e}\n  readings  {found['readings']:.1e}")
        print(f"Trip codes {'agree' if found['trips_agree'] else 'differ'}.")
    if not agrees:
        raise TegvaError(f"The two models do not agree within {TOLERANCE:g}. Try another C compiler, named in CC.")
