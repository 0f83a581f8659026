"""The engine joins a recipe, a process model and a follow-up policy into the rules that compiled code runs on."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tegva.dataset.schema import tables_for
from tegva.errors import InputError
from tegva.jit import NumbaError, entry_point
from tegva.jit.calls import Signature
from tegva.jit.lanes import WIDTH
from tegva.kernel import Kernel
from tegva.plant import model
from tegva.plant.numerics import integrator_of, tape_writer
from tegva.plant.seam import CHANNELS, PROCESS
from tegva.recipe import Recipe
from tegva.support.cache import cache_folder
from tegva.user_code.loading import UserCode
from tegva.vocabulary import OPERATING_MODES, Vocabulary
from tegva.world.desk.follow_up_turn import GUARD, plan_under_guard
from tegva.world.physical.lanes import ADVANCE_LANES, LANE, advance_lanes, block_at_rest
from tegva.world.policies.learned_rules import amend
from tegva.world.policies.plans import AMENDMENT, POLICY
from tegva.world.policies.playbooks import BUILT_IN_POLICIES
from tegva.world.rules import DEPARTURES, rules_of


@dataclass(frozen=True, eq=False)
class Engine:
    """What all the episodes of one recipe share. Its rules hold addresses, so each process makes them anew."""

    recipe: Recipe
    kernel: Kernel | None = None
    follow_up: UserCode | None = None  # This is the recipe's follow-up, if that names a file.
    departures: bytes | None = None  # This DEPARTURES record makes the follow-up a learned policy.

    @cached_property
    def rules(self) -> np.ndarray:
        """One RULES record: the recipe's values, and the addresses of the compiled functions that it chooses."""
        code = self.follow_up
        own = {
            "integrator": integrator_of(self.recipe, model_address(self.kernel)),
            "follow_up": policy_address(self.recipe.follow_up) if code is None else _own_policy_address(code),
            "guard": 0 if code is None else _guard_address(),
            "write_ahead": tape_writer(self.recipe),
            "advance_lanes": ADVANCE_LANES.address(advance_lanes),
            "amend": 0 if self.departures is None else amendment_address(),
            "departures": np.frombuffer(self.departures or bytes(DEPARTURES.itemsize), DEPARTURES)[0],
        }
        return rules_of(self.recipe, own)

    @cached_property
    def follow_up_addresses(self) -> tuple[int, int]:
        """The address of the follow-up, and that of its guard or 0."""
        return self.rules["follow_up"].item(), self.rules["guard"].item()

    def rules_under(self, playbooks: Sequence[str], departures: bytes | None = None) -> np.ndarray:
        """Return a RULES record for each playbook, with that playbook as the follow-up."""
        rules = np.tile(self.rules.view(np.uint8), len(playbooks)).view(self.rules.dtype)
        rules["follow_up"], rules["guard"] = list(map(policy_address, playbooks)), 0
        rules["amend"] = 0 if departures is None else amendment_address()
        if departures is not None:
            rules["departures"] = np.frombuffer(departures, DEPARTURES)
        return rules

    @cached_property
    def lanes_at_rest(self) -> dict[int, np.ndarray]:
        """For each of the recipe's operating modes, one LANE record of the steady state from which episodes start."""
        model = model_address(self.kernel)
        blocks = {
            OPERATING_MODES.index(mode): block_at_rest(self.recipe, mode, model) for mode in self.recipe.plant.modes
        }
        return {mode: block.view(np.uint64)[::WIDTH].copy().view(LANE) for mode, block in blocks.items()}

    @cached_property
    def base_readings(self) -> np.ndarray:
        """The readings at rest, by operating mode and channel. They are NaN for a mode that the recipe lacks."""
        readings = np.full((len(OPERATING_MODES), CHANNELS), np.nan)
        for mode, lane in self.lanes_at_rest.items():
            readings[mode] = lane["plant"]["field"][0, :, 0]
        return readings

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return self.recipe.vocabulary

    @cached_property
    def believed(self) -> Recipe:
        """The recipe with the values that the posterior assumes."""
        return self.recipe.believed()

    @cached_property
    def as_believed(self) -> "Engine":
        """The engine that a view may hold. Its recipe has believed values in place of true ones, and no seed."""
        recipe = self.believed
        # A defender who rules attacks out still has the tools against them.
        least_share = sys.float_info.min * self.recipe.has_attacks
        attacks = recipe.attacks.model_copy(update={"share": recipe.attacks.share or least_share})
        labels = recipe.labels.model_copy(update={"sampling": "stratified", "redraw_running": True})
        changes = {"episodes": 1, "first_seed": 0, "noise_seed": 0, "attacks": attacks, "labels": labels}
        return replace(self, recipe=recipe.model_copy(update=changes))

    @cached_property
    def tables(self) -> dict[str, np.dtype]:
        """The row type of each raw table."""
        return tables_for(self.recipe.checkpoints, self.vocabulary)

    @cached_property
    def action_count(self) -> int:
        return len(self.vocabulary.actions)

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.recipe, self.kernel, self.follow_up, self.departures)


def model_address(kernel: Kernel | None) -> int:
    """Return the address of the process model: the kernel's, or else the built-in one's."""
    return Signature(PROCESS).c_address(model.evaluate) if kernel is None else kernel.address(WIDTH)


@cache
def policy_address(name: str) -> int:
    """Return the address of a built-in playbook, which is compiled on first use."""
    return POLICY.address(BUILT_IN_POLICIES[name])


@cache
def amendment_address() -> int:
    """Return the address of the function that applies a learned policy's rules to a plan."""
    return AMENDMENT.address(amend)


@cache
def _guard_address() -> int:
    return GUARD.address(plan_under_guard)


# Compiled code lives only as long as its function, so these are kept for good. The key names the code's identity.
_own_policies: dict[str, tuple[Any, int]] = {}


def _own_policy_address(code: UserCode) -> int:
    """Compile a user's follow-up, or take it from the cache.

    numba freezes the globals that the function reads, so the cache's key covers their values as well as the text.
    """
    code.load()  # This refuses code that is pinned to other values.
    identity = code.identity()
    key = f"{code.module_name}.{code.name}.{(identity.digest or code.reading)[:20]}"
    if key not in _own_policies:
        function: Any = code.load(_copy_in_cache(code))
        function = getattr(function, "py_func", function)
        try:
            function.__qualname__ = key  # numba names its cache files by this.
            dispatcher = entry_point(function, boundscheck=True)
            _own_policies[key] = dispatcher, POLICY.address(dispatcher)
        except (NumbaError, TypeError, KeyError, AttributeError) as error:  # KeyError: a record lacks that field.
            raise InputError(
                f"The follow-up policy {code.file}:{code.name} does not compile. It must be a function of "
                "(defender, plan) that returns nothing and that numba can compile without allocating.\n"
                f"{type(error).__name__}: {error}"
            ) from error
    return _own_policies[key][1]


def _copy_in_cache(code: UserCode) -> Path:
    """Return the path of a copy of the code's text. numba caches only functions that have a file on this machine."""
    path = cache_folder() / "follow_ups" / f"{code.module_name}.py"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(code.text.encode())
        draft.replace(path)
    return path
