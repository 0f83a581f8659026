"""Many live episodes as rows of arrays, for a vector environment. Python has a part only where one starts."""

from collections.abc import Mapping

import numpy as np

from tegva.simulation.hidden import cost_of
from tegva.simulation.live import warn_of_short_period
from tegva.simulation.settings import Settings
from tegva.simulation.warming import start_engine
from tegva.vocabulary.clock import NEVER, WARM_UP_STEPS
from tegva.world.candidates import SURVEY, take_surveys
from tegva.world.episode import Episode
from tegva.world.flat_observation import observations_of
from tegva.world.incidents.scenario import sample_scenario
from tegva.world.running import run_stretches, submit_orders
from tegva.world.stepping import STRETCH, AtWakeup
from tegva.world.submitting import ORDER


class Cohort:
    """Each place goes through what a `Simulation` does under the same calls."""

    def __init__(self, settings: Settings, size: int, *, monitor_silences: bool) -> None:
        self._settings, self._engine, self._silences = settings, start_engine(settings), monitor_silences
        self._episodes = np.empty(size, object)
        self.surveys = np.zeros(size, SURVEY)

    def submit(self, places: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """A row of actions for each place, in order. Gives the number that were masked or rejected."""
        surveys, rejected = self.surveys, np.zeros(len(self.surveys), np.int64)
        for column in actions.T:
            given = places & (column != self._engine.action_count)
            rejected += given
            if len(rows := np.flatnonzero(given & ~surveys["over"] & surveys["mask"][np.arange(len(column)), column])):
                orders = np.zeros(len(rows), ORDER)
                orders["action"], orders["waits"] = column[rows], self._silences
                for name in ("state", "cited_subjects", "cited_until"):
                    orders[name] = surveys[name][rows]
                rejected[rows] -= submit_orders(self._engine.rules, self._episodes[rows].tolist(), orders)
        return rejected

    def advance(self, places: np.ndarray, new_seeds: Mapping[int, int]) -> None:
        """Takes these places to their next wake-ups, and those with a new seed to their episodes' first."""
        for place, seed in new_seeds.items():
            warn_of_short_period(self._settings, seed)
            episode = Episode(self._engine, sample_scenario(self._engine.recipe, seed), keeps_log=False)
            self._episodes[place] = episode
            self.surveys["state"][place], self.surveys["end_step"][place] = episode.address, episode.scenario.end_step
        new = np.fromiter(new_seeds, np.int64)
        rows = np.concatenate([new, np.flatnonzero(places)])  # a warm-up is long, so it starts first
        self._run(rows, warming=len(new))
        for episode in self._episodes[new]:
            episode.end_warm_up()
        self._run(new)
        while self._silences and len(rows := rows[[not each.over and each.silenced for each in self._episodes[rows]]]):
            self._run(rows)
        take_surveys(self._engine.rules, self.surveys)

    def _run(self, rows: np.ndarray, warming: int = 0) -> None:
        """Fills whole columns from the surveys, where `run_together` would ask each episode at each step."""
        if len(rows):
            stretches = np.zeros(len(rows), STRETCH)
            stretches["state"], stretches["end_step"] = self.surveys["state"][rows], self.surveys["end_step"][rows]
            stretches["last_step"][:warming], stretches["last_step"][warming:] = WARM_UP_STEPS, NEVER
            run_stretches(self._engine.rules, self._episodes[rows].tolist(), stretches, AtWakeup.STOP)

    def costs(self) -> np.ndarray:
        return cost_of(self._engine.recipe.costs, self.surveys["wakeup"], self.surveys["trip_code"] > 0)

    def observations(self) -> np.ndarray:
        """The flat ones."""
        return observations_of(self._engine.vocabulary, self.surveys, self._episodes[0].base_readings)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_engine"}

    def __setstate__(self, kept: dict[str, object]) -> None:
        """A copy's episodes lie at other addresses."""
        vars(self).update(kept)
        self._engine, self.surveys = start_engine(self._settings), self.surveys.copy()
        self.surveys["state"] = [episode.address for episode in self._episodes]
        take_surveys(self._engine.rules, self.surveys)
