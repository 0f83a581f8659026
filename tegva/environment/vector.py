"""The vector environment that `gymnasium.make_vec("tegva/IncidentResponse-v1", n)` gives."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from tegva.environment.flat import UNSEEDED, FlatIncidentResponseEnv, Info
from tegva.errors import InputError
from tegva.simulation.chosen_incidents import ChosenIncident
from tegva.simulation.driver import FULL_LANES, Driver, new_positions
from tegva.simulation.moves import LARGEST_SEED, whole_number
from tegva.simulation.position import Position
from tegva.simulation.warming import start_engine

OWN_OPTIONS = {
    "recipe",
    "overrides",
    "incident",
    "background",
    "mask",
    "monitor_silences",
    "actions_per_step",
    "kernel",
}


def make_vector(
    num_envs: int = 1, autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP, **options: Any
) -> Any:
    """Return a `FlatVectorEnv`, or Gymnasium's `SyncVectorEnv` for options that it does not offer."""
    size = whole_number("number of environments", num_envs, 1, 10**5)
    asked = {name for name, value in options.items() if value is not None and (name, value) != ("observation", "flat")}
    if AutoresetMode(autoreset_mode) == AutoresetMode.NEXT_STEP and asked <= OWN_OPTIONS:
        return FlatVectorEnv(FlatIncidentResponseEnv(**{name: options[name] for name in asked}), size)
    make = partial(gymnasium.make, "tegva/IncidentResponse-v1", **options)
    return SyncVectorEnv([make] * size, autoreset_mode=autoreset_mode)


