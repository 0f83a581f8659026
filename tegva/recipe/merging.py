"""Merging a partial recipe, or one dotted key, into a whole recipe. Both are nested dicts, as TOML gives them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any, TypeAlias

from tegva.recipe import names
from tegva.recipe.value_types import WEIGHT_TABLES, tool_keys
from tegva.vocabulary import OPERATING_MODES, PLAYBOOKS, TOOLS

Table: TypeAlias = dict[str, Any]
KeyPath: TypeAlias = tuple[str, ...]

# These keys take a name or a list of names too. For each: what messages call one of its names, and the choices.
_NAMES_OR_WEIGHTS = {("behaviour",): ("playbook", PLAYBOOKS), ("plant", "mode"): ("mode", OPERATING_MODES)}


def is_weight_table(path: KeyPath) -> bool:
    """Return whether these keys lead to a table of weights, which is replaced whole where other tables are merged."""
    return path in _NAMES_OR_WEIGHTS or (path[-2:-1] == ("incidents",) and path[-1] in WEIGHT_TABLES)


def leaves(table: Mapping[str, Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield every value of a nested table with its path of keys. A table of weights is one value."""
    for key, value in table.items():
        if isinstance(value, Mapping) and not is_weight_table((*path, key)):
            yield from leaves(value, (*path, key))
        else:
            yield (*path, key), value


def dotted(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return every value of a nested table by its dotted key. A table of weights is one value."""
    return {".".join(path): value for path, value in leaves(table)}


def merged(whole: Table, partial: Mapping[str, Any], *, edit_weights: bool = False) -> Table:
    """Return `whole` with the values of `partial`. Raise `ValueError` for a key that a recipe does not have.

    A table of weights in `partial` replaces that of `whole`. With `edit_weights` it changes only the entries that it
    names.
    """

    def merge(old: Any, new: Any, path: KeyPath) -> Any:
        if path == ("belief",):
            return _merged_belief(whole, new, edit_weights)
        if is_weight_table(path):
            return _merged_weights(old, new, path, edit_weights)
        if not isinstance(old, Mapping):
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


def _merged_weights(old: Any, new: Any, path: KeyPath, edit: bool) -> Any:
    """Return the new table of weights, or with `edit` the old one with the new one's entries."""
    if path[-1] == "kind" and isinstance(new, Mapping) and names.find("link_attack", list(map(str, new))):
        raise ValueError(
            "incidents.kind cannot give link_attack a weight, since it imitates a fault. Set attacks.share"
        )
    if path == ("plant", "mode") and isinstance(old, str):
        old = [old]
    if not (edit and isinstance(new, Mapping) and isinstance(old, Mapping | list | tuple)):
        return new
    noun, choices = _NAMES_OR_WEIGHTS.get(path) or WEIGHT_TABLES[path[-1]]
    weights = Counter(old)  # a list of names gives each the weight 1
    return names.canonical_keys(noun, weights, choices) | names.canonical_keys(noun, new, choices)


def _merged_belief(whole: Table, partial: Any, edit_weights: bool) -> Table:
    """Return the new [belief] table. It takes the keys of a recipe, and holds only those that were named."""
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
    """Return the part of `whole` that lies under these paths of keys, however the user spelt them."""
    part: Table = {}
    under = {top: [each for each in typed if names.find(str(each[0]), [top])] for top in whole}
    for path, value in leaves({top: value for top, value in whole.items() if under[top]}):
        spellings = (zip(each, path, strict=False) for each in under[path[0]])
        if any(all(names.find(str(one), [key]) for one, key in pairs) for pairs in spellings):
            reduce(lambda table, key: table.setdefault(key, {}), path[:-1], part)[path[-1]] = value
    return part


def _nested(dotted_key: str, value: Any) -> tuple[KeyPath, Table]:
    """Return the path of a dotted key, and a partial recipe that holds only this value."""
    path = tuple(part.strip().strip("\"'") for part in dotted_key.split("."))
    for key in reversed(path):
        value = {key: value}
    return path, value


def keys_set_by(overrides: Mapping[str, Any], whole: Table) -> list[str]:
    """Return the dotted keys of `whole` that these overrides set, in their canonical spelling."""
    typed = [path for key, value in overrides.items() for path, _ in leaves(_nested(key, value)[1])]
    return [".".join(path) for path, _ in leaves(picked(whole, typed))]


def with_value(whole: Table, dotted_key: str, value: Any) -> Table:
    """Return `whole` with one override applied. A key that ends inside a table of weights changes only that entry."""
    path, value = _nested(dotted_key, value)
    weight_table_depth = {"belief": 3, "behaviour": 1}.get(names.find(path[0], whole) or "", 2)
    return merged(whole, value, edit_weights=len(path) > weight_table_depth)


def _unknown_key(key: str, path: KeyPath, table: Mapping[str, Any], whole: Table) -> str:
    """Return the message for an unknown key, with a guess at what was meant.

    The key may be right and its table wrong, because a line added at the end of a file joins the file's last table.
    """
    elsewhere = [other for other, _ in leaves(whole) if other[0] != "belief" and names.find(key, other[-1:])]
    if len(elsewhere) == 1:
        *parents, name = elsewhere[0]
        guess: str | None = ".".join(elsewhere[0]) if parents else f"{name}, which goes above the first [table]"
    else:
        guess = names.nearest(key, table)
    return names.unknown("key", ".".join((*path, key)), table, guess)
