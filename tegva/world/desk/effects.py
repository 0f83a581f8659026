"""What the incident and the tools do to the world, and what the tools find."""

import numpy as np

from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.jit import Record, compiled, inlined
from tegva.jit.bits import has, lowest, size, without_lowest
from tegva.plant.seam import CHANNELS, CONTINUOUS_CHANNELS, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER
from tegva.plant.tape import GAS_ANALYSER_STEPS
from tegva.vocabulary import FIRST_MEASUREMENT, FIRST_MODULE, Attack, Cause, Effect, Fault, Result
from tegva.vocabulary.clock import NEVER
from tegva.world.desk.records import REMINDER, BufferFull, DeskContext, wake_after
from tegva.world.desk.tape import OPERATOR_IS_RIGHT, RESERVED_ROWS
from tegva.world.incidents.attacker import can_forge, is_bypassed, is_injecting
from tegva.world.physical.network import (
    BACKUP_LINKS,
    DOWN_LINKS,
    FEED_RESTORED,
    FROZEN_MODULES,
    INJECTED,
    LINE_LENGTH,
    PRODUCTION_LEVEL,
    SENSOR_FAULTY,
)
from tegva.world.published_clock import product_analyses_by
from tegva.world.rules import (
    ACTION_EFFECT,
    ACTION_PAIR,
    ACTION_RESPONDS,
    ACTION_RESULT,
    CAUSE_FAULT,
    CURED_BY,
    FINDS_ATTACKER,
    FOUND_BY,
    GROUP_CHANNEL_BITS,
    GROUP_OF_CHANNEL,
    REPORTS_LOSS,
    VERDICT_SLOT,
)

GAS_ANALYSER_CHANNELS = (1 << FIRST_PRODUCT_ANALYSER) - (1 << FIRST_GAS_ANALYSER)
PRODUCT_ANALYSER_CHANNELS = (1 << CHANNELS) - (1 << FIRST_PRODUCT_ANALYSER)


@compiled
def _update_setting(desk: Record, step: int) -> None:
    """Work out the lane's setting and the tally again, after the fault or a remedy has changed."""
    defender, tally, attacker = desk.defender, desk.tally, desk.attacker
    fault = CAUSE_FAULT[desk.cover] if desk.faulty else Fault.NONE.value
    down_links = 1 << desk.target if fault == Fault.HOLDS_LINK.value and not is_bypassed(desk) else 0
    frozen_modules = 1 << desk.target - FIRST_MODULE if fault == Fault.FREEZES_MODULE.value else 0
    # Once a frozen module's values fill the delay line, its backup delivers the same values as its primary link.
    # Leaving that backup out of the setting lets more rollouts share a lane.
    ignored_backups = frozen_modules if step > desk.fault_step + LINE_LENGTH else 0
    feed_restored = attacker.secured_step >= 0 and CAUSE_FAULT[desk.cover] == Fault.DISTURBS_PROCESS.value
    desk.setting = (
        down_links << DOWN_LINKS
        | (defender.backup_links & ~ignored_backups) << BACKUP_LINKS
        | frozen_modules << FROZEN_MODULES
        | int(fault == Fault.CORRUPTS_SENSOR.value) << SENSOR_FAULTY
        | int(is_injecting(desk)) << INJECTED
        | int(feed_restored) << FEED_RESTORED
        | (defender.production_level + 1) << PRODUCTION_LEVEL
    )
    desk.lossy_links = down_links if REPORTS_LOSS[desk.cover] else 0
    # A disturbance is on the process tape, and is nothing to repair.
    sound = fault == Fault.NONE.value or fault == Fault.DISTURBS_PROCESS.value
    tally.resolved = sound and not attacker.links
    tally.mitigated = (sound or (fault == Fault.HOLDS_LINK.value and not down_links)) and not attacker.links
    tally.backup_steps += max(step - tally.backup_since, 0)
    tally.backup_since = step if defender.backup_links else NEVER


@compiled
def apply_incident(desk: Record) -> None:
    """Begin the incident."""
    desk.faulty = True
    if desk.attacker.attack != Attack.NONE.value:
        desk.attacker.links = 1 << desk.attacker.link
    _update_setting(desk, desk.onset_step)


