"""`tegva/IncidentResponse-v0`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from tegva.dataset.labels import Arrays
from tegva.dataset.reading.reader import Dataset, Location, open_dataset
from tegva.dataset.scaler import Scaler
from tegva.environment.observations import observation_space, observe
from tegva.errors import InputError
from tegva.kernel import Kernel
from tegva.recipe import load_recipe
from tegva.recipe.loading import RecipeSource
from tegva.simulation import Simulation
from tegva.simulation.moves import LARGEST_SEED, Move, Plan, action_indices, whole_number
from tegva.simulation.settings import File, Settings
from tegva.simulation.view import View
from tegva.vocabulary import PUBLISHED

Info: TypeAlias = dict[str, Any]
UNSEEDED = (2**41, 2**42)  # beyond the seeds of any build, so that training never meets a test episode by chance


@dataclass(frozen=True)
class Snapshot:
    """An environment's whole state, hidden part included. It can be restored any number of times, and pickled."""

    _settings: tuple[Settings, bool] = field(repr=False)
    _run: Simulation = field(repr=False)
    _charged: float = field(repr=False)


class IncidentResponseEnv(gymnasium.Env[Arrays, Any]):
    """The dataset's world, with an agent as its defender. A step runs from one wake-up to the next.

    recipe, overrides: as for `tegva.build`.
    scaler: scale payloads as this dataset, or path to one, does. By default they are in the plant's units.
    actions_per_step: above 1, the action space holds that many actions, which are submitted in order.
    monitor_silences: after `monitor(T)` the agent is not woken for T seconds, as in a rollout.
    kernel: run the process on the authors' kernel, in this file.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": []}  # type: ignore[misc]
    action_names = (*PUBLISHED.actions, "nothing")
    NOTHING = len(PUBLISHED.actions)

    def __init__(
        self,
        recipe: RecipeSource = "natural",
        overrides: Mapping[str, Any] | None = None,
        *,
        scaler: Scaler | Dataset | Location | None = None,
        actions_per_step: int = 1,
        monitor_silences: bool = True,
        kernel: Kernel | File | None = None,
        render_mode: str | None = None,
    ) -> None:
        if render_mode is not None:  # Stable-Baselines3 asks for one, and tries again after a TypeError
            raise TypeError(f"got an unexpected keyword argument render_mode={render_mode!r}: nothing is rendered")
        self.recipe = load_recipe(recipe, overrides)
        self._settings, self._silences = Settings.of(self.recipe, kernel), monitor_silences
        vocabulary, self._scaler = self.recipe.vocabulary, _scaler_of(scaler)
        self.action_names, self.NOTHING = (*vocabulary.actions, "nothing"), len(vocabulary.actions)
        self._copies = whole_number("actions_per_step", actions_per_step, 1, self.NOTHING)
        self._run: Simulation | None = None
        self._charged, self._ended = 0.0, False
        self.observation_space: spaces.Space[Any] = observation_space(vocabulary, self._scaler)
        several = spaces.MultiDiscrete([len(self.action_names)] * self._copies)
        self.action_space = spaces.Discrete(len(self.action_names)) if self._copies == 1 else several

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Arrays, Info]:
        """With a seed, the episode that a build of this recipe has under that seed."""
        seed = None if seed is None else whole_number("seed", seed, 0, LARGEST_SEED)
        super().reset(seed=seed)
        seed = int(self.np_random.integers(*UNSEEDED)) if seed is None else seed
        run = Simulation(self._settings, seed=seed, monitor_silences=self._silences)
        run.advance()
        return self._begin(run, 0.0)

    def step(self, action: Move) -> tuple[Arrays, float, bool, bool, Info]:
        """`action` is an index, a name, or a sequence of them. Masked ones are rejected and change nothing."""
        run = self._started()
        actions = action if isinstance(action, Plan) else action_indices(action, run.action_names)
        if self._ended:
            raise ResetNeeded("The episode has ended. Call reset() or restore().")
        rejected = len(actions) - run.submit(actions)
        self._ended, cost, tripped = not run.advance(), run.hidden.cost, run.trip is not None
        reward, self._charged = self._charged - cost, cost
        return self._observe(run.view()), reward, tripped, self._ended and not tripped, self._info(run, rejected)

    def action_masks(self) -> np.ndarray:
        """The mask under the name and in the form that sb3-contrib looks for."""
        return np.tile(self._started().view().action_mask, self._copies)

    def candidates(self) -> np.ndarray:
        """The actions that the dataset would offer here: the admissible ones that the newest evidence points at."""
        return self._started().view().candidate_indices.copy()

    def playbook(self, name: str = "act_first") -> Plan:
        """What a built-in playbook would submit now. Asking changes nothing; give the result to `step` to follow it."""
        return self._started().view().playbook(name)

    def snapshot(self) -> Snapshot:
        return Snapshot((self._settings, self._silences), self._started().copy(), self._charged)

    def restore(self, snapshot: Snapshot, *, replicate: int | None = None) -> tuple[Arrays, Info]:
        """Goes back to a snapshot. With `replicate`, the future has that replicate's draws, not the episode's own."""
        if not isinstance(snapshot, Snapshot) or snapshot._settings != (self._settings, self._silences):
            raise InputError("That is not a snapshot of an environment with these settings. Take one with snapshot().")
        run = snapshot._run.copy() if replicate is None else snapshot._run.hidden.sample(replicate, world=0)
        return self._begin(run, snapshot._charged)

    def label(self, actions: Move | None = None) -> Arrays:
        """The dataset's labels of this state, for its candidates or for other actions. They use the hidden state."""
        if self._started().over:
            raise InputError("The episode has ended, so there is nothing to label. Call reset() or restore().")
        return self._started().hidden.label(actions)

    def _begin(self, run: Simulation, charged: float) -> tuple[Arrays, Info]:
        self._run, self._charged, self._ended = run, charged, False
        return self._observe(run.view()), self._info(run, 0)

    def _observe(self, view: View) -> Any:
        return observe(view, self._scaler)

    def _info(self, run: Simulation, rejected: int) -> Info:
        """The same keys every time, since recorders such as Minari stack them."""
        return {
            "wake_reasons": int(run.view().reasons),
            "is_decision": run.view().is_decision,
            "rejected": rejected,
            "trip": run.trip or "none",
            "seed": run.hidden.seed,
        }

    def _started(self) -> Simulation:
        if self._run is None:
            raise ResetNeeded("Call reset() first.")
        return self._run


def _scaler_of(owner: Scaler | Dataset | Location | None) -> Scaler | None:
    if owner is None or isinstance(owner, Scaler):
        return owner
    return (owner if isinstance(owner, Dataset) else open_dataset(owner)).scaler
