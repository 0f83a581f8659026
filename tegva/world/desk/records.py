"""The state of the world's event-driven half: the faults, the executor's agenda, and the defender."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tegva.jit import Record, compiled, inlined
from tegva.jit.blocks import record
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
    """An agenda, log or tape ran out. Nothing was overrun; run again with a larger one."""


class Phase(IntEnum):
    """What an agenda entry is. Entries due at the same time are handled in this order."""

    COMPLETE = 0
    START = 1
    WAKE = 2
    REPORT = 3
    INTRUSION_REPORT = 4


ENTRY = record(
    step="i8",
    due="f8",
    phase="i8",
    # An action on its way.
    action="i8",
    submission="i8",
    submitted_step="i8",
    cited_subjects="i8",
    cited_until="f8",
    wake_reason="i8",
    # A link or intrusion report on its way.
    window="i4",
    link="i2",
    finding="i2",
    delay="f8",
)

# Something that the executor did, for the evidence log: a receipt, and with a serial number a result too.
EVENT = record(
    status="i8", action="i8", submission="i8", submitted_step="i8", serial="i8", finding="i8", detail="i8", forged="?"
)

TALLY = record(
    resource_units="f8",
    backup_steps="i8",  # up to backup_since
    backup_since="i8",  # the first step of the present spell on backup, or NEVER
    resolved="?",
    mitigated="?",
)

DESK = record(
    next_event="i8",  # nothing happens here before this step
    agenda_size="i8",
    outbox_size="i8",
    wake="i8",  # this step's reasons
    silent_until="i8",  # the defender sleeps through wake-ups before this step
    ticks="i8",
    next_tick="i8",
    # Alerts on their way: one window's, since they arrive before the next closes.
    alert_step="i8",
    alert_window="i8",
    stale_alerts="i8",
    deviation_alerts="i8",
    # The incident and what it has broken.
    cause="i8",
    cover="i8",  # the cause whose fault it has
    attacker=ATTACKER,
    target="i8",
    sensor_freezes="?",
    onset_step="i8",
    fault_step="i8",  # the onset, or the step after the attacker last came back
    faulty="?",  # it has begun, and has not been cured
    repaired_step="i8",
    results_before_repair="i8",  # a tool that ends in the repair's step may read the state before it, or after
    lossy_links="i8",  # the set that reports at the rate of a link that is down
    setting="i8",
    sent_setting="i8",  # the one that the lane has
    sent_step="i8",  # since when
    tally=TALLY,
    # How far the tape has been read.
    first_window="i8",
    next_window="i8",
    verdicts=("i8", (len(VERDICT_TOOLS),)),
    operator_reports="i8",
    starts=("i8", (len(TOOLS),)),
    submissions="i8",
    results="i8",
    # The fate of one submission, as steps or NEVER.
    watched="i8",
    watched_rejected="i8",
    watched_started="i8",
    watched_completed="i8",
    event=EVENT,  # the one being made
    changed_step=("i4", (len(TARGETS),)),
    defender=DEFENDER,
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
    desks = np.zeros(1, DESK)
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
    defender["production_level"] = PRODUCTION_FRACTIONS.index(1.0)
    defender["rate_limit"] = executor.rate_limit
    defender["rate_window_steps"] = clock.steps_covering(executor.rate_window)
    defender["accepted_steps"][:] = -NEVER
    return desks


def set_incident(desk: Record, scenario: Scenario) -> None:
    desk["cause"], desk["target"], desk["onset_step"] = scenario.cause, scenario.target, scenario.onset_step
    desk["cover"], desk["fault_step"] = scenario.cover, scenario.onset_step
    set_attacker(desk["attacker"], scenario)
    desk["next_event"] = min(desk["next_event"], scenario.onset_step)


@compiled
def add_entry(context: DeskContext, phase: int, from_step: int, delay: float) -> Record:
    """A new agenda entry, handled at the first step at or after its time, and never in the step that it counts from."""
    desk = context.desk
    if desk.agenda_size == len(context.agenda):
        raise BufferFull("the executor's agenda is full")
    entry = context.agenda[desk.agenda_size]
    desk.agenda_size += 1
    entry.phase, entry.submission = phase, 0
    entry.due = seconds(from_step, delay)
    summed = context.rules.summed_clock and phase < Phase.REPORT.value  # the log has its arrival in exact time
    entry.step = from_step + max(steps_until(summed, from_step, min(delay, NEVER)), 1)
    desk.next_event = min(desk.next_event, entry.step)
    return entry


@inlined
def wake_after(context: DeskContext, delay: float, reason: int) -> None:
    add_entry(context, Phase.WAKE.value, context.desk.defender.step, delay).wake_reason = reason


@inlined
def backup_steps_through(tally: Record, step: int) -> int:
    return tally.backup_steps + max(step + 1 - tally.backup_since, 0)
