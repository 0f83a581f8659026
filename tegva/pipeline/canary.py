"""The canary is one short, fixed episode whose hash is in a build's plan.

A worker simulates it before its first part. If it gets another hash, it computes differently and is refused.
"""

import socket
from dataclasses import replace
from typing import NamedTuple

from tegva import simulation
from tegva.errors import InputError
from tegva.recipe.loading import load_variant
from tegva.simulation.settings import Settings
from tegva.store import versions
from tegva.store.parts import episode_digests

# The episode has a twin and a random disturbance. Stored plans hold its hash, so these values must never change.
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
    """What decides a process's results: its release's results version, and its hash of the canary."""

    host: str
    results_version: int
    canary: str

    def require(self, results_version: int, canary: str) -> None:
        """Refuse this process unless it has that results version and that canary hash."""
        if self.results_version != results_version:
            raise InputError(
                f"The worker on {self.host} has results version {self.results_version}, and the driver has "
                f"{results_version}. Install the same release of tegva on every machine."
            )
        if self.canary != canary:
            raise InputError(
                f"The worker on {self.host} computes differently from the one that began this build: its canary hash "
                f"is {self.canary}, not {canary}. Install the same releases of tegva, NumPy and numba on every "
                "machine, or leave that machine out."
            )


_identities: dict[tuple[object, ...], Identity] = {}


def identify(settings: Settings, _: object = None) -> Identity:
    """Return this process's identity. The canary is simulated once in each process, after compiling if need be.

    The second argument is ignored. It lets a runner call this once for each of its workers.
    """
    own = settings.recipe.model_dump(include={"follow_up", "numerics"})
    own |= {f"labels.{key}": getattr(settings.recipe.labels, key) for key in ("sampling", "redraw_running", "observer")}
    version = versions.RESULTS_VERSION
    follow_up = settings.follow_up and (settings.follow_up.sha256, settings.follow_up.identity())
    key = (settings.kernel and settings.kernel.sha256, follow_up, version, *own.values())
    if key not in _identities:
        simulation.warm_up()
        recipe = load_variant("stress", CANARY | own)
        (digest,) = episode_digests(
            simulation.raw_tables(replace(settings, recipe=recipe, behaviour=None), recipe.seeds)
        )
        _identities[key] = Identity(socket.gethostname(), version, digest.hex())
    return _identities[key]
