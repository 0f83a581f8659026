"""`tegva/IncidentResponse-v1`. Minari exports store the path of its class, so that must not move."""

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
from tegva.environment.observations import OBSERVATIONS, observation_space, observe
from tegva.errors import InputError
from tegva.kernel import Kernel
from tegva.recipe import load_recipe, names
from tegva.recipe.loading import RecipeSource
from tegva.simulation import Simulation
from tegva.simulation.chosen_incidents import ChosenIncident
from tegva.simulation.fault_names import Names
from tegva.simulation.moves import LARGEST_SEED, Move, Plan, whole_number
from tegva.simulation.settings import File, Settings
from tegva.simulation.view import observation_names
from tegva.vocabulary import TRIP_REASONS

Info: TypeAlias = dict[str, Any]
MASKS = ("allowed", "candidates")
# A reset without a seed draws one from this range. It lies beyond any build, so training never meets a test episode.
UNSEEDED = (2**41, 2**42)


@dataclass(frozen=True)
class Snapshot:
    """An environment's whole state, hidden part included. It can be restored any number of times, and pickled."""

    settings: tuple[Settings, bool] = field(repr=False)
    run: Simulation = field(repr=False)
    charged: float = field(repr=False)


class FlatIncidentResponseEnv(gymnasium.Env[Any, Any]):
    """The dataset's world, with an agent as its defender. A step submits a move and runs to the next wake-up.

    recipe, overrides: as for `tegva.build`.
    incident, background: as for `tegva.Simulation`, in place of each seed's own. `incident="none"` is a healthy plant.
    observation: "flat" is a vector whose numbers `observation_names` names, "evidence" is the dataset's own row, and
        "text" is an account in plain words.
    mask: "candidates" narrows the mask to the dataset's candidates. Any allowed action still works.
    scaler: scale the evidence's payloads as this dataset does. By default they are in the plant's units.
    actions_per_step: above 1, the action space holds that many actions, which are submitted in order.
    monitor_silences: after `monitor(T)` the agent is not woken for T seconds, as in a rollout.
    kernel: run the process on the authors' kernel, in this file.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["ansi"], "render_fps": 1}  # type: ignore[misc]

    def __init__(
        self,
        recipe: RecipeSource = "natural",
        overrides: Mapping[str, Any] | None = None,
        *,
        incident: Names | None = None,
        background: Names | None = None,
        observation: str = "flat",
        mask: str = "allowed",
        scaler: Scaler | Dataset | Location | None = None,
        actions_per_step: int = 1,
        monitor_silences: bool = False,
        kernel: Kernel | File | None = None,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, "ansi"):  # Stable-Baselines3 asks for pictures, and tries again after a TypeError.
            raise TypeError(f'got an unexpected keyword argument render_mode={render_mode!r}: only "ansi" is rendered')
        if observation not in OBSERVATIONS:
            raise InputError(f"Cannot give the {names.unknown('observation', observation, OBSERVATIONS)}.")
        if mask not in MASKS:
            raise InputError(f"Cannot give the {names.unknown('mask', mask, MASKS)}.")
        if scaler is not None and observation != "evidence":
            raise InputError('A scaler is for payloads. Leave it out, or add observation="evidence".')
        self.recipe = load_recipe(recipe, overrides, incident_is_chosen=incident is not None)
        self.chosen = ChosenIncident.checked(self.recipe, incident, background)
        vocabulary = self.recipe.vocabulary
        self.settings, self.monitor_silences = Settings.of(self.recipe, kernel), monitor_silences
        self.render_mode, self.masks_to_candidates = render_mode, mask == "candidates"
        self.action_names, self.NOTHING = (*vocabulary.actions, "nothing"), len(vocabulary.actions)
        self.candidate_names = dict(vocabulary.candidate_names)
        self.actions_per_step = whole_number("actions_per_step", actions_per_step, 1, self.NOTHING)
        self.observation_names = observation_names(vocabulary)
        self._observation, self._scaler = observation, _scaler_of(scaler)
        self.observation_space = observation_space(observation, vocabulary, self._scaler)
        self.action_space: spaces.Space[Any] = spaces.Discrete(len(self.action_names))
        if self.actions_per_step > 1:
            self.action_space = spaces.MultiDiscrete([len(self.action_names)] * self.actions_per_step)
        self._run: Simulation | None = None
        self._charged = 0.0  # The rewards so far have charged this much of the episode's cost.
        self._ended = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        """Start an episode and run to its first wake-up. With a seed, it is the episode that a build has under it.

        The options `incident` and `background` replace the environment's own for this one episode.
        """
        incident, background = self.chosen_by(options or {})
        seed = None if seed is None else whole_number("seed", seed, 0, LARGEST_SEED)
        super().reset(seed=seed)
        seed = int(self.np_random.integers(*UNSEEDED)) if seed is None else seed
        run = Simulation(
            self.settings, seed=seed, incident=incident, background=background, monitor_silences=self.monitor_silences
        )
        run.advance()
        return self._begin(run, 0.0)

    def step(self, action: Move) -> tuple[Any, float, bool, bool, Info]:
        """Submit an index, a name or a sequence of them, and run to the next wake-up.

        Masked actions are rejected and change nothing. The reward is minus the cost that accrued.
        """
        run = self._started()
        actions = run._read(action)
        if self._ended:
            raise ResetNeeded("The episode has ended. Call reset() or restore().")
        rejected = len(actions) - run.submit(actions)
        self._ended = not run.advance()
        cost, tripped = run.hidden.cost, run.trip is not None
        reward, self._charged = self._charged - cost, cost
        return self._observe(), reward, tripped, self._ended and not tripped, self._info(rejected)

    def render(self) -> Any:
        """Return the valid evidence and the candidates, in plain words."""
        return self._started().view().text()

    def action_masks(self) -> np.ndarray:
        """Return the mask, under the name and in the form that sb3-contrib looks for."""
        return np.tile(self._mask(), self.actions_per_step)

    def candidates(self) -> np.ndarray:
        """Return the indices of the actions that the dataset would offer here."""
        return self._started().view().candidate_indices.copy()

    def playbook(self, name: str = "act_first") -> Plan:
        """Return what a built-in playbook would submit now. To follow it, give the result to `step`."""
        return self._started().view().playbook(name)

    def snapshot(self) -> Snapshot:
        """Return the whole state, for `restore`."""
        return Snapshot((self.settings, self.monitor_silences), self._started().copy(), self._charged)

    def restore(self, snapshot: Snapshot, *, replicate: int | None = None) -> tuple[Any, Info]:
        """Go back to a snapshot. With `replicate`, the future has that replicate's draws and not the episode's own."""
        if not isinstance(snapshot, Snapshot) or snapshot.settings != (self.settings, self.monitor_silences):
            raise InputError("That is not a snapshot of an environment with these settings. Take one with snapshot().")
        run = snapshot.run.copy() if replicate is None else snapshot.run.hidden.sample(replicate, world=0)
        return self._begin(run, snapshot.charged)

    def label(self, actions: Move | None = None) -> Arrays:
        """Return the dataset's labels of this state, for its candidates or other actions. They use the hidden state."""
        if self._started().over:
            raise InputError("The episode has ended, so there is nothing to label. Call reset() or restore().")
        return self._started().hidden.label(actions)

    def chosen_by(self, options: Mapping[str, Any]) -> ChosenIncident:
        """Return the incident that these options of `reset` choose. Refuse any that would have no effect."""
        if unknown := [repr(name) for name in options if name not in ChosenIncident._fields]:
            raise InputError(
                f"reset() has no option {', '.join(unknown)}, only 'incident' and 'background'. Choose the episode "
                "with seed=, and its world with the recipe and overrides of gymnasium.make."
            )
        return ChosenIncident.checked(self.recipe, *self.chosen._replace(**options)) if options else self.chosen

    def _begin(self, run: Simulation, charged: float) -> tuple[Any, Info]:
        self._run, self._charged, self._ended = run, charged, False
        return self._observe(), self._info(rejected=0)

    def _observe(self) -> Any:
        return observe(self._observation, self._started().view(), self._scaler)

    def _mask(self) -> np.ndarray:
        view = self._started().view()
        return view.candidate_mask if self.masks_to_candidates else view.action_mask

    def _info(self, rejected: int) -> Info:
        """Return numbers only, under the same keys every time, since wrappers convert them and recorders stack them."""
        run = self._started()
        return {
            "wake_reasons": int(run.view().reasons),
            "is_decision": run.view().is_decision,
            "rejected": rejected,
            "trip": TRIP_REASONS.index(run.trip) if run.trip else 0,
            "action_mask": self._mask().astype(np.int8),
        }

    def _started(self) -> Simulation:
        if self._run is None:
            raise ResetNeeded("Call reset() first.")
        return self._run


def _scaler_of(owner: Scaler | Dataset | Location | None) -> Scaler | None:
    if owner is None or isinstance(owner, Scaler):
        return owner
    return (owner if isinstance(owner, Dataset) else open_dataset(owner)).scaler
