"""The built-in playbooks: the paper's `act_first` and `investigate_first`, and `informed`, `vigilant` and `frugal`."""

import numpy as np

from tegva.jit import Record, compiled, entry_point, inlined
from tegva.jit.bits import has, lowest, size, without_lowest
from tegva.vocabulary import (
    FIRST_ACTUATOR_LINK,
    FIRST_MEASUREMENT,
    FIRST_MODULE,
    GROUPS,
    LINKS,
    TICKET,
    Cause,
    Report,
    Tool,
)
from tegva.world.defender.facts import stale_after
from tegva.world.defender.memory import is_valid
from tegva.world.policies.frugal import frugal
from tegva.world.policies.plans import action_for, append, cite, is_pending, new_citation, propose
from tegva.world.policies.vigilant import watch_links
from tegva.world.rules import GROUP_CHANNEL_BITS, GROUP_SIZE

ACTUATOR_LINKS = (1 << len(LINKS)) - (1 << FIRST_ACTUATOR_LINK)


@inlined
def _longest_remembered(since: np.ndarray, members: int) -> int:
    """Return the member of a set whose entry in `since` is the earliest."""
    first = lowest(members)
    while members:
        if since[lowest(members)] < since[first]:
            first = lowest(members)
        members = without_lowest(members)
    return first


@compiled
def _cite_stale(defender: Record, plan: Record, channels: int) -> None:
    """Start a new citation of these channels' stale alerts."""
    new_citation(plan)
    while channels:
        cite(defender, plan, defender.memory.stale[lowest(channels)])
        channels = without_lowest(channels)


