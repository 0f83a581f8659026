"""What `tegva learn` simulates: episodes under a learned policy, and what other moves would gain at their wake-ups."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tegva.dataset.labels import rollout_cost
from tegva.dataset.schema import table_dtypes
from tegva.labelling.batch import FIRST_TRIAL
from tegva.labelling.branching import Brancher
from tegva.labelling.snapshot import DecisionPoint
from tegva.simulation.driver import MOST_AT_ONCE, Driver
from tegva.simulation.settings import Settings
from tegva.simulation.warming import start_engine
from tegva.world.engine import Engine, policy_address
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
    brancher = Brancher(engine)
    tables = [rows for seed in seeds for rows in _trials_of_episode(engine, brancher, seed)]
    return np.concatenate([np.empty(0, TRIAL), *tables])


def _trials_of_episode(engine: Engine, brancher: Brancher, seed: int) -> list[np.ndarray]:
    driver, draws = Driver.start(engine, [seed]), np.random.default_rng([seed, TRIAL_STREAM])
    (position,) = driver.positions
    episode, playbook = position.episode, policy_address(engine.recipe.follow_up)
    moves, facts = np.zeros(OWN, MOVE), np.zeros(OWN, MOVE_FACTS)
    points: list[DecisionPoint] = []
    tables, seen = [], set()
    while len(points) < MOST_PER_EPISODE and len(driver.advance()):
        plan = episode.plan(playbook, engine.departures)
        if count := list_moves(episode.state.desk["defender"], episode.state.plan, moves, facts):
            values = facts[:count].view(np.float32).reshape(count, -1)
            situation = values[:, ~FLEETING].tobytes()
            if draws.random() < (CHANCE_IF_SEEN if situation in seen else 1 if plan else CHANCE_IF_IDLE):
                rows = np.zeros(count, TRIAL)
                rows["seed"], rows["step"] = seed, episode.step
                rows["facts"], rows["kind"], rows["tool"] = values, moves["kind"][:count], moves["tool"][:count]
                point = position.decision_point(np.empty(0, np.int64))  # Each move brings its own citation.
                point = replace(point, candidates=FIRST_TRIAL + np.append(OWN, moves["code"][:count]))
                points.append(_without_unlikely_worlds(point))
                tables.append(rows)
            seen.add(situation)
        for proposal in plan:
            driver.submit_proposal(0, proposal)

    recipe = engine.recipe
    rollouts = brancher.roll_out(points, table_dtypes(recipe.checkpoints, FIRST_TRIAL + OWN)["rollouts"])
    costs = rollout_cost(rollouts, recipe.costs)
    for point, rows in zip(points, tables, strict=True):
        by_world = costs[rollouts["step"] == point.step].reshape(len(point.snapshots), len(rows) + 1, -1).mean(axis=2)
        own, *others = np.average(by_world, axis=0, weights=point.worlds["weight"][point.worlds["reached"]])
        rows["gain"] = own - np.array(others)
    return tables


def _without_unlikely_worlds(point: DecisionPoint) -> DecisionPoint:
    worlds = point.worlds.copy()
    kept = worlds["weight"][worlds["reached"]] >= LEAST_WEIGHT
    worlds["reached"] &= worlds["weight"] >= LEAST_WEIGHT
    return replace(point, worlds=worlds, snapshots=tuple(np.array(point.snapshots, object)[kept]))
