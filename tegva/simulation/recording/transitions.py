"""A build's episode as the steps of the environment, for offline learning."""

import numpy as np

from tegva.dataset.labels import Arrays
from tegva.simulation.costs import episode_cost
from tegva.simulation.driver import Driver
from tegva.simulation.recording.episode import Recording
from tegva.simulation.settings import Settings
from tegva.simulation.view import View
from tegva.world.engine import Engine

COLUMNS = ("observation", "mask", "action", "wakeup", "step", "cost")


def transitions(engine: Engine, settings: Settings, seed: int) -> Arrays:
    """Play a build's episode again, and return the `COLUMNS` of its steps, with a last row for the end.

    A step is one submission, or a wake-up without any. `chance` is that of each wake-up's move; it means nothing
    when the moves come from a log.
    """
    driver, rows = Driver.start(engine, [seed]), []
    (position,) = driver.positions

    def note(action: int | None) -> None:
        view, cost = View(position), episode_cost(position.episode, position.survey["wakeup"])
        action = engine.action_count if action is None else action
        rows.append((view.observation, view.action_mask, action, position.wakeup, view.step, cost))

    recording = Recording.of(settings, driver, watcher=note).play()
    note(None)
    columns = {name: np.array(values) for name, values in zip(COLUMNS, zip(*rows, strict=True), strict=True)}
    return columns | {"chance": np.array(recording.move_chances)}
