"""The recipe keys whose values can be changed on a finished build, without simulating again."""

from collections.abc import Mapping
from typing import Any

from tegva.errors import InputError
from tegva.recipe import Recipe

# Maps each such key, or table of keys, to its argument of `Dataset.relabel`. A horizon can only be shortened.
RELABELLED = {"costs": "costs", "horizon": "horizon"}


def can_relabel(key: str) -> bool:
    """Return whether relabelling can change this dotted key."""
    return key in RELABELLED or key.rpartition(".")[0] in RELABELLED


def relabel_arguments(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Turn overrides by dotted key into arguments of `Dataset.relabel`. Refuse a key that needs a new build."""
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
    """Return a recipe's values of the keys that relabelling can change, as overrides."""
    values = {}
    for key in RELABELLED:
        value: Any = recipe.model_dump(mode="json")
        for part in key.split("."):
            value = (value or {}).get(part)
        if value is not None:
            values[key] = value
    return values
