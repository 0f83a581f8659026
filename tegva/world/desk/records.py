"""The records of the desk: the half of the world that holds the fault, the agenda of events, and the defender."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tegva.jit import Record, compiled, inlined
from tegva.jit.blocks import allocate, record
from tegva.recipe import Recipe
from tegva.vocabulary import PRODUCTION_FRACTIONS, TARGETS, TOOLS, VERDICT_TOOLS, SensorFault, Wake, clock
from tegva.vocabulary.clock import NEVER
from tegva.world.defender.memory import DEFENDER
from tegva.world.incidents.attacker import ATTACKER, set_attacker
from tegva.world.incidents.scenario import Scenario
from tegva.world.published_clock import step_after_warm_up, steps_until
from tegva.world.rules import seconds

REMINDER = Wake.REMINDER.value


class BufferFull(Exception):
    """An agenda, a log or a tape is too small. Nothing was overwritten, so the caller can retry with a larger one."""


class Phase(IntEnum):
    """What an agenda entry is. Entries due at the same time are handled in this order."""

    COMPLETE = 0  # an action completes
    START = 1  # an accepted action starts, or is rejected
    WAKE = 2  # the defender is woken
    REPORT = 3  # a link report arrives
    INTRUSION_REPORT = 4  # an intrusion report arrives


# One event on the agenda.
ENTRY = record(
    step="i8",  # the step at which it is handled
    due="f8",  # its exact time in seconds, which orders the entries of one step
    phase="i8",  # a Phase
    # For an action that will start or complete.
    action="i8",  # an index into ACTIONS
    submission="i8",  # the submission's number in the episode
    submitted_step="i8",
    started_step="i8",  # only for one that will complete
    cited_subjects="i8",  # the set of targets that its cited items are about
    cited_until="f8",  # the time at which the first cited item expires
    # For a wake-up.
    wake_reason="i8",  # a Wake flag
    # For a link report or an intrusion report.
    window="i4",  # the window that it is about
    link="i2",
    finding="i2",  # a Report; link reports only
    delay="f8",  # the seconds from the window's close to its arrival
)

# Something that the executor did. It becomes a receipt in the evidence log, and a result too if it has a serial number.
EVENT = record(
    status="i8",  # the receipt's Status
    action="i8",  # an index into ACTIONS
    submission="i8",  # the submission's number in the episode
    submitted_step="i8",
    serial="i8",  # the result's number in the episode, from 1; or 0 if there is no result
    finding="i8",  # a verdict (1 for healthy), a field check's number of wrong channels, or the operator's Cause
    detail="i8",  # for a verdict, 1 if the link is on backup; for a field check, the only wrong channel; else -1
    forged="?",  # whether an attacker forged the result
)

# The costs and outcomes that the desk counts. The lane's meters count the rest.
TALLY = record(
    resource_units="f8",  # of all actions that have started
    backup_steps="i8",  # the steps before `backup_since` in which some link was on backup
    backup_since="i8",  # the first step on backup that is not yet counted, or NEVER
    resolved="?",  # whether nothing is broken and no attacker is present
    mitigated="?",  # whether it is resolved, or the only fault is a link that its backup bypasses
)

DESK = record(
    # What happens next.
    next_event="i8",  # nothing happens on the desk before this step
    agenda_size="i8",  # the number of entries on the agenda
    outbox_size="i8",  # the number of events in the outbox
    wake="i8",  # the Wake flags of this step
    silent_until="i8",  # the follow-up is not asked before this step, because a monitor is running
    ticks="i8",  # the number of the next regular wake-up, from 1
    next_tick="i8",  # its step
    # The alerts on their way. They are those of one window, since they arrive before the next closes.
    alert_step="i8",  # the step at which they arrive, or NEVER
    alert_window="i8",  # the window that raised them
    stale_alerts="i8",  # the set of channels that are stale
    deviation_alerts="i8",  # the set of channels that deviate
    # The incident, and what it has broken.
    cause="i8",  # the true Cause
    cover="i8",  # the Cause whose effect the incident has. It differs from `cause` under an attack
    attacker=ATTACKER,
    target="i8",  # the link, module or sensor that is hit, as an index into TARGETS; or -1
    sensor_freezes="?",  # whether a sensor fault freezes the reading, as opposed to a drift or a bias
    onset_step="i8",  # the step at which the incident begins
    fault_step="i8",  # the step at which the fault last began: the onset, or the step after an attacker's return
    faulty="?",  # whether the fault has begun and has not been cured
    repaired_step="i8",  # the step at which it was cured, or -1
    results_before_repair="i8",  # the value of `results` at the cure. It orders the results of that same step
    lossy_links="i8",  # the set of links that report loss at the rate of a broken link
    setting="i8",  # the faults and remedies in force, packed as physical/network.py describes
    sent_setting="i8",  # the setting that the lane has
    sent_step="i8",  # the step from which the lane has had it
    tally=TALLY,  # the costs so far
    # How far the tape has been read.
    first_window="i8",  # the window that the tape's first row is for
    next_window="i8",  # the first window whose link reports have not been handled
    verdicts=("i8", (len(VERDICT_TOOLS),)),  # how many verdicts each tool has given
    operator_reports="i8",  # how many reports the operator has given
    starts=("i8", (len(TOOLS),)),  # how often each tool has started
    reserved_targets="i8",  # the set of targets for which the first rows of tool draws are kept
    reserved_verdicts=("u1", (len(VERDICT_TOOLS),)),  # how many of those rows each tool's verdicts have used
    reserved_starts=("u1", (len(TOOLS),)),  # the same for its starts. Neither counts among `verdicts` or `starts`
    # Counters for the whole episode.
    submissions="i8",  # the number of actions submitted
    results="i8",  # the number of results, which is the last one's serial number
    # A rollout records the fate of its first action.
    watched="i8",  # the number of that submission, or -1
    watched_rejected="i8",  # the step at which it was rejected, or NEVER
    watched_started="i8",  # the step at which it started, or NEVER
    watched_completed="i8",  # the step at which it completed, or NEVER
    # The rest.
    event=EVENT,  # the event that the executor is putting together
    changed_step=("i4", (len(TARGETS),)),  # the step at which a response last touched each target
    defender=DEFENDER,  # all that a policy may read
)


class DeskContext(NamedTuple):
    """A desk with everything that it reads and writes."""

    desk: Record
    rules: Record
    agenda: np.ndarray
    outbox: np.ndarray  # empty where no evidence log is kept
    window_draws: np.ndarray
    tool_draws: np.ndarray


def new_desk(recipe: Recipe, scenario: Scenario) -> np.ndarray:
    """Return an array of one DESK record, at time 0 of a scenario."""
    desks = allocate(DESK)
    desk, executor = desks[0], recipe.executor
    desk["next_event"] = desk["ticks"] = 1
    desk["next_tick"] = step_after_warm_up(recipe.summed_clock, executor.tick)
    desk["alert_step"] = desk["tally"]["backup_since"] = NEVER
    desk["repaired_step"] = desk["watched"] = -1
    desk["sensor_freezes"] = scenario.sensor_fault == SensorFault.FROZEN
    desk["tally"]["resolved"] = desk["tally"]["mitigated"] = True
    set_incident(desk, scenario)
    defender = desk["defender"]
    defender["citation_lead"] = executor.latency + executor.citation_margin
    defender["tools"] = sum(1 << TOOLS.index(tool) for tool in recipe.tools)
    defender["backup_available"] = scenario.backup_available
    defender["operating_mode"] = scenario.operating_mode
    defender["production_level"] = PRODUCTION_FRACTIONS.index(1.0)
    defender["crews"] = executor.crews
    defender["rate_limit"] = executor.rate_limit
    defender["rate_window_steps"] = clock.steps_covering(executor.rate_window)
    defender["accepted_steps"][:] = -NEVER
    return desks


def set_incident(desk: Record, scenario: Scenario) -> None:
    """Set the incident that a desk will apply at the onset."""
    desk["cause"], desk["target"], desk["onset_step"] = scenario.cause, scenario.target, scenario.onset_step
    desk["cover"], desk["fault_step"] = scenario.cover, scenario.onset_step
    set_attacker(desk["attacker"], scenario)
    desk["next_event"] = min(desk["next_event"], scenario.onset_step)


@compiled
def add_entry(context: DeskContext, phase: int, from_step: int, delay: float) -> Record:
    """Add an entry to the agenda that is due `delay` seconds after `from_step`, and return it.

    It is handled at the first step that ends at or after that time, but never at `from_step` itself.
    """
    desk = context.desk
    if desk.agenda_size == len(context.agenda):
        raise BufferFull("the executor's agenda is full")
    entry = context.agenda[desk.agenda_size]
    desk.agenda_size += 1
    entry.phase, entry.submission = phase, 0
    entry.due = seconds(from_step, delay)
    # A report arrives by the exact clock under any numerics, since the log holds that time.
    summed = context.rules.summed_clock and phase < Phase.REPORT.value
    entry.step = from_step + max(steps_until(summed, from_step, min(delay, NEVER)), 1)
    desk.next_event = min(desk.next_event, entry.step)
    return entry


@inlined
def wake_after(context: DeskContext, delay: float, reason: int) -> None:
    """Wake the defender for a reason, `delay` seconds from now."""
    add_entry(context, Phase.WAKE.value, context.desk.defender.step, delay).wake_reason = reason


@inlined
def backup_steps_through(tally: Record, step: int) -> int:
    """Return the number of steps, up to and including `step`, in which some link was on backup."""
    return tally.backup_steps + max(step + 1 - tally.backup_since, 0)
