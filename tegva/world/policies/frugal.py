"""The `frugal` playbook. It buys cheap verdicts, and pays for a repair only when a verdict calls for one.

It has no table of which groups are urgent.
"""

from tegva.jit import Record, compiled, entry_point, inlined
from tegva.jit.bits import has, lowest, size, without_lowest
from tegva.vocabulary import (
    FIRST_ACTUATOR_LINK,
    FIRST_MEASUREMENT,
    FIRST_MODULE,
    GROUPS,
    LINKS,
    SABOTAGED_LINK,
    Report,
    Tool,
)
from tegva.world.defender.facts import at_work, stale_since_remedy
from tegva.world.defender.memory import is_valid
from tegva.world.defender.symptoms import A_FEED_CHANNEL
from tegva.world.policies.plans import action_for, append, cite, new_citation, repeat
from tegva.world.policies.vigilant import TAMPERED
from tegva.world.rules import ACTION_TAKES_CREW, GROUP_SIZE


@compiled
def _use(defender: Record, plan: Record, tool: int, target: int, copies: int) -> None:
    """Plan some copies of a tool on a target, unless the tool is already at work there.

    Two copies of a repair finish when the quicker does, but would take two crews. Two traces give two verdicts.
    """
    planned, action = plan.size, action_for(tool, target)
    repeat(defender, plan, action)
    if plan.size > planned and not (defender.crews and ACTION_TAKES_CREW[action]):
        for _ in range(copies - 1):
            append(plan, action)


@inlined
def _cite_only(defender: Record, plan: Record, seen: Record) -> None:
    new_citation(plan)
    cite(defender, plan, seen)


@compiled
def _answer_stale_group(defender: Record, plan: Record, group: int, channels: int) -> None:
    """Trace a stale group's link, and repair the link or the module as the verdicts say."""
    history, module = defender.memory.history[group], FIRST_MODULE + group
    new_citation(plan)
    while channels:
        cite(defender, plan, defender.memory.stale[lowest(channels)])
        channels = without_lowest(channels)
    if history.traced_down:
        _use(defender, plan, Tool.SWITCH_TO_BACKUP.value, group, 1)
    if at_work(defender, Tool.SECURE_LINK.value, group):
        return
    if history.traced_down:
        _use(defender, plan, Tool.REPAIR_LINK.value, group, 1)
    if history.traced_healthy:  # start two, since this is the slowest repair and no backup bridges it
        _use(defender, plan, Tool.REPLACE_IO_MODULE.value, module, 2)
    busy = at_work(defender, Tool.REPAIR_LINK.value, group) + at_work(defender, Tool.REPLACE_IO_MODULE.value, module)
    if not history.traced_down + history.traced_healthy + busy:
        _use(defender, plan, Tool.TRACE_LINK.value, group, 2)


@compiled
def _answer_group(defender: Record, plan: Record, group: int) -> None:
    """Answer a group's stale alerts and its field check, and leave its backup once the link is mended."""
    memory, channels = defender.memory, stale_since_remedy(defender.memory, group)
    history, check, report = memory.history[group], memory.field_check[group], memory.report[group]
    if size(channels) >= max(2, (GROUP_SIZE[group] + 1) // 2):
        _answer_stale_group(defender, plan, group, channels)
    elif not at_work(defender, Tool.SECURE_LINK.value, group):
        while channels:
            _cite_only(defender, plan, memory.stale[lowest(channels)])
            _use(defender, plan, Tool.RECALIBRATE_SENSOR.value, FIRST_MEASUREMENT + lowest(channels), 1)
            channels = without_lowest(channels)
    if check.finding == 1 and check.event_time > history.repaired:
        _cite_only(defender, plan, check)
        _use(defender, plan, Tool.RECALIBRATE_SENSOR.value, FIRST_MEASUREMENT + check.detail, 1)
    mended = max(history.repaired, history.secured) > memory.switched[group]
    if has(defender.backup_links, group) and mended and report.finding == Report.BACKUP.value:
        _cite_only(defender, plan, report)
        _use(defender, plan, Tool.RESTORE_PRIMARY.value, group, 1)


@compiled
def _answer_actuator_link(defender: Record, plan: Record, link: int) -> None:
    """Trace an actuator link after a new loss report, and repair it if the trace finds it broken."""
    history, loss, trace = defender.memory.history[link], defender.memory.loss[link], defender.memory.trace[link]
    if at_work(defender, Tool.REPAIR_LINK.value, link) or at_work(defender, Tool.SECURE_LINK.value, link):
        return
    if history.traced_down and is_valid(defender, trace) and trace.finding == 0:
        _cite_only(defender, plan, trace)
        _use(defender, plan, Tool.REPAIR_LINK.value, link, 1)
    elif is_valid(defender, loss) and loss.event_time > max(trace.event_time, history.repaired, history.secured):
        new_citation(plan)
        _use(defender, plan, Tool.TRACE_LINK.value, link, 1)


@inlined
def _seems_broken(defender: Record, link: int) -> bool:
    memory = defender.memory
    if link < FIRST_ACTUATOR_LINK:
        return stale_since_remedy(memory, link) != 0
    symptom = memory.symptom[link]
    lost_feed = link == SABOTAGED_LINK and is_valid(defender, symptom) and symptom.detail == A_FEED_CHANNEL
    return lost_feed or memory.history[link].traced_down > 0


@compiled
def _guard_link(defender: Record, plan: Record, link: int) -> None:
    """Secure a link that was found tampered with, or inspect one that is suspect.

    A link that seems broken is inspected at once and after each repair. Any other is inspected after its second
    intrusion report.
    """
    memory = defender.memory
    history, verdict = memory.history[link], memory.inspection[link]
    if at_work(defender, Tool.SECURE_LINK.value, link):
        return
    if is_valid(defender, verdict) and verdict.finding == TAMPERED and verdict.event_time > history.secured:
        _cite_only(defender, plan, verdict)
        _use(defender, plan, Tool.SECURE_LINK.value, link, 1)
    elif not history.secured:
        broken = _seems_broken(defender, link)
        reported = history.intrusions > (0 if broken else 1) and memory.intrusion[link].event_time > verdict.event_time
        if reported or (broken and verdict.event_time <= history.repaired):
            new_citation(plan)
            _use(defender, plan, Tool.INSPECT_TRAFFIC.value, link, 1)


@entry_point
def frugal(defender: Record, plan: Record) -> None:
    """Add the `frugal` playbook's actions to the plan. It repairs a link or a module only after a verdict on it."""
    for link in range(len(LINKS) if has(defender.tools, Tool.SECURE_LINK.value) else 0):
        _guard_link(defender, plan, link)
    for group in range(len(GROUPS)):
        _answer_group(defender, plan, group)
    for link in range(FIRST_ACTUATOR_LINK, len(LINKS)):
        _answer_actuator_link(defender, plan, link)
