"""The scores that follow from the policies' outcomes: means, paired differences and shares of the gap."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tegva.dataset.labels import Arrays
from tegva.playing.outcomes import BASELINES, BEST_PLAYBOOK, IDLE, SEER, SHARES, Outcome
from tegva.statistics.bootstrap import (
    FEWEST_EPISODES,
    SHARE,
    SHARE_DIFFERENCE,
    Bounds,
    column_means,
    resampled_totals,
    summarise,
)
from tegva.statistics.formatting import plain_json

Outcomes = dict[str, list[Outcome]]  # Each policy's list follows the same seeds.


def scores_of(outcomes: Outcomes, seeds: list[int]) -> dict[str, Any]:
    """Return the estimates of all the policies, and what each episode came to."""
    measures, tools = _columns(outcomes, "measures"), _columns(outcomes, "tools")
    return _estimates(outcomes) | {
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


def breakdown(outcomes: Outcomes, field: str, groups: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Return the estimates again for each value of an episode field. `groups` has the indices of its episodes."""
    values = {
        value: {"episodes": len(chosen)}
        | _estimates({name: [rows[index] for index in chosen] for name, rows in outcomes.items()})
        for value, chosen in groups.items()
    }
    return {"field": field, "values": values}


def _estimates(outcomes: Outcomes) -> dict[str, Any]:
    measures, terms = _columns(outcomes, "measures"), _columns(outcomes, "terms")
    compared = [name for name in (*BASELINES, IDLE) if name in measures]
    wanted: dict[tuple[str, ...], tuple[np.ndarray, Bounds | None]] = {}  # A key is a path in the result.
    for name, own in measures.items():
        for key, values in own.items():
            wanted["scores", name, key] = values, SHARE if key in SHARES else None
            for other in (each for each in compared if each != name):
                bounds = SHARE_DIFFERENCE if key in SHARES else None
                wanted["difference", name, other, key] = values - measures[other][key], bounds
        for term, values in terms[name].items():
            wanted["cost_terms", name, term] = values, None
    found: dict[str, Any] = {}
    for (*path, key), estimate in zip(wanted, column_means(list(wanted.values())), strict=True):
        place = found
        for part in path:
            place = place.setdefault(part, {})
        place[key] = plain_json(estimate)
    start, goal = measures[BEST_PLAYBOOK]["cost"], measures[SEER]["cost"]
    gaps = {name: _gap_closed(start - own["cost"], start - goal) for name, own in measures.items()}
    return found | {"gap_closed": gaps}


def _columns(outcomes: Outcomes, part: str) -> dict[str, Arrays]:
    return {
        name: {key: np.array([row[part][key] for row in rows], float) for key in rows[0][part]}
        for name, rows in outcomes.items()
    }


def _gap_closed(gains: np.ndarray, gaps: np.ndarray) -> Any:
    """Return the share of the gap that the gains close. It is NaN unless the gap is clearly above zero."""
    totals = resampled_totals(np.column_stack([gains, gaps]))
    if len(gaps) < FEWEST_EPISODES or np.quantile(totals[:, 1], 0.025) <= 0:
        return plain_json(summarise(math.nan, np.empty(0), 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        return plain_json(summarise(gains.sum() / gaps.sum(), np.divide(*totals.T), len(gaps)))
