"""All that an episode's results depend on, besides its seed. Settings need no compiler, and can go to a worker."""

import os
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np

from tegva.dataset.reading.sources import BuildSource
from tegva.errors import InputError, TegvaError
from tegva.kernel import Kernel, load_kernel
from tegva.recipe import Recipe, load_recipe
from tegva.recipe.value_types import split_follow_up
from tegva.store.manifest import Plan, read_plan
from tegva.store.versions import SHORT_PERIOD, require_current_rules, require_runnable, strays_from_published
from tegva.user_code.loading import UserCode

File: TypeAlias = str | os.PathLike[str]


class EpisodeError(TegvaError):
    """The episode with this seed could not be simulated."""

    def __init__(self, seed: int, cause: str) -> None:
        super().__init__(seed, cause)
        self.seed = seed
        self.cause = cause

    def __str__(self) -> str:
        return f"the episode with seed {self.seed} failed: {self.cause}"


@dataclass(frozen=True)
class Settings:
    """A recipe, with the process model and the user's code that it is to run on."""

    recipe: Recipe
    kernel: Kernel | None = None  # None means the built-in process model.
    follow_up: UserCode | None = None  # This is the recipe's follow-up, if that names a file.
    # If the recipe's behaviour names a file, a build's episodes need its code or each seed's stored submissions.
    behaviour: UserCode | None = None
    logged: Callable[[int], np.ndarray] | None = None
    departures: bytes | None = None  # These are the rules by which a learned policy amends the follow-up.
    # If a build's decisions depend on a follow-up file that may not run, each seed's stored decisions stand in for it.
    logged_decisions: Callable[[int], np.ndarray] | None = None

    def __post_init__(self) -> None:
        require_runnable(self.recipe)

    @classmethod
    def of(cls, recipe: Recipe, kernel: Kernel | File | None = None) -> Self:
        """Return the settings for live episodes of a recipe."""
        return cls(recipe, _loaded(kernel), follow_up_code(recipe))

    @classmethod
    def of_build(
        cls, build: BuildSource, kernel: File | None, follow_up: File | None = None, *, rollouts: bool = False
    ) -> Self:
        """Return the settings that made a build. Its follow-up file runs only for `rollouts`, and must be named."""
        plan, recipe = read_plan(build.storage) or build.manifest.plan, build.built_recipe
        require_current_rules(plan, build.storage)
        if kernel is None and plan.kernel_sha256 and not (plan.kernel_path and Path(plan.kernel_path).exists()):
            raise InputError("This build uses the kernel. Add --kernel PATH; `tegva kernel fetch` prints one.")
        code = named_follow_up(plan, recipe, follow_up)
        decisions = None
        if not rollouts:
            decisions = build.episode_records("decisions") if needs_own_follow_up(recipe) else None
            recipe, code = without_own_follow_up(recipe), None
        elif plan.follow_up_sha256 and code is None:
            raise InputError(
                f"This build's rollouts ran the follow-up policy in {Path(recipe.follow_up.rpartition(':')[0]).name}. "
                "To run that code again, name the file with --follow-up FILE.py, or with follow_up= in Python."
            )
        submissions = build.episode_records("submissions")
        return cls(recipe, _loaded(kernel or plan.kernel_path), code, logged=submissions, logged_decisions=decisions)

    @property
    def user_code(self) -> list[UserCode]:
        """The follow-up and the behaviour, as far as they are a user's."""
        return [code for code in (self.follow_up, self.behaviour) if code is not None]

    def code_identity(self) -> str | None:
        """Return one identity for all the user's code, or None if there is no such code or some of it has none."""
        digests = [digest for code in self.user_code if (digest := code.identity().digest)]
        return "+".join(digests) if digests and len(digests) == len(self.user_code) else None

    def warn_if_unsuited(self, seed: int) -> None:
        """Warn if the published numerics are used for a seed that they were not meant for."""
        if strays_from_published(self.recipe.numerics, range(seed, seed + 1)):
            warnings.warn(SHORT_PERIOD, stacklevel=3)


# The settings that `reused` was last given, each with its recipe's JSON. Unlike `==`, that sees the order of weights.
_recent: deque[tuple[str, Settings]] = deque(maxlen=8)


def reused(settings: Settings) -> Settings:
    """Return recent settings that are the same as these, if there are any, so that their engine need not be made again.

    A user's code is always taken afresh, since the values that it reads may have changed.
    """
    if settings.user_code:
        return settings
    entry = (settings.recipe.model_dump_json(), settings)
    if found := next((each[1] for each in tuple(_recent) if each == entry), None):
        return found
    _recent.append(entry)
    return settings


def _loaded(kernel: Kernel | File | None) -> Kernel | None:
    return kernel if kernel is None or isinstance(kernel, Kernel) else load_kernel(kernel)


def follow_up_code(recipe: Recipe) -> UserCode | None:
    """Read the recipe's follow-up file. Return None for a built-in follow-up."""
    return UserCode.read("follow-up policy", *own) if (own := split_follow_up(recipe.follow_up)) else None


def behaviour_code(recipe: Recipe) -> UserCode | None:
    """Read the recipe's behaviour file. Return None if playbooks are its behaviour."""
    return UserCode.read("behaviour", *own) if (own := recipe.own_behaviour) else None


def needs_own_follow_up(recipe: Recipe) -> bool:
    """Return whether a recipe's decisions, and not only its rollouts, depend on a user's follow-up file."""
    return recipe.decisions.asks_follow_up and split_follow_up(recipe.follow_up) is not None


def without_own_follow_up(recipe: Recipe) -> Recipe:
    """Return the recipe with a built-in follow-up in place of a file.

    A build may come from anyone, so its file must not run unasked. The rollouts depend on the follow-up, and
    so may the decisions: see `needs_own_follow_up`.
    """
    return load_recipe(recipe, {"follow_up": "act_first"}) if split_follow_up(recipe.follow_up) else recipe


def named_follow_up(plan: Plan, recipe: Recipe, path: File | None) -> UserCode | None:
    """Read the file that the user names as a build's follow-up. Refuse it unless it is the one that made the build."""
    if path is None:
        return None
    if not (own := split_follow_up(recipe.follow_up)):
        raise InputError(f"This build's follow-up is {recipe.follow_up}, not a file. Leave out --follow-up.")
    return _named_code("follow-up policy", path, own, plan.follow_up_sha256)


def named_behaviour(plan: Plan, recipe: Recipe, path: File | None) -> UserCode | None:
    """Read the file that the user names as a build's behaviour. Refuse it unless it is the one that made the build."""
    if path is None:
        return None
    if not (own := recipe.own_behaviour):
        raise InputError("Playbooks played this build's episodes, and no file. Leave out --behaviour.")
    return _named_code("behaviour", path, own, plan.behaviour_sha256)


def _named_code(role: str, path: File, original: tuple[str, str], sha256: str | None) -> UserCode:
    file, (original_file, function) = os.fspath(path), original
    if with_function := split_follow_up(file):
        file = with_function[0]
    code = UserCode.read(role, file, function)
    if code.sha256 != sha256:
        raise InputError(
            f"{file} is not the {Path(original_file).name} that made this build: its hash differs. Name that version."
        )
    return code
