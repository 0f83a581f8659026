"""A world at a decision, as rollouts start from it."""

from dataclasses import dataclass, replace

import numpy as np

from tegva.jit.blocks import duplicate
from tegva.vocabulary.clock import NEVER
from tegva.world.defender.items import Citation
from tegva.world.episode import Episode, rewind


@dataclass(frozen=True)
class Snapshot:
    lane: np.ndarray
    desk: np.ndarray
    agenda: np.ndarray
    citation: Citation  # what every first action cites

    def deserted(self) -> "Snapshot":
        """For the no-action run: pending tools never complete, and neither an onset nor a return comes."""
        desks = duplicate(self.desk)
        desks["agenda_size"] = 0
        for name in ("next_tick", "alert_step", "onset_step", "next_window"):
            desks[name] = NEVER
        desks["attacker"]["links"] = 0  # its lane stays as it is set
        desks["next_event"] = desks["defender"]["step"] + 1  # a setting may be on its way
        return replace(self, desk=desks)


def take_snapshot(episode: Episode, citation: Citation) -> Snapshot:
    desks = duplicate(episode.state.desk)
    desk = desks[0]
    rewind(desk)
    tally = desk["tally"]
    tally["resource_units"] = tally["backup_steps"] = 0
    tally["backup_since"] = episode.step + 1 if desk["defender"]["backup_links"] else NEVER
    desk["watched"] = desk["submissions"]
    desk["watched_rejected"] = desk["watched_started"] = desk["watched_completed"] = NEVER
    agenda = duplicate(episode.state.agenda[: desk["agenda_size"]])
    return Snapshot(episode.state.lane.view(np.uint64).copy(), desks, agenda, citation)


@dataclass(frozen=True)
class DecisionPoint:
    seed: int
    wakeup: int
    step: int
    end_step: int  # of its rollouts
    end_if_woken: int  # the same, or with the summed clock a step less
    candidates: np.ndarray
    snapshots: tuple[Snapshot, ...]  # of the worlds that have not tripped
    worlds: np.ndarray  # WORLDS rows
    process_tape: np.ndarray  # the episode's own, for its key and its disturbances' present segments
    outages: np.ndarray
    injection: np.ndarray
    loop: np.ndarray

    def drifts_into(self, later: "DecisionPoint") -> bool:
        """Whether the plant got to the later point just as it would have if it had been deserted here."""
        ours, theirs = self.snapshots[0].desk[0], later.snapshots[0].desk[0]
        settled = ours["setting"] == ours["sent_setting"] == theirs["setting"] and theirs["sent_step"] <= self.step
        return bool(settled and not self.step < theirs["onset_step"] <= later.step)
