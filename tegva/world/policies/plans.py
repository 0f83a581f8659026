"""The functions that a compiled policy is written with.

A policy fills in a *plan*: the list of actions to submit at this wake-up. It first gathers a citation, and then adds
actions that cite it. Planning changes nothing but the plan. The defender remembers an action only when it is submitted.
"""

import numpy as np

from tegva.jit import Record, compiled, inlined
from tegva.jit.blocks import record
from tegva.jit.calls import Signature
from tegva.vocabulary import ACTIONS
from tegva.world.defender.memory import DEFENDER
from tegva.world.defender.permissions import admissible
from tegva.world.rules import ACTION_FOR, ACTION_PAIR, ACTION_RESPONDS, ACTION_TAKES_CREW, DEPARTURES

# A citation keeps this many keys. Only a twin that repeats a built-in playbook's action needs them, and such an action
# cites at most one group's alerts and a trace.
CITED_KEYS = 20
CITATION = record(
    subjects="i8",  # the set of targets that the cited items are about
    valid_until="f8",  # the time at which the first of them expires
    count="i8",  # how many entries of `keys` are in use
    keys=("i8", (CITED_KEYS,)),  # the items' identifiers
)
PLAN = record(
    size="i8",  # the number of actions in the plan
    escalation="i8",  # the position of the playbook's own escalation, or -1
    trial="i8",  # one more than the move that a learning rollout tries first, or 0. See learned_rules.py
    draft=CITATION,  # the citation that is being gathered
    actions=("i8", (len(ACTIONS),)),  # indices into ACTIONS, in the order of submission
    citations=(CITATION, (len(ACTIONS),)),  # the citation of each action
)
POLICY = Signature(DEFENDER, PLAN)
AMENDMENT = Signature(DEPARTURES, DEFENDER, PLAN)


@inlined
def action_for(tool: int, target: int) -> int:
    """Return the index of the action that uses a `Tool` on a target, which is an index into `TARGETS`.

    If the tool takes an argument, the action has the first of its values. Raises a ValueError if the tool does not take
    the target.
    """
    action = ACTION_FOR[np.int64(tool), target] if 0 <= target < ACTION_FOR.shape[1] else -1
    if action < 0:
        raise ValueError("a policy named a tool with a target that the tool does not take")
    return action


@inlined
def require_registered(action: int) -> None:
    if not 0 <= action < len(ACTIONS):
        raise ValueError("a policy named an action that is not in the registry")


@inlined
def is_pending(defender: Record, action: int) -> bool:
    """Return whether an action's tool is queued or running on its target."""
    require_registered(action)
    return defender.pending[ACTION_PAIR[action]] > 0


@inlined
def new_citation(plan: Record) -> None:
    """Start an empty citation, for the actions that are added to the plan next."""
    plan.draft.subjects, plan.draft.valid_until, plan.draft.count = 0, np.inf, 0


@inlined
def new_plan(plan: Record) -> None:
    """Empty the plan and its citation."""
    plan.size, plan.escalation = 0, -1
    new_citation(plan)


@compiled
def cite(defender: Record, plan: Record, seen: Record) -> None:
    """Add a remembered item to the plan's citation, if it will stay valid for long enough to be cited."""
    if defender.now + defender.citation_lead < seen.valid_until:
        draft = plan.draft
        draft.subjects |= 1 << seen.subject
        draft.valid_until = min(draft.valid_until, seen.valid_until)
        if draft.count < CITED_KEYS:
            draft.keys[draft.count] = seen.key
            draft.count += 1


@compiled
def append(plan: Record, action: int) -> None:
    """Add an action with the present citation to the plan, without checking whether it is admissible."""
    if plan.size == len(ACTIONS):
        raise ValueError("a policy planned more actions at once than there are")
    plan.actions[plan.size] = action
    citation = plan.citations[plan.size]
    citation.subjects, citation.valid_until, citation.count = (
        plan.draft.subjects,
        plan.draft.valid_until,
        plan.draft.count,
    )
    for index in range(citation.count):
        citation.keys[index] = plan.draft.keys[index]
    plan.size += 1


@inlined
def _is_planned(plan: Record, action: int) -> bool:
    """Return whether the plan already has this tool on this target, not counting the playbook's own escalation."""
    for index in range(plan.size):
        if index != plan.escalation and ACTION_PAIR[plan.actions[index]] == ACTION_PAIR[action]:
            return True
    return False


@compiled
def _can_start(defender: Record, plan: Record, action: int) -> bool:
    """Return whether an action is admissible, and the queue and the plan leave a crew for it if it needs one."""
    if defender.crews and ACTION_TAKES_CREW[action]:
        taken = defender.field_work_pending
        for index in range(plan.size):
            taken += ACTION_TAKES_CREW[plan.actions[index]]
        if taken >= defender.crews:
            return False
    return admissible(defender, action)


@compiled
def propose(defender: Record, plan: Record, action: int) -> None:
    """Add an action to the plan if something is cited, it is admissible, and its tool is untried on its target.

    Field work is added only if a crew is left for it.
    """
    require_registered(action)
    untried = not defender.memory.tried[ACTION_PAIR[action]] and not _is_planned(plan, action)
    if plan.draft.count and untried and _can_start(defender, plan, action):
        append(plan, action)


@compiled
def repeat(defender: Record, plan: Record, action: int) -> None:
    """Add an admissible action to the plan, even if it has been tried, unless its tool is at work on its target.

    A response is added only if something is cited, and field work only if a crew is left for it.
    """
    idle = not is_pending(defender, action) and not _is_planned(plan, action)
    if idle and (plan.draft.count or not ACTION_RESPONDS[action]) and _can_start(defender, plan, action):
        append(plan, action)
