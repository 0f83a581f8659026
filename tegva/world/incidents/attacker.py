"""The state of an attacker who sits in the middle of one link.

An attacker who imitates a fault, its *cover*, acts on the plant through that fault's own code.
"""

from tegva.jit import Record, inlined
from tegva.jit.bits import has
from tegva.jit.blocks import record
from tegva.vocabulary import Attack, Fault
from tegva.vocabulary.clock import NEVER
from tegva.world.incidents.scenario import Scenario
from tegva.world.rules import CAUSE_FAULT

ATTACKER = record(
    attack="i8",  # the kind of Attack, or NONE
    link="i8",  # the link that it attacks, or -1
    links="i8",  # the set of links that it is on now: that link from the onset until it is gone
    holds_backup="?",  # whether it has taken over the link's backup too
    leaves_step="i8",  # the step at which it leaves by itself, or NEVER. Only an attack that a user chose has one
    secured_step="i8",  # the step at which the attack ended, or -1
    results_before_secured="i8",  # the desk's `results` at that moment. It orders the results of that same step
)


def set_attacker(attacker: Record, scenario: Scenario) -> None:
    attacker["attack"], attacker["link"] = scenario.attack, scenario.attacked_link
    attacker["leaves_step"] = NEVER if scenario.attack_end_step is None else scenario.attack_end_step
    attacker["secured_step"] = -1


@inlined
def is_bypassed(desk: Record) -> bool:
    """Return whether the incident's link is on a backup that no attacker holds."""
    link = desk.target if CAUSE_FAULT[desk.cover] == Fault.HOLDS_LINK.value else desk.attacker.link
    return has(desk.defender.backup_links, link) and not desk.attacker.holds_backup


@inlined
def has_let_go(desk: Record) -> bool:
    """Return whether the attacker is still on its link, while the fault that it imitates is cured or bypassed."""
    if not desk.attacker.links or desk.attacker.attack != Attack.IMITATION.value:
        return False
    return not desk.faulty or (CAUSE_FAULT[desk.cover] == Fault.HOLDS_LINK.value and is_bypassed(desk))


@inlined
def is_injecting(desk: Record) -> bool:
    """Return whether an attacker's forged readings or valve command get through now."""
    return desk.attacker.links != 0 and desk.attacker.attack != Attack.IMITATION.value and not is_bypassed(desk)


@inlined
def can_forge(attacker: Record) -> bool:
    """Return whether the attacker can forge the operator's report: it imitates a fault, and has not been removed."""
    return attacker.attack == Attack.IMITATION.value and attacker.secured_step < 0
