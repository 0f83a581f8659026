"""A played episode as rows of the raw tables."""

import numpy as np

from tegva.dataset import schema
from tegva.labelling.branching import Brancher
from tegva.simulation.recording import POOL_SECONDS_AFTER, Recording
from tegva.store.parts import Tables
from tegva.vocabulary import BEHAVIOURS
from tegva.vocabulary.clock import seconds
from tegva.world.defender.items import RELEVANT_SOURCE

POOL_SECONDS_BEFORE = 1800  # the first decision


def tables_of(run: Recording, brancher: Brancher) -> Tables:
    dtypes = brancher.engine.tables
    decisions = np.array(run.decisions, schema.DECISIONS)
    decisions["deadline_steps"] = brancher.deadlines(run.points)
    wakeups = _wakeups(run, decisions, dtypes["wakeups"])
    return {
        "episodes": _episode(run, dtypes["episodes"]),
        "items": _pool(run.episode.items, decisions["step"]),
        "wakeups": wakeups,
        "arrivals": _arrivals(run.episode.items, wakeups["step"]),
        "submissions": np.array(run.submissions, dtypes["submissions"]),
        "decisions": decisions,
        "candidates": np.array(run.candidates, dtypes["candidates"]),
        "worlds": concatenate([point.worlds for point in run.points], dtypes["worlds"]),
        "rollouts": brancher.roll_out(run.points),
    }


def concatenate(tables: list[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """As whole rows; NumPy's own goes field by field."""
    return np.concatenate([np.empty(0, np.uint8), *(table.view(np.uint8) for table in tables)]).view(dtype)


def _episode(run: Recording, dtype: np.dtype) -> np.ndarray:
    episode, scenario, costs = run.episode, run.episode.scenario, run.episode.describe()
    values = {
        **vars(scenario),
        **{name: costs[name] for name, _ in schema.COST_QUANTITIES},
        "background": max(scenario.background, default=0),
        "disturbance": max(scenario.disturbances, default=0),
        "ambiguous": len(run.position.worlds) > 1,
        "mode": BEHAVIOURS.index(run.mode),
        "last_step": episode.step,
        "trip_code": episode.trip_code,
        "repaired_step": episode.desk["repaired_step"],
        "cover": scenario.cover,
        "attacked_link": scenario.attacked_link,
        "forced_value": episode.state.injection["value"][0],
        "returns": len(episode.return_steps()),
        "secured_step": episode.desk["attacker"]["secured_step"],
    }
    return np.array([tuple(values[name] for name in dtype.names or ())], dtype)


def _pool(items: np.ndarray, decision_steps: np.ndarray) -> np.ndarray:
    if not len(decision_steps):
        return items[:0].copy()
    ever_valid = schema.is_valid(items, seconds(decision_steps)[:, None]).any(axis=0)
    recent = items["event_time"] >= seconds(decision_steps[0], -POOL_SECONDS_BEFORE)
    pooled = (items["arrival_time"] <= seconds(decision_steps[-1], POOL_SECONDS_AFTER)) & (recent | ever_valid)
    return items.view(f"V{items.itemsize}")[pooled].view(items.dtype)


def _wakeups(run: Recording, decisions: np.ndarray, dtype: np.dtype) -> np.ndarray:
    wakeups, described = np.zeros(len(run.answers), dtype), run.episode.wakeups
    for name in ("step", "reasons", *dict(schema.COST_QUANTITIES)):
        wakeups[name] = described[name]
    wakeups["admissible"] = described["admissible"][:, : wakeups["admissible"].shape[1]]
    wakeups["seed"], wakeups["wakeup"], wakeups["plan_size"] = (
        run.seed,
        np.arange(len(wakeups)),
        [len(each.proposals) for each in run.answers],
    )
    wakeups["labelled"][decisions["wakeup"]] = True
    wakeups["explored"][decisions["wakeup"]] = decisions["explored"]
    idle = np.array([each.chances.get((), 0.0) for each in run.answers])
    wakeups["idle_propensity"] = idle * (1 - run.quota.exploration * wakeups["labelled"])
    return wakeups


def _arrivals(items: np.ndarray, wakeup_steps: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(RELEVANT_SOURCE[items["source"]])
    read_at = np.searchsorted(seconds(wakeup_steps), items["arrival_time"][rows])
    order = np.argsort(read_at, kind="stable")[: np.count_nonzero(read_at < len(wakeup_steps))]
    arrivals = np.zeros(len(order), schema.ARRIVALS)
    for name in schema.ARRIVALS.names or ():
        arrivals[name] = read_at[order] if name == "wakeup" else items[name][rows[order]]
    return arrivals
