"""The state of a batch of rollouts: as many tapes of one episode as a block has lanes, on the episode's own clock.

Each rollout has a desk, and rides a lane together with those that have done the same things to the plant.
"""

from typing import NamedTuple

import numpy as np

from tegva.dataset.schema import COST_QUANTITIES
from tegva.jit import Record, by_reference, expanded
from tegva.jit.blocks import record
from tegva.jit.lanes import WIDTH
from tegva.vocabulary.clock import WINDOW_STEPS
from tegva.world.desk.records import TALLY, DeskContext

NO_LANE = -1
NO_ACTION = -1  # the rollout in which the desk does nothing at all
FIRST_TRIAL = 1000  # from here on, a rollout begins with its follow-up's plan, changed by one move

# Rollouts that begin from one snapshot on one tape, and so in one lane.
ORIGIN = record(
    step="i8",
    end_step="i8",
    end_if_woken="i8",
    snapshot="i8",
    tape="i8",
    first_rollout="i8",
    end_rollout="i8",
    cited_subjects="i8",
    cited_until="f8",
)
ROLLOUT = record(origin="i4", action="i4", row="i4", lane="i4", next_event="i4")  # `row` is that of its outcome

# A desk runs ahead of its lane by up to a window. These are its notes on the way.
PAST_TALLY = record(until_step="i8", tally=TALLY)
NOTES = record(
    schedule=("i8", (WINDOW_STEPS,)),  # as in a lane
    past_count="i8",
    past=(PAST_TALLY, (WINDOW_STEPS,)),  # in case the lane turns out to have tripped before these events
)

OUTCOME = record(steps="i4", trip_code="i4", first_rejected="i4", first_started="i4", first_completed="i4")
CHECKPOINT = record(**dict(COST_QUANTITIES), resolved="?", mitigated="?")
USAGE = record(lanes="i8", vector_steps="i8", lane_steps="i8", tape_steps="i8")


class Workspace(NamedTuple):
    """Memory that one batch after another can use."""

    blocks: np.ndarray
    riders: np.ndarray  # by lane, how many
    desks: np.ndarray  # the rest are by rollout
    agendas: np.ndarray
    notes: np.ndarray
    changed: np.ndarray  # a list of rollouts
    plans: np.ndarray  # just one
    forged: np.ndarray  # likewise
    no_outbox: np.ndarray


class Batch(NamedTuple):
    rules: np.ndarray
    tapes: np.ndarray
    injection: np.ndarray
    loop: np.ndarray
    window_draws: np.ndarray  # by tape
    tool_draws: np.ndarray
    snapshot_lanes: np.ndarray
    snapshot_desks: np.ndarray
    snapshot_agendas: np.ndarray
    origins: np.ndarray
    rollouts: np.ndarray
    outcomes: np.ndarray
    checkpoints: np.ndarray  # by outcome and half hour
    usage: np.ndarray  # just one
    work: Workspace


@expanded
def context_of(batch: Batch, rollout: int) -> DeskContext:
    work, tape = batch.work, batch.origins[batch.rollouts[rollout].origin].tape
    context = DeskContext(
        work.desks[rollout],
        batch.rules[0],
        work.agendas[rollout],
        work.no_outbox,
        batch.window_draws[tape],
        batch.tool_draws[tape],
    )
    return by_reference(context)


@expanded
def place_of(work: Workspace, lane: int) -> tuple[Record, int]:
    """A lane's block, and its position there."""
    return work.blocks[lane // WIDTH], lane % WIDTH
