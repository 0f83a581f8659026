"""The cost of a live episode so far."""

from functools import cache
from typing import Any

import numpy as np

from tegva.dataset.labels import cost_terms, rollout_cost
from tegva.dataset.schema import COST_QUANTITIES, rollout_dtype
from tegva.jit import Record
from tegva.recipe.sections import Costs
from tegva.world.episode import Episode

_ONE_CHECKPOINT = rollout_dtype(1)


def leaves_fault_open(episode: Episode) -> bool:
    """Return whether an episode or rollout that ended now would be charged for an open fault."""
    return not episode.trip_code and not episode.desk["tally"]["resolved"]


def episode_cost(episode: Episode, wakeup_row: Record, *, stops_here: bool = False) -> float:
    """Return an episode's cost since its warm-up, from the WAKEUP row of this moment.

    An open fault is charged once the episode is over, or if a rollout `stops_here`.
    """
    costs = episode.engine.recipe.costs
    left_open = costs.open_fault > 0 and (stops_here or episode.over) and leaves_fault_open(episode)
    return float(cost_of(costs, wakeup_row, episode.trip_code > 0, left_open))


def episode_cost_terms(episode: Episode, wakeup_row: Record) -> dict[str, float]:
    """Return the terms that add up to the cost of an episode that is over, by the names of their weights."""
    costs, as_rollout = episode.engine.recipe.costs, np.zeros(1, _ONE_CHECKPOINT)
    for name, _ in COST_QUANTITIES:
        as_rollout[name] = wakeup_row[name]
    as_rollout["trip_code"], as_rollout["resolved"] = episode.trip_code, episode.desk["tally"]["resolved"]
    return {name: float(term[0]) for name, term in cost_terms(as_rollout, costs).items()}


def cost_of(costs: Costs, wakeup_rows: Record, tripped: Any, left_open: Any) -> Any:
    """Return the cost that one WAKEUP row has accrued, or that of each row of an array."""
    cost = costs.trip * tripped
    for name, weight in _unit_costs(costs):
        cost = cost + weight * wakeup_rows[name]
    return cost + costs.open_fault * left_open if costs.open_fault else cost


@cache
def _unit_costs(costs: Costs) -> list[tuple[str, float]]:
    """Return what one unit of each quantity costs. A sum of these is far quicker than costing a whole rollout."""
    names = [name for name, _ in COST_QUANTITIES]
    units = np.zeros(len(names), _ONE_CHECKPOINT)
    units["resolved"] = True
    for row, name in enumerate(names):
        units[name][row] = 1
    return list(zip(names, rollout_cost(units, costs).tolist(), strict=True))
