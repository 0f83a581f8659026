"""Calls of compiled code for several episodes at once. Where an episode's arrays are full, they grow and it goes on."""

import threading
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from tegva.jit.blocks import allocate
from tegva.vocabulary import ACTIONS
from tegva.world import stepping
from tegva.world.engine import Engine
from tegva.world.incidents.scenario import Scenario
from tegva.world.shared_block import SHARED_BLOCK
from tegva.world.state import NEEDS_ROOM
from tegva.world.stepping import STRETCH, AtWakeup
from tegva.world.submitting import submit_all


class Runnable(Protocol):
    """What this module needs of an `Episode`."""

    address: int
    engine: Engine
    scenario: Scenario

    def make_room(self, submissions: int) -> None: ...


class _OfThread(threading.local):
    """Each thread has its own block, since a follow-up that prints lets other threads run meanwhile."""

    def __init__(self) -> None:
        self.block = allocate(SHARED_BLOCK)


_thread = _OfThread()


def run_stretches(
    rules: np.ndarray,
    episodes: Sequence[Runnable],
    stretches: np.ndarray,
    at_wakeup: AtWakeup,
    rows: np.ndarray | None = None,
) -> None:
    """Run episodes of one recipe side by side: all, or those with the indices in `rows`.

    Each has a STRETCH row that says how far, and gets its outcome there.
    """
    rows = np.arange(len(stretches)) if rows is None else rows
    while stepping.run(_thread.block, rules, stretches, rows, int(at_wakeup)):
        rows = rows[stretches["needs_room"][rows]]
        for row in rows.tolist():
            episodes[row].make_room(len(ACTIONS) if at_wakeup == AtWakeup.FOLLOW_UP else 0)


def stretches_of(episodes: Sequence[Runnable], last_step: int) -> np.ndarray:
    """Return the STRETCH rows that take these episodes to a step."""
    rows = [(each.address, last_step, each.scenario.end_step, 0, (-1, 0), 0, False, False) for each in episodes]
    return np.array(rows, STRETCH)


def submit_orders(rules: np.ndarray, episodes: Sequence[Runnable], orders: np.ndarray) -> np.ndarray:
    """Submit ORDER rows, each in the episode at the same index. Return which of them were accepted."""
    if submit_all(rules, orders):
        short = np.flatnonzero(orders["accepted"] == NEEDS_ROOM).tolist()
        for index in short:
            episodes[index].make_room(1)
        orders["accepted"][short] = submit_orders(rules, [episodes[index] for index in short], orders[short])
    return orders["accepted"]
