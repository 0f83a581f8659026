"""Writing a recipe as commented TOML, or as the options of `tegva build` that give it."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit

from tegva.recipe.effects import why_idle
from tegva.recipe.loading import NAMED_RECIPES, is_usual, load_recipe, packaged_text
from tegva.recipe.merging import dotted
from tegva.recipe.model import Recipe

LINE_WIDTH = 100


def recipe_text(recipe: Recipe) -> str:
    """Return `recipe` as a TOML file with every key, in the layout of natural.toml and with its comments.

    Loading the text gives `recipe` again. A value that has no effect, and that a file may not set, is written as the
    default.
    """
    document = tomlkit.parse(packaged_text("natural"))
    for dotted_key, value in _changes(load_recipe(), recipe).items():
        if why_idle(dotted_key, recipe) and not is_usual(dotted_key, value):
            continue
        *parents, key = dotted_key.split(".")
        table: Any = document
        for parent in parents:
            table = table.setdefault(parent, tomlkit.inline_table())
        if isinstance(table.get(key), tomlkit.items.Table):
            table[key].clear()
            table[key].update({name: tomlkit.value(toml_value(weight)) for name, weight in value.items()})
        else:
            table[key] = _item(value)
    return tomlkit.dumps(document)


def _item(value: Any) -> Any:
    text = toml_value(value)
    return tomlkit.array(text).multiline(len(text) > LINE_WIDTH) if isinstance(value, list) else tomlkit.value(text)


def _changes(base: Recipe, recipe: Recipe) -> dict[str, Any]:
    before, after = dotted(base.model_dump(mode="json")), dotted(recipe.model_dump(mode="json"))
    unlike = {key: value for key, value in after.items() if repr(value) != repr(before.get(key))}  # TOML is slower.
    return {key: value for key, value in unlike.items() if toml_value(value) != toml_value(before.get(key, ""))}


def recipe_options(recipe: Recipe, variants: Sequence[Recipe] = ()) -> list[str]:
    """Return the fewest `tegva build` options that give the data of `recipe`, as arguments not yet quoted for a shell.

    Values that have no effect are left out, since `--set` refuses them. For a sweep's base recipe, give its cells'
    recipes as `variants`: a value is then kept if it has an effect in any of those.
    """
    return min((_options_from(name, recipe, variants) for name in NAMED_RECIPES), key=len)


def _options_from(name: str, recipe: Recipe, variants: Sequence[Recipe]) -> list[str]:
    """Return the options that turn the named recipe into `recipe`."""
    base = load_recipe(name)
    options, known = ["--recipe", name], dotted(base.model_dump())
    freed = {key: dotted(recipe.model_dump())[key] for key in base.implied}  # only the base's other values imply these
    for key, value in (_changes(base, recipe) | freed).items():
        is_implied = key not in known and is_usual(key, value)  # a recipe gets the attack tools with its attacks
        if not is_implied and not all(why_idle(key, each) or key in each.implied for each in variants or [recipe]):
            options += ["--set", f"{key}={toml_value(value)}"]
    return options


def toml_value(value: Any) -> str:
    """Return a value as one line of TOML, with whole numbers written as integers."""
    if isinstance(value, Mapping):
        entries = (f"{tomlkit.key(key).as_string()} = {toml_value(entry)}" for key, entry in value.items())
        return f"{{ {', '.join(entries)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    return tomlkit.item(int(value) if isinstance(value, float) and value.is_integer() else value).as_string()
