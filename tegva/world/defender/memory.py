"""What the defender knows: its memory of the evidence, and the state of its own actions. A policy may read it all."""

from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.jit import Record, compiled, inlined
from tegva.jit.bits import has, lowest, without_lowest
from tegva.jit.blocks import record
from tegva.jit.records import overwrite
from tegva.plant.seam import CHANNELS
from tegva.vocabulary import (
    ACTIONS,
    FIRST_ACTUATOR_LINK,
    FIRST_MODULE,
    GROUPS,
    LINKS,
    SABOTAGED_LINK,
    TARGETS,
    TOOLS,
    Alert,
    Kind,
    Report,
    Result,
    Tool,
)
from tegva.vocabulary.clock import WINDOW_STEPS
from tegva.world.defender.symptoms import A_FEED_CHANNEL, note_response, note_symptom
from tegva.world.published_clock import expiry
from tegva.world.rules import ACTION_FOR, ACTION_PAIR, ACTION_RESULT, GROUP_CHANNEL_BITS, RESULT_KIND, seconds

LONGEST_RATE_LIMIT = 8
NOTES = 16

# A remembered item. A place that has never held one is all zeros, and so is never valid.
SEEN = record(
    key="i8",  # the item's identifier; see `item_key`
    event_time="f8",  # seconds: the close of its window, or the end of its tool's work
    arrival="f8",  # the time at which it reached the defender
    valid_until="f8",  # the time at which it expires
    subject="i2",  # the target that it is about
    detail="i2",  # an alert's channel, or a field check's only wrong channel; else -1
    finding="i2",  # an Alert, a Report, a verdict (1 for healthy), a number of wrong channels, or a Cause
)
# What has happened on one link. symptoms.py defines a symptom. A time is 0 until the event has happened.
LINK_HISTORY = record(
    secured="f8",  # when `secure_link` last completed
    repaired="f8",  # when the link, its group's module or one of its sensors was last repaired
    came_back="f8",  # when a symptom last came back after a remedy
    repair="i2",  # the action that made the last repair
    comebacks="i2",  # how often a symptom has come back since the link was secured
    intrusions="i2",  # the number of intrusion reports since it was secured
    traced_down="i2",  # the number of traces that found it broken since it was repaired or secured
    traced_healthy="i2",  # the number that found it healthy since then
    remedied="?",  # whether it was repaired or switched to backup since the last comeback or securing
    had_plain_symptom="?",  # whether it has had a stale alert or a loss report, and not only deviations
)

MEMORY = record(
    stale_channels="i8",  # the set of channels whose entry in `stale` is valid
    loss_links="i8",  # the set of links whose entry in `loss` is valid
    traced_links="i8",  # the set of links whose entry in `trace` is valid
    escalated="?",  # whether the playbook has made its own escalation
    repaired_on_backup="i8",  # the set of links that are on their backup, and were repaired while on it
    # The playbook answers symptoms in the order in which they entered those sets. These three give that order.
    stale_since=("f8", (len(GROUPS),)),  # a window
    loss_since=("f8", (len(LINKS),)),  # a time
    trace_since=("f8", (len(LINKS),)),  # a step
    # These are times in seconds, or 0 if it has not happened.
    first_alert="f8",  # when the first alert arrived
    stale_from=("f8", (len(GROUPS),)),  # when the group's present run of stale alerts began
    switched=("f8", (len(LINKS),)),  # when the link went onto its backup; 0 again once it is restored
    repaired=("f8", (len(LINKS),)),  # when `repair_link` last completed
    # These two are indexed by ACTION_PAIR, which stands for a tool on a target.
    # Whether it was submitted and not rejected. An expired trace, or a link's switch in the other direction, clears it.
    tried=("u1", (len(ACTIONS),)),
    completed=("u1", (len(ACTIONS),)),  # how often it has completed, up to 255
    # The remembered items.
    deviations=(SEEN, (3,)),  # the last three deviation alerts, oldest first
    # The last deviation alert from each of the group's last two windows that raised any, older first.
    group_deviations=(SEEN, (len(GROUPS), 2)),
    operator_report=SEEN,  # the operator's latest diagnosis
    stale=(SEEN, (CHANNELS,)),  # each channel's latest stale alert
    loss=(SEEN, (len(LINKS),)),  # each link's latest loss report
    trace=(SEEN, (len(LINKS),)),  # each link's latest trace
    report=(SEEN, (len(LINKS),)),  # each link's latest report, of loss or of backup
    field_check=(SEEN, (len(GROUPS),)),  # each group's latest field check
    latest=(SEEN, (len(TOOLS),)),  # each tool's latest result, on any target
    intrusion=(SEEN, (len(LINKS),)),  # each link's latest intrusion report
    inspection=(SEEN, (len(LINKS),)),  # each link's latest inspection
    symptom=(SEEN, (len(LINKS),)),  # each link's latest symptom; kept only in a world with attacks
    history=(LINK_HISTORY, (len(LINKS),)),
)
DEFENDER = record(
    # Numbers that a follow-up policy may write. They come first, so that writing past their end changes a field that is
    # checked.
    notes=("f8", (NOTES,)),
    step="i8",  # the present step
    now="f8",  # the present time, in seconds
    citation_lead="f8",  # an item can be cited only if it stays valid for longer than this
    tools="i8",  # the set of tools that this world has
    ticket_open="?",  # whether an alert has arrived, which allows an escalation
    backup_available="?",  # whether the sensor links have backups in this episode
    operating_mode="i8",  # an index into OPERATING_MODES
    backup_links="i8",  # the set of links that are on their backup
    production_level="i8",  # an index into PRODUCTION_FRACTIONS
    crews="i8",  # the number of crews for field work, or 0 if there is no limit
    crews_at_work="i8",  # how much field work is running
    field_work_pending="i8",  # how much is queued or running
    rate_limit="i8",  # the most responses that one target accepts within the rate window
    rate_window_steps="i8",  # the length of that window
    memory=MEMORY,  # what the defender remembers of the evidence
    pending=("i4", (len(ACTIONS),)),  # how many actions are queued or running, indexed by ACTION_PAIR
    # The steps at which each target's last responses were accepted, newest first.
    accepted_steps=("i4", (len(TARGETS), LONGEST_RATE_LIMIT)),
)


