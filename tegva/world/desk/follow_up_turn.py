"""What happens at a wake-up in a rollout: the follow-up policy makes a plan, and its actions are submitted.

A user's policy is handed the desk's own records, so tegva checks afterwards that it has not tampered with them.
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
def _has_matching_item(items: np.ndarray, citation: Record) -> bool:
    """Return whether one of these items is about a subject of the citation, and expires when the citation does."""
    for index in range(len(items)):
        if items[index].valid_until == citation.valid_until and has(citation.subjects, items[index].subject):
            return True
    return False


@compiled
def _is_genuine(defender: Record, citation: Record) -> bool:
    """Return whether `cite` could have made this citation from the items that the defender remembers."""
    if not citation.subjects:
        return True
    memory, grounded = defender.memory, False
    for group in range(len(GROUPS)):
        grounded |= _has_matching_item(memory.group_deviations[group], citation)
    for items in (memory.loss, memory.trace, memory.report, memory.intrusion, memory.inspection, memory.symptom):
        grounded |= _has_matching_item(items, citation)
    grounded |= _has_matching_item(memory.stale, citation) or _has_matching_item(memory.deviations, citation)
    grounded |= _has_matching_item(memory.field_check, citation) or _has_matching_item(memory.latest, citation)
    citable = defender.now + defender.citation_lead < citation.valid_until
    return grounded and citable and not citation.subjects >> len(TARGETS)


@entry_point
def plan_under_guard(policy: int, defender: Record, plan: Record) -> None:
    """Call a user's policy. Raise a ValueError if it changed the defender, or forged an action or a citation."""
    before = copy_on_stack(defender)
    call_policy(policy, defender, plan)
    require_unchanged(before, defender)
    if not 0 <= plan.size <= len(ACTIONS):
        raise ValueError("the follow-up policy changed plan.size. Add actions with propose() or repeat()")
    for index in range(plan.size):
        require_registered(plan.actions[index])
        if not _is_genuine(defender, plan.citations[index]):
            raise ValueError("the follow-up policy cited what the defender does not hold. Make citations with cite()")


@compiled
def follow_up(context: DeskContext, plan: Record) -> None:
    """Ask the follow-up policy for its plan and submit it, unless the defender is waiting out a monitor."""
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
