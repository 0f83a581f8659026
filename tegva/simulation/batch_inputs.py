"""What the dataset would hold for the present wake-ups of several episodes. Rules and models read this."""

from typing import NamedTuple

import numpy as np

from tegva.dataset.whole_moves import NO_MORE, padded_move
from tegva.simulation.driver import Driver
from tegva.vocabulary.candidates import FOLLOW_UP, WHOLE_MOVES
from tegva.vocabulary.clock import seconds
from tegva.world.batch_inputs import first_advised, shown_items
from tegva.world.engine import policy_address


class BatchInputs(NamedTuple):
    """What the views of some episodes hold, in flat lists. The episodes are numbered as decisions, from 0."""

    time: np.ndarray
    backup_available: np.ndarray
    operating_mode: np.ndarray
    items: dict[str, np.ndarray]  # The column `decision` says whose each item is.
    cand_decision: np.ndarray
    cand_action: np.ndarray
    advised: dict[str, np.ndarray]  # For the paper's two playbooks: the plan's first action, or FOLLOW_UP.
    follow_up_moves: np.ndarray | None  # These are padded as in the decisions table, if the recipe stores them.


def batch_inputs(driver: Driver, rows: np.ndarray) -> BatchInputs:
    """Return the inputs for these rows of a driver."""
    addresses = driver.surveys["state"][rows]
    settings, width, moves = driver.engine.recipe.decisions, driver.engine.action_count, None
    offered = driver.surveys["candidates"][rows, :width]
    if settings.follow_up_candidates:
        offered = np.column_stack([offered, np.ones((len(rows), len(WHOLE_MOVES)), offered.dtype)])
    owners, places = np.nonzero(offered)
    advised = first_advised(addresses)
    if settings.asks_follow_up:
        moves = np.full((len(rows), width), NO_MORE)
        for place, row in enumerate(rows.tolist()):
            if move := driver.positions[row].follow_up_move():
                moves[place, : len(move)] = move
    if moves is not None and settings.follow_up_candidates:
        # As in a stored decision, a plan that equals the follow-up's move stands for all of that move.
        for mode, actions in advised.items():
            for place in np.flatnonzero(actions == moves[:, 0]).tolist():
                plan = driver.positions[rows[place]].episode.plan(policy_address(mode))
                if padded_move(tuple(each.action for each in plan), width) == tuple(moves[place]):
                    actions[place] = FOLLOW_UP
    return BatchInputs(
        seconds(driver.steps()[rows]),
        np.array([driver.positions[row].episode.scenario.backup_available for row in rows]),
        np.array([driver.positions[row].episode.scenario.operating_mode for row in rows], np.int64),
        shown_items(addresses, driver.surveys["valid"][rows]),
        owners,
        np.append(np.arange(width), list(WHOLE_MOVES))[places],
        advised,
        moves,
    )
