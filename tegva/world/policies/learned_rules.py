"""Applies a learned policy: rounds of rules that change a playbook's plan.

Each round makes at most one *move*. It adds an action, trims a doubled action from the plan, or drops the plan. The
code is compiled so that rollouts can follow the policy, and it reads only the defender's record.
"""

import numpy as np

from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.jit import Record, compiled, entry_point, inlined
from tegva.jit.bits import has, lowest, without_lowest
from tegva.jit.blocks import record
from tegva.jit.records import zeros_on_stack
from tegva.vocabulary import (
    ACTIONS,
    FIRST_ACTUATOR_LINK,
    FIRST_MEASUREMENT,
    FIRST_MODULE,
    GROUPS,
    LINKS,
    PLANT,
    TARGET_GROUP,
    TICKET,
    Tool,
)
from tegva.world.defender.facts import GROUP_RECORD, LINK_RECORD, OVERALL_RECORD, note_group, note_link, note_overall
from tegva.world.defender.memory import is_valid
from tegva.world.defender.permissions import admissible
from tegva.world.policies.plans import append, cite, new_citation, new_plan
from tegva.world.rules import ACTION_PAIR, ACTION_RESPONDS, GROUP_CHANNEL_BITS

# A move is the index of an action to add, or one of these. TRIM leaves out the second copy of the plan's last action,
# DROP empties the plan, and OWN keeps it as it is.
TRIM, DROP, OWN = len(ACTIONS), len(ACTIONS) + 1, len(ACTIONS) + 2
KINDS = ("add", "trim", "drop")
# A rollout that tries DROP keeps one more than the dropped plan's first action in this place of the defender's notes.
FORGONE = 0
GROUP_OF_TARGET = np.array(TARGET_GROUP)
# The defender remembers nothing of the historian's readings, and a monitor is doing nothing.
WORTH_ADDING = ~np.isin(ACTION_TOOL, (Tool.QUERY_HISTORIAN, Tool.MONITOR))

