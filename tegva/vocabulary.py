"""The names of everything in the world, in the published order. Stored data holds indices into these lists."""

from enum import IntEnum, IntFlag
from typing import NamedTuple

GROUPS = ("feeds", "reactor", "separator", "stripper", "recycle", "analyzers")
LINKS = tuple(f"sensor:{group}" for group in GROUPS) + tuple(f"actuator:{group}" for group in GROUPS[:5])
MODULES = tuple(f"source:{group}" for group in GROUPS)

# XMEAS 1 to 41. A "channel" is an index into this table.
MEASUREMENT_UNITS = {
    "feed_A_flow": "kscmh",
    "feed_D_flow": "kg/h",
    "feed_E_flow": "kg/h",
    "feed_AC_flow": "kscmh",
    "recycle_flow": "kscmh",
    "reactor_feed_flow": "kscmh",
    "reactor_pressure": "kPa gauge",
    "reactor_level": "%",
    "reactor_temperature": "°C",
    "purge_flow": "kscmh",
    "separator_temperature": "°C",
    "separator_level": "%",
    "separator_pressure": "kPa gauge",
    "separator_underflow": "m3/h",
    "stripper_level": "%",
    "stripper_pressure": "kPa gauge",
    "stripper_underflow": "m3/h",
    "stripper_temperature": "°C",
    "stripper_steam_flow": "kg/h",
    "compressor_work": "kW",
    "reactor_cooling_water_outlet_temperature_meas": "°C",
    "condenser_cooling_water_outlet_temperature": "°C",
    **{f"reactor_feed_{species}_concentration": "mol %" for species in "ABCDEF"},
    **{f"purge_{species}_concentration": "mol %" for species in "ABCDEFGH"},
    **{f"stripper_underflow_{species}_concentration": "mol %" for species in "DEFGH"},
}
MEASUREMENTS = tuple(MEASUREMENT_UNITS)
GROUP_CHANNELS = (
    (0, 1, 2, 3),
    (5, 6, 7, 8, 20),
    (10, 11, 12, 13, 21),
    (14, 15, 16, 17, 18),
    (4, 9, 19),
    tuple(range(22, 41)),
)
CHANNEL_GROUP = tuple(
    next(group for group, channels in enumerate(GROUP_CHANNELS) if channel in channels)
    for channel in range(len(MEASUREMENTS))
)

# XMV 1 to 12, in percent, each with the group whose actuator link carries it.
VALVE_GROUPS = {
    "feed_D_valve": "feeds",
    "feed_E_valve": "feeds",
    "feed_A_valve": "feeds",
    "feed_AC_valve": "feeds",
    "compressor_recycle_valve": "recycle",
    "purge_valve": "recycle",
    "separator_underflow_valve": "separator",
    "stripper_underflow_valve": "stripper",
    "stripper_steam_valve": "stripper",
    "reactor_cooling_water_valve": "reactor",
    "condenser_cooling_water_valve": "separator",
    "agitator_speed": "reactor",
}
VALVES = tuple(VALVE_GROUPS)

DISTURBANCES = {
    "IDV1": "step in the A/C ratio of the A and C feed",
    "IDV2": "step in the share of B in the A and C feed",
    "IDV3": "step in the D feed's temperature",
    "IDV4": "step in the reactor cooling water's inlet temperature",
    "IDV5": "step in the condenser cooling water's inlet temperature",
    "IDV6": "loss of the A feed",
    "IDV7": "pressure loss in the A and C feed",
    "IDV8": "random composition of the A and C feed",
    "IDV9": "random temperature of the D feed",
    "IDV10": "random temperature of the A and C feed",
    "IDV11": "random inlet temperature of the reactor cooling water",
    "IDV12": "random inlet temperature of the condenser cooling water",
    "IDV13": "slow drift of the reaction kinetics",
    "IDV14": "sticking reactor cooling water valve",
    "IDV15": "sticking condenser cooling water valve",
    "IDV16": "random heat transfer in the stripper",
    "IDV17": "bursts of poor heat transfer in the reactor",
    "IDV18": "bursts of poor heat transfer in the condenser",
    "IDV19": "sticking recycle, underflow and steam valves",
    "IDV20": "bursts of restricted flow from reactor to separator",
    "IDV21": "random temperature of the A feed",
    "IDV22": "random temperature of the E feed",
    "IDV23": "random supply pressure of the A feed",
    "IDV24": "random supply pressure of the D feed",
    "IDV25": "random supply pressure of the E feed",
    "IDV26": "random supply pressure of the A and C feed",
    "IDV27": "random supply pressure of the reactor cooling water",
    "IDV28": "random supply pressure of the condenser cooling water",
}
TRIP_REASONS = (
    "none",
    "high reactor pressure",
    "high reactor level",
    "low reactor level",
    "high reactor temperature",
    "high separator level",
    "low separator level",
    "high stripper level",
    "low stripper level",
)

