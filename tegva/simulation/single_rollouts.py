"""Rollouts run one at a time, on the draws of the stored ones. They keep their logs, and can begin with any move."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tegva.dataset.labels import Arrays, beyond_belief
from tegva.labelling.snapshot import DecisionPoint
from tegva.labelling.worlds import citation_in_twin, inherit_memory
from tegva.simulation.costs import episode_cost
from tegva.simulation.position import Position
from tegva.world.episode import Episode, Proposal
from tegva.world.stepping import AtWakeup


def roll_out(
    position: Position, point: DecisionPoint, world: int, replicate: int, begin: Callable[[Episode], None]
) -> tuple[Episode, float]:
    """Return a copy of one world at the end of a rollout, and the rollout's cost. `begin` makes the first move."""
    episode = position.worlds.caught_up()[world].copy()
    if world:
        inherit_memory(episode.defender, position.episode, episode)
    before = episode_cost(episode, episode.describe())
    point.futures.give(point.futures.replicate(replicate), episode)
    begin(episode)
    episode.run_to(point.end_if_woken, AtWakeup.FOLLOW_UP)
    if not episode.desk["wake"]:
        episode.run_to(point.end_step, AtWakeup.FOLLOW_UP)
    return episode, episode_cost(episode, episode.describe(), stops_here=True) - before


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
        for replicate in range(replicates):
            episode, costs[world, replicate] = roll_out(position, point, world, replicate, partial(begin, world))
            trips[world, replicate] = episode.trip_code > 0
    belief, belief_trips = (np.average(values, axis=0, weights=weights) for values in (costs, trips))
    return {"belief": belief, "belief_trips": belief_trips, "hindsight": costs[0], "hindsight_trips": trips[0]}
