"""Loading a recipe from its name, a file or a dict, and applying overrides to it."""

import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from pydantic import ValidationError

from tegva.errors import InputError
from tegva.recipe import names
from tegva.recipe.effects import IdleKey, is_within, why_idle
from tegva.recipe.merging import Table, dotted, keys_set_by, merged, with_value
from tegva.recipe.model import Recipe
from tegva.recipe.value_types import CODE_KEYS, RETIRED_NUMERICS, describe, split_follow_up
from tegva.support.decoding import decoded

NAMED_RECIPES = ("natural", "stress", "attack", "operations", "modes")
MAX_FILE_BYTES = 1_000_000
# What an old stored recipe means by leaving a key out, where that is not today's default.
BEFORE_THEIR_KEYS = {"numerics": "euler", "labels.sampling": "independent"}

# Every release has stored a recipe with all of these keys.
_ALWAYS_STORED = Recipe.model_fields.keys() - {"behaviour", "numerics", "attacks", "belief", "labels"}

RecipeSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Recipe


class _Layer(NamedTuple):
    """One link in a recipe's chain of bases."""

    whole: Table  # every value, after this layer is merged over its base
    written: Mapping[str, Any]  # what a user wrote in it; empty for a named or stored recipe


def load_recipe(
    source: RecipeSource = "natural", overrides: Mapping[str, Any] | None = None, *, incident_is_chosen: bool = False
) -> Recipe:
    """Load and validate a recipe. Raise `InputError` for a bad value, and for a setting that would have no effect.

    source: `natural`, `stress`, `attack`, `operations` or `modes`; a TOML file; a nested dict; or a `Recipe`.
        Whatever a file or a dict leaves out comes from its `base`, which is `natural` by default.
    overrides: values by dotted key, such as `{"costs.trip": 200}`. They are applied after the source.
    incident_is_chosen: accept the settings of incidents that the recipe never draws, since the caller names one.
    """
    recipe = load_variant(source, overrides)
    require_effect(source, overrides, [recipe], incident_is_chosen=incident_is_chosen)
    return recipe


def load_variant(source: RecipeSource, overrides: Mapping[str, Any] | None) -> Recipe:
    """Load one of several related recipes, such as a sweep's cells. Give them all to `require_effect` afterwards.

    This is `load_recipe` without its refusal of settings that have no effect, since only some of the recipes may use
    a setting.
    """
    with _explained(source):
        table = _layers(source)[-1].whole
    with _explained(source, overrides):
        return Recipe.model_validate(_overridden(table, overrides))


def continuing(recipe: Recipe, stored: Mapping[str, Any] | None, overrides: Mapping[str, Any] | None) -> Recipe:
    """Return the recipe with which the same options go on with stored work.

    Work that was stored before a key existed keeps the value that it had then, unless `overrides` set the key or
    that value can no longer be simulated.
    """
    given = keys_set_by(overrides or {}, recipe.model_dump())
    earlier = {} if stored is None else _values_left_out(stored)
    kept = {key: value for key, value in earlier.items() if key not in given and value not in RETIRED_NUMERICS}
    return load_variant(recipe, kept) if kept else recipe


