"""Write a recipe as commented TOML, or as the options that rebuild it."""

from collections.abc import Mapping
from typing import Any

import tomlkit

from tegva.recipe.loading import NAMED_RECIPES, load_recipe, packaged_text
from tegva.recipe.merging import leaves
from tegva.recipe.model import Recipe

LINE_WIDTH = 100


def recipe_text(recipe: Recipe) -> str:
    """Every value of `recipe` in the layout of the natural one, with its comments. Loading it gives `recipe` again."""
    document = tomlkit.parse(packaged_text("natural"))
    for (*parents, key), value in _changes(load_recipe(), recipe).items():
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


def _changes(base: Recipe, recipe: Recipe) -> dict[tuple[str, ...], Any]:
    before = dict(leaves(base.model_dump(mode="json")))
    after = leaves(recipe.model_dump(mode="json"))
    return {path: value for path, value in after if toml_value(value) != toml_value(before.get(path, ""))}


def recipe_options(recipe: Recipe) -> list[str]:
    """The fewest `tegva build` options that give `recipe`, as separate arguments, not yet quoted for a shell."""
    options = []
    for name in NAMED_RECIPES:
        changes = _changes(load_recipe(name), recipe)
        assignments = [f"{'.'.join(path)}={toml_value(value)}" for path, value in changes.items()]
        options.append(["--recipe", name, *(word for assignment in assignments for word in ("--set", assignment))])
    return min(options, key=len)


def toml_value(value: Any) -> str:
    """A value on one line, with whole numbers written as integers."""
    if isinstance(value, Mapping):
        entries = (f"{tomlkit.key(key).as_string()} = {toml_value(entry)}" for key, entry in value.items())
        return f"{{ {', '.join(entries)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    return tomlkit.item(int(value) if isinstance(value, float) and value.is_integer() else value).as_string()
