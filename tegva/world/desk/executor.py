"""The executor, which carries an action from its submission to its end.

An action can be refused at two points. `submit` refuses it if it is not permitted, or is a response that cites nothing.
A few seconds later, `start` refuses it if its precondition fails or its evidence is out of date. `complete` applies its
effect.
"""

from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.jit import Record, compiled, inlined
from tegva.jit.bits import lowest, without_lowest
from tegva.jit.records import overwrite
from tegva.vocabulary import Effect, Result, Status, Wake
from tegva.world.defender.memory import (
    count_completion,
    remember_attempt,
    remember_completion,
    remember_rejection,
    remember_result,
)
from tegva.world.defender.permissions import count_acceptance, permitted, precondition_holds
from tegva.world.desk.effects import find, next_draw, respond
from tegva.world.desk.records import REMINDER, BufferFull, DeskContext, Phase, add_entry, wake_after
from tegva.world.desk.tape import log_normal
from tegva.world.published_clock import steps_until
from tegva.world.rules import (
    ACTION_ARGUMENT,
    ACTION_EFFECT,
    ACTION_PAIR,
    ACTION_RESPONDS,
    ACTION_RESULT,
    ACTION_TAKES_CREW,
)

ACTION_ENDED = Wake.ACTION_ENDED.value


@inlined
def _begin_event(desk: Record, action: int, submission: int, submitted_step: int) -> Record:
    event = desk.event
    event.action, event.submission, event.submitted_step = action, submission, submitted_step
    event.serial, event.finding, event.detail, event.forged = 0, -1, -1, False
    return event


@compiled
def _issue(context: DeskContext, status: int) -> None:
    """Issue the receipt for the desk's present event, with this status."""
    desk, step = context.desk, context.desk.defender.step
    desk.event.status = status
    if desk.event.submission == desk.watched:
        if status == Status.REJECTED.value:
            desk.watched_rejected = step
        elif status == Status.RUNNING.value:
            desk.watched_started = step
        elif status == Status.SUCCEEDED.value:
            desk.watched_completed = step
    if len(context.outbox):
        if desk.outbox_size == len(context.outbox):
            raise BufferFull("the executor's outbox is full")
        overwrite(context.outbox[desk.outbox_size], desk.event)
        desk.outbox_size += 1


@inlined
def _add_action(context: DeskContext, phase: int, delay: float) -> Record:
    """Put the next phase of the present event's action on the agenda, and return the entry."""
    event = context.desk.event
    entry = add_entry(context, phase, context.desk.defender.step, delay)
    entry.action, entry.submission, entry.submitted_step = event.action, event.submission, event.submitted_step
    return entry


@compiled
def submit(context: DeskContext, action: int, cited_subjects: int, cited_until: float, escalates: bool) -> bool:
    """Submit an action, and return whether it is accepted. Its precondition is checked only when it starts.

    `cited_subjects` and `cited_until` describe its citation. `escalates` marks the playbook's own escalation, which the
    defender remembers apart from the actions that it has tried.
    """
    desk, defender = context.desk, context.desk.defender
    remember_attempt(defender.memory, action, escalates)
    _begin_event(desk, action, desk.submissions, defender.step)
    desk.submissions += 1
    if not permitted(defender, action) or (ACTION_RESPONDS[action] and not cited_subjects):
        remember_rejection(defender.memory, action)
        wake_after(context, 0.0, ACTION_ENDED)  # at the next step
        _issue(context, Status.REJECTED.value)
        return False
    count_acceptance(defender, action)
    defender.pending[ACTION_PAIR[action]] += 1
    defender.field_work_pending += ACTION_TAKES_CREW[action]
    entry = _add_action(context, Phase.START.value, context.rules.latency)
    entry.cited_subjects, entry.cited_until = cited_subjects, cited_until
    _issue(context, Status.ACCEPTED.value)
    return True


@inlined
def wait_out(context: DeskContext, action: int) -> None:
    """If the action is a monitor, silence the defender for its length, and wake the defender when it ends."""
    if ACTION_EFFECT[action] == Effect.REMIND.value:
        desk, wait = context.desk, ACTION_ARGUMENT[action]
        steps = steps_until(context.rules.summed_clock, desk.defender.step, wait)
        desk.silent_until = max(desk.silent_until, desk.defender.step + steps)
        wake_after(context, wait, REMINDER)


@inlined
def _grounds_hold(desk: Record, entry: Record) -> bool:
    """Return whether an action may start.

    Its citation must still be valid, and its precondition must hold. No response may have touched its target or a cited
    subject since it was submitted.
    """
    touched = entry.cited_subjects | 1 << ACTION_TARGET[entry.action]
    while touched:
        if desk.changed_step[lowest(touched)] > entry.submitted_step:
            return False
        touched = without_lowest(touched)
    return desk.defender.now < entry.cited_until and precondition_holds(desk.defender, entry.action)


@inlined
def _end(context: DeskContext, status: int) -> None:
    defender, action = context.desk.defender, context.desk.event.action
    defender.pending[ACTION_PAIR[action]] -= 1
    defender.field_work_pending -= ACTION_TAKES_CREW[action]
    context.desk.wake |= ACTION_ENDED
    _issue(context, status)


@compiled
def start(context: DeskContext, entry: Record) -> None:
    """Start an accepted action and charge its cost, or reject it if its grounds no longer hold."""
    desk, rules, tool = context.desk, context.rules, ACTION_TOOL[entry.action]
    _begin_event(desk, entry.action, entry.submission, entry.submitted_step)
    if not _grounds_hold(desk, entry):
        remember_rejection(desk.defender.memory, entry.action)
        _end(context, Status.REJECTED.value)
        return
    draw = next_draw(context, desk.starts, desk.reserved_starts, tool, entry.action)
    desk.defender.crews_at_work += ACTION_TAKES_CREW[entry.action]
    desk.tally.resource_units += rules.tool_units[tool]
    duration = log_normal(rules.tool_median[tool], rules.tool_spread[tool], draw.duration_normal[tool])
    _add_action(context, Phase.COMPLETE.value, duration).started_step = desk.defender.step
    _issue(context, Status.RUNNING.value)


@compiled
def complete(context: DeskContext, entry: Record) -> None:
    """Finish a running action: apply its effect, make its result, and wake the defender."""
    defender = context.desk.defender
    event = _begin_event(context.desk, entry.action, entry.submission, entry.submitted_step)
    defender.crews_at_work -= ACTION_TAKES_CREW[event.action]
    count_completion(defender.memory, event.action)
    if ACTION_RESPONDS[event.action]:
        respond(context, event.action)
        remember_completion(defender, event.action)
    if ACTION_EFFECT[event.action] == Effect.REMIND.value:
        wake_after(context, ACTION_ARGUMENT[event.action], REMINDER)
    if ACTION_RESULT[event.action] != Result.NONE.value:
        find(context, event)
        remember_result(defender.memory, context.rules, defender.step, event)
    _end(context, Status.SUCCEEDED.value)
