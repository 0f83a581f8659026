"""The `frugal` playbook. It buys cheap verdicts, and pays for a repair only when a verdict calls for one.

It has no table of which groups are urgent, and reads no clock. Where crews are limited, a wrong repair keeps the right
one waiting, so it asks for more evidence first. There it also looks for faults that raise no stale alert. It never
reads the cost weights, so that a build can be relabelled.
"""

from tegva.jit import Record, compiled, entry_point, inlined
from tegva.jit.bits import has, lowest, size, without_lowest
from tegva.vocabulary import (
    FIRST_ACTUATOR_LINK,
    FIRST_MEASUREMENT,
    FIRST_MODULE,
    GROUPS,
    LINKS,
    MEASUREMENTS,
    SABOTAGED_LINK,
    Report,
    Tool,
)
from tegva.world.defender.facts import at_work, stale_after, stale_since_remedy
from tegva.world.defender.memory import is_valid
from tegva.world.defender.symptoms import A_FEED_CHANNEL, LINK_OF_TARGET, TOOL_REPAIRS
from tegva.world.policies.plans import action_for, append, cite, new_citation, propose, repeat
from tegva.world.policies.vigilant import TAMPERED
from tegva.world.rules import ACTION_TAKES_CREW, GROUP_CHANNEL_BITS, GROUP_SIZE

DECISIVE = 2  # With limited crews, a repair needs this many more verdicts for it than against it.
REACTOR_MODULE = FIRST_MODULE + GROUPS.index("reactor")
# The controller hides a wrong reactor temperature, but the changed reactions show in these channels.
_DOWNSTREAM = ("separator_level", "purge_D_concentration", "purge_G_concentration", "purge_H_concentration")
REACTION_CHANNELS = sum(1 << MEASUREMENTS.index(name) for name in _DOWNSTREAM)
SETTLING_SECONDS = 10_800  # A repaired fault explains the deviations of this long afterwards.


@inlined
def _seems_broken(defender: Record, link: int) -> bool:
    memory = defender.memory
    if link < FIRST_ACTUATOR_LINK:
        return stale_since_remedy(memory, link) != 0
    symptom = memory.symptom[link]
    lost_feed = link == SABOTAGED_LINK and is_valid(defender, symptom) and symptom.detail == A_FEED_CHANNEL
    return lost_feed or memory.history[link].traced_down > 0


@inlined
def _was_found_tampered(memory: Record, link: int) -> bool:
    verdict = memory.inspection[link]
    return verdict.finding == TAMPERED and verdict.event_time > memory.history[link].secured


@compiled
def _may_be_attacked(defender: Record, link: int) -> bool:
    """Return whether a link was found tampered with, or seems broken and has yet to be inspected."""
    memory, history = defender.memory, defender.memory.history[link]
    if history.secured or not has(defender.tools, Tool.SECURE_LINK.value):
        return False
    uninspected = memory.inspection[link].event_time <= history.repaired
    return _was_found_tampered(memory, link) or (uninspected and _seems_broken(defender, link))


@compiled
def _use(defender: Record, plan: Record, tool: int, target: int, copies: int) -> None:
    """Plan some copies of a tool on a target, unless the tool is already at work there.

    Two copies of a repair finish when the quicker does, but would take two crews. Two traces give two verdicts.
    With limited crews a remedy waits for the link's inspection, so that the crew stays free to secure the link.
    """
    is_remedy = TOOL_REPAIRS[tool] or tool == Tool.SWITCH_TO_BACKUP.value
    if defender.crews and is_remedy and _may_be_attacked(defender, LINK_OF_TARGET[target]):
        return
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
def _diagnose(defender: Record, link: int) -> tuple[bool, bool]:
    """Return whether the evidence calls a sensor link broken, and whether it calls it healthy."""
    memory = defender.memory
    history, loss = memory.history[link], memory.loss[link]
    if not defender.crews:
        return history.traced_down > 0, history.traced_healthy > 0
    lead = history.traced_down - history.traced_healthy if is_valid(defender, memory.trace[link]) else 0
    if is_valid(defender, loss) and loss.event_time > max(history.repaired, history.secured):
        lead += DECISIVE  # A healthy link very seldom reports loss just when its group is stale.
    return lead >= DECISIVE, lead <= -DECISIVE


