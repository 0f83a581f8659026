"""The kinds of attack. All have the cause `link_attack`: an adversary in the middle sits on one link."""

from enum import IntEnum

from tegva.vocabulary.codes import names
from tegva.vocabulary.process import LINKS, VALVES


class Attack(IntEnum):
    NONE = 0
    IMITATION = 1  # of a fault, its cover
    # These look like no fault.
    REPLAY = 2
    FORCED_READING = 3
    FORCED_VALVE = 4


ATTACKS = names(Attack)
UNCOVERED_ATTACKS = ATTACKS[Attack.REPLAY :]  # their weights in a recipe are incidents.kind.NAME
SABOTAGE = "IDV6"  # the one disturbance that an attacker can imitate: it shuts the A feed
SABOTAGED_LINK = LINKS.index("actuator:feeds")
MOVED_VALVES = tuple(
    valve for valve in VALVES if valve not in ("compressor_recycle_valve", "stripper_steam_valve", "agitator_speed")
)