@inlined
def _is_group_wide(channels: int, group: int) -> bool:
    """Return whether a set of channels is at least half of its group, and at least two."""
    return size(channels) >= max(2, (GROUP_SIZE[group] + 1) // 2)


@compiled
def _remedy(defender: Record, plan: Record, group: int, blame_module: bool) -> None:
    """Propose to replace the group's module, or else to bypass and repair its sensor link."""
    if blame_module:
        propose(defender, plan, action_for(Tool.REPLACE_IO_MODULE.value, FIRST_MODULE + group))
    else:
        propose(defender, plan, action_for(Tool.SWITCH_TO_BACKUP.value, group))
        propose(defender, plan, action_for(Tool.REPAIR_LINK.value, group))


@compiled
def _follow_verdict(defender: Record, plan: Record, group: int, informed: bool) -> bool:
    """Propose the remedy for a remembered verdict on the link or the module. Return False if there is no verdict."""
    memory = defender.memory
    check, report = memory.field_check[group], memory.operator_report
    names_one = report.finding == Cause.LINK_FAULT.value or report.finding == Cause.IO_MODULE_FAULT.value
    if has(memory.traced_links, group):
        verdict, blame_module = memory.trace[group], memory.trace[group].finding == 1
    elif informed and is_valid(defender, check):
        verdict, blame_module = check, check.finding > 0
    elif informed and is_valid(defender, report) and names_one:
        verdict, blame_module = report, report.finding == Cause.IO_MODULE_FAULT.value
    else:
        return False
    cite(defender, plan, verdict)
    _remedy(defender, plan, group, blame_module)
    return True


@compiled
def _answer_stale_group(defender: Record, plan: Record, group: int, investigate: bool, informed: bool) -> None:
    """Plan the answer to a group's stale alerts. A group's index is also that of its sensor link."""
    memory = defender.memory
    channels = memory.stale_channels & GROUP_CHANNEL_BITS[group]
    if not _is_group_wide(channels, group):
        while channels:
            _cite_stale(defender, plan, 1 << lowest(channels))
            propose(defender, plan, action_for(Tool.RECALIBRATE_SENSOR.value, FIRST_MEASUREMENT + lowest(channels)))
            channels = without_lowest(channels)
        return

    _cite_stale(defender, plan, channels)
    if _follow_verdict(defender, plan, group, informed):
        return
    switched = memory.switched[group] > 0
    remedied = memory.switched[group] if switched else memory.repaired[group]
    persisting = stale_after(memory, channels, remedied) if remedied else 0
    trace = action_for(Tool.TRACE_LINK.value, group)
    if _is_group_wide(persisting, group):  # the link's remedy did not help
        _cite_stale(defender, plan, persisting)
        _remedy(defender, plan, group, True)
    elif switched:
        propose(defender, plan, action_for(Tool.REPAIR_LINK.value, group))
    elif is_pending(defender, trace) or is_pending(
        defender, action_for(Tool.REPLACE_IO_MODULE.value, FIRST_MODULE + group)
    ):
        return
    elif investigate:
        propose(defender, plan, trace)
    else:
        _remedy(defender, plan, group, False)


@compiled
def _answer_actuator_link(defender: Record, plan: Record, link: int, investigate: bool) -> None:
    """Plan the answer to an actuator link's loss report or trace."""
    memory = defender.memory
    trace, repair = action_for(Tool.TRACE_LINK.value, link), action_for(Tool.REPAIR_LINK.value, link)
    new_citation(plan)
    if has(memory.loss_links, link):
        cite(defender, plan, memory.loss[link])
    if has(memory.traced_links, link):
        if memory.trace[link].finding == 0:
            cite(defender, plan, memory.trace[link])
            propose(defender, plan, repair)
    elif not is_pending(defender, trace):
        propose(defender, plan, trace if investigate else repair)


@compiled
def _escalate_repeated_deviation(defender: Record, plan: Record) -> None:
    """Escalate once, when a group has valid deviation alerts from two windows.

    It ignores what has been tried, so it escalates even after an escalation that the playbook did not make.
    """
    memory = defender.memory
    if memory.escalated or plan.escalation >= 0 or not is_valid(defender, memory.deviations[2]):
        return
    for group in range(len(GROUPS)):
        if is_valid(defender, memory.group_deviations[group, 0]) and is_valid(
            defender, memory.group_deviations[group, 1]
        ):
            new_citation(plan)
            for index in range(len(memory.deviations)):
                cite(defender, plan, memory.deviations[index])
            if plan.draft.count:
                plan.escalation = plan.size
                append(plan, action_for(Tool.ESCALATE.value, TICKET))
            return


@compiled
def _repair_bypassed_links(defender: Record, plan: Record) -> None:
    """Propose to repair each link whose backup ended its group's stale alerts before a crew was free for it."""
    memory = defender.memory
    for group in range(len(GROUPS)):
        was_stale = 0 < memory.stale_from[group] < memory.switched[group]
        if was_stale and not memory.stale_channels & GROUP_CHANNEL_BITS[group] and not memory.history[group].repaired:
            new_citation(plan)
            cite(defender, plan, memory.report[group])
            propose(defender, plan, action_for(Tool.REPAIR_LINK.value, group))


@compiled
def _follow_playbook(defender: Record, plan: Record, investigate: bool, informed: bool) -> None:
    """Answer the stale groups and then the suspect actuator links, each in the order in which they came to notice."""
    memory = defender.memory
    groups = 0
    for group in range(len(GROUPS)):
        groups |= int(memory.stale_channels & GROUP_CHANNEL_BITS[group] != 0) << group
    while groups:
        group = _longest_remembered(memory.stale_since, groups)
        _answer_stale_group(defender, plan, group, investigate, informed)
        groups ^= 1 << group

    reported = memory.loss_links & ACTUATOR_LINKS
    only_traced = memory.traced_links & ACTUATOR_LINKS & ~reported
    for links, since in ((reported, memory.loss_since), (only_traced, memory.trace_since)):
        while links:
            link = _longest_remembered(since, links)
            _answer_actuator_link(defender, plan, link, investigate)
            links ^= 1 << link
    if defender.crews:
        _repair_bypassed_links(defender, plan)


@compiled
def _use_checks_and_leave_backups(defender: Record, plan: Record) -> None:
    """Recalibrate a channel that a field check singles out, and restore a link that was repaired on its backup."""
    memory = defender.memory
    for group in range(len(GROUPS)):
        check, report = memory.field_check[group], memory.report[group]
        if check.finding == 1:
            new_citation(plan)
            cite(defender, plan, check)
            propose(defender, plan, action_for(Tool.RECALIBRATE_SENSOR.value, FIRST_MEASUREMENT + check.detail))
        if has(memory.repaired_on_backup, group) and report.finding == Report.BACKUP.value:
            new_citation(plan)
            cite(defender, plan, report)
            propose(defender, plan, action_for(Tool.RESTORE_PRIMARY.value, group))


@entry_point
def act_first(defender: Record, plan: Record) -> None:
    """Add the published playbook's actions to the plan. It repairs a suspect link without tracing it first."""
    _follow_playbook(defender, plan, False, False)
    _escalate_repeated_deviation(defender, plan)


@entry_point
def investigate_first(defender: Record, plan: Record) -> None:
    """Add the published playbook's actions to the plan. It traces a suspect link before it repairs anything."""
    _follow_playbook(defender, plan, True, False)
    _escalate_repeated_deviation(defender, plan)


@entry_point
def informed(defender: Record, plan: Record) -> None:
    """Plan as `act_first` does, but also use field checks and the operator, and leave a backup after a repair."""
    _follow_playbook(defender, plan, False, True)
    _escalate_repeated_deviation(defender, plan)
    _use_checks_and_leave_backups(defender, plan)


@entry_point
def vigilant(defender: Record, plan: Record) -> None:
    """Plan as `informed` does, without its escalation. Also inspect and secure the links that may have an attacker."""
    _follow_playbook(defender, plan, False, True)
    _use_checks_and_leave_backups(defender, plan)
    watch_links(defender, plan)


BUILT_IN_POLICIES = {policy.__name__: policy for policy in (act_first, investigate_first, informed, vigilant, frugal)}
