"""Hands several episodes of one recipe to compiled code in one call."""

import threading
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from tegva.jit.blocks import allocate
from tegva.vocabulary import ACTIONS
from tegva.world import stepping
from tegva.world.candidates import SURVEY, take_surveys
from tegva.world.engine import Engine
from tegva.world.incidents.scenario import Scenario
from tegva.world.shared_block import SHARED_BLOCK
from tegva.world.state import NEEDS_ROOM
from tegva.world.stepping import STRETCH, AtWakeup
from tegva.world.submitting import submit_all


class Runnable(Protocol):
    """What this needs of an episode."""

    address: int
    engine: Engine
    scenario: Scenario

    def make_room(self, submissions: int) -> None: ...


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.block = allocate(SHARED_BLOCK)  # a follow-up that prints lets other threads run meanwhile


_thread = _OfThread()


def run_stretches(rules: np.ndarray, episodes: Sequence[Runnable], stretches: np.ndarray, at_wakeup: AtWakeup) -> None:
    """Runs STRETCH rows, one for each of the episodes, which have the same recipe."""
    if stepping.run(_thread.block, rules, stretches, int(at_wakeup)):
        short = np.flatnonzero(stretches["reasons"] == NEEDS_ROOM)
        while len(short):
            for index in short.tolist():
                episodes[index].make_room(len(ACTIONS) if at_wakeup == AtWakeup.FOLLOW_UP else 0)
            rows = stretches[short]
            stepping.run(_thread.block, rules, rows, int(at_wakeup))
            stretches[short] = rows
            short = short[rows["reasons"] == NEEDS_ROOM]


def stretches_of(episodes: Sequence[Runnable], last_steps: Sequence[int]) -> np.ndarray:
    ends = zip(episodes, last_steps, strict=True)
    return np.array([(each.address, step, each.scenario.end_step, 0, 0, 0, False) for each, step in ends], STRETCH)


def submit_orders(rules: np.ndarray, episodes: Sequence[Runnable], orders: np.ndarray) -> np.ndarray:
    """Submits ORDER rows, one for each of the episodes. Gives which the policy layer accepted."""
    if submit_all(rules, orders):
        short = np.flatnonzero(orders["accepted"] == NEEDS_ROOM).tolist()
        for index in short:
            episodes[index].make_room(1)
        orders["accepted"][short] = submit_orders(rules, [episodes[index] for index in short], orders[short])
    return orders["accepted"]


def run_together(episodes: Sequence[Runnable], last_steps: Sequence[int], at_wakeup: AtWakeup) -> list[int]:
    """Gives the reasons to wake where each stopped."""
    stretches = stretches_of(episodes, last_steps)
    if episodes:
        run_stretches(episodes[0].engine.rules, episodes, stretches, at_wakeup)
    return stretches["reasons"].tolist()


def surveys_of(episodes: Sequence[Runnable]) -> np.ndarray:
    surveys = np.zeros(len(episodes), SURVEY)
    surveys["state"] = [each.address for each in episodes]
    surveys["end_step"] = [each.scenario.end_step for each in episodes]
    if episodes:
        take_surveys(episodes[0].engine.rules, surveys)
    return surveys
