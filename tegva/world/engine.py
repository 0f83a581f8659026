"""Joins a recipe, a process model and a follow-up policy into the rules that compiled code runs on."""

import hashlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from tegva.dataset.schema import table_dtypes
from tegva.errors import InputError
from tegva.jit import NumbaError, entry_point
from tegva.jit.calls import Signature
from tegva.jit.compiler import compiling_once
from tegva.jit.lanes import WIDTH
from tegva.kernel import Kernel
from tegva.plant import model
from tegva.plant.numerics import integrator_of, tape_writer
from tegva.plant.seam import PROCESS
from tegva.recipe import Recipe
from tegva.support.cache import cache_folder
from tegva.vocabulary import Vocabulary
from tegva.world.desk.follow_up_turn import GUARD, plan_under_guard
from tegva.world.physical.lanes import ADVANCE_LANES, LANE, advance_lanes, lanes_at_rest
from tegva.world.policies.learned_rules import amend
from tegva.world.policies.plans import AMENDMENT, POLICY
from tegva.world.policies.playbooks import BUILT_IN_POLICIES
from tegva.world.rules import DEPARTURES, rules_of


@dataclass(frozen=True, eq=False)
class Engine:
    """Its rules hold addresses, so another process makes them anew."""

    recipe: Recipe
    kernel: Kernel | None = None
    follow_up_source: str | None = None  # the text of the recipe's follow-up file, if it names one
    departures: bytes | None = None  # a DEPARTURES record, which makes the follow-up a learned policy

    @cached_property
    def rules(self) -> np.ndarray:
        name, source = self.recipe.follow_up, self.follow_up_source
        own = {
            "integrator": integrator_of(self.recipe, model_address(self.kernel)),
            "follow_up": policy_address(name) if source is None else _own_policy(name, source),
            "guard": 0 if source is None else _guard_address(),
            "write_ahead": tape_writer(self.recipe),
            "advance_lanes": ADVANCE_LANES.address(advance_lanes),
            "amend": 0 if self.departures is None else amendment_address(),
            "departures": np.frombuffer(self.departures or bytes(DEPARTURES.itemsize), DEPARTURES)[0],
        }
        return rules_of(self.recipe, own)

    def rules_under(self, playbooks: Sequence[str], departures: bytes | None = None) -> np.ndarray:
        """A RULES record for each, with that as the follow-up."""
        rules = np.tile(self.rules.view(np.uint8), len(playbooks)).view(self.rules.dtype)
        rules["follow_up"], rules["guard"] = list(map(policy_address, playbooks)), 0
        rules["amend"] = 0 if departures is None else amendment_address()
        if departures is not None:
            rules["departures"] = np.frombuffer(departures, DEPARTURES)
        return rules

    @cached_property
    def lane_at_rest(self) -> np.ndarray:
        blocks = lanes_at_rest(self.recipe, model_address(self.kernel))
        return blocks.view(np.uint64)[::WIDTH].copy().view(LANE)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return self.recipe.vocabulary

    @cached_property
    def believed(self) -> Recipe:
        return self.recipe.believed()

    @cached_property
    def tables(self) -> dict[str, np.dtype]:
        return table_dtypes(self.recipe.checkpoints, self.action_count)

    @property
    def action_count(self) -> int:
        return len(self.vocabulary.actions)

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.recipe, self.kernel, self.follow_up_source, self.departures)


def model_address(kernel: Kernel | None) -> int:
    return Signature(PROCESS).c_address(model.evaluate) if kernel is None else kernel.address(WIDTH)


@cache
def policy_address(name: str) -> int:
    with compiling_once(__name__, name):
        return POLICY.address(BUILT_IN_POLICIES[name])


@cache
def amendment_address() -> int:
    with compiling_once(__name__, "amend"):
        return AMENDMENT.address(amend)


@cache
def _guard_address() -> int:
    with compiling_once(__name__, "guard"):
        return GUARD.address(plan_under_guard)


_own_policies: list[Any] = []  # their compiled code lives as long as they do


@cache
def _own_policy(follow_up: str, source: str) -> int:
    """Compiles the user's function from a copy in the cache, so that each machine does it once."""
    name = follow_up.rpartition(":")[2]
    module = f"follow_up_{hashlib.sha256(source.encode()).hexdigest()[:20]}"
    with compiling_once(module, f"{module}.{name}"):
        try:
            function = getattr(_import_text(module, source), name)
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


def _import_text(name: str, source: str) -> Any:
    path = cache_folder() / "follow_ups" / f"{name}.py"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(source.encode())
        draft.replace(path)
    module = sys.modules[name] = type(sys)(name)
    exec(compile(source, path, "exec"), vars(module))
    return module
