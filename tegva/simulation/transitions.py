"""A build's episode as the steps of the environment, for offline learning."""

import numpy as np

from tegva.dataset.labels import Arrays
from tegva.simulation.behaviour import own_behaviour
from tegva.simulation.hidden import episode_cost
from tegva.simulation.position import Position
from tegva.simulation.recording import Recording
from tegva.simulation.settings import Settings
from tegva.simulation.view import View
from tegva.world.engine import Engine
from tegva.world.episode import Episode, Proposal


class _Watched(Position):
    """Notes what the defender sees before each submission, and at each wake-up at which it submits nothing."""

    def __init__(self, episode: Episode) -> None:
        super().__init__(episode)
        self.rows: list[tuple[np.ndarray, np.ndarray, int, int, int, float]] = []

    def note(self, action: int) -> None:
        view, cost = View(self), episode_cost(self.episode, self.described())
        self.rows.append((view.observation, view.action_mask, action, self.wakeup, view.step, cost))

    def submit(self, proposal: Proposal, *, waits: bool = False) -> bool:
        self.note(proposal.action)
        return super().submit(proposal, waits=waits)

    def advance(self, until: int | None = None) -> bool:
        if self.wakeup > (self.rows[-1][3] if self.rows else -1):
            self.note(self.episode.engine.action_count)
        return super().advance(until)


def transitions(engine: Engine, settings: Settings, seed: int) -> Arrays:
    """A row for each step, and a last one for the end. `chance` is by wake-up, and means nothing for logged moves."""
    position = _Watched.sampled(engine, seed)
    recording = Recording(position, own_behaviour(settings, seed))
    recording.keeps_summaries = True
    recording.play()
    position.note(engine.action_count)
    names = ("observation", "mask", "action", "wakeup", "step", "cost")
    columns = {name: np.array(values) for name, values in zip(names, zip(*position.rows, strict=True), strict=True)}
    return columns | {"chance": np.array(recording.move_chances)}
