"""Lay a partial recipe, or one dotted key, over a whole recipe. Both are nested tables as TOML gives them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any, TypeAlias

from tegva.recipe import names
from tegva.recipe.value_types import WEIGHT_TABLES, tool_keys
from tegva.vocabulary import PLAYBOOKS, TOOLS

Table: TypeAlias = dict[str, Any]
KeyPath: TypeAlias = tuple[str, ...]


def is_weight_table(path: KeyPath) -> bool:
    return path == ("behaviour",) or (path[-2:-1] == ("incidents",) and path[-1] in WEIGHT_TABLES)


def leaves(table: Mapping[str, Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Every value with its keys. A table of weights is one value."""
    for key, value in table.items():
        if isinstance(value, Mapping) and not is_weight_table((*path, key)):
            yield from leaves(value, (*path, key))
        else:
            yield (*path, key), value


def dotted(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return every value of a nested table by its dotted key. A table of weights is one value."""
    return {".".join(path): value for path, value in leaves(table)}


def merged(whole: Table, partial: Mapping[str, Any], *, edit_weights: bool = False) -> Table:
    """A table of weights in `partial` replaces that of `whole`, or with `edit_weights` changes the entries it names."""

    def merge(old: Any, new: Any, path: KeyPath) -> Any:
        if path == ("belief",):
            return _merged_belief(whole, new, edit_weights)
        if (
            path == ("incidents", "kind")
            and isinstance(new, Mapping)
            and names.find("link_attack", list(map(str, new)))
        ):
            raise ValueError("incidents.kind gives link_attack no weight, since it imitates a fault. Set attacks.share")
        if path == ("behaviour",) and edit_weights and isinstance(new, Mapping) and not isinstance(old, str):
            return names.canonical_keys("playbook", Counter(old), PLAYBOOKS) | names.canonical_keys(
                "playbook", new, PLAYBOOKS
            )
        if path != ("behaviour",) and is_weight_table(path) and edit_weights and isinstance(old, Mapping):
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


def _merged_belief(whole: Table, partial: Any, edit_weights: bool) -> Table:
    """The [belief] table has the keys of a recipe, and holds only those that were named."""
    if not isinstance(partial, Mapping):
        raise ValueError("belief is a table, not one value. Set a key in it, such as belief.attacks.share")
    true = {key: value for key, value in whole.items() if key != "belief"}
    try:
        believed = merged(merged(true, whole["belief"]), partial, edit_weights=edit_weights)
    except ValueError as error:
        raise ValueError(
            f'in [belief], whose keys all begin with "belief.", as belief.attacks.share does: {error}'
        ) from None
    return picked(believed, [path for table in (whole["belief"], partial) for path, _ in leaves(table)])


def picked(whole: Table, typed: list[KeyPath]) -> Table:
    """The part of a recipe that has these keys, however they are spelt."""
    part: Table = {}
    for path, value in leaves(whole):
        if any(all(names.find(str(one), [key]) for one, key in zip(each, path, strict=False)) for each in typed):
            reduce(lambda table, key: table.setdefault(key, {}), path[:-1], part)[path[-1]] = value
    return part


def _nested(dotted_key: str, value: Any) -> tuple[KeyPath, Table]:
    path = tuple(part.strip().strip("\"'") for part in dotted_key.split("."))
    for key in reversed(path):
        value = {key: value}
    return path, value


def keys_set_by(overrides: Mapping[str, Any], whole: Table) -> list[str]:
    """The dotted keys of `whole` that these overrides name, in their one spelling."""
    typed = [path for key, value in overrides.items() for path, _ in leaves(_nested(key, value)[1])]
    return [".".join(path) for path, _ in leaves(picked(whole, typed))]


def with_value(whole: Table, dotted_key: str, value: Any) -> Table:
    path, value = _nested(dotted_key, value)
    depth = {"belief": 3, "behaviour": 1}.get(names.find(path[0], whole) or "", 2)  # of the tables of weights
    return merged(whole, value, edit_weights=len(path) > depth)


def _unknown_key(key: str, path: KeyPath, table: Mapping[str, Any], whole: Table) -> str:
    """A right key in the wrong table is as common as a misspelt one: a line added to a file joins its last table."""
    elsewhere = [other for other, _ in leaves(whole) if other[0] != "belief" and names.find(key, other[-1:])]
    if len(elsewhere) == 1:
        *parents, name = elsewhere[0]
        guess: str | None = ".".join(elsewhere[0]) if parents else f"{name}, which goes above the first [table]"
    else:
        guess = names.nearest(key, table)
    return names.unknown("key", ".".join((*path, key)), table, guess)
