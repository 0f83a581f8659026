"""The policy layer and the tools' preconditions: what the defender may do now."""

from tegva.jit import Record, compiled, inlined
from tegva.vocabulary import FIRST_ACTUATOR_LINK, PRODUCTION_FRACTIONS, Tool
from tegva.world.bits import has
from tegva.world.memory import LONGEST_RATE_LIMIT
from tegva.world.rules import ACTION_ARGUMENT, ACTION_RESPONDS, ACTION_TARGET, ACTION_TOOL

LOWEST_PERMITTED_FRACTION = 0.9


@inlined
def permitted(defender: Record, action: int) -> bool:
    """Within the defender's scope and the rate limit."""
    if not ACTION_RESPONDS[action]:
        return True
    if ACTION_TOOL[action] == Tool.SET_PRODUCTION.value and ACTION_ARGUMENT[action] < LOWEST_PERMITTED_FRACTION:
        return False
    oldest_that_counts = defender.accepted_steps[ACTION_TARGET[action], defender.rate_limit - 1]
    return defender.step - oldest_that_counts >= defender.rate_window_steps


@inlined
def count_acceptance(defender: Record, action: int) -> None:
    if ACTION_RESPONDS[action]:
        target = ACTION_TARGET[action]
        for age in range(LONGEST_RATE_LIMIT - 1, 0, -1):
            defender.accepted_steps[target, age] = defender.accepted_steps[target, age - 1]
        defender.accepted_steps[target, 0] = defender.step


@inlined
def precondition_holds(defender: Record, action: int) -> bool:
    tool, target = ACTION_TOOL[action], ACTION_TARGET[action]
    if tool == Tool.SWITCH_TO_BACKUP.value:
        return target < FIRST_ACTUATOR_LINK and defender.backup_available and not has(defender.backup_links, target)
    if tool == Tool.RESTORE_PRIMARY.value:
        return has(defender.backup_links, target)
    if tool == Tool.SET_PRODUCTION.value:
        return ACTION_ARGUMENT[action] != PRODUCTION_FRACTIONS[defender.production_level]
    return tool != Tool.ESCALATE.value or defender.ticket_open


@compiled
def admissible(defender: Record, action: int) -> bool:
    return permitted(defender, action) and precondition_holds(defender, action)
