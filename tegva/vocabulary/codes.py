"""The small sets of codes that evidence and episodes are described with."""

from enum import IntEnum, IntFlag
from typing import Any


class SensorFault(IntEnum):
    NONE = 0
    FROZEN = 1
    DRIFT = 2
    BIAS = 3


class Mode(IntEnum):
    """The two modes of the published playbook."""

    ACT_FIRST = 0
    INVESTIGATE_FIRST = 1


class Kind(IntEnum):
    """The kinds of evidence. Those up to RECEIPT are the published ones, and `KINDS` adds later tools' verdicts."""

    WINDOW_SUMMARY = 0
    HISTORIAN = 1
    FIELD_CHECK = 2
    ALERT = 3
    LINK_HEALTH = 4
    TRACE_LINK = 5
    OPERATOR_REPORT = 6
    RECEIPT = 7
    INTRUSION_REPORT = 8


class Family(IntEnum):
    """The family of a tool. Only a response changes the plant, and it must cite evidence."""

    OBSERVE = 0
    RESPOND = 1
    MONITOR = 2
    ESCALATE = 3


class Status(IntEnum):
    """Receipt statuses. The last four are in the published vocabulary and never occur."""

    ACCEPTED = 0
    REJECTED = 1
    RUNNING = 2
    SUCCEEDED = 3
    FAILED = 4
    TIMED_OUT = 5
    DUPLICATE = 6
    COMPENSATED = 7


class Alert(IntEnum):
    STALE = 0
    DEVIATION = 1


class Report(IntEnum):
    """What a link report says."""

    LOSS = 0
    BACKUP = 1


class Wake(IntFlag):
    """Why the defender was woken."""

    ALERT = 1
    ACTION_ENDED = 2
    REMINDER = 4
    TICK = 8


def names(members: type[IntEnum]) -> tuple[str, ...]:
    """Return the names of an enumeration's members, in lower case."""
    return tuple(member.name.lower() for member in members)


def enum_of(title: str, members: tuple[str, ...]) -> Any:
    """Return an enumeration whose members have these names in upper case, numbered from 0."""
    return IntEnum(title, [name.upper() for name in members], start=0, module=__package__)


SENSOR_FAULTS = names(SensorFault)
MODES = names(Mode)
OWN_BEHAVIOUR = "own"  # a user's function
BEHAVIOURS = (*MODES, "informed", "vigilant", "frugal", OWN_BEHAVIOUR)
PLAYBOOKS = tuple(name for name in BEHAVIOURS if name != OWN_BEHAVIOUR)
FAMILIES = names(Family)
RECEIPT_STATUSES = names(Status)
STATS = ("last", "mean", "std", "slope", "frac_unchanged")
SIDE_EFFECT_CLASSES = ("none", "observational", "reversible", "partially_reversible", "irreversible")
