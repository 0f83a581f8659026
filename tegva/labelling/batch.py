"""The records of a batch of rollouts.

A batch has as many tapes as a block has lanes. They run on one clock, and share any forged readings. Each rollout has
a desk of its own, but shares a lane with the rollouts that have done the same things to the plant on the same tape.
The rollouts in a lane are its *riders*.
"""

from typing import NamedTuple

import numpy as np

from tegva.dataset.schema import COST_QUANTITIES
from tegva.jit import Record, by_reference, expanded
from tegva.jit.blocks import record
from tegva.jit.lanes import WIDTH
from tegva.vocabulary.candidates import CANDIDATE_CODES
from tegva.vocabulary.clock import WINDOW_STEPS
from tegva.world.desk.records import TALLY, DeskContext

NO_LANE = -1
NO_ACTION = -1  # the first action of a rollout in which nobody does anything
# A first action of FIRST_TRIAL + m begins with the follow-up's plan, changed by the move m of a learned policy.
FIRST_TRIAL = CANDIDATE_CODES

# A group of rollouts that begin from one snapshot on one tape, and so in one lane.
ORIGIN = record(
    step="i8",  # the step of the decision
    end_step="i8",  # the step at which the rollouts end
    end_if_woken="i8",  # a rollout also ends at this step if its defender is woken in it
    snapshot="i8",  # an index into the batch's snapshots
    tape="i8",  # an index into the batch's tapes
    first_rollout="i8",  # the index of the group's first rollout
    end_rollout="i8",  # the index after its last
    cited_subjects="i8",  # the set of targets that the first action's citation is about
    cited_until="f8",  # the time at which that citation expires
)
ROLLOUT = record(
    origin="i4",  # an index into the batch's origins
    action="i4",  # the first action: a candidate's code, NO_ACTION, or a trial
    row="i4",  # the row of its outcome and its checkpoints
    lane="i4",  # its lane, or NO_LANE before it begins and after it ends
    next_event="i4",  # a copy of its desk's, which is quicker to scan
)

# A desk's tally as it was before `until_step`.
PAST_TALLY = record(until_step="i8", tally=TALLY)
# A desk runs up to a window ahead of its lane, and notes here what it did on the way.
NOTES = record(
    schedule=("i8", (WINDOW_STEPS,)),  # the settings for its lane, as in LANES
    past_count="i8",  # how many entries of `past` are in use
    past=(PAST_TALLY, (WINDOW_STEPS,)),  # the tally before each event, in case the lane trips before that event
)

# How a rollout ended. Steps count from the decision.
OUTCOME = record(
    steps="i4",  # the rollout's length
    trip_code="i4",  # an index into TRIP_REASONS, or 0
    first_rejected="i4",  # the step at which the first action was rejected, or -1
    first_started="i4",  # the step at which it started, or -1
    first_completed="i4",  # the step at which it completed, or -1
)
# A rollout's costs so far, and its tally's two flags, at the end of a half hour.
CHECKPOINT = record(**dict(COST_QUANTITIES), resolved="?", mitigated="?")
USAGE = record(
    lanes="i8",  # the number of lanes in use now
    # These three count the work done, for the speed measurements.
    vector_steps="i8",  # steps of a whole block
    lane_steps="i8",  # steps of a lane in use
    tape_steps="i8",  # steps of the tapes
)


class Workspace(NamedTuple):
    """The memory that a batch works in. It is kept for the next batch."""

    blocks: np.ndarray  # LANES records
    riders: np.ndarray  # for each lane, the number of rollouts in it
    desks: np.ndarray  # for each rollout, its DESK
    agendas: np.ndarray  # for each rollout, its ENTRY rows
    notes: np.ndarray  # for each rollout, its NOTES
    changed: np.ndarray  # the rollouts whose settings change in this window
    plans: np.ndarray  # one PLAN, which all rollouts use in turn
    traffic: np.ndarray  # one TRAFFIC record
    no_outbox: np.ndarray  # an empty outbox, since rollouts keep no evidence log


class Batch(NamedTuple):
    """All that `run_batch` reads and writes."""

    rules: np.ndarray  # one RULES record
    tapes: np.ndarray  # one PROCESS_TAPES record
    injection: np.ndarray  # the episode's INJECTION record
    loop: np.ndarray  # the readings that a replay attack sends
    window_draws: np.ndarray  # for each tape, its WINDOW_DRAWS rows
    tool_draws: np.ndarray  # for each tape, its TOOL_DRAWS rows
    snapshot_lanes: np.ndarray  # for each snapshot, its lane as words
    snapshot_desks: np.ndarray  # for each snapshot, its DESK
    snapshot_agendas: np.ndarray  # for each snapshot, its ENTRY rows
    origins: np.ndarray  # ORIGIN rows
    rollouts: np.ndarray  # ROLLOUT rows
    outcomes: np.ndarray  # OUTCOME rows, which the batch fills in
    checkpoints: np.ndarray  # CHECKPOINT records by outcome and half hour, which the batch fills in
    usage: np.ndarray  # one USAGE record
    work: Workspace


@expanded
def context_of(batch: Batch, rollout: int) -> DeskContext:
    """Return a rollout's desk together with the arrays that it reads and writes."""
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
    """Return the block that holds a lane, and the lane's position in it."""
    return work.blocks[lane // WIDTH], lane % WIDTH
