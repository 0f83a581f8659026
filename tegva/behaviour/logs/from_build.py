"""Reads a build's record of its defender as a `Log`: one step per wake-up, with the first action submitted there."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tegva import vocabulary as v
from tegva.behaviour.logs.action_tree import OTHER, ActionTree, Path
from tegva.behaviour.logs.context_flags import context_flags
from tegva.behaviour.logs.log import Loaded, Log
from tegva.dataset.lookups import ACTION_TOOL
from tegva.dataset.reading.reader import Dataset
from tegva.dataset.split_rule import split_codes
from tegva.store.parts import Tables

TABLES = ("episodes", "wakeups", "arrivals", "submissions", "candidates")


def _path(name: str) -> Path:
    """Split an action's name, such as `trace_link(sensor:reactor)`, into its tool and its argument."""
    tool, _, argument = name.removesuffix(")").partition("(")
    return tool, argument


@cache
def _tree(vocabulary: v.Vocabulary) -> ActionTree:
    return ActionTree([*map(_path, vocabulary.actions), "idle", OTHER])


def idle_leaf(tree: ActionTree) -> int:
    """Return the leaf that stands for submitting nothing.

    The build's actions come before it and keep their numbers. The leaf after it stands for an action outside the mask.
    """
    return len(tree) - 2


class Steps(NamedTuple):
    """A build's wake-ups, as arrays with one row for each."""

    actions: np.ndarray  # the leaf of the action tree that was taken
    episodes: np.ndarray  # the episode's seed
    context: np.ndarray  # [wake-ups, flags]
    mask: np.ndarray  # [wake-ups, leaves]: what could be taken
    labelled: np.ndarray  # whether the wake-up is a decision
    regimes: np.ndarray  # the episode's behaviour, as an index into `vocabulary.BEHAVIOURS`
    clock: np.ndarray  # the simulation step of the wake-up


def read_steps(data: Dataset) -> Steps:
    """Return every wake-up of a build, in the order train, val, test."""
    splits = data.reopen(hidden=True).values()
    blocks = [
        _steps(tables, data.vocabulary)
        for split in splits
        for tables in split.record_blocks(*TABLES)
        if len(tables["wakeups"])
    ]
    return Steps(*map(np.concatenate, zip(*blocks, strict=True)))


def steps_log(data: Dataset, steps: Steps) -> Log:
    """Return the wake-ups that `read_steps` gave as a `Log`, with the recipe's exploration and behaviours."""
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
    """Return a build's log, with the split of each step. Its notes are the notices of the build's known faults."""
    log = steps_log(data, read_steps(data))
    return Loaded(log, {"kind": "build"}, tuple(data.notices), split=split_codes(log.episodes))


def rows_at(seeds: np.ndarray, numbers: np.ndarray, wanted_seeds: np.ndarray, wanted_numbers: np.ndarray) -> np.ndarray:
    """Return the row of each wanted (seed, number) pair among the given pairs, which must hold them all."""
    distinct = np.unique(seeds)
    keys = (np.searchsorted(distinct, seeds) << 32) + numbers
    order = np.argsort(keys, kind="stable")
    return order[np.searchsorted(keys[order], (np.searchsorted(distinct, wanted_seeds) << 32) + wanted_numbers)]


def _steps(tables: Tables, vocabulary: v.Vocabulary) -> Steps:
    """Return the wake-ups of one block of whole episodes."""
    wakeups, submissions, candidates = tables["wakeups"], tables["submissions"], tables["candidates"]

    def row(table: np.ndarray, key: str) -> np.ndarray:
        return rows_at(wakeups["seed"], wakeups[key], table["seed"], table[key])

    idle = idle_leaf(_tree(vocabulary))
    mask = np.ones((len(wakeups), idle + 2), dtype=bool)
    mask[:, :idle] = wakeups["admissible"] & ~wakeups["labelled"][:, None]
    candidates = candidates[candidates["action"] < idle]  # `nothing` and `follow_up` are no actions
    mask[row(candidates, "step"), candidates["action"]] = True
    submitted = row(submissions, "wakeup")
    active, first = np.unique(submitted, return_index=True)
    actions = np.full(len(wakeups), idle)
    actions[active] = submissions["action"][first]
    # The mask may not depend on what was then done, so an action outside it gets a leaf of its own.
    actions[~mask[np.arange(len(actions)), actions]] = idle + 1
    tools = np.zeros((len(wakeups), len(vocabulary.tools)), dtype=bool)
    tools[submitted, ACTION_TOOL[submissions["action"]]] = True
    context = context_flags(wakeups, tables["arrivals"], row(tables["arrivals"], "wakeup"), tools, vocabulary)
    modes = tables["episodes"]["mode"][np.searchsorted(tables["episodes"]["seed"], wakeups["seed"])]
    return Steps(actions, wakeups["seed"], context, mask, wakeups["labelled"], modes.astype(int), wakeups["step"])
