"""Lay a partial recipe, or one dotted key, over a whole recipe. Both are nested tables as TOML gives them."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from tegva.recipe import names
from tegva.recipe.fields import WEIGHT_TABLES, tool_keys
from tegva.vocabulary import TOOLS

Table: TypeAlias = dict[str, Any]
KeyPath: TypeAlias = tuple[str, ...]


def is_weight_table(path: KeyPath) -> bool:
    return len(path) == 2 and path[0] == "incidents" and path[1] in WEIGHT_TABLES


def leaves(table: Mapping[str, Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Every value with its keys. A table of weights is one value."""
    for key, value in table.items():
        if isinstance(value, Mapping) and not is_weight_table((*path, key)):
            yield from leaves(value, (*path, key))
        else:
            yield (*path, key), value


def merged(whole: Table, partial: Mapping[str, Any], *, edit_weights: bool = False) -> Table:
    """A table of weights in `partial` replaces that of `whole`, or with `edit_weights` changes the entries it names."""

    def merge(old: Any, new: Any, path: KeyPath) -> Any:
        if is_weight_table(path) and edit_weights and isinstance(old, Mapping):
            noun, choices = WEIGHT_TABLES[path[1]]
            return names.canonical_keys(noun, old, choices) | names.canonical_keys(noun, new, choices)
        if not isinstance(old, Mapping) or is_weight_table(path):
            return new
        if not isinstance(new, Mapping):
            example = ".".join(next(leaves(old, path))[0])
            raise ValueError(f"{'.'.join(path)} is a table, not one value. Set a key in it, such as {example}")
        if path == ("tools",):  # a tool that the published sets lack joins a recipe by getting its settings
            named = (names.find(str(key), TOOLS) for key in new)
            old = {**{tool: dict.fromkeys(tool_keys(tool)) for tool in named if tool}, **old}
        for key in new:
            if names.find(str(key), old) is None:
                raise ValueError(_unknown_key(str(key), path, old, whole))
        changes = names.canonical_keys("key", new, old)
        return {**old, **{key: merge(old[key], value, (*path, key)) for key, value in changes.items()}}

    return dict(merge(whole, partial, ()))


def with_value(whole: Table, dotted_key: str, value: Any) -> Table:
    path = [part.strip().strip("\"'") for part in dotted_key.split(".")]
    for key in reversed(path):
        value = {key: value}
    return merged(whole, value, edit_weights=len(path) > 2)


def _unknown_key(key: str, path: KeyPath, table: Mapping[str, Any], whole: Table) -> str:
    """A right key in the wrong table is as common as a misspelt one: a line added to a file joins its last table."""
    elsewhere = [other for other, _ in leaves(whole) if names.find(key, other[-1:])]
    if len(elsewhere) == 1:
        *parents, name = elsewhere[0]
        guess: str | None = ".".join(elsewhere[0]) if parents else f"{name}, which goes above the first [table]"
    else:
        guess = names.nearest(key, table)
    return names.unknown("key", ".".join((*path, key)), table, guess)
