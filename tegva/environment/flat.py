"""`tegva/IncidentResponse-v1`."""

import string
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from tegva.environment.incident_response import IncidentResponseEnv, Info
from tegva.errors import InputError
from tegva.recipe import names
from tegva.recipe.loading import RecipeSource
from tegva.simulation import Simulation
from tegva.simulation.view import LARGEST, View, observation_names
from tegva.vocabulary import MEASUREMENT_UNITS

OBSERVATIONS = ("flat", "evidence", "text")
MASKS = {"allowed": "action_mask", "candidates": "candidate_mask"}  # as the view calls them
LONGEST_TEXT = 2**17


class FlatIncidentResponseEnv(IncidentResponseEnv):
    """As `v0`, with a choice of observations, the mask in `info`, and `render`.

    observation: `flat` is a vector whose numbers `observation_names` names. `evidence` is that of `v0`, and `text` that
        of `render`.
    mask: `candidates` narrows the advice that the mask gives. Any allowed action still works.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["ansi"], "render_fps": 1}  # type: ignore[misc]

    def __init__(
        self,
        recipe: RecipeSource = "natural",
        overrides: Mapping[str, Any] | None = None,
        *,
        observation: str = "flat",
        mask: str = "allowed",
        render_mode: str | None = None,
        monitor_silences: bool = False,  # as in a build, its offline export, and `play`
        **options: Any,
    ) -> None:
        if observation not in OBSERVATIONS:
            raise InputError(f"Cannot give the {names.unknown('observation', observation, OBSERVATIONS)}.")
        if mask not in MASKS:
            raise InputError(f"Cannot give the {names.unknown('mask', mask, MASKS)}.")
        if options.get("scaler") is not None and observation != "evidence":
            raise InputError('A scaler is for payloads. Leave it out, or add observation="evidence".')
        super().__init__(
            recipe,
            overrides,
            render_mode=None if render_mode == "ansi" else render_mode,
            monitor_silences=monitor_silences,
            **options,
        )
        self.render_mode, self._kind, self._mask = render_mode, observation, MASKS[mask]
        self.observation_names = observation_names(self.recipe.vocabulary)
        if observation == "flat":
            self.observation_space = spaces.Box(-LARGEST, LARGEST, (len(self.observation_names),), np.float32)
        elif observation == "text":
            characters = "".join(sorted({*string.printable, *"".join(MEASUREMENT_UNITS.values())}))
            self.observation_space = spaces.Text(LONGEST_TEXT, charset=characters)

    def action_masks(self) -> np.ndarray:
        return np.tile(getattr(self._started().view(), self._mask), self._copies)

    def render(self) -> Any:
        """The valid evidence and the candidates, in plain words."""
        return self._started().view().text()

    def _observe(self, view: View) -> Any:
        if self._kind == "flat":
            return view.observation.copy()
        return view.text() if self._kind == "text" else super()._observe(view)

    def _info(self, run: Simulation, rejected: int) -> Info:
        """Without the seed, from which the incident follows."""
        info = super()._info(run, rejected) | {"action_mask": getattr(run.view(), self._mask).astype(np.int8)}
        del info["seed"]
        return info
