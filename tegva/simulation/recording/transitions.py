"""A build's episodes as the steps of the environment, for offline learning."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tegva.dataset.labels import Arrays
from tegva.simulation.driver import Driver
from tegva.simulation.recording.episode import Recording
from tegva.simulation.settings import Settings
from tegva.world.engine import Engine
from tegva.world.flat_observation import observations_of


def transitions(engine: Engine, settings: Settings, seeds: Sequence[int]) -> list[Arrays]:
    """Play a build's episodes again, side by side, and return the steps of each, with a last row for the end.

    A step is one submission, or a wake-up without any. It has an `observation`, a `mask`, an `action`, the number of
    its `wakeup`, the clock's `step` and the `cost` so far. `chance` is that of each wake-up's move; it means nothing
    when the moves come from a log.
    """
    # Without a log there are no twins, and the observations need only the means of the summaries.
    driver = Driver.start(engine, seeds, keeps_log=False, summarised=False, keeps_means=True)
    steps = _Steps(driver)
    rows = driver.rows.tolist()
    recordings = [Recording.of(settings, driver, row, partial(steps.note_action, row)) for row in rows]
    while rows := driver.advance(rows).tolist():
        steps.note_states(rows)
        for row in rows:
            recordings[row].make_move(recordings[row].take_decision_point())
    steps.note_states(driver.rows.tolist())
    for row in driver.rows.tolist():
        steps.note_action(row, None)
    return [
        columns | {"chance": np.array(recording.move_chances)}
        for columns, recording in zip(steps.by_episode(), recordings, strict=True)
    ]


class _Steps:
    """Collects the steps of a driver's episodes. One call notes the states of all that have just woken up."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._states: list[Arrays] = []
        self._actions: list[list[int]] = [[] for _ in driver.rows]
        self._awaiting_action: set[int] = set()  # These rows have a noted state that no action has followed yet.

    def note_states(self, rows: list[int]) -> None:
        """Note what the defenders in these rows see now."""
        driver, engine = self._driver, self._driver.engine
        surveys = driver.surveys.take(rows)
        mask = np.ones((len(rows), engine.action_count + 1), bool)
        mask[:, :-1] = surveys["mask"][:, : engine.action_count]
        self._states.append(
            {
                "row": np.array(rows),
                "observation": observations_of(engine.vocabulary, surveys, engine.base_readings),
                "mask": mask,
                "wakeup": np.array([driver.positions[row].wakeup for row in rows]),
                "step": surveys["wakeup"]["step"].astype(np.int64),
                "cost": driver.costs()[rows],
            }
        )
        self._awaiting_action.update(rows)

    def note_action(self, row: int, action: int | None) -> None:
        """Note an action before it is submitted. One that follows another in the same move gets a new state."""
        if row not in self._awaiting_action:
            self.note_states([row])
        self._awaiting_action.remove(row)
        self._actions[row].append(self._driver.engine.action_count if action is None else action)

    def by_episode(self) -> list[Arrays]:
        columns = {name: np.concatenate([states[name] for states in self._states]) for name in self._states[0]}
        owners = columns.pop("row")
        places = (np.flatnonzero(owners == row) for row in range(len(self._actions)))
        return [
            {name: values.take(own, axis=0) for name, values in columns.items()} | {"action": np.array(actions)}
            for own, actions in zip(places, self._actions, strict=True)
        ]
