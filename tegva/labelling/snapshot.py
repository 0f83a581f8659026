"""Snapshots of the worlds at a decision, from which the rollouts start."""

from dataclasses import dataclass, replace

import numpy as np

from tegva.jit.blocks import duplicate
from tegva.labelling.futures import Future, Futures, reserve_draws
from tegva.vocabulary.clock import NEVER
from tegva.world.defender.items import Citation
from tegva.world.episode import Episode, rewind


@dataclass(frozen=True)
class Snapshot:
    """A copy of one world at a decision, with its costs set to zero."""

    lane: np.ndarray  # its LANE record, as words
    desk: np.ndarray  # an array of its one DESK record
    agenda: np.ndarray  # the ENTRY rows that are in use
    citation: Citation  # what every first action cites

    def deserted(self) -> "Snapshot":
        """Return a copy in which nothing more happens: no pending tool completes, and no onset or attacker comes."""
        desks = duplicate(self.desk)
        desks["agenda_size"] = 0
        for name in ("next_tick", "alert_step", "onset_step", "next_window"):
            desks[name] = NEVER
        desks["attacker"]["links"] = 0  # the lane keeps its setting, so an attack in progress goes on
        desks["next_event"] = desks["defender"]["step"] + 1  # the lane may still have to get the latest setting
        return replace(self, desk=desks)

    def in_future(self, futures: Futures, future: Future) -> "Snapshot":
        """Return the snapshot with the ends that its running tools have in this future."""
        if not future.running:
            return self
        desks, agenda = duplicate(self.desk), duplicate(self.agenda)
        futures.redraw_running(future, desks[0], agenda)
        return replace(self, desk=desks, agenda=agenda)


def take_snapshot(episode: Episode, citation: Citation) -> Snapshot:
    """Return a snapshot of an episode, ready to read a new tape and to watch the next submission."""
    desks = duplicate(episode.state.desk)
    desk = desks[0]
    rewind(desk)
    reserve_draws(desk, episode)
    tally = desk["tally"]
    tally["resource_units"] = tally["backup_steps"] = 0
    tally["backup_since"] = episode.step + 1 if desk["defender"]["backup_links"] else NEVER
    desk["watched"] = desk["submissions"]
    desk["watched_rejected"] = desk["watched_started"] = desk["watched_completed"] = NEVER
    agenda = duplicate(episode.state.agenda[: desk["agenda_size"]])
    return Snapshot(episode.state.lane.view(np.uint64).copy(), desks, agenda, citation)


@dataclass(frozen=True)
class DecisionPoint:
    """All that is needed to roll out one decision."""

    seed: int  # the episode's seed
    wakeup: int  # the wake-up's number
    futures: Futures  # the draws of its replicates
    step: int  # the step of the decision
    end_step: int  # the step at which its rollouts end
    end_if_woken: int  # the same if the defender is woken then; under the published numerics it can be a step less
    candidates: np.ndarray  # the first actions to try
    snapshots: tuple[Snapshot, ...]  # one for each world that has not tripped, with the sampled world first
    worlds: np.ndarray  # the decision's rows of the worlds table
    process_tape: np.ndarray  # the episode's own, which has the disturbances' present segments
    outages: np.ndarray  # for each group, the windows left of its outage of summaries
    injection: np.ndarray  # the episode's INJECTION record
    loop: np.ndarray  # the readings that a replay attack sends

    def drifts_into(self, later: "DecisionPoint") -> bool:
        """Return whether the plant reached a later point exactly as it would have with no action from here on."""
        if later.seed != self.seed:
            return False
        ours, theirs = self.snapshots[0].desk[0], later.snapshots[0].desk[0]
        settled = ours["setting"] == ours["sent_setting"] == theirs["setting"] and theirs["sent_step"] <= self.step
        return bool(settled and not self.step < theirs["onset_step"] <= later.step)
