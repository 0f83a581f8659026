"""What sets one recipe apart from another."""

from collections.abc import Mapping
from typing import Any

from tegva.recipe.loading import load_recipe
from tegva.recipe.merging import dotted
from tegva.recipe.model import Recipe
from tegva.recipe.writing import toml_value

SEED_RANGE_KEYS = ("episodes", "first_seed")


def changed_settings(recipe: Recipe) -> dict[str, Any]:
    """The values that differ from the defaults, by dotted key, as JSON values. The seed range is not among them.

    A table of weights is given as a list of pairs, so that its order, the order of the draw, survives sorted JSON.
    """
    defaults = _values(load_recipe())
    return {
        key: _ordered(value)
        for key, value in sorted(_values(recipe).items())
        if key not in SEED_RANGE_KEYS and _ordered(value) != _ordered(defaults.get(key))
    }


def differences(old: Recipe, new: Recipe, *, seed_range: bool = True) -> list[str]:
    """One line for each value that differs, such as `costs.trip: 100 -> 200`."""
    before, after = _values(old), _values(new)
    return [
        f"{key}: {_shown(before.get(key))} -> {_shown(after.get(key))}"
        for key in before | after
        if _ordered(after.get(key)) != _ordered(before.get(key)) and (seed_range or key not in SEED_RANGE_KEYS)
    ]


def _shown(value: Any) -> str:
    return "not set" if value is None else toml_value(value)


def _values(recipe: Recipe) -> dict[str, Any]:
    return dotted(recipe.without_folders().model_dump(mode="json"))


def _ordered(value: Any) -> Any:
    return [list(pair) for pair in value.items()] if isinstance(value, Mapping) else value