MOVE = record(
    code="i8",  # the move: an action's index, TRIM or DROP
    kind="i2",  # an index into KINDS
    tool="i2",  # the tool of the action that the move is about
)
# The facts that a rule can test about a move. Each move is about one action, and so about one link and its group.
MOVE_FACTS = record(
    overall=OVERALL_RECORD,  # the facts about the whole plant
    group=GROUP_RECORD,  # those about the move's group
    link=LINK_RECORD,  # those about the move's link
    in_group=("f4", (len(GROUPS),)),  # 1 for the move's group
    deviations_in=("f4", (len(GROUPS),)),  # 1 for each group that has a valid deviation alert
    on_actuator_link="f4",  # 1 if the move's link is an actuator link
    channel="f4",  # one more than the channel that the action is aimed at, or 0
    channel_stale="f4",  # 1 if that channel has a valid stale alert
    channel_deviates="f4",  # 1 if it has a valid deviation alert
    last_deviation="f4",  # one more than the channel of the latest deviation alert, or 0 if that has expired
    at_work="f4",  # how many of the action are queued or running
    completed="f4",  # how many have completed
    planned="f4",  # how many are in the plan already
    plan_size="f4",  # the number of actions in the plan
)
# Two views of the same facts: by name for writing them, and by column for the rules.
_BOTH_WAYS = np.dtype(
    {"names": ["named", "values"], "formats": [MOVE_FACTS, ("f4", (MOVE_FACTS.itemsize // 4,))], "offsets": [0, 0]}
)
scratch_facts = zeros_on_stack(_BOTH_WAYS)


@inlined
def _has_evidence_on(defender: Record, link: int) -> bool:
    """Return whether the defender holds a valid report or verdict about a link."""
    memory = defender.memory
    reported = is_valid(defender, memory.report[link]) or is_valid(defender, memory.intrusion[link])
    return reported or is_valid(defender, memory.trace[link]) or is_valid(defender, memory.inspection[link])


@compiled
def _suspects(defender: Record) -> int:
    """Return the set of targets that the remembered evidence points at."""
    memory, targets, groups = defender.memory, defender.memory.stale_channels << FIRST_MEASUREMENT, 0
    for index in range(len(memory.deviations)):
        if is_valid(defender, memory.deviations[index]):
            targets |= 1 << FIRST_MEASUREMENT + memory.deviations[index].detail
    for group in range(len(GROUPS)):
        alerted = memory.stale_channels & GROUP_CHANNEL_BITS[group] or is_valid(
            defender, memory.group_deviations[group, 1]
        )
        if alerted or is_valid(defender, memory.field_check[group]):
            groups |= 1 << group
    for link in range(len(LINKS)):
        if has(groups, GROUP_OF_TARGET[link]) or _has_evidence_on(defender, link):
            targets |= 1 << link
    targets |= groups << FIRST_MODULE
    return targets | 1 << PLANT | 1 << TICKET if targets else 0


@inlined
def _link_of(defender: Record, target: int, suspects: int) -> int:
    """Return the link that belongs to a target.

    The plant and the ticket get the link that is most in doubt: that of a stale group, else one that reports loss, else
    any suspect one.
    """
    if target < len(LINKS):
        return target
    if GROUP_OF_TARGET[target] >= 0:
        return GROUP_OF_TARGET[target]
    memory = defender.memory
    if memory.stale_channels:
        return GROUP_OF_TARGET[FIRST_MEASUREMENT + lowest(memory.stale_channels)]
    links = memory.loss_links if memory.loss_links else suspects & (1 << len(LINKS)) - 1
    return lowest(links) if links else 0


@compiled
def _note_move(defender: Record, plan: Record, action: int, suspects: int, facts: Record) -> None:
    """Fill in the MOVE_FACTS of a move that is about this action, except for the overall facts."""
    memory, target = defender.memory, ACTION_TARGET[action]
    link, channel = _link_of(defender, target, suspects), target - FIRST_MEASUREMENT
    note_group(defender, GROUP_OF_TARGET[link], facts.group)
    note_link(defender, link, facts.link)
    for group in range(len(GROUPS)):
        facts.in_group[group] = group == GROUP_OF_TARGET[link]
        facts.deviations_in[group] = is_valid(defender, memory.group_deviations[group, 1])
    is_channel = channel >= 0 and GROUP_OF_TARGET[target] >= 0
    facts.on_actuator_link, facts.channel = link >= FIRST_ACTUATOR_LINK, channel + 1 if is_channel else 0
    facts.channel_stale = is_channel and has(memory.stale_channels, channel)
    facts.channel_deviates = facts.planned = 0
    for index in range(len(memory.deviations)):
        if is_channel and is_valid(defender, memory.deviations[index]) and memory.deviations[index].detail == channel:
            facts.channel_deviates = 1
    facts.last_deviation = memory.deviations[2].detail + 1 if is_valid(defender, memory.deviations[2]) else 0
    facts.at_work, facts.completed = defender.pending[ACTION_PAIR[action]], memory.completed[ACTION_PAIR[action]]
    for index in range(plan.size):
        facts.planned += plan.actions[index] == action
    facts.plan_size = plan.size


@compiled
def _action_of(defender: Record, plan: Record, move: int, suspects: int) -> int:
    """Return the action that a move is about, or -1 if the move cannot be made."""
    if move == DROP:
        return plan.actions[0] if plan.size else -1
    if move == TRIM:
        is_doubled = plan.size > 1 and plan.actions[plan.size - 1] == plan.actions[plan.size - 2]
        return plan.actions[plan.size - 1] if is_doubled else -1
    # Any group may be field-checked: the controller hides a drifting sensor, whose effects show in other groups.
    in_doubt = has(suspects, ACTION_TARGET[move]) or ACTION_TOOL[move] == Tool.VERIFY_SENSOR.value
    return move if WORTH_ADDING[move] and in_doubt and admissible(defender, move) else -1


@inlined
def _kind_of(move: int) -> int:
    return max(0, move - TRIM + 1)


@compiled
def _cite_all_about(defender: Record, plan: Record, link: int) -> None:
    """Start a new citation of everything that the defender remembers about a link and its group."""
    memory, group = defender.memory, GROUP_OF_TARGET[link]
    new_citation(plan)
    channels = memory.stale_channels & GROUP_CHANNEL_BITS[group]
    while channels:
        cite(defender, plan, memory.stale[lowest(channels)])
        channels = without_lowest(channels)
    cite(defender, plan, memory.group_deviations[group, 1])
    cite(defender, plan, memory.field_check[group])
    for items in (memory.report, memory.trace, memory.intrusion, memory.inspection):
        cite(defender, plan, items[link])


@compiled
def _make_move(defender: Record, plan: Record, move: int, suspects: int) -> None:
    if move == DROP:
        new_plan(plan)
    elif move == TRIM:
        plan.size -= _action_of(defender, plan, move, suspects) >= 0
    elif move != OWN:
        _cite_all_about(defender, plan, _link_of(defender, ACTION_TARGET[move], suspects))
        if plan.draft.count or not ACTION_RESPONDS[move]:
            append(plan, move)


@inlined
def _applies(rule: Record, values: np.ndarray) -> bool:
    """Return whether the facts meet all of a rule's conditions."""
    for index in range(rule.conditions):
        if not rule.above[index] < values[rule.column[index]] <= rule.at_most[index]:
            return False
    return True


@compiled
def _best_move(rules: np.ndarray, defender: Record, plan: Record, suspects: int, facts: Record) -> int:
    """Return the move with the largest gain under one round's rules, or OWN if no rule applies."""
    best, best_gain, tools = OWN, 0.0, 0
    for index in range(len(rules)):
        tools |= 1 << rules[index].tool
    for move in range(OWN):
        if move < TRIM and not (WORTH_ADDING[move] and has(tools, ACTION_TOOL[move])):  # skips most moves
            continue
        action = _action_of(defender, plan, move, suspects)
        if action >= 0 and has(tools, ACTION_TOOL[action]):
            _note_move(defender, plan, action, suspects, facts.named)
            for index in range(len(rules)):
                rule = rules[index]
                is_about = rule.tool == ACTION_TOOL[action] and rule.kind == _kind_of(move)
                if is_about and rule.gain > best_gain and _applies(rule, facts.values):
                    best, best_gain = move, rule.gain
    return best


@entry_point
def amend(departures: Record, defender: Record, plan: Record) -> None:
    """Change a playbook's plan by each round of rules in turn, and then by any move that a rollout is trying."""
    suspects, facts, first = _suspects(defender), scratch_facts(), 0
    note_overall(defender, facts.named.overall)
    for number in range(departures.rounds if suspects else 0):
        end = departures.round_ends[number]
        _make_move(defender, plan, _best_move(departures.rules[first:end], defender, plan, suspects, facts), suspects)
        first = end
    # A trial of DROP acts as a rule would: it drops the same plan each time that the playbook makes it again.
    if plan.size and plan.trial - 1 == DROP:
        defender.notes[FORGONE] = plan.actions[0] + 1
    if plan.size and defender.notes[FORGONE] == plan.actions[0] + 1:
        new_plan(plan)
    elif plan.trial:
        _make_move(defender, plan, plan.trial - 1, suspects)
    plan.trial = 0


@entry_point
def list_moves(defenders: np.ndarray, plans: np.ndarray, moves: np.ndarray, facts: np.ndarray) -> int:
    """Fill in the MOVE and the MOVE_FACTS of each move that could change the plan. Return how many there are."""
    defender, plan, suspects, count = defenders[0], plans[0], _suspects(defenders[0]), 0
    for move in range(OWN if suspects else 0):
        action = _action_of(defender, plan, move, suspects)
        if action >= 0:
            moves[count].code, moves[count].kind, moves[count].tool = move, _kind_of(move), ACTION_TOOL[action]
            note_overall(defender, facts[count].overall)
            _note_move(defender, plan, action, suspects, facts[count])
            count += 1
    return count
