"""From seeds to labelled decisions: the behaviour episode, its twin, the posterior and the branched rollouts.

Importing this package is cheap. Its functions load the compiler when they are first named.
"""

from typing import TYPE_CHECKING

from tegva.errors import TegvaError
from tegva.lazy import lazy_names

if TYPE_CHECKING:
    from tegva.labelling.simulation import replay_with_other_future, simulate, warm_up
    from tegva.world.engine import follow_up_source

__all__ = ["RESULTS_VERSION", "EpisodeError", "follow_up_source", "replay_with_other_future", "simulate", "warm_up"]

RESULTS_VERSION = 1  # rises whenever any bit of any result changes


class EpisodeError(TegvaError):
    def __init__(self, seed: int, cause: str) -> None:
        super().__init__(seed, cause)
        self.seed = seed
        self.cause = cause

    def __str__(self) -> str:
        return f"the episode with seed {self.seed} failed: {self.cause}"


_COMPILED = {
    "follow_up_source": "tegva.world.engine",
    "replay_with_other_future": "tegva.labelling.simulation",
    "simulate": "tegva.labelling.simulation",
    "warm_up": "tegva.labelling.simulation",
}
__getattr__, __dir__ = lazy_names(__name__, _COMPILED)
