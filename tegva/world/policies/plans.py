"""What a policy is written with. It gathers a citation, then proposes actions that cite it.

Planning changes nothing but the plan. The defender remembers an action when it is submitted.
"""

import numpy as np

from tegva.jit import Record, compiled, inlined
from tegva.jit.blocks import record
from tegva.jit.calls import Signature
from tegva.vocabulary import ACTIONS
from tegva.world.defender.memory import DEFENDER
from tegva.world.defender.permissions import admissible
from tegva.world.rules import ACTION_FOR, ACTION_PAIR, ACTION_RESPONDS, DEPARTURES

# Only the twin's replay of the built-in playbook needs the keys, and that cites one group's alerts and a trace at most.
CITED_KEYS = 20
CITATION = record(subjects="i8", valid_until="f8", count="i8", keys=("i8", (CITED_KEYS,)))
PLAN = record(
    size="i8",
    escalation="i8",  # the position of the playbook's own, or -1
    trial="i8",  # one more than a move that a rollout tries at its start, or 0
    draft=CITATION,
    actions=("i8", (len(ACTIONS),)),
    citations=(CITATION, (len(ACTIONS),)),
)
POLICY = Signature(DEFENDER, PLAN)
AMENDMENT = Signature(DEPARTURES, DEFENDER, PLAN)


@inlined
def action_for(tool: int, target: int) -> int:
    """The registry's index for a tool on a target; with several arguments, that of the first."""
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
    require_registered(action)
    return defender.pending[ACTION_PAIR[action]] > 0


@inlined
def new_citation(plan: Record) -> None:
    plan.draft.subjects, plan.draft.valid_until, plan.draft.count = 0, np.inf, 0


@inlined
def new_plan(plan: Record) -> None:
    plan.size, plan.escalation = 0, -1
    new_citation(plan)


@compiled
def cite(defender: Record, plan: Record, seen: Record) -> None:
    """Adds a remembered item to the citation, if it is citable."""
    if defender.now + defender.citation_lead < seen.valid_until:
        draft = plan.draft
        draft.subjects |= 1 << seen.subject
        draft.valid_until = min(draft.valid_until, seen.valid_until)
        if draft.count < CITED_KEYS:
            draft.keys[draft.count] = seen.key
            draft.count += 1


@compiled
def append(plan: Record, action: int) -> None:
    """Adds an action with the citation, unconditionally."""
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
    for index in range(plan.size):
        if index != plan.escalation and ACTION_PAIR[plan.actions[index]] == ACTION_PAIR[action]:
            return True
    return False


@compiled
def propose(defender: Record, plan: Record, action: int) -> None:
    """Adds an action if something is cited, it is admissible, and its tool has not been tried on its target."""
    require_registered(action)
    untried = not defender.memory.tried[ACTION_PAIR[action]] and not _is_planned(plan, action)
    if plan.draft.count and untried and admissible(defender, action):
        append(plan, action)


@compiled
def repeat(defender: Record, plan: Record, action: int) -> None:
    """Adds an admissible action, tried or not, unless its tool is at work on its target. A response must cite."""
    idle = not is_pending(defender, action) and not _is_planned(plan, action)
    if idle and (plan.draft.count or not ACTION_RESPONDS[action]) and admissible(defender, action):
        append(plan, action)
