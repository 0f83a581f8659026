"""What each episode came to, and the scores that follow."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tegva.dataset.labels import Arrays
from tegva.simulation.costs import episode_cost
from tegva.simulation.incidents import incident_of
from tegva.simulation.position import Position
from tegva.statistics.bootstrap import (
    FEWEST_EPISODES,
    SHARE,
    SHARE_DIFFERENCE,
    episode_mean,
    resampled_totals,
    summarise,
)
from tegva.statistics.formatting import plain_json
from tegva.vocabulary import ACTIONS, MODES
from tegva.vocabulary.clock import seconds

# An outcome holds the `measures`, the uses of the `tools`, and the step and problem of each `unusable` answer.
Outcome: TypeAlias = dict[str, Any]

BEST_PLAYBOOK, SEER, IDLE = "frugal", "seer", "do_nothing"
BASELINES = (*MODES, BEST_PLAYBOOK)


def outcome_of(
    position: Position, unusable: Sequence[tuple[int, str]] = (), notes: Sequence[tuple[int, str]] = ()
) -> Outcome:
    """Return what an episode that has ended came to.

    An attack counts as repaired when the attacker is thrown out. A disturbance has nothing to repair.
    """
    episode, recipe = position.episode, position.episode.engine.recipe
    incident, submissions, tools = incident_of(episode), position.submissions, episode.engine.vocabulary.tools
    attacked = incident.attack != "none"
    has_fault = attacked or incident.target is not None
    end = incident.secured_step if attacked else incident.repaired_step
    delay = recipe.incidents.duration if end is None else seconds(end) - incident.onset
    accepted = Counter(tools[ACTIONS[each.action].tool] for each in submissions if each.accepted)
    measures = {
        "cost": episode_cost(episode, position.survey["wakeup"]),
        "trip_rate": episode.trip_code > 0,
        "repaired_share": end is not None if has_fault else math.nan,
        "time_to_repair": delay if has_fault else math.nan,
        "actions": len(submissions),
    }
    return {
        "measures": measures,
        "tools": {tool: accepted[tool] for tool in tools},
        "unusable": list(unusable),
        "notes": list(notes),
    }


def scores_of(outcomes: dict[str, list[Outcome]], seeds: list[int]) -> dict[str, Any]:
    """Return the scores and paired differences of all the policies. Each list of outcomes follows the seeds."""
    measures, tools = (
        {name: _columns(rows, part) for name, rows in outcomes.items()} for part in ("measures", "tools")
    )

    def estimates(own: Arrays, minus: str | None = None) -> dict[str, Any]:
        values = {key: each - (measures[minus][key] if minus else 0) for key, each in own.items()}
        bounds = dict.fromkeys(("trip_rate", "repaired_share"), SHARE_DIFFERENCE if minus else SHARE)
        return {key: plain_json(episode_mean(each, seeds, bounds.get(key))) for key, each in values.items()}

    compared = [name for name in (*BASELINES, IDLE) if name in measures]
    start, goal = measures[BEST_PLAYBOOK]["cost"], measures[SEER]["cost"]
    return {
        "scores": {name: estimates(own) for name, own in measures.items()},
        "difference": {
            name: {other: estimates(own, other) for other in compared if other != name}
            for name, own in measures.items()
        },
        "gap_closed": {name: _gap_closed(start - own["cost"], start - goal) for name, own in measures.items()},
        "tool_use": {name: {tool: float(each.mean()) for tool, each in own.items()} for name, own in tools.items()},
        "episode_costs": {name: own["cost"].tolist() for name, own in measures.items()},
        "episode_trips": {name: own["trip_rate"].astype(bool).tolist() for name, own in measures.items()},
        "unusable": [
            {"policy": name, "seed": seed, "step": step, "problem": problem}
            for name, rows in outcomes.items()
            for seed, row in zip(seeds, rows, strict=True)
            for step, problem in row["unusable"]
        ],
    }


def _columns(rows: list[Outcome], part: str) -> Arrays:
    return {key: np.array([row[part][key] for row in rows], float) for key in rows[0][part]}


def _gap_closed(gains: np.ndarray, gaps: np.ndarray) -> Any:
    """Return the share of the gap that the gains close. It is NaN unless the gap is clearly above zero."""
    totals = resampled_totals(np.column_stack([gains, gaps]))
    if len(gaps) < FEWEST_EPISODES or np.quantile(totals[:, 1], 0.025) <= 0:
        return plain_json(summarise(math.nan, np.empty(0), 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        return plain_json(summarise(gains.sum() / gaps.sum(), np.divide(*totals.T), len(gaps)))
