"""What the incident and the tools do, and what the tools find."""

from tegva.clock import NEVER
from tegva.jit import Record, compiled, inlined
from tegva.plant.dynamics import GAS_ANALYSER_STEPS, PRODUCT_ANALYSER_STEPS
from tegva.plant.seam import CHANNELS, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER
from tegva.vocabulary import FIRST_MEASUREMENT, FIRST_MODULE, PLANT, Cause, Tool, Wake
from tegva.world.bits import has, lowest, size
from tegva.world.desk import BufferFull, DeskContext, wake_after
from tegva.world.network import BACKUP_LINKS, DOWN_LINKS, FROZEN_MODULES, LINE_LENGTH, PRODUCTION_LEVEL, SENSOR_FAULTY
from tegva.world.rules import (
    ACTION_ARGUMENT,
    ACTION_FOR,
    ACTION_TARGET,
    ACTION_TOOL,
    GROUP_CHANNEL_BITS,
    GROUP_OF_CHANNEL,
)
from tegva.world.tape import OPERATOR_IS_RIGHT

REMINDER = Wake.REMINDER.value
CONTINUOUS_CHANNELS = (1 << FIRST_GAS_ANALYSER) - 1
GAS_ANALYSER_CHANNELS = (1 << FIRST_PRODUCT_ANALYSER) - (1 << FIRST_GAS_ANALYSER)
PRODUCT_ANALYSER_CHANNELS = (1 << CHANNELS) - (1 << FIRST_PRODUCT_ANALYSER)


@inlined
def down_links(desk: Record) -> int:
    return desk.broken_links & ~desk.defender.backup_links


@compiled
def _take_stock(desk: Record, step: int) -> None:
    """Brings everything that follows from the faults and the links' modes up to date."""
    defender, tally = desk.defender, desk.tally
    # Once a frozen module's values fill the delay line, its link's mode makes no difference, so lanes need not fork.
    moot_links = desk.frozen_modules if step > desk.onset_step + LINE_LENGTH else 0
    desk.setting = (
        down_links(desk) << DOWN_LINKS
        | (defender.backup_links & ~moot_links) << BACKUP_LINKS
        | desk.frozen_modules << FROZEN_MODULES
        | int(desk.sensor_faulty) << SENSOR_FAULTY
        | (defender.production_level + 1) << PRODUCTION_LEVEL
    )
    instruments_work = not desk.frozen_modules and not desk.sensor_faulty
    resolved = instruments_work and not desk.broken_links
    if resolved and not tally.resolved:
        desk.repaired_step = step
    tally.resolved, tally.mitigated = resolved, instruments_work and not down_links(desk)
    tally.backup_steps += max(step - tally.backup_since, 0)
    tally.backup_since = step if defender.backup_links else NEVER


@compiled
def apply_incident(desk: Record) -> None:
    """A disturbance needs nothing here: it is on the process tape."""
    if desk.cause == Cause.LINK_FAULT.value:
        desk.broken_links |= 1 << desk.target
    elif desk.cause == Cause.IO_MODULE_FAULT.value:
        desk.frozen_modules |= 1 << desk.target - FIRST_MODULE
    elif desk.cause == Cause.SENSOR_FAULT.value:
        desk.sensor_faulty = True
    _take_stock(desk, desk.onset_step)


@compiled
def respond(context: DeskContext, action: int) -> None:
    """The effect of a completed response. It marks what it touched as changed, useful or not."""
    desk, defender = context.desk, context.desk.defender
    tool, target, step = ACTION_TOOL[action], ACTION_TARGET[action], defender.step
    desk.changed_step[target] = step
    if tool == Tool.SWITCH_TO_BACKUP.value:
        defender.backup_links |= 1 << target
        wake_after(context, context.rules.reminder, REMINDER)
    elif tool == Tool.RESTORE_PRIMARY.value:
        defender.backup_links &= ~(1 << target)
    elif tool == Tool.REPAIR_LINK.value:
        desk.broken_links &= ~(1 << target)
    elif tool == Tool.RECALIBRATE_SENSOR.value:
        desk.sensor_faulty = desk.sensor_faulty and target != desk.target
        desk.changed_step[FIRST_MODULE + GROUP_OF_CHANNEL[target - FIRST_MEASUREMENT]] = step
    elif tool == Tool.REPLACE_IO_MODULE.value:
        desk.frozen_modules &= ~(1 << target - FIRST_MODULE)
        for channel in range(CHANNELS):
            if GROUP_OF_CHANNEL[channel] == target - FIRST_MODULE:
                desk.changed_step[FIRST_MEASUREMENT + channel] = step
    elif tool == Tool.SET_PRODUCTION.value:
        defender.production_level = action - ACTION_FOR[tool, PLANT]
        wake_after(context, context.rules.reminder, REMINDER)
    _take_stock(desk, step)


@inlined
def tool_draw(context: DeskContext, row: int) -> Record:
    if row >= len(context.tool_draws):
        raise BufferFull("the tape of tool draws has run out")
    return context.tool_draws[row]


@inlined
def _reported_between(first_step: int, last_step: int, period: int) -> bool:
    return (last_step - 1) // period > (first_step - 2) // period


@compiled
def _wrong_channels(desk: Record, group: int) -> int:
    """Those that publish something other than their field value. A frozen analyser is right until its next report."""
    moved = CONTINUOUS_CHANNELS
    if _reported_between(desk.onset_step, desk.defender.step, GAS_ANALYSER_STEPS):
        moved |= GAS_ANALYSER_CHANNELS
    if _reported_between(desk.onset_step, desk.defender.step, PRODUCT_ANALYSER_STEPS):
        moved |= PRODUCT_ANALYSER_CHANNELS
    # The lane published this step's values before any repair of this step, under the setting that it was sent.
    wrong = moved if has(desk.sent_setting, FROZEN_MODULES + group) else 0
    if has(desk.sent_setting, SENSOR_FAULTY):
        wrong |= (1 << desk.target - FIRST_MEASUREMENT) & (moved if desk.sensor_freezes else -1)
    return wrong & GROUP_CHANNEL_BITS[group]


@compiled
def _operator_diagnosis(context: DeskContext) -> int:
    desk = context.desk
    truth = desk.cause if desk.defender.step >= desk.onset_step - 1 else Cause.NONE.value
    error = tool_draw(context, desk.operator_reports).operator_error
    desk.operator_reports += 1
    return truth if error == OPERATOR_IS_RIGHT else error + int(error >= truth)


@compiled
def find(context: DeskContext, event: Record) -> None:
    """Gives the event of a completed observation or escalation its result. A monitor sets its reminder."""
    desk, tool, target = context.desk, ACTION_TOOL[event.action], ACTION_TARGET[event.action]
    if tool == Tool.MONITOR.value:
        wake_after(context, ACTION_ARGUMENT[event.action], REMINDER)
        return
    desk.results += 1
    event.serial = desk.results
    if tool == Tool.TRACE_LINK.value:
        right = tool_draw(context, desk.traces).trace_uniform < context.rules.trace_accuracy
        desk.traces += 1
        event.finding = int(has(desk.broken_links, target) != right)
        event.detail = int(has(desk.defender.backup_links, target))
    elif tool == Tool.VERIFY_SENSOR.value:
        wrong = _wrong_channels(desk, target - FIRST_MODULE)
        event.finding = size(wrong)
        event.detail = lowest(wrong) if size(wrong) == 1 else -1
    elif tool == Tool.ESCALATE.value:
        event.finding = _operator_diagnosis(context)
