"""For policy improvement: episodes under a learned policy, and what one other move would gain at their wake-ups."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tegva.dataset.labels import rollout_cost
from tegva.dataset.schema import table_dtypes
from tegva.labelling.batch import FIRST_TRIAL
from tegva.labelling.branching import Brancher
from tegva.labelling.snapshot import DecisionPoint
from tegva.simulation.hidden import episode_cost
from tegva.simulation.position import Position
from tegva.simulation.settings import Settings
from tegva.simulation.together import SIDE_BY_SIDE
from tegva.simulation.warming import start_engine
from tegva.vocabulary.clock import NEVER
from tegva.world.engine import Engine, policy_address
from tegva.world.episode import Episode, warmed_up
from tegva.world.flat_observation import names_of
from tegva.world.incidents.scenario import sample_scenario
from tegva.world.policies.learned_rules import KINDS as KINDS
from tegva.world.policies.learned_rules import MOVE, MOVE_FACTS, OWN, list_moves
from tegva.world.rules import DEPARTURES as DEPARTURES
from tegva.world.running import run_together
from tegva.world.stepping import AtWakeup

FACT_NAMES = tuple(names_of(MOVE_FACTS))
TRIAL = np.dtype(
    [("seed", "i8"), ("step", "i4"), ("tool", "i2"), ("kind", "i2"), ("gain", "f4"), ("facts", "f4", len(FACT_NAMES))]
)
TRIAL_STREAM = 49979687
# A wake-up whose situation is new to the episode is labelled if the policy acts there. Others have these chances.
IF_NEW, IF_SEEN = 0.1, 0.005
MOST_PER_EPISODE = 16
LEAST_WEIGHT = 0.002  # of a world that is worth its rollouts
FLEETING = np.array([name.startswith(("hours", "last_deviation", "deviations_in")) for name in FACT_NAMES])


def episode_costs(settings: Settings, seeds: Iterable[int]) -> np.ndarray:
    """Under the settings' follow-up, from the end of the warm-up."""
    engine, seeds, costs = start_engine(settings), list(seeds), []
    for first in range(0, len(seeds), SIDE_BY_SIDE):
        scenarios = [sample_scenario(engine.recipe, seed) for seed in seeds[first : first + SIDE_BY_SIDE]]
        episodes = [Episode(engine, scenario, keeps_log=False, summarised=False) for scenario in scenarios]
        run_together(warmed_up(episodes), [NEVER] * len(episodes), AtWakeup.FOLLOW_UP)
        costs += [episode_cost(episode, episode.describe()) for episode in episodes]
    return np.array(costs)


def trials(settings: Settings, seeds: Iterable[int]) -> np.ndarray:
    """TRIAL rows. A gain is the belief cost of the policy's own move less the other's. The policy follows both."""
    engine = start_engine(replace(settings, departures=settings.departures or bytes(DEPARTURES.itemsize)))
    brancher = Brancher(engine)
    return np.concatenate([np.empty(0, TRIAL), *(rows for seed in seeds for rows in _episode(engine, brancher, seed))])


def _episode(engine: Engine, brancher: Brancher, seed: int) -> list[np.ndarray]:
    position, draws = Position.sampled(engine, seed), np.random.default_rng([seed, TRIAL_STREAM])
    episode, playbook = position.episode, policy_address(engine.recipe.follow_up)
    moves, facts = np.zeros(OWN, MOVE), np.zeros(OWN, MOVE_FACTS)
    points: list[DecisionPoint] = []
    tables, seen = [], set()
    while len(points) < MOST_PER_EPISODE and position.advance():
        plan = episode.plan(playbook, engine.departures)
        if count := list_moves(episode.state.desk["defender"], episode.state.plan, moves, facts):
            values = facts[:count].view(np.float32).reshape(count, -1)
            situation = values[:, ~FLEETING].tobytes()
            if draws.random() < (IF_SEEN if situation in seen else 1 if plan else IF_NEW):
                rows = np.zeros(count, TRIAL)
                rows["seed"], rows["step"] = seed, episode.step
                rows["facts"], rows["kind"], rows["tool"] = values, moves["kind"][:count], moves["tool"][:count]
                point = position.decision_point(np.empty(0, np.int64))  # the moves cite for themselves
                points.append(_weighty(replace(point, candidates=FIRST_TRIAL + np.append(OWN, moves["code"][:count]))))
                tables.append(rows)
            seen.add(situation)
        for proposal in plan:
            position.submit(proposal)

    recipe = engine.recipe
    rollouts = brancher.roll_out(points, table_dtypes(recipe.checkpoints, FIRST_TRIAL + OWN)["rollouts"])
    costs = rollout_cost(rollouts, recipe.costs)
    for point, rows in zip(points, tables, strict=True):
        by_world = costs[rollouts["step"] == point.step].reshape(len(point.snapshots), len(rows) + 1, -1).mean(axis=2)
        own, *others = np.average(by_world, axis=0, weights=point.worlds["weight"][point.worlds["reached"]])
        rows["gain"] = own - np.array(others)
    return tables


def _weighty(point: DecisionPoint) -> DecisionPoint:
    worlds = point.worlds.copy()
    kept = worlds["weight"][worlds["reached"]] >= LEAST_WEIGHT
    worlds["reached"] &= worlds["weight"] >= LEAST_WEIGHT
    return replace(point, worlds=worlds, snapshots=tuple(np.array(point.snapshots, object)[kept]))
