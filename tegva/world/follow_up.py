"""Everything that a user's own follow-up policy needs. docs/guides/follow-ups.md shows how to write one."""

from tegva.jit.bits import has
from tegva.jit.compiler import checked as compiled
from tegva.vocabulary import ACTION_NAMES, FIRST_MEASUREMENT, FIRST_MODULE, TARGETS, Cause, Report, Tool
from tegva.world.defender.memory import is_valid
from tegva.world.policies.plans import action_for, cite, is_pending, new_citation, propose, repeat
from tegva.world.policies.playbooks import act_first, frugal, informed, investigate_first, vigilant

__all__ = [
    "ACTION_NAMES",
    "FIRST_MEASUREMENT",
    "FIRST_MODULE",
    "TARGETS",
    "Cause",
    "Report",
    "Tool",
    "act_first",
    "action_for",
    "cite",
    "compiled",
    "frugal",
    "has",
    "informed",
    "investigate_first",
    "is_pending",
    "is_valid",
    "new_citation",
    "propose",
    "repeat",
    "vigilant",
]
