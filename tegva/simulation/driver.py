"""The one driver of episodes. `Simulation`, builds, `play`, `learn` and the vector environment all run on it."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from tegva.simulation.chosen_incidents import AS_DRAWN, ChosenIncident
from tegva.simulation.costs import cost_of
from tegva.simulation.moves import Actions, Plan, without_masked
from tegva.simulation.position import Position
from tegva.vocabulary import PLAYBOOKS
from tegva.vocabulary.candidates import FOLLOW_UP, WHOLE_MOVES
from tegva.vocabulary.clock import NEVER
from tegva.world.candidates import SURVEY, take_surveys
from tegva.world.citing import cited_orders
from tegva.world.engine import Engine, policy_address
from tegva.world.episode import Episode, Proposal, warmed_up
from tegva.world.flat_observation import observations_of
from tegva.world.running import run_stretches, submit_orders
from tegva.world.stepping import STRETCH, AtWakeup

Rows: TypeAlias = np.ndarray | Sequence[int]
FULL_LANES = 8  # This many episodes fill the widest vector.
MOST_AT_ONCE = 64  # More episodes than this gain no speed from running side by side, and each takes some megabytes.


def new_positions(
    engine: Engine, seeds: Sequence[int], chosen: ChosenIncident = AS_DRAWN, **options: bool
) -> list[Position]:
    """Return new episodes at the end of their warm-up. `options` are those of `Episode`.

    They warm up side by side, so `FULL_LANES` of them take little longer than one.
    """
    episodes = [Episode(engine, chosen.scenario(engine.recipe, seed), **options) for seed in seeds]
    return list(map(Position, warmed_up(episodes))) if episodes else []


class Driver:
    """Moves any number of episodes of one recipe on, side by side in the CPU's vector lanes.

    Each episode has a row, and gets the results that it would get alone. A method acts on the rows that it is given,
    and by default on all.

    monitor_silences: after `monitor(T)` the defender is not woken for T seconds, as in a rollout.
    """

    def __init__(self, positions: Sequence[Position], *, monitor_silences: bool = False) -> None:
        size = len(positions)
        self.engine = positions[0].episode.engine
        self.monitor_silences = monitor_silences
        self.positions = list(positions)
        self.rows = np.arange(size)
        self.surveys = np.zeros(size, SURVEY)  # Each row says what its defender can do now.
        self._stretches = np.zeros(size, STRETCH)
        # These two fields are used at every wake-up, and NumPy is slow to look a field up.
        self._last_steps, self._is_over = self._stretches["last_step"], self.surveys["over"]
        self._episodes = [position.episode for position in positions]
        self.replace(dict(enumerate(positions)))

    @classmethod
    def start(
        cls,
        engine: Engine,
        seeds: Sequence[int],
        chosen: ChosenIncident = AS_DRAWN,
        *,
        monitor_silences: bool = False,
        **options: bool,
    ) -> Self:
        """Return a driver whose episodes stand at the end of their warm-up. `options` are those of `Episode`."""
        return cls(new_positions(engine, seeds, chosen, **options), monitor_silences=monitor_silences)

    def replace(self, positions: Mapping[int, Position]) -> None:
        """Put other episodes in some rows, and let them read their records there."""
        for row, position in positions.items():
            episode, stretch = position.episode, self._stretches[row]
            stretch["last_wakeup"] = position.last_wakeup
            position.last_wakeup, position.survey = stretch["last_wakeup"], self.surveys[row]
            position.surveys = self.surveys[row : row + 1]
            self.positions[row], self._episodes[row] = position, episode
            for record in (position.survey, stretch):
                record["state"], record["end_step"] = episode.address, episode.scenario.end_step
        if positions:
            self._survey(list(positions))

    def advance(self, rows: Rows | None = None, until: int | None = None) -> np.ndarray:
        """Run episodes to their next wake-up, or past any wake-ups to the step `until`.

        Return the rows among them that are not over.
        """
        rows = self._chosen(rows)
        if until is None:
            self._run(rows, NEVER, AtWakeup.STOP_UNLESS_SILENCED if self.monitor_silences else AtWakeup.STOP)
        else:
            self._run(rows, until, AtWakeup.COUNT)
        return rows[~self._is_over[rows]]

    def sleep(self, rows: Rows | None = None, until: int | Sequence[int] = NEVER) -> None:
        """Run episodes to a step, or each to its own, or to the end, and submit nothing on the way.

        Wake-ups on the way are not counted, so these episodes cannot be labelled afterwards.
        """
        self._run(self._chosen(rows), until, AtWakeup.PASS)

    def play_out(self, playbooks: str | Sequence[str] | None = None, departures: bytes | None = None) -> None:
        """Let the follow-up, a playbook, or one for each row play all the episodes to their end in compiled code.

        `departures` are a learned policy's rules. The twins are left behind, so nothing can be labelled afterwards.
        """
        if playbooks is None:
            self._run(self.rows, NEVER, AtWakeup.FOLLOW_UP)
            return
        try:
            names, self._stretches["rules"] = np.unique(playbooks, return_inverse=True)
            self._run(self.rows, NEVER, AtWakeup.FOLLOW_UP, self.engine.rules_under(names.tolist(), departures))
        finally:
            self._stretches["rules"] = 0

    def proposals(self, row: int, move: Actions) -> list[Proposal]:
        """Return a move's actions, without the masked ones, and what each cites.

        A move that equals a playbook's plan cites what that playbook would, and any other cites the newest relevant
        evidence; `world/citing.py` has the whole rule. A `Plan` says which playbook it is, if several have that plan.
        """
        position = self.positions[row]
        if not move or position.survey["over"]:
            return []
        move = without_masked(move, position.mask())
        if isinstance(move, Plan) and move.step == position.episode.step:
            planned = position.episode.plan(policy_address(move.playbook), move.departures)
            if tuple(each.action for each in planned) == move:
                return planned
        orders = self._cited_orders([row] * len(move), move)
        if len(orders) and (playbook := orders["playbook"][0]) >= 0:
            return position.episode.plan(policy_address(PLAYBOOKS[playbook]))
        citation = position.standard_citation()
        return [
            Proposal(int(action), citation, own) for action, own in zip(move, orders["escalates"].tolist(), strict=True)
        ]

    def submit_proposal(self, row: int, proposal: Proposal) -> bool:
        """Submit one action with its citation, and return whether the executor accepted it."""
        try:
            return self.positions[row].worlds.submit(proposal, waits=self.monitor_silences)
        finally:
            self._survey([row])

    def submit(self, row: int, move: Actions) -> int:
        """Submit a move in one episode, and return the number of actions accepted. Masked ones change nothing."""
        if isinstance(move, Plan) and move.playbook == WHOLE_MOVES[FOLLOW_UP]:
            return 0 if self.positions[row].survey["over"] else self.follow_up([row])
        return sum(self.submit_proposal(row, proposal) for proposal in self.proposals(row, move))

    def follow_up(self, rows: Rows) -> int:
        """Submit the move of the recipe's follow-up in each of these rows. Return the number of actions accepted."""
        plans = {row: self.positions[row].episode.follow_up_plan(keeps_notes=True) for row in rows}
        return sum(self.submit_proposal(row, proposal) for row, plan in plans.items() for proposal in plan)

    def submit_each(self, rows: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Do what `submit` does for many episodes in one call, and return the number accepted in each.

        `moves` has a line of actions for each of the rows. `nothing` pads the shorter lines.
        """
        nothing = self.engine.action_count
        if len(rows) and self._episodes[rows[0]].keeps_log:  # Only `submit` tells the twins what to repeat.
            lines = zip(rows.tolist(), moves.tolist(), strict=True)
            return np.array([self.submit(row, tuple(each for each in move if each != nothing)) for row, move in lines])
        line, place = (moves != nothing).nonzero()
        acting, actions = rows[line], moves[line, place]
        allowed = self.surveys["mask"][acting, actions].view(bool) & ~self._is_over[acting]
        line, acting = line[allowed], acting[allowed]
        if not len(line):
            return np.zeros(len(rows), np.int64)
        orders = self._cited_orders(acting, actions[allowed])
        try:
            accepted = submit_orders(self.engine.rules, [self._episodes[row] for row in acting.tolist()], orders)
        finally:
            self._survey(acting)
        return np.bincount(line[accepted == 1], minlength=len(rows))

    def steps(self) -> np.ndarray:
        """Return the step at which each episode stands."""
        return self.surveys["wakeup"]["step"]

    def costs(self) -> np.ndarray:
        """Return each episode's cost since its warm-up."""
        surveys, costs = self.surveys, self.engine.recipe.costs
        return cost_of(costs, surveys["wakeup"], surveys["trip_code"] > 0, surveys["leaves_fault_open"])

    def observations(self) -> np.ndarray:
        """Return each episode's flat observation."""
        return observations_of(self.engine.vocabulary, self.surveys, self.engine.base_readings)

    def _chosen(self, rows: Rows | None) -> np.ndarray:
        return self.rows if rows is None else np.ascontiguousarray(rows, np.int64)

    def _survey(self, rows: Rows | None = None) -> None:
        """Bring some surveys or all up to date. Callers do so in `finally`, since Ctrl-C arrives as a run returns."""
        take_surveys(self.engine.rules, self.surveys, self._chosen(rows))

    def _run(
        self, rows: np.ndarray, last_steps: int | Sequence[int], at_wakeup: AtWakeup, rules: np.ndarray | None = None
    ) -> None:
        """Run these rows in the compiled loop, under the engine's rules unless others are given."""
        self._last_steps[rows] = last_steps
        try:
            run_stretches(
                self.engine.rules if rules is None else rules, self._episodes, self._stretches, at_wakeup, rows
            )
        finally:
            self._survey(rows)

    def _cited_orders(self, rows: Rows, actions: Rows) -> np.ndarray:
        """Return an ORDER for each action, with its citation. The actions of one row are next to each other."""
        return cited_orders(self.surveys, self._chosen(rows), self._chosen(actions), bool(self.monitor_silences))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.positions, self.monitor_silences)


def _restored(positions: list[Position], monitor_silences: bool) -> Driver:
    return Driver(positions, monitor_silences=monitor_silences)
