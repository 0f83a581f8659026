"""What the dataset would hold for the present wake-ups of several episodes. Rules and models read this."""

from typing import NamedTuple

import numpy as np

from tegva.simulation.driver import Driver
from tegva.vocabulary.clock import seconds
from tegva.world.batch_inputs import first_advised, shown_items


class BatchInputs(NamedTuple):
    """What the views of some episodes hold, in flat lists. The episodes are numbered as decisions, from 0."""

    time: np.ndarray
    backup_available: np.ndarray
    items: dict[str, np.ndarray]  # The column `decision` says whose each item is.
    cand_decision: np.ndarray
    cand_action: np.ndarray
    advised: dict[str, np.ndarray]  # This has the first action of each of the paper's two playbooks.


def batch_inputs(driver: Driver, rows: np.ndarray) -> BatchInputs:
    """Return the inputs for these rows of a driver."""
    addresses = driver.surveys["state"][rows]
    owners, actions = np.nonzero(driver.surveys["candidates"][rows])
    return BatchInputs(
        seconds(driver.steps()[rows]),
        np.array([driver.positions[row].episode.scenario.backup_available for row in rows]),
        shown_items(addresses, driver.surveys["valid"][rows]),
        owners,
        actions,
        first_advised(addresses),
    )
