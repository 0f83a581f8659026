"""Finding the values in which two recipes differ."""

from collections.abc import Mapping
from typing import Any

from tegva.recipe.loading import BEFORE_THEIR_KEYS, load_recipe
from tegva.recipe.merging import dotted
from tegva.recipe.model import Recipe
from tegva.recipe.writing import toml_value

SEED_RANGE_KEYS = ("episodes", "first_seed")


def changed_settings(recipe: Recipe) -> dict[str, Any]:
    """Return the values that differ from the natural recipe's, as JSON values by dotted key.

    `episodes`, `first_seed` and implied values are left out. A table of weights becomes a list of pairs, because its
    order decides the draw and sorted JSON would lose that order.
    """
    defaults, left_out = _values(load_recipe()), (*SEED_RANGE_KEYS, *recipe.implied)
    return {
        key: _ordered(value)
        for key, value in sorted(_values(recipe).items())
        if key not in left_out and _ordered(value) != _ordered(defaults.get(key))
    }


def identifying_settings(recipe: Recipe) -> dict[str, Any]:
    """Return the values by which stored results are found again.

    They are the `changed_settings`, but `labels.sampling` is among them only if it is stratified. So results that were
    stored before that key existed keep their identity.
    """
    settings = changed_settings(recipe) | {"labels.sampling": recipe.labels.sampling}
    if recipe.labels.sampling == BEFORE_THEIR_KEYS["labels.sampling"]:
        del settings["labels.sampling"]
    return settings


def differences(old: Recipe, new: Recipe, *, seed_range: bool = True) -> list[str]:
    """Return one line for each value that differs, such as `costs.trip: 100 -> 200`.

    Unlike `==`, this sees the order of weights and ignores the folders of users' files. Without `seed_range`, it
    ignores `episodes` and `first_seed` too.
    """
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