@inlined
def _trace(defender: Record, plan: Record, link: int) -> None:
    """Plan two traces of a sensor link at first, and then one at a time."""
    history = defender.memory.history[link]
    _use(defender, plan, Tool.TRACE_LINK.value, link, 1 if history.traced_down + history.traced_healthy else 2)


@inlined
def _is_being_mended(defender: Record, group: int) -> bool:
    repairs = at_work(defender, Tool.REPAIR_LINK.value, group) + at_work(defender, Tool.SECURE_LINK.value, group)
    return repairs + at_work(defender, Tool.REPLACE_IO_MODULE.value, FIRST_MODULE + group) > 0


@compiled
def _answer_stale_group(defender: Record, plan: Record, group: int, channels: int) -> None:
    """Trace a stale group's link, and repair the link or the module as the verdicts say."""
    broken, healthy = _diagnose(defender, group)
    new_citation(plan)
    while channels:
        cite(defender, plan, defender.memory.stale[lowest(channels)])
        channels = without_lowest(channels)
    if broken:
        _use(defender, plan, Tool.SWITCH_TO_BACKUP.value, group, 1)
    if at_work(defender, Tool.SECURE_LINK.value, group):
        return
    if broken:
        _use(defender, plan, Tool.REPAIR_LINK.value, group, 1)
    if healthy:  # start two, since this is the slowest repair and no backup bridges it
        _use(defender, plan, Tool.REPLACE_IO_MODULE.value, FIRST_MODULE + group, 2)
    if not (broken or healthy or _is_being_mended(defender, group)):
        _trace(defender, plan, group)


@compiled
def _answer_bypassed_link(defender: Record, plan: Record, link: int) -> None:
    """Repair a link that was left on its backup for want of a crew, or restore it if it turns out to be healthy."""
    broken, healthy = _diagnose(defender, link)
    _cite_only(defender, plan, defender.memory.report[link])
    if broken or healthy:
        _use(defender, plan, Tool.REPAIR_LINK.value if broken else Tool.RESTORE_PRIMARY.value, link, 1)
    elif defender.field_work_pending < defender.crews:
        _trace(defender, plan, link)


