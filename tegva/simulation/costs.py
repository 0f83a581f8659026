"""The cost of a live episode so far."""

from functools import cache
from typing import Any

import numpy as np

from tegva.dataset.labels import rollout_cost
from tegva.dataset.schema import COST_QUANTITIES, rollout_dtype
from tegva.jit import Record
from tegva.recipe.model import Costs
from tegva.world.episode import Episode


def episode_cost(episode: Episode, wakeup_row: Record) -> float:
    """Return an episode's cost since its warm-up, from the WAKEUP row of this moment."""
    return float(cost_of(episode.engine.recipe.costs, wakeup_row, episode.trip_code > 0))


def cost_of(costs: Costs, wakeup_rows: Record, tripped: Any) -> Any:
    """Return the cost that one WAKEUP row has accrued, or that of each row of an array."""
    cost = costs.trip * tripped
    for name, weight in _unit_costs(costs):
        cost = cost + weight * wakeup_rows[name]
    return cost


@cache
def _unit_costs(costs: Costs) -> list[tuple[str, float]]:
    """Return what one unit of each quantity costs. A sum of these is far quicker than costing a whole rollout."""
    names = [name for name, _ in COST_QUANTITIES]
    units = np.zeros(len(names), rollout_dtype(1))
    for row, name in enumerate(names):
        units[name][row] = 1
    return list(zip(names, rollout_cost(units, costs).tolist(), strict=True))
