"""Several simulations of one recipe at once. They share a vector, and each gets the results that it gets alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tegva.simulation import position
from tegva.simulation.live import Simulation, warn_of_short_period
from tegva.simulation.settings import Settings
from tegva.simulation.view import known_playbook
from tegva.simulation.warming import start_engine
from tegva.vocabulary.clock import NEVER, seconds
from tegva.world.batch_inputs import first_advised, shown_items
from tegva.world.running import run_together
from tegva.world.stepping import AtWakeup

SIDE_BY_SIDE = 64  # episodes worth running at once; each takes up to a few megabytes


def start_together(settings: Settings, seeds: Sequence[int], *, labelled: bool, summarised: bool) -> list[Simulation]:
    """Unless they are `labelled` they have no twins, and unless `summarised` no window summaries. That is quicker."""
    for seed in seeds:
        warn_of_short_period(settings, seed)
    positions = position.sampled_together(start_engine(settings), seeds, keeps_log=labelled, summarised=summarised)
    return [Simulation._standing_at(each, silences=True) for each in positions]


def advance_together(runs: Sequence[Simulation]) -> None:
    """Each to its next wake-up."""
    position.advance_together(_moving(runs))


def are_decisions(runs: Sequence[Simulation]) -> list[bool]:
    """Each one's `view().is_decision`, without the view."""
    position.survey_together([run._position for run in runs])
    return [bool(run._position.survey()["is_decision"]) for run in runs]


class Shown(NamedTuple):
    """What the views of some runs hold, in flat lists. `decision` says whose an item or a candidate is."""

    time: np.ndarray
    backup_available: np.ndarray
    items: dict[str, np.ndarray]
    cand_decision: np.ndarray
    cand_action: np.ndarray
    advised: dict[str, np.ndarray]  # by mode, the playbook's first action


def show_together(runs: Sequence[Simulation]) -> Shown:
    positions = [run._position for run in runs]
    position.survey_together(positions)
    surveys, episodes = [each.survey() for each in positions], [each.episode for each in positions]
    addresses = [each.address for each in episodes]
    owners, actions = np.nonzero([each["candidates"] for each in surveys])
    return Shown(
        seconds(np.array([each.step for each in episodes])),
        np.array([each.scenario.backup_available for each in episodes]),
        shown_items(addresses, [each["valid"] for each in surveys]),
        owners,
        actions,
        first_advised(addresses),
    )


def sleep_together(runs: Sequence[Simulation], steps: Sequence[int]) -> None:
    """Each to a step, or to its end. Wake-ups on the way are not counted, so these runs cannot be labelled."""
    run_together(position.moving(_moving(runs)), steps, AtWakeup.PASS)


def play_out(runs: Sequence[Simulation], playbook: str, departures: bytes | None = None) -> None:
    """To their ends, without Python at the wake-ups."""
    position.play_out(_moving(runs), [known_playbook(playbook)] * len(runs), departures)


def is_at_rest(run: Simulation) -> bool:
    """No tool is at work, and no link is on its backup."""
    defender = run._position.episode.defender
    return not (defender["backup_links"] or defender["pending"].any())


def would_trip(runs: Sequence[Simulation]) -> list[bool]:
    """If nothing more were submitted."""
    ahead = [run.copy() for run in runs]
    sleep_together(ahead, [NEVER] * len(ahead))
    return [run.trip is not None for run in ahead]


def _moving(runs: Sequence[Simulation]) -> list[position.Position]:
    for run in runs:
        run._view = None
    return [run._position for run in runs]
