"""A rollout's wake-up: the follow-up policy plans, and its plan is submitted.

A user's policy is handed the desk's own records, so it is checked for what it did to them.
"""

import numpy as np

from tegva.jit import Record, compiled, entry_point
from tegva.jit.bits import has
from tegva.jit.calls import Signature
from tegva.jit.records import change_detector, copy_on_stack
from tegva.vocabulary import ACTIONS, GROUPS, TARGETS
from tegva.world.defender.memory import DEFENDER
from tegva.world.desk.executor import submit
from tegva.world.desk.records import DeskContext
from tegva.world.policies.plans import AMENDMENT, PLAN, POLICY, new_plan, require_registered

GUARD = Signature(int, DEFENDER, PLAN)
call_policy, call_amend, call_guard = POLICY.call, AMENDMENT.call, GUARD.call
require_unchanged = change_detector(
    "the follow-up policy changed defender.{}, which it may only read. It can keep its own numbers in defender.notes, "
    "and use a tool again with repeat()",
    free="notes",
)


@compiled
def _holds_grounds(items: np.ndarray, citation: Record) -> bool:
    for index in range(len(items)):
        if items[index].valid_until == citation.valid_until and has(citation.subjects, items[index].subject):
            return True
    return False


@compiled
def _is_honest(defender: Record, citation: Record) -> bool:
    """Whether `cite` could have made it: it ends when a remembered, citable item about one of its subjects does."""
    if not citation.subjects:
        return True
    memory, grounded = defender.memory, False
    for group in range(len(GROUPS)):
        grounded |= _holds_grounds(memory.group_deviations[group], citation)
    for items in (memory.loss, memory.trace, memory.report, memory.intrusion, memory.inspection, memory.symptom):
        grounded |= _holds_grounds(items, citation)
    grounded |= _holds_grounds(memory.stale, citation) or _holds_grounds(memory.deviations, citation)
    grounded |= _holds_grounds(memory.field_check, citation) or _holds_grounds(memory.latest, citation)
    citable = defender.now + defender.citation_lead < citation.valid_until
    return grounded and citable and not citation.subjects >> len(TARGETS)


@entry_point
def plan_under_guard(policy: int, defender: Record, plan: Record) -> None:
    before = copy_on_stack(defender)
    call_policy(policy, defender, plan)
    require_unchanged(before, defender)
    if not 0 <= plan.size <= len(ACTIONS):
        raise ValueError("the follow-up policy changed plan.size. Add actions with propose() or repeat()")
    for index in range(plan.size):
        require_registered(plan.actions[index])
        if not _is_honest(defender, plan.citations[index]):
            raise ValueError("the follow-up policy cited what the defender does not hold. Make citations with cite()")


@compiled
def follow_up(context: DeskContext, plan: Record) -> None:
    desk = context.desk
    if desk.defender.step < desk.silent_until:
        return
    new_plan(plan)
    if context.rules.guard:
        call_guard(context.rules.guard, context.rules.follow_up, desk.defender, plan)
    else:
        call_policy(context.rules.follow_up, desk.defender, plan)
    if context.rules.amend:
        call_amend(context.rules.amend, context.rules.departures, desk.defender, plan)
    for index in range(plan.size):
        citation = plan.citations[index]
        submit(context, plan.actions[index], citation.subjects, citation.valid_until, index == plan.escalation)