def _values_left_out(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `BEFORE_THEIR_KEYS` whose key, or whole table, a stored recipe lacks."""
    return {key: value for key, value in BEFORE_THEIR_KEYS.items() if key.partition(".")[0] not in stored}


def require_effect(
    source: RecipeSource,
    overrides: Mapping[str, Any] | None,
    recipes: Sequence[Recipe],
    *,
    incident_is_chosen: bool = False,
) -> None:
    """Refuse a setting of the source or the overrides that has no effect in any of the `recipes` made from them.

    Every override counts. A file may hold a named recipe's value, as a printed recipe does, and it may hold a value
    that has an effect until a later file or an override takes that away. A stored recipe is never refused.
    """

    def idle_in_all(key: str) -> IdleKey | None:
        reasons = [why_idle(key, recipe, incident_is_chosen=incident_is_chosen) for recipe in recipes]
        return reasons[0] if all(reasons) else None

    if not overrides and isinstance(source, str) and source in NAMED_RECIPES:  # The user has set nothing.
        return
    with _explained(source):
        layers = _layers(source)
        for whole, written in (layer for layer in layers if layer.written):
            values = dotted(whole)
            for key in keys_set_by(written, whole):
                if not is_usual(key, values[key]) and (idle := idle_in_all(key)) and not _has_effect(key, whole):
                    raise ValueError(_no_effect(key, idle))
    with _explained(source, overrides):
        whole = _overridden(layers[-1].whole, overrides)
        for key in keys_set_by(overrides or {}, whole):
            if idle := idle_in_all(key) or _overruled(key, whole, recipes):
                raise ValueError(_no_effect(key, idle))


def _overruled(key: str, whole: Table, recipes: Sequence[Recipe]) -> IdleKey | None:
    """Return why the key has no effect, if all the recipes imply another value than the one that it asks for."""
    if not all(key in recipe.implied for recipe in recipes):
        return None
    implied = recipes[0].implied[key]
    return None if names.find(dotted(whole)[key], [implied.value]) else IdleKey(key, implied.reason, implied.remedy)


def dropped_values(
    source: RecipeSource, overrides: Mapping[str, Any], but_for: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Return the user's values that the loaded recipe lacks, by dotted key. Leave out the keys that `but_for` sets.

    A recipe without attacks drops the values of the attack tools.
    """
    table = _overridden(_layers(source)[-1].whole, overrides)
    known = {*dotted(load_variant(source, overrides).model_dump()), *keys_set_by(but_for or {}, table)}
    return {key: value for key, value in dotted(table).items() if key not in known and not is_usual(key, value)}


def is_usual(key: str, value: Any) -> bool:
    """Return whether one of the named recipes has this value for the dotted key."""
    return any(_named_values(name).get(key) == value for name in NAMED_RECIPES)


@cache
def _named_values(name: str) -> dict[str, Any]:
    return dotted(_layers(name)[-1].whole)


def _has_effect(key: str, whole: Table) -> bool:
    try:
        return why_idle(key, Recipe.model_validate(whole)) is None
    except ValidationError:  # the file is valid only together with its overrides
        return False


def _no_effect(key: str, idle: IdleKey) -> str:
    return f"{key} has no effect, since {idle.reason}. {idle.remedy}, or leave the key out"


def refuse_unused(overrides: Mapping[str, Any] | None, command: str, unused: Iterable[str] = ()) -> None:
    """Refuse an override that `tegva COMMAND` would not read.

    These are `episodes` and `first_seed`, since the command chooses its own seeds, and the dotted keys or whole tables
    in `unused`.
    """
    advice = {"episodes": "Use --episodes", "first_seed": "Use --first-seed"} | dict.fromkeys(unused, "Leave it out")
    with _explained("natural", overrides):
        keys = keys_set_by(overrides or {}, _overridden(_layers("natural")[-1].whole, overrides))
    for key in keys:
        for outer, remedy in advice.items():
            if is_within(key, outer):
                raise InputError(
                    f"{key} has no effect, since `tegva {command}` does not take it from the recipe. {remedy}."
                )


def _overridden(table: Table, overrides: Mapping[str, Any] | None) -> Table:
    for key, value in (overrides or {}).items():
        table = with_value(table, key, value)
    return table


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `--set KEY=VALUE` options into overrides. A value is read as TOML, or as a string if it is not TOML."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, _, text = (part.strip() for part in assignment.partition("="))
        if not key or not text:
            raise InputError(f"--set takes KEY=VALUE, such as costs.trip=200, not {assignment!r}.")
        overrides.pop(key, None)  # the last one wins, and is applied last
        overrides[key] = _parse_value(key, text)
    return overrides


def _parse_value(key: str, text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        if text.startswith("[") and text.endswith("]"):  # the shell took the quotes off a list's names
            return [word.strip(" \"'") for word in text[1:-1].split(",") if word.strip()]
        if text.startswith("{"):
            raise InputError(
                f"--set {key}: {text!r} is not a TOML table. Write it as '{{ link_fault = 1, disturbance = 2 }}', "
                'with double quotes around a name such as "sensor:reactor".'
            ) from None
        return text


def packaged_text(name: str) -> str:
    """Return the TOML text of a named recipe."""
    return resources.files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8")


@cache
def _packaged_table(name: str) -> Table:
    return tomllib.loads(packaged_text(name))


def _layers(source: RecipeSource, folder: Path = Path(), descendants: tuple[Path, ...] = ()) -> list[_Layer]:
    """Return the source's chain of bases, from `natural` to the source itself.

    Relative paths start from `folder`. `descendants` are the files that have this one as their base.
    """
    if isinstance(source, Recipe):
        source = source.model_dump()  # its base supplies the attack tools, which an override may come to need
    if isinstance(source, Mapping):
        is_stored = source.keys() >= _ALWAYS_STORED
        *bases, own = _over_base(source, folder, descendants, by_user=not is_stored)
        return [*bases, own._replace(whole=_overridden(own.whole, _values_left_out(source) if is_stored else None))]
    if isinstance(source, str) and (name := names.find(source, NAMED_RECIPES)):
        table = deepcopy(_packaged_table(name))
        return [_Layer(table, {})] if name == "natural" else _over_base(table, folder, descendants, by_user=False)
    path = folder / os.path.expanduser(source)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if path.resolve() in descendants:
        raise ValueError(f'{path} is its own base. Give it base = "natural" or base = "stress"')
    return _over_base(_read_table(path), path.parent, (*descendants, path.resolve()), by_user=True)


def _over_base(partial: Mapping[str, Any], folder: Path, descendants: tuple[Path, ...], by_user: bool) -> list[_Layer]:
    """Return the layers of the base that `partial` names, followed by its own."""
    partial = dict(partial)
    base_key = next((key for key in partial if names.find(str(key), ["base"])), "base")
    base = partial.pop(base_key, "natural")
    if not isinstance(base, str):
        raise ValueError(f"base should be {', '.join(NAMED_RECIPES)} or a file's path, not {base!r}")
    for key, value in partial.items():
        if folder != Path() and names.find(key, CODE_KEYS) and (own := split_follow_up(str(value))):
            partial[key] = f"{(folder / own[0]).as_posix()}:{own[1]}"
    bases = _layers(base, folder, descendants)
    return [*bases, _Layer(merged(bases[-1].whole, partial), partial if by_user else {})]


def _read_table(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        guess = names.nearest(path.name, NAMED_RECIPES)
        raise ValueError(
            f"cannot read {path} ({error.strerror}). {f'Did you mean {guess}? ' if guess else ''}"
            f"A recipe is {', '.join(NAMED_RECIPES)} or a TOML file; `tegva recipe natural` prints one to edit"
        ) from None
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than any recipe ({MAX_FILE_BYTES} bytes). Is it the right file?")
    try:
        text = decoded(content)
    except UnicodeError as error:
        raise ValueError(f"cannot read {path} ({error}). Save the recipe as plain text") from None
    if not text.strip():
        raise ValueError(f"{path} is empty. `tegva recipe natural` prints a recipe to edit")
    try:
        return tomllib.loads("\n".join(text.replace("\N{NO-BREAK SPACE}", " ").splitlines()))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}. `tegva recipe natural` prints a valid recipe") from None


@contextmanager
def _explained(source: RecipeSource, overrides: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Turn a `ValueError` into an `InputError` that names the recipe and lists its problems."""
    label = "the recipe" if isinstance(source, Mapping | Recipe) else f"the recipe {os.fspath(source)}"
    if overrides:
        label += " with its overrides"
    try:
        yield
    except ValueError as error:
        problems = map(describe, error.errors()) if isinstance(error, ValidationError) else [str(error)]
        lines = "".join(f"\n  {problem}{'' if problem.endswith('?') else '.'}" for problem in problems)
        raise InputError(f"Cannot use {label}:{lines}") from None
