"""The kinds of attack. In each, an attacker sits in the middle of one link, and the cause is `link_attack`."""

from enum import IntEnum

from tegva.vocabulary.codes import names
from tegva.vocabulary.process import LINKS, VALVES


class Attack(IntEnum):
    NONE = 0
    IMITATION = 1  # the attacker imitates a fault, which is called its cover
    # The remaining kinds look like no fault.
    REPLAY = 2  # a sensor link repeats earlier readings in a loop
    FORCED_READING = 3  # one measurement is delivered at a set value
    FORCED_VALVE = 4  # one valve's command is replaced


ATTACKS = names(Attack)
UNCOVERED_ATTACKS = ATTACKS[Attack.REPLAY :]  # their weights in a recipe are incidents.kind.NAME
SABOTAGE = "IDV6"  # the one disturbance that an attacker can imitate: it shuts the A feed
SABOTAGED_LINK = LINKS.index("actuator:feeds")
# The valves that the controller moves.
MOVED_VALVES = tuple(
    valve for valve in VALVES if valve not in ("compressor_recycle_valve", "stripper_steam_valve", "agitator_speed")
)
