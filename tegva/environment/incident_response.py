"""`tegva/IncidentResponse-v0`."""

import copy
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from tegva.dataset.labels import Arrays
from tegva.dataset.reader import Dataset, Location, open_dataset
from tegva.dataset.scaler import Scaler
from tegva.environment.game import Game, Plan, World
from tegva.environment.observations import NOTHING, action_mask, observation_space, observe
from tegva.errors import InputError
from tegva.kernel import Kernel, load_kernel
from tegva.labelling import follow_up_source
from tegva.recipe import load_recipe, names
from tegva.recipe.loading import RecipeSource
from tegva.report.replay import File
from tegva.vocabulary import ACTION_NAMES, TRIP_REASONS
from tegva.world.playbook import BUILT_IN_POLICIES

Move: TypeAlias = int | np.integer | str | Iterable[int | str]
Info: TypeAlias = dict[str, Any]
NAMES = (*ACTION_NAMES, "nothing")
LARGEST_SEED = 2**62
UNSEEDED = (2**41, 2**42)  # beyond the seeds of any build, so that training never meets a test episode by chance


@dataclass(frozen=True)
class Snapshot:
    """An environment's whole state, hidden part included. It can be restored any number of times, and pickled."""

    _game: Game = field(repr=False)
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
    action_names = NAMES
    NOTHING = NOTHING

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
        kernel = kernel if kernel is None or isinstance(kernel, Kernel) else load_kernel(kernel)
        self._world = World(self.recipe, kernel, follow_up_source(self.recipe), monitor_silences)
        self._scaler = _scaler_of(scaler)
        self._copies = whole_number("actions_per_step", actions_per_step, 1, NOTHING)
        self._game: Game | None = None
        self._charged, self._ended = 0.0, False
        self.observation_space: spaces.Space[Any] = observation_space(self._scaler)
        several = spaces.MultiDiscrete([len(NAMES)] * self._copies)
        self.action_space = spaces.Discrete(len(NAMES)) if self._copies == 1 else several

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Arrays, Info]:
        """With a seed, the episode that a build of this recipe has under that seed."""
        seed = None if seed is None else whole_number("seed", seed, 0, LARGEST_SEED)
        super().reset(seed=seed)
        game = Game(self._world, int(self.np_random.integers(*UNSEEDED)) if seed is None else seed)
        self._game, self._charged, self._ended = game, 0.0, False
        return observe(game, self._scaler), _info(game, 0) | {"seed": game.seed}

    def step(self, action: Move) -> tuple[Arrays, float, bool, bool, Info]:
        """`action` is an index, a name, or a sequence of them. Masked ones are rejected and change nothing."""
        game, actions = self._started(), action if isinstance(action, Plan) else action_indices(action)
        if self._ended:
            raise ResetNeeded("The episode has ended. Call reset() or restore().")
        rejected = len(actions) if game.over else game.play(actions)  # it may have ended before its first wake-up
        reward, self._charged, self._ended = self._charged - game.cost, game.cost, game.over
        tripped = game.trip_code > 0
        return observe(game, self._scaler), reward, tripped, game.over and not tripped, _info(game, rejected)

    def action_masks(self) -> np.ndarray:
        """The mask under the name and in the form that sb3-contrib looks for."""
        return np.tile(action_mask(self._started()).view(bool), self._copies)

    def candidates(self) -> np.ndarray:
        """The actions that the dataset would offer here: the admissible ones that the newest evidence points at."""
        return self._started().candidates()

    def playbook(self, name: str = "act_first") -> Plan:
        """What a built-in playbook would submit now. Asking changes nothing; give the result to `step` to follow it."""
        if name not in BUILT_IN_POLICIES:
            raise InputError(f"Cannot follow the {names.unknown('playbook', name, BUILT_IN_POLICIES)}.")
        return self._started().plan(name)

    def snapshot(self) -> Snapshot:
        return Snapshot(copy.deepcopy(self._started()), self._charged)

    def restore(self, snapshot: Snapshot, *, replicate: int | None = None) -> tuple[Arrays, Info]:
        """Goes back to a snapshot. With `replicate`, the future has that replicate's draws, not the episode's own."""
        if not isinstance(snapshot, Snapshot) or snapshot._game.world.settings != self._world.settings:
            raise InputError("That is not a snapshot of an environment with these settings. Take one with snapshot().")
        game = copy.deepcopy(snapshot._game)
        if replicate is not None:
            game.redraw(whole_number("replicate", replicate, 0, LARGEST_SEED))
        self._game, self._charged, self._ended = game, snapshot._charged, False
        return observe(game, self._scaler), _info(game, 0)

    def label(self, actions: Move | None = None) -> Arrays:
        """The dataset's labels of this state, for its candidates or for other actions. They use the hidden state."""
        game = self._started()
        if game.over:
            raise InputError("The episode has ended, so there is nothing to label. Call reset() or restore().")
        chosen = game.candidates() if actions is None else np.unique(action_indices(actions))
        if not len(chosen):
            raise InputError("Name at least one of the 109 actions to label. For waiting, that is monitor(300).")
        return game.label(chosen)

    def _started(self) -> Game:
        if self._game is None:
            raise ResetNeeded("Call reset() first.")
        return self._game


def action_indices(move: Any) -> list[int]:
    """The registry's indices in a move, which may be an index, a name, or a sequence, array or tensor of them."""
    move = move.tolist() if hasattr(move, "tolist") else move
    entries = move if isinstance(move, Iterable) and not isinstance(move, str) else [move]
    return [index for index in map(_action_index, entries) if index != NOTHING]


def _action_index(action: Any) -> int:
    if not isinstance(action, str):
        return whole_number("action", action, 0, NOTHING)
    if name := action if action in NAMES else names.find(action, NAMES):
        return NAMES.index(name)
    guess = names.nearest(action, NAMES)
    raise InputError(f"There is no action {action!r}. {f'Did you mean {guess}?' if guess else 'See action_names.'}")


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not lowest <= operator.index(value) <= highest:
        raise InputError(f"The {name} must be a whole number from {lowest} to {highest}, not {value!r}.")
    return operator.index(value)


def _scaler_of(owner: Scaler | Dataset | Location | None) -> Scaler | None:
    if owner is None or isinstance(owner, Scaler):
        return owner
    return (owner if isinstance(owner, Dataset) else open_dataset(owner)).scaler


def _info(game: Game, rejected: int) -> Info:
    return {
        "wake_reasons": game.reasons,
        "is_decision": game.is_decision,
        "rejected": rejected,
        "trip": TRIP_REASONS[game.trip_code],
    }