@compiled
def come_back(desk: Record, step: int) -> None:
    """Let an attacker who has let go bring back the fault that it imitates, from the next step on."""
    desk.faulty, desk.fault_step, desk.repaired_step = True, step + 1, -1
    desk.attacker.holds_backup = CAUSE_FAULT[desk.cover] == Fault.HOLDS_LINK.value and is_bypassed(desk)
    _update_setting(desk, step)


@inlined
def _cure(desk: Record, step: int) -> None:
    if desk.faulty:
        desk.faulty, desk.repaired_step, desk.results_before_repair = False, step, desk.results
    desk.attacker.holds_backup = False


@compiled
def end_attack(desk: Record, step: int) -> None:
    """Remove the attacker from its link, and end the fault that it imitates."""
    attacker = desk.attacker
    attacker.links, attacker.secured_step, attacker.results_before_secured = 0, step, desk.results
    _cure(desk, step)
    _update_setting(desk, step)


@inlined
def _mark_changed(desk: Record, target: int, step: int) -> None:
    """Note that a response touched a target. A module and its measurements count as changing together."""
    desk.changed_step[target] = step
    for channel in range(CHANNELS):
        measurement, module = FIRST_MEASUREMENT + channel, FIRST_MODULE + GROUP_OF_CHANNEL[channel]
        if target in (measurement, module):
            desk.changed_step[measurement] = desk.changed_step[module] = step


@compiled
def respond(context: DeskContext, action: int) -> None:
    """Apply a completed response. Its target counts as changed even if the response did not help."""
    desk, defender = context.desk, context.desk.defender
    effect, target, step = ACTION_EFFECT[action], ACTION_TARGET[action], defender.step
    _mark_changed(desk, target, step)
    if target == desk.target and CURED_BY[desk.cover, ACTION_TOOL[action]]:
        _cure(desk, step)
    if effect == Effect.TO_BACKUP.value:
        defender.backup_links |= 1 << target
        wake_after(context, context.rules.reminder, REMINDER)
    elif effect == Effect.TO_PRIMARY.value:
        defender.backup_links &= ~(1 << target)
    elif effect == Effect.SET_PRODUCTION.value:
        defender.production_level = action - ACTION_PAIR[action]
        wake_after(context, context.rules.reminder, REMINDER)
    elif effect == Effect.EVICT.value:
        if has(desk.attacker.links, target):
            end_attack(desk, step)
    elif effect != Effect.NONE.value and effect != Effect.REMIND.value:
        raise NotImplementedError("the compiled world has no branch for a tool's effect")
    _update_setting(desk, step)


@inlined
def tool_draw(context: DeskContext, row: int) -> Record:
    if row >= len(context.tool_draws):
        raise BufferFull("the tape of tool draws has run out")
    return context.tool_draws[row]


@inlined
def next_draw(context: DeskContext, used: np.ndarray, reserved: np.ndarray, column: int, action: int) -> Record:
    """Return the next unused row of one column of the tool draws, for an action, and count it as used.

    `used` and `reserved` are the desk's counts of the ordinary and the reserved rows, by column. Only responses and
    verdicts use reserved rows, so that two queries whose results nobody reads still take equally long.
    """
    targets = context.desk.reserved_targets
    matters = ACTION_RESPONDS[action] or ACTION_RESULT[action] == Result.VERDICT.value
    if matters and has(targets, ACTION_TARGET[action]) and reserved[column] < RESERVED_ROWS:
        row = np.int64(reserved[column])
        reserved[column] += 1
    else:
        row = used[column] + (RESERVED_ROWS if targets else 0)
        used[column] += 1
    draw = tool_draw(context, row)
    if has(draw.undrawn, ACTION_TOOL[action]):
        draw.missed = 1 << ACTION_TOOL[action]
        raise BufferFull("the tape lacks this tool's draws")
    return draw


