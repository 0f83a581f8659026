"""The compiled entry points through which Python submits actions and asks a playbook for its plan.

Whether an action is accepted is decided in `desk/executor.py`.
"""

import numpy as np

from tegva.jit import entry_point
from tegva.jit.blocks import record
from tegva.world.desk.evidence import log_receipts
from tegva.world.desk.executor import submit, wait_out
from tegva.world.desk.follow_up_turn import call_guard
from tegva.world.policies.plans import AMENDMENT, POLICY, new_plan
from tegva.world.state import NEEDS_ROOM, context_of, find_room, log_of, state_at

call_policy, call_amend = POLICY.call, AMENDMENT.call

# An order is one action that is to be submitted in one episode.
ORDER = record(
    state="i8",  # This is the address of the episode's state.
    action="i8",
    cited_subjects="i8",  # The cited items are about these targets, as a bit mask.
    cited_until="f8",  # The first of them expires at this time.
    escalates="?",  # The playbooks count it as their own escalation.
    waits="?",  # If the action is a monitor, it silences the defender.
    playbook="i8",  # `citing.py` notes here which playbook's plan the move equals, or -1.
    accepted="i8",  # This is the outcome: 1, 0 or NEEDS_ROOM.
)


@entry_point
def submit_all(rules: np.ndarray, orders: np.ndarray) -> int:
    """Submit the orders in turn. Return the number that were passed over because their episode needs room.

    The orders of one episode must be next to each other. If one is passed over, so are the rest, to keep their order.
    """
    short = 0
    for index in range(len(orders)):
        order = orders[index]
        state = state_at(order.state)
        follows_short = (
            index > 0 and orders[index - 1].state == order.state and orders[index - 1].accepted == NEEDS_ROOM
        )
        if follows_short or not find_room(state, 1):
            order.accepted = NEEDS_ROOM
            short += 1
            continue
        context = context_of(state, rules[0])
        order.accepted = submit(context, order.action, order.cited_subjects, order.cited_until, order.escalates)
        if order.accepted and order.waits:
            wait_out(context, order.action)
        log_receipts(log_of(state), context)
    return short


@entry_point
def make_plan(
    policy: int, guard: int, amend: int, departures: np.ndarray, defenders: np.ndarray, plans: np.ndarray
) -> int:
    """Fill in a policy's plan and return its size. Each array holds one record.

    `guard` is 0 for a built-in playbook, and `amend` is 0 without departures.
    """
    plan = plans[0]
    new_plan(plan)
    if guard:
        call_guard(guard, policy, defenders[0], plan)
    else:
        call_policy(policy, defenders[0], plan)
    if amend:
        plan.trial = 0
        call_amend(amend, departures[0], defenders[0], plan)
    return plan.size
