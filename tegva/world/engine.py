"""Joins a recipe, a process model and a follow-up policy into the rules that compiled code runs on."""

import hashlib
import importlib.util
import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba.core.errors import NumbaError

from tegva.cache import cache_folder, machine_lock
from tegva.errors import InputError
from tegva.jit import entry_point
from tegva.jit.calls import Signature
from tegva.kernel import Kernel
from tegva.plant import model
from tegva.plant.seam import PROCESS
from tegva.plant.tape import WRITE_AHEAD, write_ahead
from tegva.recipe import Recipe
from tegva.world.lanes import ADVANCE_LANES, advance_lanes
from tegva.world.plans import POLICY
from tegva.world.playbook import BUILT_IN_POLICIES
from tegva.world.rules import rules_of


@dataclass(frozen=True)
class Engine:
    """Holds addresses, so it is good for one process only."""

    recipe: Recipe
    rules: np.ndarray


def make_engine(recipe: Recipe, kernel: Kernel | None = None, source: str | None = None) -> Engine:
    """`source` is the text of the recipe's follow-up file, where that file is not at hand."""
    source = follow_up_source(recipe) if source is None else source
    addresses = {
        "model": model_address(kernel),
        "follow_up": policy_address(recipe.follow_up) if source is None else _own_policy(recipe.follow_up, source),
        "write_ahead": WRITE_AHEAD.address(write_ahead),
        "advance_lanes": ADVANCE_LANES.address(advance_lanes),
    }
    return Engine(recipe, rules_of(recipe, addresses))


def model_address(kernel: Kernel | None) -> int:
    return Signature(PROCESS).c_address(model.evaluate) if kernel is None else kernel.address()


@cache
def policy_address(name: str) -> int:
    return POLICY.address(BUILT_IN_POLICIES[name])


def follow_up_source(recipe: Recipe) -> str | None:
    """The text of the user's follow-up file, or None for a built-in policy."""
    if recipe.follow_up in BUILT_IN_POLICIES:
        return None
    path = Path(recipe.follow_up.rpartition(":")[0]).expanduser()
    try:
        return importlib.util.decode_source(path.read_bytes())
    except (OSError, SyntaxError, UnicodeError) as error:
        raise InputError(
            f"Cannot read the follow-up policy {path}: {error}. Name a UTF-8 file, as FILE.py:FUNCTION, "
            f"or one of {', '.join(BUILT_IN_POLICIES)}."
        ) from None


_own_policies: list[Any] = []  # their compiled code lives as long as they do


@cache
def _own_policy(follow_up: str, source: str) -> int:
    """Compiles the user's function from a copy in the cache, so that each machine does it once."""
    name = follow_up.rpartition(":")[2]
    with machine_lock("compile"):
        try:
            function = getattr(_import_text(source), name)
            _own_policies.append(entry_point(getattr(function, "py_func", function), boundscheck=True))
        except Exception as error:
            raise InputError(f"Cannot load the follow-up policy {follow_up}: {error!r}. Correct the file.") from error
        try:
            return POLICY.address(_own_policies[-1])
        except (NumbaError, TypeError, KeyError) as error:  # a KeyError names a field that a record lacks
            raise InputError(
                f"The follow-up policy {follow_up} does not compile. It must be a function of (defender, plan) "
                f"that returns nothing and that numba can compile without allocating.\n{type(error).__name__}: {error}"
            ) from error


def _import_text(source: str) -> Any:
    name = f"follow_up_{hashlib.sha256(source.encode()).hexdigest()[:20]}"
    path = cache_folder() / "follow_ups" / f"{name}.py"
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_bytes(source.encode())
    draft.replace(path)
    module = sys.modules[name] = type(sys)(name)
    exec(compile(source, path, "exec"), vars(module))
    return module
