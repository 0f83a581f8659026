"""The rules for what the defender may do now: its permissions, the rate limit, and the tools' preconditions."""

from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.jit import Record, inlined
from tegva.jit.bits import has
from tegva.vocabulary import FIRST_ACTUATOR_LINK, PRODUCTION_FRACTIONS, Effect, Needs
from tegva.world.defender.memory import LONGEST_RATE_LIMIT
from tegva.world.rules import ACTION_ARGUMENT, ACTION_EFFECT, ACTION_NEEDS, ACTION_RESPONDS, ACTION_TAKES_CREW

# As in the published world, the defender may not cut production further. So `set_production(0.8)` is always refused.
LOWEST_PERMITTED_FRACTION = 0.9


@inlined
def permitted(defender: Record, action: int) -> bool:
    """Return whether an action is within the defender's permissions and its target's rate limit."""
    if not has(defender.tools, ACTION_TOOL[action]):
        return False
    if not ACTION_RESPONDS[action]:
        return True
    if ACTION_EFFECT[action] == Effect.SET_PRODUCTION.value and ACTION_ARGUMENT[action] < LOWEST_PERMITTED_FRACTION:
        return False
    oldest_that_counts = defender.accepted_steps[ACTION_TARGET[action], defender.rate_limit - 1]
    return defender.step - oldest_that_counts >= defender.rate_window_steps


@inlined
def count_acceptance(defender: Record, action: int) -> None:
    """Count an accepted response towards its target's rate limit."""
    if ACTION_RESPONDS[action]:
        target = ACTION_TARGET[action]
        for age in range(LONGEST_RATE_LIMIT - 1, 0, -1):
            defender.accepted_steps[target, age] = defender.accepted_steps[target, age - 1]
        defender.accepted_steps[target, 0] = defender.step


@inlined
def precondition_holds(defender: Record, action: int) -> bool:
    """Return whether the precondition of an action's tool holds now. Field work also needs a free crew."""
    if 0 < defender.crews <= defender.crews_at_work and ACTION_TAKES_CREW[action]:
        return False
    needs, target = ACTION_NEEDS[action], ACTION_TARGET[action]
    if needs == Needs.FREE_BACKUP.value:
        return target < FIRST_ACTUATOR_LINK and defender.backup_available and not has(defender.backup_links, target)
    if needs == Needs.LINK_ON_BACKUP.value:
        return has(defender.backup_links, target)
    if needs == Needs.OTHER_PRODUCTION.value:
        return ACTION_ARGUMENT[action] != PRODUCTION_FRACTIONS[defender.production_level]
    if needs == Needs.OPEN_TICKET.value:
        return defender.ticket_open
    if needs != Needs.NOTHING.value:
        raise NotImplementedError("the compiled world has no branch for a tool's precondition")
    return True


@inlined
def admissible(defender: Record, action: int) -> bool:
    """Return whether an action is permitted and its precondition holds."""
    return permitted(defender, action) and precondition_holds(defender, action)
