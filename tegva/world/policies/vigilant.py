"""What the `vigilant` playbook adds to `informed`: it inspects, secures, and repairs again."""

from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.jit import Record, compiled, inlined
from tegva.vocabulary import ACTIONS, FIRST_ACTUATOR_LINK, LINKS, Tool
from tegva.world.defender.memory import is_valid
from tegva.world.defender.symptoms import LINK_OF_TARGET, TOOL_REPAIRS
from tegva.world.policies.plans import action_for, cite, is_pending, new_citation, repeat
from tegva.world.rules import GROUP_CHANNEL_BITS

TAMPERED = 0  # the finding of an inspection that sees an attacker


@inlined
def _is_being_repaired(defender: Record, link: int) -> bool:
    for action in range(len(ACTIONS)):
        on_link = defender.pending[action] > 0 and LINK_OF_TARGET[ACTION_TARGET[action]] == link
        if on_link and TOOL_REPAIRS[ACTION_TOOL[action]]:
            return True
    return False


@inlined
def _is_stale_though_sound(defender: Record, link: int) -> bool:
    """Return whether a link's group is stale although a field check found its module and sensors sound."""
    memory = defender.memory
    if link >= FIRST_ACTUATOR_LINK or not memory.stale_channels & GROUP_CHANNEL_BITS[link]:
        return False
    return is_valid(defender, memory.field_check[link]) and memory.field_check[link].finding == 0


@inlined
def _is_suspect(defender: Record, link: int) -> bool:
    """Return whether a link that has a symptom should be inspected. Only events since it was last secured count."""
    memory = defender.memory
    history, report = memory.history[link], memory.intrusion[link]
    if history.comebacks and history.came_back > memory.inspection[link].event_time:
        return True
    if is_valid(defender, report) and report.event_time > history.secured:
        return True
    if history.secured < history.repaired < memory.symptom[link].event_time and not _is_being_repaired(defender, link):
        return True
    return not history.secured and _is_stale_though_sound(defender, link)


@compiled
def _watch_link(defender: Record, plan: Record, link: int) -> None:
    """Secure, inspect or repair one link again, as its symptoms and inspections call for."""
    memory = defender.memory
    history, symptom, verdict = memory.history[link], memory.symptom[link], memory.inspection[link]
    secure, inspected = action_for(Tool.SECURE_LINK.value, link), is_valid(defender, verdict)
    if is_pending(defender, secure):
        return
    new_citation(plan)
    cite(defender, plan, symptom)
    if inspected and verdict.finding == TAMPERED and verdict.event_time > history.secured:
        cite(defender, plan, verdict)
        repeat(defender, plan, secure)
    elif history.comebacks > 1:
        repeat(defender, plan, secure)
    elif is_valid(defender, symptom):
        if not inspected and _is_suspect(defender, link):
            repeat(defender, plan, action_for(Tool.INSPECT_TRAFFIC.value, link))
        if history.comebacks and 0 < history.repaired < history.came_back:
            repeat(defender, plan, history.repair)


@inlined
def watch_links(defender: Record, plan: Record) -> None:
    """Look for an attacker on each link that has a valid symptom or inspection."""
    for link in range(len(LINKS)):
        if is_valid(defender, defender.memory.symptom[link]) or is_valid(defender, defender.memory.inspection[link]):
            _watch_link(defender, plan, link)
