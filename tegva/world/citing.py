"""What a move from outside the compiled code cites, and how the playbooks remember it.

The rule looks at the actions alone, so a move plays the same whether it came as names, as indices or from a log:

1. A move that equals a playbook's present plan cites what that playbook would cite.
2. Any other move cites the newest relevant evidence, as a candidate does.
3. An escalation that a playbook is asking for counts as that playbook's own, whatever else is in the move. Otherwise
   the playbook would go on asking for it.
"""

from functools import cache

import numpy as np

from tegva.jit import Record, compiled, entry_point
from tegva.vocabulary import PLAYBOOKS
from tegva.world.engine import policy_address
from tegva.world.policies.plans import POLICY, new_plan
from tegva.world.state import state_at
from tegva.world.submitting import ORDER

call_policy = POLICY.call


def cited_orders(surveys: np.ndarray, rows: np.ndarray, actions: np.ndarray, waits: bool) -> np.ndarray:
    """Return an ORDER for each action, with its citation. `rows` has the index of each one's present SURVEY.

    Adjacent actions of an episode are a move. With `waits`, a monitor silences the defender.
    """
    orders = np.zeros(len(rows), ORDER)
    _cite_moves(_playbook_addresses(), surveys, rows, actions, waits, orders)
    return orders


@cache
def _playbook_addresses() -> np.ndarray:
    return np.array(list(map(policy_address, PLAYBOOKS)))


@compiled
def _equals_plan(orders: np.ndarray, first: int, end: int, plan: Record) -> bool:
    same = plan.size == end - first
    for index in range(plan.size if same else 0):
        same &= plan.actions[index] == orders[first + index].action
    return same


@compiled
def _cite_move(playbooks: np.ndarray, orders: np.ndarray, first: int, end: int) -> None:
    state = state_at(orders[first].state)
    plan, wanted_escalation = state.plan[0], -1
    for playbook in range(len(playbooks)):
        new_plan(plan)
        call_policy(playbooks[playbook], state.desk[0].defender, plan)
        if _equals_plan(orders, first, end, plan):
            for index in range(plan.size):
                order, citation = orders[first + index], plan.citations[index]
                order.cited_subjects, order.cited_until = citation.subjects, citation.valid_until
                order.escalates, order.playbook = index == plan.escalation, playbook
            return
        if plan.escalation >= 0:
            wanted_escalation = plan.actions[plan.escalation]
    for index in range(first, end):
        orders[index].escalates, orders[index].playbook = orders[index].action == wanted_escalation, -1


@entry_point
def _cite_moves(
    playbooks: np.ndarray, surveys: np.ndarray, rows: np.ndarray, actions: np.ndarray, waits: bool, orders: np.ndarray
) -> None:
    first = 0
    for index in range(len(orders)):
        order, survey = orders[index], surveys[rows[index]]
        order.state, order.action, order.waits = survey.state, actions[index], waits
        order.cited_subjects, order.cited_until = survey.cited_subjects, survey.cited_until
        if index + 1 == len(orders) or rows[index + 1] != rows[index]:
            _cite_move(playbooks, orders, first, index + 1)
            first = index + 1
