"""An adversary in the middle of one link. Under a cover, the fault's own code does the rest."""

from tegva.jit import Record, inlined
from tegva.jit.bits import has
from tegva.jit.blocks import record
from tegva.vocabulary import Attack, Fault
from tegva.vocabulary.clock import NEVER
from tegva.world.incidents.scenario import Scenario
from tegva.world.rules import CAUSE_FAULT

ATTACKER = record(
    attack="i8",
    link="i8",
    links="i8",  # the set that it is on now: its link, or none
    holds_backup="?",
    leaves_step="i8",  # only a user's chosen attack ends by itself
    secured_step="i8",
    results_before_secured="i8",
)


def set_attacker(attacker: Record, scenario: Scenario) -> None:
    attacker["attack"], attacker["link"] = scenario.attack, scenario.attacked_link
    attacker["leaves_step"] = NEVER if scenario.attack_end_step is None else scenario.attack_end_step
    attacker["secured_step"] = -1


@inlined
def is_bypassed(desk: Record) -> bool:
    """Whether the incident's link is on a backup that no attacker holds."""
    link = desk.target if CAUSE_FAULT[desk.cover] == Fault.HOLDS_LINK.value else desk.attacker.link
    return has(desk.defender.backup_links, link) and not desk.attacker.holds_backup


@inlined
def has_let_go(desk: Record) -> bool:
    """It is still on its link, but its cover is cured or bypassed."""
    if not desk.attacker.links or desk.attacker.attack != Attack.IMITATION.value:
        return False
    return not desk.faulty or (CAUSE_FAULT[desk.cover] == Fault.HOLDS_LINK.value and is_bypassed(desk))


@inlined
def is_injecting(desk: Record) -> bool:
    return desk.attacker.links != 0 and desk.attacker.attack != Attack.IMITATION.value and not is_bypassed(desk)


@inlined
def can_forge(attacker: Record) -> bool:
    return attacker.attack == Attack.IMITATION.value and attacker.secured_step < 0
