"""Computes the facts of vocabulary/facts.py from the defender's memory.

The flat observation and learned policies both read them.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tegva.jit import Record, compiled, inlined
from tegva.jit.bits import has, lowest, size, without_lowest
from tegva.jit.blocks import record
from tegva.vocabulary import CAUSES, FIRST_MEASUREMENT, FIRST_MODULE, PRODUCTION_FRACTIONS, Tool
from tegva.vocabulary.facts import GROUP_FACTS, LINK_FACTS, OVERALL_FACTS, Fact
from tegva.world.defender.memory import is_valid
from tegva.world.rules import ACTION_FOR, GROUP_CHANNEL_BITS, GROUP_SIZE

HOUR = 3600.0
FULL_PRODUCTION = PRODUCTION_FRACTIONS.index(1.0)


def record_of(facts: Mapping[str, Fact]) -> np.dtype:
    """Return a record with a field for each of these facts that the defender's memory gives."""
    fields: dict[str, Any] = {name: "f4" for name, fact in facts.items() if fact.remembered}
    if "operator_says" in fields:
        fields["operator_says"] = ("f4", (len(CAUSES),))
    return record(**fields)


OVERALL_RECORD = record_of(OVERALL_FACTS)
GROUP_RECORD = record_of(GROUP_FACTS)
LINK_RECORD = record_of(LINK_FACTS)


@inlined
def at_work(defender: Record, tool: int, target: int) -> int:
    """Return how many actions of a tool are queued or running on a target."""
    action = ACTION_FOR[np.int64(tool), target]
    return defender.pending[action] if action >= 0 else 0


@inlined
def _completed(defender: Record, tool: int, target: int) -> int:
    return defender.memory.completed[ACTION_FOR[np.int64(tool), target]]


@compiled
def stale_after(memory: Record, channels: int, time: float) -> int:
    """Return those of a set of channels whose stale alert is about a window that ended after a time."""
    later = 0
    while channels:
        if memory.stale[lowest(channels)].event_time > time:
            later |= 1 << lowest(channels)
        channels = without_lowest(channels)
    return later


@compiled
def stale_since_remedy(memory: Record, group: int) -> int:
    """Return a group's channels whose stale alert was raised after its last repair, switch or securing, as a bit mask.

    A stale alert outlives its fault, so an older alert does not show that the remedy failed.
    """
    history, channels = memory.history[group], memory.stale_channels & GROUP_CHANNEL_BITS[group]
    return stale_after(memory, channels, max(history.repaired, history.secured, memory.switched[group]))


@compiled
def note_overall(defender: Record, facts: Record) -> None:
    """Write the facts about the whole episode into `facts`, an OVERALL_RECORD."""
    memory = defender.memory
    facts.hours_since_first_alert = (defender.now - memory.first_alert) / HOUR if memory.first_alert else 0.0
    facts.backup_available, facts.links_on_backup = defender.backup_available, size(defender.backup_links)
    facts.production_cut = defender.production_level < FULL_PRODUCTION
    for cause in range(len(CAUSES)):
        facts.operator_says[cause] = (
            is_valid(defender, memory.operator_report) and memory.operator_report.finding == cause
        )


@compiled
def note_group(defender: Record, group: int, facts: Record) -> None:
    """Write the facts about one sensor group into `facts`, a GROUP_RECORD."""
    memory, module, channels = defender.memory, FIRST_MODULE + group, GROUP_CHANNEL_BITS[group]
    stale, check = memory.stale_channels & channels, memory.field_check[group]
    facts.stale_share = size(stale) / GROUP_SIZE[group]
    facts.stale_share_since_remedy = size(stale_since_remedy(memory, group)) / GROUP_SIZE[group]
    facts.hours_stale = (defender.now - memory.stale_from[group]) / HOUR if stale else 0.0
    facts.deviates = is_valid(defender, memory.group_deviations[group, 1])
    facts.check_found_wrong = is_valid(defender, check) and check.finding > 0
    facts.check_found_nothing = is_valid(defender, check) and check.finding == 0
    facts.checking = at_work(defender, Tool.VERIFY_SENSOR.value, module)
    facts.checks = _completed(defender, Tool.VERIFY_SENSOR.value, module)
    facts.replacing_module = at_work(defender, Tool.REPLACE_IO_MODULE.value, module)
    facts.modules_replaced = _completed(defender, Tool.REPLACE_IO_MODULE.value, module)
    facts.recalibrating = 0
    while channels:
        facts.recalibrating += at_work(defender, Tool.RECALIBRATE_SENSOR.value, FIRST_MEASUREMENT + lowest(channels))
        channels = without_lowest(channels)


@compiled
def note_link(defender: Record, link: int, facts: Record) -> None:
    """Write the facts about one link into `facts`, a LINK_RECORD."""
    memory = defender.memory
    history, inspection = memory.history[link], memory.inspection[link]
    facts.reports_loss = is_valid(defender, memory.loss[link])
    facts.traced_down, facts.traced_healthy = history.traced_down, history.traced_healthy
    facts.tracing = at_work(defender, Tool.TRACE_LINK.value, link)
    facts.on_backup = has(defender.backup_links, link)
    facts.switching = at_work(defender, Tool.SWITCH_TO_BACKUP.value, link)
    facts.repairing = at_work(defender, Tool.REPAIR_LINK.value, link)
    facts.repairs = _completed(defender, Tool.REPAIR_LINK.value, link)
    facts.intrusion_reports, facts.comebacks = history.intrusions, history.comebacks
    inspected = is_valid(defender, inspection) and inspection.event_time > history.secured
    facts.tampered, facts.clean = inspected and inspection.finding == 0, inspected and inspection.finding == 1
    facts.inspecting = at_work(defender, Tool.INSPECT_TRAFFIC.value, link)
    facts.securing = at_work(defender, Tool.SECURE_LINK.value, link)
    facts.secured = history.secured > 0
