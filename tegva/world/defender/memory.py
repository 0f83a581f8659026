"""What the defender knows: its memory of the evidence, and the state of its own actions. Nothing here is hidden."""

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

# A remembered item. One that was never seen has a validity end of 0.
SEEN = record(key="i8", event_time="f8", arrival="f8", valid_until="f8", subject="i2", detail="i2", finding="i2")
# What has become of a link's symptoms. A time is 0 until it has happened.
LINK_HISTORY = record(
    secured="f8",
    repaired="f8",  # the link, or its group's module or a sensor of it
    came_back="f8",
    repair="i2",  # the action that did
    comebacks="i2",  # since it was secured
    intrusions="i2",  # reports, since it was secured
    traced_down="i2",  # verdicts, since it was repaired or secured
    traced_healthy="i2",
    remedied="?",  # since the last comeback
    had_plain_symptom="?",  # a stale alert or a loss report, and no mere deviation
)

MEMORY = record(
    stale_channels="i8",  # the sets that have an entry in stale, loss and trace
    loss_links="i8",
    traced_links="i8",
    escalated="?",
    repaired_on_backup="i8",  # a set of links
    # When each came into memory, which is the order that the playbook takes them in.
    stale_since=("f8", (len(GROUPS),)),
    loss_since=("f8", (len(LINKS),)),
    trace_since=("f8", (len(LINKS),)),
    first_alert="f8",  # when it came, or 0
    stale_from=("f8", (len(GROUPS),)),  # when the group's present spell of stale alerts began
    switched=("f8", (len(LINKS),)),  # when a switch to backup completed, or 0
    repaired=("f8", (len(LINKS),)),
    tried=("u1", (len(ACTIONS),)),  # by ACTION_PAIR
    completed=("u1", (len(ACTIONS),)),  # how many, up to 255, by ACTION_PAIR
    deviations=(SEEN, (3,)),  # the latest deviation alerts, oldest first
    group_deviations=(SEEN, (len(GROUPS), 2)),  # an alert from each of the last two windows that raised any
    operator_report=SEEN,
    stale=(SEEN, (CHANNELS,)),
    loss=(SEEN, (len(LINKS),)),
    trace=(SEEN, (len(LINKS),)),
    report=(SEEN, (len(LINKS),)),  # each link's newest, loss or backup
    field_check=(SEEN, (len(GROUPS),)),
    latest=(SEEN, (len(TOOLS),)),  # each tool's newest result, on any target
    # Each link's newest, in a world that has attacks.
    intrusion=(SEEN, (len(LINKS),)),
    inspection=(SEEN, (len(LINKS),)),
    symptom=(SEEN, (len(LINKS),)),
    history=(LINK_HISTORY, (len(LINKS),)),
)
DEFENDER = record(
    notes=("f8", (NOTES,)),  # a follow-up's own. They come first, so that an overrun lands on guarded fields
    step="i8",
    now="f8",
    citation_lead="f8",  # a cited item must stay valid for longer than this
    tools="i8",  # the set that this world has
    ticket_open="?",
    backup_available="?",
    backup_links="i8",
    production_level="i8",  # an index into PRODUCTION_FRACTIONS
    rate_limit="i8",
    rate_window_steps="i8",
    memory=MEMORY,
    pending=("i4", (len(ACTIONS),)),  # how many are queued or running, by ACTION_PAIR
    accepted_steps=("i4", (len(TARGETS), LONGEST_RATE_LIMIT)),  # of responses, newest first
)


@inlined
def item_key(kind: int, part: int, serial: int) -> int:
    """An item's identifier as a number. `part` tells apart the items of one kind in one window."""
    return (kind + 1) << 48 | part << 32 | serial


def serial_of(key: int) -> int:
    return key & 0xFFFFFFFF


@inlined
def alert_part(finding: int, channel: int) -> int:
    return finding * CHANNELS + channel


@inlined
def _note(
    seen: Record, rules: Record, key: int, step: int, delay: float, lifetime: float, subject: int, finding: int
) -> None:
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
    key, step = item_key(Kind.INTRUSION_REPORT.value, link, window), (window + 1) * WINDOW_STEPS
    memory.history[link].intrusions += 1
    if seconds(step, delay) > memory.intrusion[link].arrival:
        _note(memory.intrusion[link], rules, key, step, delay, rules.report_lifetime, link, -1)


@compiled
def remember_result(memory: Record, rules: Record, step: int, event: Record) -> None:
    tool, target, result = ACTION_TOOL[event.action], ACTION_TARGET[event.action], ACTION_RESULT[event.action]
    if result == Result.READINGS.value:  # they are no grounds for a response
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
        memory.tried[ACTION_FOR[Tool.SWITCH_TO_BACKUP.value, target]] = False


@inlined
def count_completion(memory: Record, action: int) -> None:
    memory.completed[ACTION_PAIR[action]] = min(memory.completed[ACTION_PAIR[action]] + 1, 255)


@inlined
def remember_attempt(memory: Record, action: int, escalates: bool) -> None:
    if escalates:
        memory.escalated = True
    else:
        memory.tried[ACTION_PAIR[action]] = True


@inlined
def remember_rejection(memory: Record, action: int) -> None:
    memory.tried[ACTION_PAIR[action]] = False
    if ACTION_TOOL[action] == Tool.ESCALATE.value:
        memory.escalated = False


@inlined
def _expired(entries: Record, members: int, now: float) -> int:
    expired = 0
    while members:
        if entries[lowest(members)].valid_until <= now:
            expired |= 1 << lowest(members)
        members = without_lowest(members)
    return expired


@compiled
def forget_expired(memory: Record, now: float) -> None:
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