class FlatVectorEnv(VectorEnv[np.ndarray, Any, np.ndarray]):
    """Many environments with the flat observation, run side by side in the CPU's vector lanes.

    It gives the results of Gymnasium's `SyncVectorEnv`. `single` is one such environment, whose options it takes.
    """

    def __init__(self, single: FlatIncidentResponseEnv, size: int) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs, self.recipe, self._single = size, single.recipe, single
        self.action_names, self.observation_names = single.action_names, single.observation_names
        self.NOTHING = single.NOTHING
        self.single_action_space, self.single_observation_space = single.action_space, single.observation_space
        self.action_space = batch_space(single.action_space, size)
        self.observation_space = batch_space(single.observation_space, size)
        self._driver: Driver | None = None
        # Each environment has a generator, kept with its seed, from which it draws the episodes that nobody names.
        self._generators = [seeding.np_random() for _ in range(size)]
        self._prepared: dict[int, Position] = {}  # Some rows' next episodes have been warmed up in advance.
        self._charged, self._ended = np.zeros(size), np.zeros(size, bool)

    @property
    def np_random(self) -> Any:
        """Each environment's generator. One that is assigned to it is shared by all, or give one for each."""
        return tuple(generator for generator, _ in self._generators)

    @np_random.setter
    def np_random(self, given: Any) -> None:
        generators = list(given) if np.iterable(given) else [given] * self.num_envs
        if len(generators) != self.num_envs or not all(isinstance(each, np.random.Generator) for each in generators):
            raise InputError(f"np_random takes one numpy.random.Generator, or {self.num_envs} of them.")
        self._generators = [(generator, -1) for generator in generators]  # Gymnasium gives an unknown seed as -1.

    @property
    def np_random_seed(self) -> Any:
        """The seed of each environment's generator."""
        return tuple(seed for _, seed in self._generators)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, Info]:
        """Start new episodes. A single seed is the first of consecutive ones.

        With the option `reset_mask`, only the environments that it marks start anew. The options `incident` and
        `background` hold for the episodes that start now, and not for those that follow by themselves.
        """
        options = dict(options or {})
        chosen = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        incident = self._single.chosen_by(options)
        if chosen.shape != (self.num_envs,) or chosen.dtype != bool:
            raise InputError(f"The reset_mask must hold {self.num_envs} booleans, one for each environment.")
        if self._driver is None and not chosen.all():
            raise ResetNeeded("Call reset() without a reset_mask first.")
        named = self._seeds_of(seed)
        seeds = {row: self._next_seed(row, named[row]) for row in np.flatnonzero(chosen).tolist()}
        positions = self._new_positions(seeds, incident)
        if self._driver is None:
            self._driver = Driver(list(positions.values()), monitor_silences=self._single.monitor_silences)
        else:
            self._driver.replace(positions)
        self._driver.advance(list(seeds))
        self._prepared = {row: position for row, position in self._prepared.items() if row not in seeds}
        self._charged[chosen], self._ended[chosen] = 0.0, False
        return self._driver.observations(), self._info(np.zeros(self.num_envs, np.int64), chosen)

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]:
        """Step every environment. One whose episode ended at the last step starts anew, and its action is ignored."""
        driver, moves, restarting = self._started(), self._indices_of(actions), self._ended.nonzero()[0]
        rejected = (moves != self.NOTHING).sum(axis=1) - driver.submit_each(driver.rows, moves)
        if len(restarting):
            self._restart({row: self._next_seed(row) for row in restarting.tolist()})
        driver.advance()
        costs, tripped, ended = driver.costs(), driver.surveys["trip_code"] > 0, driver.surveys["over"].copy()
        if len(restarting):  # What has happened before their first wake-up is told at the next step.
            rejected[restarting] = costs[restarting] = self._charged[restarting] = 0
            tripped[restarting] = ended[restarting] = False
        rewards, self._charged, self._ended = self._charged - costs, costs, ended
        return driver.observations(), rewards, tripped, ended & ~tripped, self._info(rejected)

    def action_masks(self) -> np.ndarray:
        """Return each environment's mask, in the form that sb3-contrib looks for."""
        return np.tile(self._masks().astype(bool), self._single.actions_per_step)

    def call(self, name: str, *arguments: Any, **options: Any) -> tuple[Any, ...]:
        """Answer as `SyncVectorEnv.call` does, for the masks and for what all the environments have in common."""
        if name == "action_masks":
            return tuple(self.action_masks())
        if name in ("np_random", "np_random_seed"):
            return tuple(getattr(self, name))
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

    def _next_seed(self, row: int, seed: int | None = None) -> int:
        """Return the seed of an environment's next episode: the named one, or else one that it draws."""
        if seed is None:
            seed = int(self._generators[row][0].integers(*UNSEEDED))
        else:
            self._generators[row] = seeding.np_random(seed)
        self._single.settings.warn_if_unsuited(seed)
        return seed

    def _expected_seed(self, row: int) -> int:
        """Return the seed that an environment will draw next, unless its generator is used or replaced before then."""
        generator = self._generators[row][0]
        state = generator.bit_generator.state
        seed = int(generator.integers(*UNSEEDED))
        generator.bit_generator.state = state
        return seed

    def _new_positions(self, seeds: dict[int, int], incident: ChosenIncident) -> dict[int, Position]:
        """Return a new episode for the seed of each row."""
        engine, options = start_engine(self._single.settings), {"summarised": False, "keeps_means": True}
        positions = new_positions(engine, list(seeds.values()), incident, keeps_log=False, **options)
        return dict(zip(seeds, positions, strict=True))

    def _restart(self, seeds: dict[int, int]) -> None:
        """Start the episode with each row's seed.

        A warm-up alone would leave most lanes empty. So the environments that are nearest to their end fill those with
        their next episodes, which then wait.
        """
        driver, prepared = self._started(), self._prepared
        expected = {row: prepared[row].episode.scenario.seed for row in seeds if row in prepared}
        if wanted := {row: seed for row, seed in seeds.items() if seed != expected.get(row)}:
            by_end = np.argsort(driver.surveys["end_step"] - driver.steps()).tolist()
            others = islice(
                (row for row in by_end if row not in prepared and row not in seeds), -len(wanted) % FULL_LANES
            )
            prepared |= self._new_positions(
                wanted | {row: self._expected_seed(row) for row in others}, self._single.chosen
            )
        driver.replace({row: prepared.pop(row) for row in seeds})

    def _indices_of(self, actions: Any) -> np.ndarray:
        given, shape = np.empty(0), self.action_space.shape
        if isinstance(actions, np.ndarray) and actions.dtype == np.int64:
            given = actions
        else:
            with suppress(ValueError):  # NumPy refuses rows of different lengths.
                given = np.array(actions.tolist() if hasattr(actions, "tolist") else actions)
        if given.shape != shape or given.dtype.kind not in "iu" or given.min() < 0 or given.max() > self.NOTHING:
            raise InputError(
                f"The actions must be whole numbers from 0 to {self.NOTHING} in the shape {shape}, not {actions!r}."
            )
        return given.reshape(self.num_envs, -1)

    def _masks(self) -> np.ndarray:
        field = "candidate_mask" if self._single.masks_to_candidates else "mask"
        return self._started().surveys[field][:, : self.NOTHING + 1]

    def _info(self, rejected: np.ndarray, chosen: np.ndarray | None = None) -> Info:
        surveys, chosen = self._started().surveys, np.ones(self.num_envs, bool) if chosen is None else chosen
        info = {
            "wake_reasons": surveys["reasons"].copy(),
            "is_decision": surveys["is_decision"].copy(),
            "rejected": rejected,
            "trip": surveys["trip_code"].copy(),
            "action_mask": self._masks().astype(np.int8),
        }
        return info | {f"_{name}": chosen.copy() for name in info}

    def _started(self) -> Driver:
        if self._driver is None:
            raise ResetNeeded("Call reset() first.")
        return self._driver
