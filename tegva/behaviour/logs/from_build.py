"""A build's behaviour log as a `Log`: one step per wake-up, whose action is the first one submitted."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tegva import vocabulary as v
from tegva.behaviour.logs.action_tree import OTHER, ActionTree, Path
from tegva.behaviour.logs.log import Loaded, Log
from tegva.dataset.lookups import ACTION_TOOL
from tegva.dataset.reading.reader import Dataset
from tegva.dataset.split_rule import split_codes
from tegva.store.parts import Tables
from tegva.vocabulary.clock import seconds

TABLES = ("episodes", "wakeups", "arrivals", "submissions", "candidates")
RECENT_SECONDS = 600  # about how long an alert stays valid


def _path(name: str) -> Path:
    tool, _, argument = name.removesuffix(")").partition("(")
    return tool, argument


@cache
def _tree(vocabulary: v.Vocabulary) -> ActionTree:
    return ActionTree([*map(_path, vocabulary.actions), "idle", OTHER])


def idle_leaf(tree: ActionTree) -> int:
    """It follows the build's actions, which keep their numbers. The next is for an action that was not offered."""
    return len(tree) - 2


class Steps(NamedTuple):
    """The columns of a `Log`, and each wake-up's step on the episode clock."""

    actions: np.ndarray
    episodes: np.ndarray
    context: np.ndarray
    mask: np.ndarray
    labelled: np.ndarray
    regimes: np.ndarray
    clock: np.ndarray


def read_steps(data: Dataset) -> Steps:
    """In the order train, val, test."""
    splits = data.reopen(hidden=True).values()
    blocks = [
        _steps(tables, data.vocabulary)
        for split in splits
        for tables in split.record_blocks(*TABLES)
        if len(tables["wakeups"])
    ]
    return Steps(*map(np.concatenate, zip(*blocks, strict=True)))


def steps_log(data: Dataset, steps: Steps) -> Log:
    assert data.recipe is not None  # only a build has the tables
    idle = idle_leaf(_tree(data.vocabulary))
    playbooks = sorted({*map(v.BEHAVIOURS.index, data.recipe.behaviours)})
    return Log(
        _tree(data.vocabulary),
        steps.actions,
        steps.episodes,
        steps.context,
        steps.mask,
        exploration=data.recipe.decisions.exploration * steps.labelled,
        regimes=np.searchsorted(playbooks, steps.regimes),
        regime_names=tuple(v.BEHAVIOURS[code] for code in playbooks),
        never_explored=(idle, idle + 1),
    )


def read_build_log(data: Dataset) -> Loaded:
    log = steps_log(data, read_steps(data))
    return Loaded(log, {"kind": "build"}, split=split_codes(log.episodes))


def rows_at(seeds: np.ndarray, numbers: np.ndarray, wanted_seeds: np.ndarray, wanted_numbers: np.ndarray) -> np.ndarray:
    """Where each wanted (seed, number) lies among the given ones."""
    distinct = np.unique(seeds)
    keys = (np.searchsorted(distinct, seeds) << 32) + numbers
    order = np.argsort(keys, kind="stable")
    return order[np.searchsorted(keys[order], (np.searchsorted(distinct, wanted_seeds) << 32) + wanted_numbers)]


def _steps(tables: Tables, vocabulary: v.Vocabulary) -> Steps:
    wakeups, submissions, candidates = tables["wakeups"], tables["submissions"], tables["candidates"]

    def row(table: np.ndarray, key: str) -> np.ndarray:
        return rows_at(wakeups["seed"], wakeups[key], table["seed"], table[key])

    idle = idle_leaf(_tree(vocabulary))
    mask = np.ones((len(wakeups), idle + 2), dtype=bool)
    mask[:, :idle] = wakeups["admissible"] & ~wakeups["labelled"][:, None]
    mask[row(candidates, "step"), candidates["action"]] = True
    submitted = row(submissions, "wakeup")
    active, first = np.unique(submitted, return_index=True)
    actions = np.full(len(wakeups), idle)
    actions[active] = submissions["action"][first]
    # The mask may not depend on what was then done, so an action outside it gets a leaf of its own.
    actions[~mask[np.arange(len(actions)), actions]] = idle + 1
    tools = np.zeros((len(wakeups), len(vocabulary.tools)), dtype=bool)
    tools[submitted, ACTION_TOOL[submissions["action"]]] = True
    signals = _signals(tables["arrivals"], row(tables["arrivals"], "wakeup"), len(wakeups), vocabulary)
    context = _context(wakeups, signals, tools)
    modes = tables["episodes"]["mode"][np.searchsorted(tables["episodes"]["seed"], wakeups["seed"])]
    return Steps(actions, wakeups["seed"], context, mask, wakeups["labelled"], modes.astype(int), wakeups["step"])


def _signals(arrivals: np.ndarray, rows: np.ndarray, steps: int, vocabulary: v.Vocabulary) -> list[np.ndarray]:
    """For each kind of news, [wake-ups, subjects]: whether it arrived."""

    def arrived(source: str, finding: int, column: str, subjects: int) -> np.ndarray:
        chosen = (arrivals["source"] == v.SOURCES.index(source)) & (arrivals["finding"] == finding)
        flags = np.zeros((steps, subjects), dtype=bool)
        flags[rows[chosen], arrivals[column][chosen]] = True
        return flags

    in_group = np.array(v.CHANNEL_GROUP)[:, None] == np.arange(len(v.GROUPS))
    stale, deviation = (arrived("alert", kind, "detail", len(v.MEASUREMENTS)) for kind in v.Alert)
    stale_group = 2 * (stale.astype(int) @ in_group) >= in_group.sum(axis=0)
    loss = arrived("link_health", v.Report.LOSS, "subject", len(v.LINKS))
    broken, healthy = (arrived("trace_link", verdict, "subject", len(v.LINKS)) for verdict in (0, 1))
    per_side = [side for links in (loss, broken, healthy) for side in np.hsplit(links, [v.FIRST_ACTUATOR_LINK])]
    of_attacks = (("intrusion_report", -1), ("inspect_traffic", 0), ("inspect_traffic", 1))
    added = [arrived(*news, "subject", len(v.LINKS)) for news in of_attacks if vocabulary.has_attack_rows]
    return [stale_group, stale & ~stale_group[:, v.CHANNEL_GROUP], deviation @ in_group, *per_side, *added]


def _context(wakeups: np.ndarray, signals: list[np.ndarray], tools: np.ndarray) -> np.ndarray:
    """Flags that an analyst could compute from the log before each wake-up's action."""
    starts = np.searchsorted(wakeups["seed"], wakeups["seed"])
    times = seconds(wakeups["step"])

    def latest_before(flags: np.ndarray) -> np.ndarray:
        """The row of the episode's latest earlier flag, or -1."""
        latest = np.maximum.accumulate(np.where(flags, np.arange(len(flags))[:, None], -1))
        latest = np.vstack([np.full_like(latest[:1], -1), latest[:-1]])
        return np.where(latest >= starts[:, None], latest, -1)

    columns = [np.column_stack([wakeups["reasons"] & reason > 0 for reason in v.Wake]), latest_before(tools) >= 0]
    for signal in signals:
        latest = latest_before(signal)
        recent = signal | ((latest >= 0) & (times[:, None] - times[latest] < RECENT_SECONDS))
        first = signal & (latest < 0)
        columns += [recent, np.column_stack([flags.any(axis=1) for flags in (signal, first, recent)])]
    return np.hstack(columns)