@inlined
def item_key(kind: int, part: int, serial: int) -> int:
    """Return an item's identifier. `serial` is its window or its number; `part` tells apart items that share one."""
    return (kind + 1) << 48 | part << 32 | serial


def serial_of(key: int) -> int:
    """Return the serial number within an item's identifier."""
    return key & 0xFFFFFFFF


@inlined
def alert_part(finding: int, channel: int) -> int:
    """Return the `part` of an alert's identifier."""
    return finding * CHANNELS + channel


@inlined
def _note(
    seen: Record, rules: Record, key: int, step: int, delay: float, lifetime: float, subject: int, finding: int
) -> None:
    """Fill in a remembered item that is issued at `step` and arrives after `delay`."""
    seen.key, seen.subject, seen.finding, seen.detail = key, subject, finding, -1
    seen.event_time = seconds(step)
    seen.arrival = seconds(step, delay)
    seen.valid_until = expiry(rules, step, delay, lifetime)


@inlined
def _note_alert(seen: Record, rules: Record, window: int, group: int, channel: int, finding: int) -> None:
    key = item_key(Kind.ALERT.value, alert_part(finding, channel), window)
    step = (window + 1) * WINDOW_STEPS
    _note(seen, rules, key, step, rules.alert_delay, rules.alert_lifetime, FIRST_MODULE + group, finding)
    seen.detail = channel


@compiled
def remember_alerts(memory: Record, rules: Record, window: int, stale: int, deviant: int) -> None:
    """Remember the alerts of one window. `stale` and `deviant` are sets of channels."""
    arrival = seconds((window + 1) * WINDOW_STEPS, rules.alert_delay)
    memory.first_alert = memory.first_alert if memory.first_alert else arrival
    for group in range(len(GROUPS)):
        channels = stale & GROUP_CHANNEL_BITS[group]
        if channels and not memory.stale_channels & GROUP_CHANNEL_BITS[group]:
            memory.stale_since[group], memory.stale_from[group] = window, arrival
        memory.stale_channels |= channels
        while channels:
            _note_alert(memory.stale[lowest(channels)], rules, window, group, lowest(channels), Alert.STALE.value)
            if rules.has_attacks:
                note_symptom(memory, group, memory.stale[lowest(channels)])
            channels = without_lowest(channels)

        channels = deviant & GROUP_CHANNEL_BITS[group]
        if channels:
            overwrite(memory.group_deviations[group, 0], memory.group_deviations[group, 1])
        while channels:
            overwrite(memory.deviations[0], memory.deviations[1])
            overwrite(memory.deviations[1], memory.deviations[2])
            _note_alert(memory.deviations[2], rules, window, group, lowest(channels), Alert.DEVIATION.value)
            overwrite(memory.group_deviations[group, 1], memory.deviations[2])
            if rules.has_attacks:
                note_symptom(memory, group, memory.deviations[2])
                if lowest(channels) == A_FEED_CHANNEL:
                    note_symptom(memory, SABOTAGED_LINK, memory.deviations[2])
            channels = without_lowest(channels)


