"""The one driver of episodes. `Simulation`, builds, `play`, `learn` and the vector environment all run on it."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from tegva.simulation.chosen_incidents import AS_DRAWN, ChosenIncident
from tegva.simulation.costs import cost_of
from tegva.simulation.moves import Actions, Plan, without_masked
from tegva.simulation.position import LAST_WAKEUP, Position
from tegva.vocabulary import PLAYBOOKS
from tegva.vocabulary.candidates import FOLLOW_UP, WHOLE_MOVES
from tegva.vocabulary.clock import NEVER, WARM_UP_STEPS
from tegva.world.candidates import SURVEY, take_surveys
from tegva.world.citing import cite_as_playbooks
from tegva.world.engine import Engine, policy_address
from tegva.world.episode import Episode, Proposal, warmed_up
from tegva.world.flat_observation import observations_of
from tegva.world.running import run_stretches, stretches_of, submit_orders
from tegva.world.stepping import STRETCH, AtWakeup
from tegva.world.submitting import ORDER

Rows: TypeAlias = np.ndarray | Sequence[int]
MOST_AT_ONCE = 64  # More episodes than this gain no speed from running side by side, and each takes some megabytes.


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
        self._last_wakeups = np.zeros(size, LAST_WAKEUP)
        self._stretches = np.zeros(size, STRETCH)
        self._episodes = np.empty(size, object)
        for row, position in enumerate(positions):
            self._place(row, position)
        self._survey()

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
        episodes = warmed_up([Episode(engine, chosen.scenario(engine.recipe, seed), **options) for seed in seeds])
        return cls(list(map(Position, episodes)), monitor_silences=monitor_silences)

    def advance(self, rows: Rows | None = None, until: int | None = None) -> np.ndarray:
        """Run episodes to their next wake-up, or past any wake-ups to the step `until`.

        Return the rows among them that are not over.
        """
        rows = self._chosen(rows)
        try:
            self._run_to_wakeups(rows, until)
        finally:
            self._survey()
        return rows[~self.surveys["over"][rows]]

    def advance_and_restart(
        self, rows: Rows, new_seeds: Mapping[int, int], chosen: ChosenIncident = AS_DRAWN, **options: bool
    ) -> None:
        """Advance some rows, and start new episodes in others and run those to their first wake-up.

        The new episodes warm up beside the others, since alone they would leave most lanes empty.
        """
        recipe = self.engine.recipe
        episodes = [Episode(self.engine, chosen.scenario(recipe, seed), **options) for seed in new_seeds.values()]
        try:
            self._run_to_wakeups(self._chosen(rows), None, warming=episodes)
            for row, episode in zip(new_seeds, episodes, strict=True):
                episode.end_warm_up()
                self._place(row, Position(episode))
            self._run_to_wakeups(self._chosen(list(new_seeds)), None)
        finally:
            self._survey()

    def sleep(self, rows: Rows | None = None, until: int | Sequence[int] = NEVER) -> None:
        """Run episodes to a step, or each to its own, or to the end, and submit nothing on the way.

        Wake-ups on the way are not counted, so these episodes cannot be labelled afterwards.
        """
        try:
            self._run(self._chosen(rows), until, AtWakeup.PASS, self.engine.rules)
        finally:
            self._survey()

    def play_out(self, playbooks: str | Sequence[str] | None = None, departures: bytes | None = None) -> None:
        """Let the follow-up, a playbook, or one for each row play all the episodes to their end in compiled code.

        `departures` are a learned policy's rules. The twins are left behind, so nothing can be labelled afterwards.
        """
        rules, numbers = self.engine.rules, np.zeros(1, np.int64)
        if playbooks is not None:
            names, numbers = np.unique(playbooks, return_inverse=True)
            rules = self.engine.rules_under(names.tolist(), departures)
        try:
            self._run(self.rows, NEVER, AtWakeup.FOLLOW_UP, rules, rules_of_row=numbers)
        finally:
            self._survey()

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
        orders = self._cited_orders(np.full(len(move), row), np.array(move, np.int64))
        if len(orders) and (playbook := orders["playbook"][0]) >= 0:
            return position.episode.plan(policy_address(PLAYBOOKS[playbook]))
        citation = position.standard_citation()
        return [Proposal(action, citation, escalates) for action, escalates in orders[["action", "escalates"]].tolist()]

    def submit_proposal(self, row: int, proposal: Proposal) -> bool:
        """Submit one action with its citation, and return whether the executor accepted it."""
        try:
            return self.positions[row].worlds.submit(proposal, waits=self.monitor_silences)
        finally:
            self._survey(row)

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
        allowed = self.surveys["mask"][rows[:, None], moves].view(bool) & (moves != nothing)
        line, place = np.nonzero(allowed & ~self.surveys["over"][rows, None])
        if not len(line):
            return np.zeros(len(rows), np.int64)
        orders = self._cited_orders(rows[line], moves[line, place])
        try:
            accepted = submit_orders(self.engine.rules, self._episodes[rows[line]].tolist(), orders)
        finally:
            for row in set(rows[line].tolist()):
                self._survey(row)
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
        return self.rows if rows is None else np.asarray(rows, np.int64)

    def _place(self, row: int, position: Position) -> None:
        """Put an episode in a row, and let it read its records there."""
        episode = position.episode
        self._last_wakeups[row] = position.last_wakeup
        position.last_wakeup, position.survey = self._last_wakeups[row], self.surveys[row]
        self.positions[row], self._episodes[row] = position, episode
        for record in (position.survey, self._stretches[row]):
            record["state"], record["end_step"] = episode.address, episode.scenario.end_step

    def _survey(self, row: int | None = None) -> None:
        """Bring one survey or all up to date. Callers do so in `finally`, since Ctrl-C arrives as a run returns."""
        take_surveys(self.engine.rules, self.surveys if row is None else self.surveys[row : row + 1])

    def _run_to_wakeups(self, rows: np.ndarray, until: int | None, warming: Sequence[Episode] = ()) -> None:
        """Run on from wake-up to wake-up for as long as `until` or a monitor keeps a defender asleep."""
        while len(rows) or warming:
            reasons = self._run(rows, NEVER if until is None else until, AtWakeup.STOP, self.engine.rules, warming)
            rows, warming = rows[reasons != 0], ()
            self._last_wakeups["number"][rows] += 1
            if until is not None:
                rows = rows[[episode.step < until for episode in self._episodes[rows]]]
            elif self.monitor_silences:
                rows = rows[[episode.silenced for episode in self._episodes[rows]]]
            else:
                return

    def _run(
        self,
        rows: np.ndarray,
        last_steps: int | Sequence[int],
        at_wakeup: AtWakeup,
        rules: np.ndarray,
        warming: Sequence[Episode] = (),
        rules_of_row: np.ndarray | int = 0,
    ) -> np.ndarray:
        """Make one call of the compiled loop, and return the reasons to wake where each row stopped."""
        stretches, episodes = self._stretches.take(rows), self._episodes[rows].tolist()
        stretches["last_step"], stretches["rules"] = last_steps, rules_of_row
        if warming:  # A warm-up is long, so it starts first.
            stretches = np.concatenate([stretches_of(warming, WARM_UP_STEPS), stretches])
            episodes = [*warming, *episodes]
        run_stretches(rules, episodes, stretches, at_wakeup)
        reasons = self._last_wakeups["reasons"][rows] = stretches["reasons"][len(warming) :]
        return reasons

    def _cited_orders(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return an ORDER for each action, with its citation. The actions of one row are next to each other."""
        orders = np.zeros(len(rows), ORDER)
        orders["action"], orders["waits"] = actions, self.monitor_silences
        for name in ("state", "cited_subjects", "cited_until"):
            orders[name] = self.surveys[name][rows]
        cite_as_playbooks(orders)
        return orders

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.positions, self.monitor_silences)


def _restored(positions: list[Position], monitor_silences: bool) -> Driver:
    return Driver(positions, monitor_silences=monitor_silences)
