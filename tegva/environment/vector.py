"""`gymnasium.make_vec("tegva/IncidentResponse-v1", n)`."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from tegva.environment.flat import FlatIncidentResponseEnv
from tegva.environment.incident_response import UNSEEDED, Info
from tegva.errors import InputError
from tegva.simulation.cohort import Cohort
from tegva.simulation.moves import LARGEST_SEED, whole_number
from tegva.vocabulary import TRIP_REASONS

TRIPS = np.array(["none", *TRIP_REASONS[1:]], object)
SURVEY_MASKS = {"action_mask": "mask", "candidate_mask": "candidate_mask"}
OWN_OPTIONS = {"recipe", "overrides", "mask", "monitor_silences", "actions_per_step", "kernel"}


def make_vector(
    num_envs: int = 1, autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP, **options: Any
) -> Any:
    """What the quick one does not offer, Gymnasium's own does with single environments."""
    size = whole_number("number of environments", num_envs, 1, 10**5)
    asked = {name for name, value in options.items() if value is not None and (name, value) != ("observation", "flat")}
    if AutoresetMode(autoreset_mode) == AutoresetMode.NEXT_STEP and asked <= OWN_OPTIONS:
        return FlatVectorEnv(FlatIncidentResponseEnv(**{name: options[name] for name in asked}), size)
    make = partial(gymnasium.make, "tegva/IncidentResponse-v1", **options)
    return SyncVectorEnv([make] * size, autoreset_mode=autoreset_mode)


class FlatVectorEnv(VectorEnv[np.ndarray, Any, np.ndarray]):
    """It gives what Gymnasium's `SyncVectorEnv` gives, and runs the episodes side by side in the CPU's vectors."""

    def __init__(self, single: FlatIncidentResponseEnv, size: int) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs, self.recipe, self._single = size, single.recipe, single
        self.action_names, self.observation_names = single.action_names, single.observation_names
        self.NOTHING = single.NOTHING
        self.single_action_space, self.single_observation_space = single.action_space, single.observation_space
        self.action_space = batch_space(single.action_space, size)
        self.observation_space = batch_space(single.observation_space, size)
        self._cohort: Cohort | None = None
        self._draws = [seeding.np_random()[0] for _ in range(size)]  # of the seeds that nobody names
        self._charged, self._ended = np.zeros(size), np.zeros(size, bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, Info]:
        """One seed is the first of consecutive ones. The option `reset_mask` leaves the other episodes as they are."""
        places = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if places.shape != (self.num_envs,) or places.dtype != bool:
            raise InputError(f"The reset_mask must hold {self.num_envs} booleans, one for each environment.")
        seeds = self._seeds_of(seed)
        one = self._single
        cohort = self._cohort or (
            Cohort(one._settings, self.num_envs, monitor_silences=one._silences) if places.all() else None
        )
        if cohort is None:
            raise ResetNeeded("Call reset() without a reset_mask first.")
        cohort.advance(np.zeros(self.num_envs, bool), self._next_seeds(places, seeds))
        self._cohort, self._charged[places], self._ended[places] = cohort, 0.0, False
        return cohort.observations(), self._info(np.zeros(self.num_envs, np.int64), places)

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]:
        """An episode that ended at the last step starts anew, and its action is ignored."""
        cohort, running = self._started(), ~self._ended
        rejected = cohort.submit(running, self._indices_of(actions))
        cohort.advance(running, self._next_seeds(self._ended, [None] * self.num_envs))
        costs, tripped = np.where(running, cohort.costs(), 0.0), running & (cohort.surveys["trip_code"] > 0)
        rewards, self._charged = np.where(running, self._charged - costs, 0.0), costs
        self._ended = running & cohort.surveys["over"]
        return cohort.observations(), rewards, tripped, self._ended & ~tripped, self._info(rejected)

    def action_masks(self) -> np.ndarray:
        return np.tile(self._masks().astype(bool), self._single._copies)

    def call(self, name: str, *arguments: Any, **options: Any) -> tuple[Any, ...]:
        """As `SyncVectorEnv` has it, for the masks and for what all the environments have in common."""
        if name == "action_masks":
            return tuple(self.action_masks())
        if name in ("action_names", "observation_names", "NOTHING", "recipe"):
            return (getattr(self, name),) * self.num_envs
        raise InputError(f'Only single environments have {name!r}. Give make_vec vectorization_mode="sync".')

    get_attr = call

    def _seeds_of(self, seed: Any) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if not np.iterable(seed):
            first = whole_number("seed", seed, 0, LARGEST_SEED)
            seed = range(first, first + self.num_envs)
        if len(seed := list(seed)) != self.num_envs:
            raise InputError(f"Give one seed, or one for each of the {self.num_envs} environments, not {len(seed)}.")
        return [None if each is None else whole_number("seed", each, 0, LARGEST_SEED) for each in seed]

    def _next_seeds(self, places: np.ndarray, named: list[int | None]) -> dict[int, int]:
        seeds = {}
        for place in np.flatnonzero(places).tolist():
            if (seed := named[place]) is None:
                seed = int(self._draws[place].integers(*UNSEEDED))
            else:
                self._draws[place] = seeding.np_random(seed)[0]
            seeds[place] = seed
        return seeds

    def _indices_of(self, actions: Any) -> np.ndarray:
        given, shape = np.empty(0), self.action_space.shape
        with suppress(ValueError):  # rows of unlike lengths
            given = np.array(actions.tolist() if hasattr(actions, "tolist") else actions)
        if given.shape != shape or given.dtype.kind not in "iu" or given.min() < 0 or given.max() > self.NOTHING:
            raise InputError(
                f"The actions must be whole numbers from 0 to {self.NOTHING} in the shape {shape}, not {actions!r}."
            )
        return given.reshape(self.num_envs, -1)

    def _masks(self) -> np.ndarray:
        return self._started().surveys[SURVEY_MASKS[self._single._mask]][:, : self.NOTHING + 1]

    def _info(self, rejected: np.ndarray, places: np.ndarray | None = None) -> Info:
        surveys, places = self._started().surveys, np.ones(self.num_envs, bool) if places is None else places
        info = {
            "wake_reasons": surveys["reasons"].copy(),
            "is_decision": surveys["is_decision"].copy(),
            "rejected": rejected,
            "trip": TRIPS[surveys["trip_code"]],
            "action_mask": self._masks().astype(np.int8),
        }
        return info | {f"_{name}": places.copy() for name in info}

    def _started(self) -> Cohort:
        if self._cohort is None:
            raise ResetNeeded("Call reset() first.")
        return self._cohort
