"""What the dataset would hold for the present wake-ups of several episodes. Rules and models read this."""

from typing import NamedTuple

import numpy as np

from tegva.dataset.whole_moves import NO_MORE
from tegva.simulation.driver import Driver
from tegva.vocabulary.candidates import WHOLE_MOVES
from tegva.vocabulary.clock import seconds
from tegva.world.batch_inputs import first_advised, shown_items


class BatchInputs(NamedTuple):
    """What the views of some episodes hold, in flat lists. The episodes are numbered as decisions, from 0."""

    time: np.ndarray
    backup_available: np.ndarray
    operating_mode: np.ndarray
    items: dict[str, np.ndarray]  # The column `decision` says whose each item is.
    cand_decision: np.ndarray
    cand_action: np.ndarray
    advised: dict[str, np.ndarray]  # This has the first action of each of the paper's two playbooks.
    follow_up_moves: np.ndarray | None  # These are padded as in the decisions table, if the recipe stores them.


def batch_inputs(driver: Driver, rows: np.ndarray) -> BatchInputs:
    """Return the inputs for these rows of a driver."""
    addresses = driver.surveys["state"][rows]
    settings, width, moves = driver.engine.recipe.decisions, driver.engine.action_count, None
    offered = driver.surveys["candidates"][rows, :width]
    if settings.follow_up_candidates:
        offered = np.column_stack([offered, np.ones((len(rows), len(WHOLE_MOVES)), offered.dtype)])
    owners, places = np.nonzero(offered)
    if settings.asks_follow_up:
        moves = np.full((len(rows), width), NO_MORE)
        for line, row in zip(moves, rows.tolist(), strict=True):
            if move := driver.positions[row].follow_up_move():
                line[: len(move)] = move
    return BatchInputs(
        seconds(driver.steps()[rows]),
        np.array([driver.positions[row].episode.scenario.backup_available for row in rows]),
        np.array([driver.positions[row].episode.scenario.operating_mode for row in rows], np.int64),
        shown_items(addresses, driver.surveys["valid"][rows]),
        owners,
        np.append(np.arange(width), list(WHOLE_MOVES))[places],
        first_advised(addresses),
        moves,
    )