@compiled
def remember_report(memory: Record, rules: Record, window: int, link: int, finding: int, delay: float) -> None:
    """Remember a link report, unless one that arrived later is already remembered."""
    key = item_key(Kind.LINK_HEALTH.value, link, window)
    step = (window + 1) * WINDOW_STEPS
    arrival = seconds(step, delay)
    if arrival > memory.report[link].arrival:
        _note(memory.report[link], rules, key, step, delay, rules.report_lifetime, link, finding)
    if finding == Report.LOSS.value and arrival > memory.loss[link].arrival:
        _note(memory.loss[link], rules, key, step, delay, rules.report_lifetime, link, finding)
        if not has(memory.loss_links, link):
            memory.loss_since[link] = arrival
        memory.loss_links |= 1 << link
        if rules.has_attacks and link >= FIRST_ACTUATOR_LINK:
            note_symptom(memory, link, memory.loss[link])


@compiled
def remember_intrusion(memory: Record, rules: Record, window: int, link: int, delay: float) -> None:
    """Count an intrusion report, and remember it unless one that arrived later is already remembered."""
    key, step = item_key(Kind.INTRUSION_REPORT.value, link, window), (window + 1) * WINDOW_STEPS
    memory.history[link].intrusions += 1
    if seconds(step, delay) > memory.intrusion[link].arrival:
        _note(memory.intrusion[link], rules, key, step, delay, rules.report_lifetime, link, -1)


@compiled
def remember_result(memory: Record, rules: Record, step: int, event: Record) -> None:
    """Remember the result of a completed action."""
    tool, target, result = ACTION_TOOL[event.action], ACTION_TARGET[event.action], ACTION_RESULT[event.action]
    if result == Result.READINGS.value:  # the historian's readings cannot be cited
        return
    seen = memory.latest[tool]
    key = item_key(RESULT_KIND[tool], 0, event.serial)
    _note(seen, rules, key, step, 0.0, rules.result_lifetime[tool], target, event.finding)
    if tool == Tool.TRACE_LINK.value:
        overwrite(memory.trace[target], seen)
        memory.history[target].traced_down += event.finding == 0
        memory.history[target].traced_healthy += event.finding == 1
        if not has(memory.traced_links, target):
            memory.trace_since[target] = step
        memory.traced_links |= 1 << target
    elif tool == Tool.INSPECT_TRAFFIC.value:
        overwrite(memory.inspection[target], seen)
    elif result == Result.FIELD_CHECK.value:
        seen.detail = event.detail
        overwrite(memory.field_check[target - FIRST_MODULE], seen)
    elif result == Result.DIAGNOSIS.value:
        overwrite(memory.operator_report, seen)


@compiled
def remember_completion(defender: Record, action: int) -> None:
    """Remember that a response has completed."""
    memory, tool, target = defender.memory, ACTION_TOOL[action], ACTION_TARGET[action]
    note_response(memory, action, defender.now)
    if tool == Tool.SWITCH_TO_BACKUP.value:
        memory.switched[target] = defender.now
        memory.tried[ACTION_FOR[Tool.RESTORE_PRIMARY.value, target]] = False
    elif tool == Tool.REPAIR_LINK.value:
        memory.repaired[target] = defender.now
        memory.repaired_on_backup |= defender.backup_links & 1 << target
    elif tool == Tool.RESTORE_PRIMARY.value:
        memory.switched[target] = 0.0
        memory.repaired_on_backup &= ~(1 << target)
        memory.tried[ACTION_FOR[Tool.SWITCH_TO_BACKUP.value, target]] = False


@inlined
def count_completion(memory: Record, action: int) -> None:
    memory.completed[ACTION_PAIR[action]] = min(memory.completed[ACTION_PAIR[action]] + 1, 255)


@inlined
def remember_attempt(memory: Record, action: int, escalates: bool) -> None:
    """Remember that an action was submitted. `escalates` marks the playbook's own escalation."""
    if escalates:
        memory.escalated = True
    else:
        memory.tried[ACTION_PAIR[action]] = True


@inlined
def remember_rejection(memory: Record, action: int) -> None:
    """Let the playbook try a rejected action again."""
    memory.tried[ACTION_PAIR[action]] = False
    if ACTION_TOOL[action] == Tool.ESCALATE.value:
        memory.escalated = False


@inlined
def _expired(entries: Record, members: int, now: float) -> int:
    """Return those members of a set whose remembered items have expired."""
    expired = 0
    while members:
        if entries[lowest(members)].valid_until <= now:
            expired |= 1 << lowest(members)
        members = without_lowest(members)
    return expired


@compiled
def forget_expired(memory: Record, now: float) -> None:
    """Take expired items out of the memory's sets. A link whose trace has expired may be traced again."""
    memory.stale_channels ^= _expired(memory.stale, memory.stale_channels, now)
    memory.loss_links ^= _expired(memory.loss, memory.loss_links, now)
    links = _expired(memory.trace, memory.traced_links, now)
    memory.traced_links ^= links
    while links:
        memory.tried[ACTION_FOR[Tool.TRACE_LINK.value, lowest(links)]] = False
        links = without_lowest(links)


@inlined
def is_valid(defender: Record, seen: Record) -> bool:
    """Return whether a remembered item has not yet expired."""
    return defender.now < seen.valid_until
