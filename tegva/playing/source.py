"""The world that `play` is asked to play: a recipe, or the recipe of a build."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tegva.dataset.reading.reader import Dataset, open_dataset
from tegva.errors import InputError
from tegva.recipe import Recipe, differences, load_recipe, names, recipe_options
from tegva.recipe.loading import NAMED_RECIPES, continuing
from tegva.recipe.value_types import split_follow_up
from tegva.simulation.settings import without_own_follow_up
from tegva.statistics.pool import build_of
from tegva.store.manifest import read_plan
from tegva.store.storage import open_storage


def open_source(source: Any, overrides: Mapping[str, Any] | None) -> tuple[Dataset | None, Recipe]:
    """Return the build that `source` names, or None if it names a recipe, and the recipe with its overrides."""
    if isinstance(source, str) and names.find(source, NAMED_RECIPES):
        _refuse_other_build_of_that_name(source, load_recipe(source))
        return None, load_recipe(source, overrides)
    if not isinstance(source, Dataset):
        if isinstance(source, Recipe | Mapping) or str(source).lower().endswith(".toml"):
            return None, load_recipe(source, overrides)
        source = open_dataset(source)
    return source, load_recipe(without_own_follow_up(build_of(source, "playing episodes").recipe), overrides)


def require_named_follow_up(data: Dataset, overrides: Mapping[str, Any] | None) -> None:
    """Refuse to play a build whose follow-up is a user's file, unless the overrides say who is to follow up."""
    recipe = build_of(data, "playing episodes").recipe
    if split_follow_up(recipe.follow_up) and not any(names.find(key, ["follow_up"]) for key in overrides or {}):
        option = shlex.quote(f"follow_up={recipe.without_folders().follow_up}")
        raise InputError(
            "The follow-up plays in these episodes, and this build's is a file, which never runs unasked. "
            f"Name it, with its folder, as in: --set {option}"
        )


def describe_world(data: Dataset | None, recipe: Recipe, on_kernel: bool) -> str:
    """Return the played world in the options of `tegva build`, and where it came from."""
    options = recipe_options(recipe)
    pairs = zip(options[::2], options[1::2], strict=True)
    words = [word for pair in pairs if not pair[1].startswith(("episodes=", "first_seed=")) for word in pair]
    origin = "" if data is None else f", from the build {data.path}"
    return shlex.join(words) + origin + (", on the authors' kernel" if on_kernel else "")


def _refuse_other_build_of_that_name(name: str, recipe: Recipe) -> None:
    plan = read_plan(open_storage(name)) if Path(name).is_dir() else None
    if plan is None:
        return
    if changes := differences(continuing(recipe, plan.recipe, None), load_recipe(plan.recipe), seed_range=False):
        raise InputError(
            f"{name} is both a built-in recipe and a build in this folder, and they differ (recipe -> build):\n  "
            + "\n  ".join(changes)
            + f"\nWrite ./{name} for the build, or --recipe {name} for the recipe. "
            f'In Python the recipe is tegva.recipe.load_recipe("{name}").'
        )