@compiled
def wrong_channels(desk: Record, summed: bool, group: int) -> int:
    """Return the set of a group's channels that publish something other than their field value.

    A frozen analyser still publishes the right value until its next report.
    """
    if desk.attacker.attack != Attack.NONE.value:  # the module is sound, and a check cannot be forged
        return 0
    moved, now, last_sound = CONTINUOUS_CHANNELS, desk.defender.step, desk.onset_step - 1
    if (now - 1) // GAS_ANALYSER_STEPS > (last_sound - 1) // GAS_ANALYSER_STEPS:
        moved |= GAS_ANALYSER_CHANNELS
    if product_analyses_by(summed, now) > product_analyses_by(summed, last_sound):
        moved |= PRODUCT_ANALYSER_CHANNELS
    # The lane published this step's values before any repair of this step, under the setting that it was sent.
    wrong = moved if has(desk.sent_setting, FROZEN_MODULES + group) else 0
    if has(desk.sent_setting, SENSOR_FAULTY):
        wrong |= (1 << desk.target - FIRST_MEASUREMENT) & (moved if desk.sensor_freezes else -1)
    return wrong & GROUP_CHANNEL_BITS[group]


@inlined
def would_find(cause: int, fault_target: int, tool: int, target: int) -> bool:
    """Return whether a tool's correct verdict on a target is "faulty" while this fault lasts."""
    return FOUND_BY[cause, tool] and target == fault_target


@inlined
def right_diagnosis(cause: int, onset_step: int, step: int) -> int:
    """Return the cause that a correct operator names at a step. The operator sees it from one step before the onset."""
    return cause if step >= onset_step - 1 else Cause.NONE.value


@compiled
def _operator_diagnosis(context: DeskContext) -> int:
    """Return the cause that the operator names, which may be mistaken or forged."""
    desk = context.desk
    draw = tool_draw(context, desk.operator_reports)
    has_come = desk.defender.step >= desk.onset_step - 1
    desk.event.forged = draw.report_forged and has_come and can_forge(desk.attacker)
    shown = desk.cover if desk.event.forged else desk.cause
    truth, error = right_diagnosis(shown, desk.onset_step, desk.defender.step), draw.operator_error
    desk.operator_reports += 1
    if error == OPERATOR_IS_RIGHT:
        return truth
    wrong_causes = context.rules.causes & ~(1 << truth)
    for _ in range(error):
        wrong_causes = without_lowest(wrong_causes)
    return lowest(wrong_causes)


@inlined
def _says_healthy(context: DeskContext, action: int) -> bool:
    """Return whether an action's verdict on its target is "healthy". It may be mistaken or forged."""
    tool, target = ACTION_TOOL[action], ACTION_TARGET[action]
    desk, slot = context.desk, VERDICT_SLOT[tool]
    draw, rules = next_draw(context, desk.verdicts, desk.reserved_verdicts, slot, action), context.rules
    if FINDS_ATTACKER[tool]:
        to_find = has(desk.attacker.links, target)
    else:  # under an attack nothing is broken, but the verdict can be forged
        to_find = desk.faulty and would_find(desk.cover, desk.target, tool, target)
        if to_find and desk.attacker.attack != Attack.NONE.value:
            to_find = desk.event.forged = draw.verdict_forged[slot] != 0
    right = draw.verdict_uniform[slot] < (rules.verdict_accuracy[slot] if to_find else rules.clean_accuracy[slot])
    return to_find != right


@compiled
def find(context: DeskContext, event: Record) -> None:
    """Fill in the result of a completed action in its event."""
    desk, result, target = context.desk, ACTION_RESULT[event.action], ACTION_TARGET[event.action]
    desk.results += 1
    event.serial = desk.results
    if result == Result.VERDICT.value:
        event.finding = int(_says_healthy(context, event.action))
        event.detail = int(has(desk.defender.backup_links, target))
    elif result == Result.FIELD_CHECK.value:
        wrong = wrong_channels(desk, context.rules.summed_clock, target - FIRST_MODULE)
        event.finding = size(wrong)
        event.detail = lowest(wrong) if size(wrong) == 1 else -1
    elif result == Result.DIAGNOSIS.value:
        event.finding = _operator_diagnosis(context)
    elif result != Result.READINGS.value:  # the log takes those from the lane
        raise NotImplementedError("the compiled world has no branch for a tool's result")
