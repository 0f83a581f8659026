"""A played episode as rows of the raw tables."""

import numpy as np

from tegva.dataset import schema
from tegva.dataset.labels import set_observed
from tegva.labelling.branching import Brancher
from tegva.simulation.incidents import scenario_columns
from tegva.simulation.recording.episode import POOL_SECONDS_AFTER, Recording
from tegva.store.parts import Tables
from tegva.vocabulary import BEHAVIOURS
from tegva.vocabulary.clock import seconds
from tegva.world.defender.items import RELEVANT_SOURCE

POOL_SECONDS_BEFORE = 1800  # A build keeps the evidence from this long before the first decision.


def tables_of(recordings: list[Recording], brancher: Brancher) -> list[Tables]:
    """Roll out the decisions of some played episodes, and return all the raw tables of each."""
    deadlines = brancher.deadlines([point for recording in recordings for point in recording.points])
    by_episode = np.split(deadlines, np.cumsum([len(recording.points) for recording in recordings])[:-1])
    return [_tables(*each, brancher) for each in zip(recordings, by_episode, strict=True)]


def _tables(recording: Recording, deadlines: np.ndarray, brancher: Brancher) -> Tables:
    dtypes = brancher.engine.tables
    decisions = np.array(recording.decisions, dtypes["decisions"])
    decisions["deadline_steps"] = deadlines
    wakeups = _wakeups(recording, decisions, dtypes["wakeups"])
    return {
        "episodes": _episode(recording, dtypes["episodes"]),
        "items": _pool(recording.episode.items, decisions["step"], recording.quota.whole_episode),
        "wakeups": wakeups,
        "arrivals": _arrivals(recording.episode.items, wakeups["step"]),
        "submissions": np.array(recording.submissions, dtypes["submissions"]),
        "decisions": decisions,
        "candidates": _candidates(recording, dtypes["candidates"]),
        "worlds": concatenate([point.worlds for point in recording.points], dtypes["worlds"]),
        "rollouts": brancher.roll_out(recording.points),
    }


def concatenate(tables: list[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """Join tables by copying whole rows. `np.concatenate` copies field by field, which is slower."""
    return np.concatenate([np.empty(0, np.uint8), *(table.view(np.uint8) for table in tables)]).view(dtype)


def _candidates(recording: Recording, dtype: np.dtype) -> np.ndarray:
    """Return the candidates table. For an observer's labels, it rolls each decision out under that view's belief."""
    candidates, played = np.zeros(len(recording.candidates), dtype), list(schema.CANDIDATES.names or ())
    candidates[played] = recording.candidates or candidates[played]
    start, replicates = 0, recording.driver.engine.recipe.observer_replicates
    for point, view in zip(recording.points, recording.views, strict=False):
        own = candidates[start : start + len(point.candidates)]
        set_observed(own, view.belief().rollouts(point.candidates.tolist(), replicates))
        start += len(own)
    return candidates


def _episode(recording: Recording, dtype: np.dtype) -> np.ndarray:
    episode, scenario, costs = recording.episode, recording.episode.scenario, recording.episode.describe()
    values = {
        **scenario_columns(scenario),
        **{name: costs[name] for name, _ in schema.COST_QUANTITIES},
        "ambiguous": len(recording.position.worlds) > 1,
        "mode": BEHAVIOURS.index(recording.mode),
        "last_step": episode.step,
        "trip_code": episode.trip_code,
        "repaired_step": episode.desk["repaired_step"],
        "forced_value": episode.state.injection["value"][0],
        "returns": len(episode.return_steps()),
        "secured_step": episode.desk["attacker"]["secured_step"],
    }
    return np.array([tuple(values[name] for name in dtype.names or ())], dtype)


def _pool(items: np.ndarray, decision_steps: np.ndarray, far_apart: bool) -> np.ndarray:
    """Return the items that a build keeps: those around the decisions, and all that are valid at one.

    If the decisions are `far_apart`, the items between two of them are kept only if they are near either.
    """
    if not len(decision_steps):
        return items[:0].copy()
    ever_valid = schema.is_valid(items, seconds(decision_steps)[:, None]).any(axis=0)
    firsts, lasts = (decision_steps, decision_steps) if far_apart else (decision_steps[:1], decision_steps[-1:])
    recent = items["event_time"] >= seconds(firsts[:, None], -POOL_SECONDS_BEFORE)
    arrived = items["arrival_time"] <= seconds(lasts[:, None], POOL_SECONDS_AFTER)
    pooled = ever_valid | (recent & arrived).any(axis=0)
    return items.view(f"V{items.itemsize}")[pooled].view(items.dtype)


def _wakeups(recording: Recording, decisions: np.ndarray, dtype: np.dtype) -> np.ndarray:
    wakeups, described = np.zeros(len(recording.choices), dtype), recording.episode.wakeups
    for name in ("step", "reasons", *dict(schema.COST_QUANTITIES)):
        wakeups[name] = described[name]
    wakeups["admissible"] = described["admissible"][:, : wakeups["admissible"].shape[1]]
    wakeups["seed"], wakeups["wakeup"] = recording.seed, np.arange(len(wakeups))
    wakeups["plan_size"] = [len(each.proposals) for each in recording.choices]
    wakeups["labelled"][decisions["wakeup"]] = True
    wakeups["explored"][decisions["wakeup"]] = decisions["explored"]
    idle = np.array([each.chances.get((), 0.0) for each in recording.choices])
    wakeups["idle_propensity"] = idle * (1 - recording.quota.exploration * wakeups["labelled"])
    return wakeups


def _arrivals(items: np.ndarray, wakeup_steps: np.ndarray) -> np.ndarray:
    """Return a row for each relevant item, with the wake-up at which the defender first read it."""
    rows = np.flatnonzero(RELEVANT_SOURCE[items["source"]])
    read_at = np.searchsorted(seconds(wakeup_steps), items["arrival_time"][rows])
    order = np.argsort(read_at, kind="stable")[: np.count_nonzero(read_at < len(wakeup_steps))]
    arrivals = np.zeros(len(order), schema.ARRIVALS)
    for name in schema.ARRIVALS.names or ():
        arrivals[name] = read_at[order] if name == "wakeup" else items[name][rows[order]]
    return arrivals
