"""The recipe keys that a finished build can take other values of, without simulating."""

from collections.abc import Mapping
from typing import Any

from tegva.errors import InputError
from tegva.recipe import Recipe

# Each key, or table of keys, with its argument of `Dataset.relabel`. A horizon can only be shortened.
RELABELLED = {"costs": "costs", "horizon": "horizon"}


def can_relabel(key: str) -> bool:
    return key in RELABELLED or key.rpartition(".")[0] in RELABELLED


def relabel_arguments(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `Dataset.relabel`, from values by their dotted keys."""
    arguments: dict[str, Any] = {}
    for key, value in overrides.items():
        table, _, name = key.rpartition(".")
        if not can_relabel(key):
            raise InputError(f"Relabelling can change only {' and '.join(RELABELLED)}. To change {key}, build again.")
        if key in RELABELLED:
            arguments[RELABELLED[key]] = value
        else:
            arguments.setdefault(RELABELLED[table], {})[name] = value
    return arguments


def relabelled_values(recipe: Recipe) -> dict[str, Any]:
    """A recipe's values of those keys, where it has them."""
    values = {}
    for key in RELABELLED:
        value: Any = recipe.model_dump(mode="json")
        for part in key.split("."):
            value = (value or {}).get(part)
        if value is not None:
            values[key] = value
    return values
