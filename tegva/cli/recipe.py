"""`tegva recipe`."""

import sys
from typing import Annotated

from cyclopts import Parameter

from tegva.recipe import load_recipe, parse_overrides, recipe_text


def recipe(
    source: str = "natural",
    *,
    assignments: Annotated[tuple[str, ...], Parameter(name="--set", negative=(), show_default=False)] = (),
) -> None:
    """Print a whole recipe with its comments, to edit.

    Parameters
    ----------
    source
        natural, stress, attack, operations, modes or a recipe file. A partial file is checked and printed whole.
    assignments
        KEY=VALUE, with a dotted key and a TOML value. May be repeated.
    """
    text = recipe_text(load_recipe(source, parse_overrides(assignments)))
    sys.stdout.buffer.write(text.encode())  # TOML is UTF-8, whatever the console's encoding
