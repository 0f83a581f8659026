"""Read a recipe from its name, a file or a table, and apply overrides."""

import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import ValidationError

from tegva.errors import InputError
from tegva.recipe import names
from tegva.recipe.merging import Table, keys_set_by, merged, with_value
from tegva.recipe.model import Recipe
from tegva.recipe.value_types import CODE_KEYS, describe, split_follow_up
from tegva.support.decoding import decoded
from tegva.vocabulary import ATTACK_TOOLS

NAMED_RECIPES = ("natural", "stress", "attack")
MAX_FILE_BYTES = 1_000_000
BEFORE_THEIR_KEYS = {"numerics": "euler"}  # what a stored recipe means by leaving a key out, where not the default

RecipeSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Recipe


def load_recipe(source: RecipeSource = "natural", overrides: Mapping[str, Any] | None = None) -> Recipe:
    """The recipe `natural`, `stress` or `attack`, or that of a TOML file, a nested table or a `Recipe`.

    What a file or a table leaves out comes from its `base`, by default `natural`. `overrides` maps dotted keys, such
    as `costs.trip`, to values.
    """
    return _load(source, overrides, {})


def load_as_before(source: RecipeSource, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """As a release without the key `numerics` read it: that is `euler`, unless the source or an override names it."""
    if isinstance(source, Recipe) and source.numerics == load_recipe().numerics:
        source = source.model_dump(exclude={"numerics"})
    return _load(source, overrides, BEFORE_THEIR_KEYS)


def load_variant(source: RecipeSource, overrides: Mapping[str, Any]) -> Recipe:
    """One of several recipes, of which only some may have a use for an override."""
    return _load(source, overrides, {}, all_needed=False)


def _load(
    source: RecipeSource, overrides: Mapping[str, Any] | None, defaults: Table, *, all_needed: bool = True
) -> Recipe:
    label = "the recipe" if isinstance(source, Mapping | Recipe) else f"the recipe {os.fspath(source)}"
    with _explained(label):
        table = _whole_table(source, Path(), (), defaults)
    with _explained(f"{label} with its overrides" if overrides else label):
        for key, value in (overrides or {}).items():
            table = with_value(table, key, value)
        recipe = Recipe.model_validate(table)
        if overrides and all_needed:
            _require_kept(overrides, table, recipe)
        return recipe


def _require_kept(overrides: Mapping[str, Any], table: Table, recipe: Recipe) -> None:
    """A recipe sheds the tools that it has no use for, and nothing else."""
    for key in keys_set_by(overrides, {"tools": {name: table["tools"][name] for name in ATTACK_TOOLS}}):
        if (tool := key.split(".")[1]) not in recipe.tools:
            raise ValueError(
                f"{key} would be lost, since only a recipe with attacks has {tool}. "
                "Use the recipe attack, set attacks.share above 0, or leave the key out"
            )


def refuse_unused(overrides: Mapping[str, Any] | None, command: str, unused: Iterable[str] = ()) -> None:
    """For a command that chooses its own seeds, and perhaps other keys."""
    advice = {"episodes": "Use --episodes", "first_seed": "Use --first-seed"} | dict.fromkeys(unused, "Leave it out")
    for key in keys_set_by(overrides or {}, load_recipe().model_dump()):
        if key in advice:
            raise InputError(
                f"{key} has no effect, since `tegva {command}` does not take it from the recipe. {advice[key]}."
            )


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """The overrides of `--set KEY=VALUE` options. A value is TOML; anything else is a string."""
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
    return resources.files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8")


def _whole_table(source: RecipeSource, folder: Path, descendants: tuple[Path, ...], defaults: Table) -> Table:
    """`folder` is where relative paths start; `descendants` are the files that have this one as their base."""
    if isinstance(source, Recipe):
        source = source.model_dump()  # over its base, which has the tools that it may come to need
    if isinstance(source, Mapping):
        return _over_base(source, folder, descendants, defaults)
    if isinstance(source, str) and (name := names.find(source, NAMED_RECIPES)):
        table = tomllib.loads(packaged_text(name))
        return table | defaults if name == "natural" else _over_base(table, folder, descendants, defaults)
    path = folder / os.path.expanduser(source)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if path.resolve() in descendants:
        raise ValueError(f'{path} is its own base. Give it base = "natural" or base = "stress"')
    return _over_base(_read_table(path), path.parent, (*descendants, path.resolve()), defaults)


def _over_base(partial: Mapping[str, Any], folder: Path, descendants: tuple[Path, ...], defaults: Table) -> Table:
    partial = dict(partial)
    base_key = next((key for key in partial if names.find(str(key), ["base"])), "base")
    base = partial.pop(base_key, "natural")
    if not isinstance(base, str):
        raise ValueError(f'base should be "natural", "stress", "attack" or a file\'s path, not {base!r}')
    for key, value in partial.items():
        if folder != Path() and names.find(key, CODE_KEYS) and (own := split_follow_up(str(value))):
            partial[key] = f"{(folder / own[0]).as_posix()}:{own[1]}"
    return merged(_whole_table(base, folder, descendants, defaults), partial)


def _read_table(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        guess = names.nearest(path.name, NAMED_RECIPES)
        raise ValueError(
            f"cannot read {path} ({error.strerror}). {f'Did you mean {guess}? ' if guess else ''}"
            "A recipe is natural, stress, attack or a TOML file; `tegva recipe natural` prints one to edit"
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
def _explained(label: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        problems = map(describe, error.errors()) if isinstance(error, ValidationError) else [str(error)]
        lines = "".join(f"\n  {problem}{'' if problem.endswith('?') else '.'}" for problem in problems)
        raise InputError(f"Cannot use {label}:{lines}") from None