TARGETS = (*LINKS, *MODULES, *MEASUREMENTS, "plant", "incident:1")
FIRST_ACTUATOR_LINK = len(GROUPS)
FIRST_MODULE = len(LINKS)
FIRST_MEASUREMENT = FIRST_MODULE + len(MODULES)
PLANT = TARGETS.index("plant")
TICKET = TARGETS.index("incident:1")
TARGET_KINDS = ("link", "source", "sensor", "plant", "incident")
TARGET_KIND = (0,) * len(LINKS) + (1,) * len(MODULES) + (2,) * len(MEASUREMENTS) + (3, 4)
TARGET_GROUP = (*range(6), *range(5), *range(6), *CHANNEL_GROUP, -1, -1)


class Cause(IntEnum):
    NONE = 0
    LINK_FAULT = 1
    IO_MODULE_FAULT = 2
    SENSOR_FAULT = 3
    DISTURBANCE = 4


class SensorFault(IntEnum):
    NONE = 0
    FROZEN = 1
    DRIFT = 2
    BIAS = 3


class Mode(IntEnum):
    """The playbook's two habits."""

    ACT_FIRST = 0
    INVESTIGATE_FIRST = 1


class Kind(IntEnum):
    """Kinds of evidence."""

    WINDOW_SUMMARY = 0
    HISTORIAN = 1
    FIELD_CHECK = 2
    ALERT = 3
    LINK_HEALTH = 4
    TRACE_LINK = 5
    OPERATOR_REPORT = 6
    RECEIPT = 7


class Tool(IntEnum):
    TRACE_LINK = 0
    QUERY_HISTORIAN = 1
    VERIFY_SENSOR = 2
    SWITCH_TO_BACKUP = 3
    RESTORE_PRIMARY = 4
    REPAIR_LINK = 5
    RECALIBRATE_SENSOR = 6
    REPLACE_IO_MODULE = 7
    SET_PRODUCTION = 8
    MONITOR = 9
    ESCALATE = 10


class Family(IntEnum):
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
    return tuple(member.name.lower() for member in members)


CAUSES = names(Cause)
SENSOR_FAULTS = names(SensorFault)
MODES = names(Mode)
KINDS = names(Kind)
TOOLS = names(Tool)
FAMILIES = names(Family)
RECEIPT_STATUSES = names(Status)
RELEVANT_KINDS = (Kind.ALERT, Kind.LINK_HEALTH, Kind.TRACE_LINK, Kind.FIELD_CHECK, Kind.OPERATOR_REPORT)

STATS = ("last", "mean", "std", "slope", "frac_unchanged")
SOURCES = (
    *(f"{prefix}:{group}" for prefix in ("window", "historian", "field_check") for group in GROUPS),
    *KINDS[Kind.ALERT :],
)
SOURCE_KIND = tuple(kind for kind in range(Kind.ALERT) for _ in GROUPS) + tuple(range(Kind.ALERT, len(Kind)))
PAYLOAD_WIDTH = 95

TOOL_FAMILY = (Family.OBSERVE,) * 3 + (Family.RESPOND,) * 6 + (Family.MONITOR, Family.ESCALATE)
SIDE_EFFECT_CLASSES = ("none", "observational", "reversible", "partially_reversible", "irreversible")
TOOL_SIDE_EFFECT = (1, 1, 1, 2, 2, 4, 4, 4, 3, 0, 1)
PRODUCTION_FRACTIONS = (0.8, 0.9, 1.0)
MONITOR_SECONDS = (300.0, 900.0)


class Action(NamedTuple):
    tool: Tool
    target: int
    argument: float = 0.0

    @property
    def name(self) -> str:
        """Such as `trace_link(sensor:reactor)` or `monitor(300)`."""
        detail = f"{self.argument:g}" if self.target == PLANT else TARGETS[self.target]
        return f"{TOOLS[self.tool]}({detail})"


def _on_each(tool: Tool, targets: tuple[str, ...]) -> list[Action]:
    return [Action(tool, TARGETS.index(target)) for target in targets]


# The registry of 109 actions, in candidate order. An "action" in stored data is an index into it.
ACTIONS = (
    *_on_each(Tool.TRACE_LINK, LINKS),
    *_on_each(Tool.QUERY_HISTORIAN, MODULES),
    *_on_each(Tool.VERIFY_SENSOR, MODULES),
    *_on_each(Tool.SWITCH_TO_BACKUP, LINKS),
    *_on_each(Tool.RESTORE_PRIMARY, LINKS),
    *_on_each(Tool.REPAIR_LINK, LINKS),
    *_on_each(Tool.RECALIBRATE_SENSOR, MEASUREMENTS),
    *_on_each(Tool.REPLACE_IO_MODULE, MODULES),
    *(Action(Tool.SET_PRODUCTION, PLANT, fraction) for fraction in PRODUCTION_FRACTIONS),
    *(Action(Tool.MONITOR, PLANT, wait) for wait in MONITOR_SECONDS),
    Action(Tool.ESCALATE, TICKET),
)
ACTION_NAMES = tuple(action.name for action in ACTIONS)
WAIT = ACTION_NAMES.index("monitor(300)")
