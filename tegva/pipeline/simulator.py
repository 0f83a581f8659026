"""The simulator as a worker gets it: with all that it needs, and checked against the plan's canary."""

from __future__ import annotations

import os
import socket
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from tegva.errors import InputError
from tegva.pipeline.progress import Progress
from tegva.pipeline.runners import QUIET_WORKER
from tegva.recipe import Recipe, load_recipe
from tegva.store.parts import Tables, episode_digests

if TYPE_CHECKING:
    from tegva.kernel import Kernel

# One short episode with a twin and a random disturbance. Changing it changes the results version.
CANARY = {
    "episodes": 1,
    "replicates": 1,
    "horizon": 1800,
    "decisions.per_episode": 2,
    "incidents.kind": {"io_module_fault": 1},
    "incidents.background": {"IDV8": 1},
    "incidents.duration": 3600,
}


class Identity(NamedTuple):
    """How a process computes."""

    host: str
    results_version: int
    canary: str

    def require(self, results_version: int, canary: str) -> None:
        if self.results_version != results_version:
            raise InputError(
                f"The worker on {self.host} has results version {self.results_version}, and the build has "
                f"{results_version}. Install the same release of tegva on every machine."
            )
        if self.canary != canary:
            raise InputError(
                f"The worker on {self.host} computes differently from the one that began this build: its canary hash "
                f"is {self.canary}, not {canary}. Install the same releases of tegva, NumPy and numba on every "
                "machine, or leave that machine out."
            )


_identities: dict[tuple[str | None, ...], Identity] = {}


@dataclass(frozen=True)
class Simulator:
    recipe: Recipe
    kernel: Kernel | None
    follow_up_source: str | None

    def simulate(self, seeds: range, recipe: Recipe | None = None) -> Tables:
        from tegva.labelling import simulate

        return simulate(recipe or self.recipe, seeds, kernel=self.kernel, follow_up_source=self.follow_up_source)

    def identify(self, _: object = None) -> Identity:
        """Compiles if this machine has not yet, and runs the canary once in each process."""
        from tegva.labelling import RESULTS_VERSION, warm_up

        key = (self.kernel.sha256 if self.kernel else None, self.recipe.follow_up, self.follow_up_source)
        if key not in _identities:
            warm_up(Progress(shown=not os.environ.get(QUIET_WORKER)).say)
            recipe = load_recipe("stress", {**CANARY, "follow_up": self.recipe.follow_up})
            (digest,) = episode_digests(self.simulate(recipe.seeds, recipe))
            _identities[key] = Identity(socket.gethostname(), RESULTS_VERSION, digest.hex())
        return _identities[key]