@compiled
def _answer_group(defender: Record, plan: Record, group: int) -> None:
    """Answer a group's stale alerts and its field check, and leave its backup once the link is mended."""
    memory, channels = defender.memory, stale_since_remedy(defender.memory, group)
    history, check, report = memory.history[group], memory.field_check[group], memory.report[group]
    remedied = max(history.repaired, history.secured)
    if defender.crews:  # The repair may still be waiting for a crew, so a switch to backup settles nothing.
        channels = stale_after(memory, memory.stale_channels & GROUP_CHANNEL_BITS[group], remedied)
    is_stale = size(channels) >= max(2, (GROUP_SIZE[group] + 1) // 2)
    if is_stale:
        _answer_stale_group(defender, plan, group, channels)
    elif not at_work(defender, Tool.SECURE_LINK.value, group):
        while channels:
            _cite_only(defender, plan, memory.stale[lowest(channels)])
            _use(defender, plan, Tool.RECALIBRATE_SENSOR.value, FIRST_MEASUREMENT + lowest(channels), 1)
            channels = without_lowest(channels)
    if check.finding == 1 and check.event_time > history.repaired:
        _cite_only(defender, plan, check)
        _use(defender, plan, Tool.RECALIBRATE_SENSOR.value, FIRST_MEASUREMENT + check.detail, 1)
    if has(defender.backup_links, group) and report.finding == Report.BACKUP.value:
        if remedied > memory.switched[group]:
            _cite_only(defender, plan, report)
            _use(defender, plan, Tool.RESTORE_PRIMARY.value, group, 1)
        elif defender.crews and not (is_stale or _is_being_mended(defender, group)):
            _answer_bypassed_link(defender, plan, group)


@compiled
def _answer_actuator_link(defender: Record, plan: Record, link: int) -> None:
    """Trace an actuator link after a new loss report, and repair it if the trace finds it broken."""
    history, loss, trace = defender.memory.history[link], defender.memory.loss[link], defender.memory.trace[link]
    if at_work(defender, Tool.REPAIR_LINK.value, link) or at_work(defender, Tool.SECURE_LINK.value, link):
        return
    if history.traced_down and is_valid(defender, trace) and trace.finding == 0:
        confirmed = not defender.crews or history.traced_down >= DECISIVE
        _cite_only(defender, plan, trace)
        _use(defender, plan, Tool.REPAIR_LINK.value if confirmed else Tool.TRACE_LINK.value, link, 1)
    elif is_valid(defender, loss) and loss.event_time > max(trace.event_time, history.repaired, history.secured):
        new_citation(plan)
        _use(defender, plan, Tool.TRACE_LINK.value, link, 1)


@compiled
def _guard_link(defender: Record, plan: Record, link: int) -> None:
    """Secure a link that was found tampered with, or inspect one that is suspect.

    A link that seems broken is inspected at once and after each repair. Any other is inspected after its second
    intrusion report. If a finding of tampering lapses while the crews are busy, the link is inspected again.
    """
    memory = defender.memory
    history, verdict = memory.history[link], memory.inspection[link]
    if at_work(defender, Tool.SECURE_LINK.value, link):
        return
    if _was_found_tampered(memory, link) and (defender.crews or is_valid(defender, verdict)):
        _cite_only(defender, plan, verdict)
        lapsed = defender.crews > 0 and not plan.draft.count
        _use(defender, plan, Tool.INSPECT_TRAFFIC.value if lapsed else Tool.SECURE_LINK.value, link, 1)
    elif not history.secured:
        broken = _seems_broken(defender, link)
        reported = history.intrusions > (0 if broken else 1) and memory.intrusion[link].event_time > verdict.event_time
        if reported or (broken and verdict.event_time <= history.repaired):
            new_citation(plan)
            _use(defender, plan, Tool.INSPECT_TRAFFIC.value, link, 1)


@compiled
def _check_reactor(defender: Record, plan: Record) -> None:
    """Check the reactor's sensors in the field, once, if the reactions deviate and no known fault explains it."""
    memory = defender.memory
    if memory.stale_channels or not is_valid(defender, memory.deviations[2]):
        return
    for link in range(len(LINKS)):
        remedied = max(memory.history[link].repaired, memory.history[link].secured)
        if remedied and defender.now < remedied + SETTLING_SECONDS:
            return
    for index in range(len(memory.deviations)):
        if has(REACTION_CHANNELS, memory.deviations[index].detail):
            _cite_only(defender, plan, memory.deviations[index])
            propose(defender, plan, action_for(Tool.VERIFY_SENSOR.value, REACTOR_MODULE))


@entry_point
def frugal(defender: Record, plan: Record) -> None:
    """Add the `frugal` playbook's actions to the plan. It repairs a link or a module only on evidence about it."""
    for link in range(len(LINKS) if has(defender.tools, Tool.SECURE_LINK.value) else 0):
        _guard_link(defender, plan, link)
    for group in range(len(GROUPS)):
        _answer_group(defender, plan, group)
    for link in range(FIRST_ACTUATOR_LINK, len(LINKS)):
        _answer_actuator_link(defender, plan, link)
    if defender.crews:
        _check_reactor(defender, plan)
