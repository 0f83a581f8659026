"""All that results depend on, besides the seed. It needs no compiler, and can be sent to another process."""

import importlib.util
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np

from tegva.dataset.reading.sources import BuildSource
from tegva.dataset.split_rule import split_of
from tegva.errors import InputError, TegvaError
from tegva.kernel import Kernel, load_kernel
from tegva.recipe import Recipe, load_recipe
from tegva.recipe.value_types import FOLLOW_UPS, split_follow_up
from tegva.store.manifest import Plan, read_plan
from tegva.store.storage import checksum
from tegva.store.versions import require_current_rules, require_runnable

File: TypeAlias = str | os.PathLike[str]


class EpisodeError(TegvaError):
    def __init__(self, seed: int, cause: str) -> None:
        super().__init__(seed, cause)
        self.seed = seed
        self.cause = cause

    def __str__(self) -> str:
        return f"the episode with seed {self.seed} failed: {self.cause}"


@dataclass(frozen=True)
class Settings:
    recipe: Recipe
    kernel: Kernel | None = None
    follow_up_source: str | None = None  # the text of the recipe's follow-up file, if it names one
    # A build's episodes under a user's behaviour need its file's text, or each seed's stored submissions.
    behaviour_source: str | None = None
    logged: Callable[[int], np.ndarray] | None = None
    departures: bytes | None = None  # of a learned policy from the follow-up

    def __post_init__(self) -> None:
        require_runnable(self.recipe)

    @classmethod
    def of(cls, recipe: Recipe, kernel: Kernel | File | None = None) -> Self:
        return cls(recipe, _loaded(kernel), follow_up_source(recipe))

    @classmethod
    def of_build(
        cls, build: BuildSource, kernel: File | None, follow_up: File | None = None, *, rollouts: bool = False
    ) -> Self:
        """The world that made a build. Its follow-up file runs only if `rollouts` need it and the user names it."""
        plan, recipe = read_plan(build.storage) or build.manifest.plan, build.built_recipe
        require_current_rules(plan, build.storage)
        if kernel is None and plan.kernel_sha256 and not (plan.kernel_path and Path(plan.kernel_path).exists()):
            raise InputError("This build uses the kernel. Add --kernel PATH; `tegva kernel fetch` prints one.")
        source = named_follow_up(plan, recipe, follow_up)
        if rollouts and plan.follow_up_sha256 and source is None:
            raise InputError(
                f"This build's rollouts ran the follow-up policy in {Path(recipe.follow_up.rpartition(':')[0]).name}. "
                "To run that code again, name the file with --follow-up FILE.py."
            )
        recipe, source = (recipe, source) if rollouts else (without_own_follow_up(recipe), None)
        return cls(recipe, _loaded(kernel or plan.kernel_path), source, logged=_logged(build))


def _logged(build: BuildSource) -> Callable[[int], np.ndarray]:
    @cache
    def of_split(split: str) -> np.ndarray:
        return np.concatenate([tables["submissions"] for tables in build.record_blocks(split, ["submissions"])])

    return lambda seed: (rows := of_split(split_of(seed)))[rows["seed"] == seed]


def _loaded(kernel: Kernel | File | None) -> Kernel | None:
    return kernel if kernel is None or isinstance(kernel, Kernel) else load_kernel(kernel)


def follow_up_source(recipe: Recipe) -> str | None:
    """The text of the user's follow-up file, or None for a built-in policy."""
    return _source("follow-up policy", own[0]) if (own := split_follow_up(recipe.follow_up)) else None


def behaviour_source(recipe: Recipe) -> str | None:
    return _source("behaviour", own[0]) if (own := recipe.own_behaviour) else None


def _source(noun: str, file: str) -> str:
    path = Path(file).expanduser()
    try:
        return importlib.util.decode_source(path.read_bytes())
    except (OSError, SyntaxError, UnicodeError) as error:
        raise InputError(
            f"Cannot read the {noun} {path}: {error}. Name a UTF-8 file, as FILE.py:FUNCTION, "
            f"or one of {', '.join(FOLLOW_UPS)}."
        ) from None


def without_own_follow_up(recipe: Recipe) -> Recipe:
    """A follow-up file is code, and a build may come from anyone. It acts in rollouts only."""
    return load_recipe(recipe, {"follow_up": "act_first"}) if split_follow_up(recipe.follow_up) else recipe


def named_follow_up(plan: Plan, recipe: Recipe, path: File | None) -> str | None:
    """The text of the file that the user names as a build's follow-up, if it is the one that made the build."""
    if path is None:
        return None
    if not (own := split_follow_up(recipe.follow_up)):
        raise InputError(f"This build's follow-up is {recipe.follow_up}, not a file. Leave out --follow-up.")
    return _named_source("follow-up policy", path, own[0], plan.follow_up_sha256)


def named_behaviour(plan: Plan, recipe: Recipe, path: File | None) -> str | None:
    """Likewise, of its behaviour."""
    if path is None:
        return None
    if not (own := recipe.own_behaviour):
        raise InputError("Playbooks played this build's episodes, and no file. Leave out --behaviour.")
    return _named_source("behaviour", path, own[0], plan.behaviour_sha256)


def _named_source(noun: str, path: File, original: str, sha256: str | None) -> str:
    file = (split_follow_up(os.fspath(path)) or (os.fspath(path),))[0]
    if checksum((source := _source(noun, file)).encode()) != sha256:
        raise InputError(
            f"{file} is not the {Path(original).name} that made this build: its hash differs. Name that version."
        )
    return source
