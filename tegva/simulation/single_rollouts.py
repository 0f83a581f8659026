"""Rollouts run as episodes, on the draws of the stored ones. They keep their logs, and can begin with any move."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tegva.dataset.labels import Arrays, beyond_belief
from tegva.labelling.snapshot import DecisionPoint
from tegva.labelling.worlds import citation_in_twin, inherit_memory
from tegva.simulation.costs import episode_cost
from tegva.simulation.driver import FULL_LANES
from tegva.simulation.position import Position
from tegva.world.episode import Episode, Proposal
from tegva.world.running import run_stretches, stretches_of
from tegva.world.stepping import AtWakeup


def roll_out(
    position: Position, point: DecisionPoint, world: int, replicates: Sequence[int], begin: Callable[[Episode], None]
) -> list[tuple[Episode, float]]:
    """Return, for each replicate, a copy of one world at the end of its rollout, and the rollout's cost.

    `begin` makes the first move. The copies log no further window summaries, which no follow-up reads.
    """
    episodes = [position.worlds.caught_up()[world].copy() for _ in replicates]
    before = episode_cost(episodes[0], episodes[0].describe())
    for replicate, episode in zip(replicates, episodes, strict=True):
        episode.recorder["summaries_until"] = 0
        if world:
            inherit_memory(episode.defender, position.episode, episode)
        point.futures.give(point.futures.replicate(replicate), episode)
        begin(episode)
    rules = position.episode.engine.rules
    run_stretches(rules, episodes, stretches_of(episodes, point.end_if_woken), AtWakeup.FOLLOW_UP)
    asleep = [episode for episode in episodes if not episode.desk["wake"]]
    run_stretches(rules, asleep, stretches_of(asleep, point.end_step), AtWakeup.FOLLOW_UP)
    return [(episode, episode_cost(episode, episode.describe(), stops_here=True) - before) for episode in episodes]


def move_labels(position: Position, move: Sequence[Proposal], replicates: int) -> Arrays:
    """Return each replicate's cost and trip after a move, under belief and with hindsight.

    The move may be empty or hold several actions. The means of a single action's values are its labels.
    """
    candidates = position.candidates()
    point = position.decision_point(candidates)
    weights = point.worlds["weight"] * point.worlds["reached"]
    if beyond_belief(point.worlds)[0] or not weights.any():
        weights = np.eye(len(weights))[0]

    def begin(world: int, episode: Episode) -> None:
        for action, citation, escalates in move:
            cited = citation_in_twin(episode, citation, np.append(candidates, action)) if world else citation
            episode.submit(Proposal(action, cited, escalates), waits=True)

    costs, trips = np.zeros((2, len(weights), replicates))
    for world in {0, *np.flatnonzero(weights).tolist()}:
        for first in range(0, replicates, FULL_LANES):
            batch = range(replicates)[first : first + FULL_LANES]
            for replicate, (episode, cost) in enumerate(
                roll_out(position, point, world, batch, partial(begin, world)), first
            ):
                costs[world, replicate], trips[world, replicate] = cost, episode.trip_code > 0
    belief, belief_trips = (np.average(values, axis=0, weights=weights) for values in (costs, trips))
    return {"belief": belief, "belief_trips": belief_trips, "hindsight": costs[0], "hindsight_trips": trips[0]}
