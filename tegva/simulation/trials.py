"""What `tegva learn` simulates: episodes under a learned policy, and what other moves would gain at their wake-ups."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tegva.dataset.labels import rollout_cost
from tegva.dataset.schema import table_dtypes
from tegva.labelling.batch import FIRST_TRIAL
from tegva.labelling.branching import Brancher
from tegva.labelling.snapshot import DecisionPoint
from tegva.simulation.building import RECORDED_AT_ONCE
from tegva.simulation.driver import MOST_AT_ONCE, Driver
from tegva.simulation.position import Position
from tegva.simulation.settings import Settings
from tegva.simulation.warming import start_engine
from tegva.world.engine import Engine, policy_address
from tegva.world.episode import Proposal
from tegva.world.flat_observation import names_of
from tegva.world.policies.learned_rules import KINDS as KINDS
from tegva.world.policies.learned_rules import MOVE, MOVE_FACTS, OWN, list_moves
from tegva.world.rules import DEPARTURES as DEPARTURES

FACT_NAMES = tuple(names_of(MOVE_FACTS))
# A trial is one other move that was tried at a wake-up, with the facts of that moment and the cost that it saved.
TRIAL = np.dtype(
    [("seed", "i8"), ("step", "i4"), ("tool", "i2"), ("kind", "i2"), ("gain", "f4"), ("facts", "f4", len(FACT_NAMES))]
)
TRIAL_STREAM = 49979687  # With the episode's seed, this seeds the choice of wake-ups.
# A wake-up is always labelled if its situation is new to the episode and the policy acts there. If the policy does
# not act it has the first of these chances, and if the situation has been seen before, the second.
CHANCE_IF_IDLE, CHANCE_IF_SEEN = 0.1, 0.005
MOST_PER_EPISODE = 16
LEAST_WEIGHT = 0.002  # A world with less posterior weight is not worth its rollouts.
# These facts change with time alone, so they do not make a situation new.
FLEETING = np.array([name.startswith(("hours", "last_deviation", "deviations_in")) for name in FACT_NAMES])


def episode_costs(settings: Settings, seeds: Iterable[int]) -> np.ndarray:
    """Return the cost of each episode when the settings' follow-up playbook, with its departures, plays all of it."""
    engine, seeds, costs = start_engine(settings), list(seeds), []
    for first in range(0, len(seeds), MOST_AT_ONCE):
        driver = Driver.start(engine, seeds[first : first + MOST_AT_ONCE], keeps_log=False, summarised=False)
        driver.play_out(engine.recipe.follow_up, engine.departures)
        costs += driver.costs().tolist()
    return np.array(costs)


def trials(settings: Settings, seeds: Iterable[int]) -> np.ndarray:
    """Return the TRIAL rows of these episodes.

    A gain is the belief cost of the policy's own move minus that of the other move. The policy plays on after both.
    """
    engine = start_engine(replace(settings, departures=settings.departures or bytes(DEPARTURES.itemsize)))
    brancher, seeds, tables = Brancher(engine), list(seeds), [np.empty(0, TRIAL)]
    for first in range(0, len(seeds), RECORDED_AT_ONCE):
        for player in _played(engine, seeds[first : first + RECORDED_AT_ONCE]):
            tables += player.with_gains(brancher)
    return np.concatenate(tables)


def _played(engine: Engine, seeds: list[int]) -> list["_Player"]:
    """Play episodes side by side, each to its end or until it has all its trials."""
    driver = Driver.start(engine, seeds)
    players, rows = list(map(_Player, driver.positions)), driver.rows.tolist()
    while rows := driver.advance(rows).tolist():
        for row in rows:
            for proposal in players[row].plan():
                driver.submit_proposal(row, proposal)
        rows = [row for row in rows if len(players[row].points) < MOST_PER_EPISODE]
    return players


class _Player:
    """Plays the policy in one episode, and keeps the wake-ups at which other moves are to be tried."""

    def __init__(self, position: Position) -> None:
        self.position, self.episode = position, position.episode
        self.points: list[DecisionPoint] = []
        self._tables: list[np.ndarray] = []  # These are each point's TRIAL rows.
        self._draws = np.random.default_rng([self.episode.scenario.seed, TRIAL_STREAM])
        self._moves, self._facts = np.zeros(OWN, MOVE), np.zeros(OWN, MOVE_FACTS)
        self._seen: set[bytes] = set()

    def plan(self) -> list[Proposal]:
        """Return the policy's move at this wake-up, and draw whether others are tried here."""
        episode, engine = self.episode, self.episode.engine
        plan = episode.plan(policy_address(engine.recipe.follow_up), engine.departures)
        if count := list_moves(episode.state.desk["defender"], episode.state.plan, self._moves, self._facts):
            facts = self._facts[:count].view(np.float32).reshape(count, -1)
            situation = facts[:, ~FLEETING].tobytes()
            if self._draws.random() < (CHANCE_IF_SEEN if situation in self._seen else 1 if plan else CHANCE_IF_IDLE):
                self._keep(self._moves[:count], facts)
            self._seen.add(situation)
        return plan

    def _keep(self, moves: np.ndarray, facts: np.ndarray) -> None:
        rows = np.zeros(len(moves), TRIAL)
        rows["seed"], rows["step"] = self.episode.scenario.seed, self.episode.step
        rows["facts"], rows["kind"], rows["tool"] = facts, moves["kind"], moves["tool"]
        point = self.position.decision_point(np.empty(0, np.int64))  # Each move brings its own citation.
        point = replace(point, candidates=FIRST_TRIAL + np.append(OWN, moves["code"]))
        self.points.append(_without_unlikely_worlds(point))
        self._tables.append(rows)

    def with_gains(self, brancher: Brancher) -> list[np.ndarray]:
        """Roll out the moves, and return each point's TRIAL rows."""
        recipe = brancher.engine.recipe
        rollouts = brancher.roll_out(self.points, table_dtypes(recipe.checkpoints, FIRST_TRIAL + OWN)["rollouts"])
        costs = rollout_cost(rollouts, recipe.costs)
        for point, rows in zip(self.points, self._tables, strict=True):
            own_costs = costs[rollouts["step"] == point.step]
            by_world = own_costs.reshape(len(point.snapshots), len(rows) + 1, -1).mean(axis=2)
            own, *others = np.average(by_world, axis=0, weights=point.worlds["weight"][point.worlds["reached"]])
            rows["gain"] = own - np.array(others)
        return self._tables


def _without_unlikely_worlds(point: DecisionPoint) -> DecisionPoint:
    worlds = point.worlds.copy()
    kept = worlds["weight"][worlds["reached"]] >= LEAST_WEIGHT
    worlds["reached"] &= worlds["weight"] >= LEAST_WEIGHT
    return replace(point, worlds=worlds, snapshots=tuple(np.array(point.snapshots, object)[kept]))
