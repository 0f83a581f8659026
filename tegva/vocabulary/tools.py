"""One row for each tool, and the actions and kinds of evidence that follow from the rows."""

from enum import IntEnum
from typing import NamedTuple

from tegva.vocabulary.codes import SIDE_EFFECT_CLASSES, Family, Kind, enum_of, names
from tegva.vocabulary.process import GROUPS, LINKS, MEASUREMENTS, MODULES, PLANT, TARGETS

PRODUCTION_FRACTIONS = (0.8, 0.9, 1.0)
MONITOR_SECONDS = (300.0, 900.0)


class Needs(IntEnum):
    """What must hold when an action starts."""

    NOTHING = 0
    FREE_BACKUP = 1
    LINK_ON_BACKUP = 2
    OTHER_PRODUCTION = 3
    OPEN_TICKET = 4


class Effect(IntEnum):
    """What a completed action does, besides curing the causes that name its tool."""

    NONE = 0
    TO_BACKUP = 1
    TO_PRIMARY = 2
    SET_PRODUCTION = 3
    REMIND = 4
    EVICT = 5  # an attacker on the link


class Result(IntEnum):
    """The evidence that a completed action brings."""

    NONE = 0
    VERDICT = 1  # on a link or a module: faulty under the causes that name the tool, and wrong now and then
    READINGS = 2  # a group's delivered values
    FIELD_CHECK = 3  # its published values beside those in the field
    DIAGNOSIS = 4  # the operator names a cause


class ToolRow(NamedTuple):
    name: str
    family: Family
    targets: tuple[str, ...]
    side_effect: str
    needs: Needs = Needs.NOTHING
    effect: Effect = Effect.NONE
    result: Result = Result.NONE
    argument: str = ""
    arguments: tuple[float, ...] = (0.0,)
    verdicts: tuple[str, str] = ("faulty", "healthy")
    words: str = "a test finds {target} {verdict}"
    finds_attacker: bool = False  # its verdict is on an attacker's presence, not on a fault


TOOL_ROWS = (
    ToolRow(
        "trace_link",
        Family.OBSERVE,
        LINKS,
        "observational",
        result=Result.VERDICT,
        verdicts=("broken", "healthy"),
        words="a trace finds {target} {verdict}",
    ),
    ToolRow("query_historian", Family.OBSERVE, MODULES, "observational", result=Result.READINGS),
    ToolRow("verify_sensor", Family.OBSERVE, MODULES, "observational", result=Result.FIELD_CHECK),
    ToolRow("switch_to_backup", Family.RESPOND, LINKS, "reversible", Needs.FREE_BACKUP, Effect.TO_BACKUP),
    ToolRow("restore_primary", Family.RESPOND, LINKS, "reversible", Needs.LINK_ON_BACKUP, Effect.TO_PRIMARY),
    ToolRow("repair_link", Family.RESPOND, LINKS, "irreversible"),
    ToolRow("recalibrate_sensor", Family.RESPOND, MEASUREMENTS, "irreversible"),
    ToolRow("replace_io_module", Family.RESPOND, MODULES, "irreversible"),
    ToolRow(
        "set_production",
        Family.RESPOND,
        ("plant",),
        "partially_reversible",
        Needs.OTHER_PRODUCTION,
        Effect.SET_PRODUCTION,
        argument="fraction",
        arguments=PRODUCTION_FRACTIONS,
    ),
    ToolRow(
        "monitor",
        Family.MONITOR,
        ("plant",),
        "none",
        effect=Effect.REMIND,
        argument="review_after_s",
        arguments=MONITOR_SECONDS,
    ),
    ToolRow("escalate", Family.ESCALATE, ("incident:1",), "observational", Needs.OPEN_TICKET, result=Result.DIAGNOSIS),
    ToolRow(
        "inspect_traffic",
        Family.OBSERVE,
        LINKS,
        "observational",
        result=Result.VERDICT,
        verdicts=("tampered", "clean"),
        words="an inspection finds the traffic of {target} {verdict}",
        finds_attacker=True,
    ),
    ToolRow("secure_link", Family.RESPOND, LINKS, "irreversible", effect=Effect.EVICT),
    # A new row goes last, since builds store these positions.
)
PUBLISHED_TOOLS = 11  # every recipe has these; it has a later one if it gives it settings
ATTACK_TOOLS = ("inspect_traffic", "secure_link")  # a recipe has these if, and only if, it has attacks

# The targets on which the compiled world can carry each out.
_ACTS_ON: list[tuple[Needs | Effect | Result, tuple[str, ...]]] = [
    (Needs.FREE_BACKUP, LINKS),
    (Needs.LINK_ON_BACKUP, LINKS),
    (Effect.TO_BACKUP, LINKS),
    (Effect.TO_PRIMARY, LINKS),
    (Effect.EVICT, LINKS),
    (Result.VERDICT, LINKS + MODULES),
    (Result.READINGS, MODULES),
    (Result.FIELD_CHECK, MODULES),
]


def _require_handled(row: ToolRow) -> None:
    for part, possible in _ACTS_ON:
        if any(part is own for own in (row.needs, row.effect, row.result)) and not set(row.targets) <= set(possible):
            raise ValueError(f"The tool {row.name} has {part!r}, which takes only these targets: {possible}")
    if (row.argument or row.arguments != (0.0,)) and not (
        row.argument and len(set(row.arguments)) > 1 and row.targets == ("plant",)
    ):
        raise ValueError(f"The tool {row.name} needs its argument's name, two values or more, and the plant as target")
    if row.effect == Effect.SET_PRODUCTION and row.arguments != PRODUCTION_FRACTIONS:
        raise ValueError(f"The tool {row.name} sets production, so its arguments must be {PRODUCTION_FRACTIONS}")
    if row.effect not in (Effect.NONE, Effect.REMIND) and row.family != Family.RESPOND:
        raise ValueError(f"The tool {row.name} changes the plant, so its family must be RESPOND")


for _row in TOOL_ROWS:
    _require_handled(_row)

TOOLS = tuple(row.name for row in TOOL_ROWS)
Tool = enum_of("Tool", TOOLS)
TOOL_FAMILY = tuple(row.family for row in TOOL_ROWS)
TOOL_SIDE_EFFECT = tuple(SIDE_EFFECT_CLASSES.index(row.side_effect) for row in TOOL_ROWS)


class Action(NamedTuple):
    tool: int
    target: int
    argument: float = 0.0

    @property
    def name(self) -> str:
        """Such as `trace_link(sensor:reactor)` or `monitor(300)`."""
        detail = f"{self.argument:g}" if self.target == PLANT else TARGETS[self.target]
        return f"{TOOLS[self.tool]}({detail})"


# In candidate order; the published tools make the first 109. An "action" in stored data is an index into this.
ACTIONS = tuple(
    Action(tool, TARGETS.index(target), argument)
    for tool, row in zip(Tool, TOOL_ROWS, strict=True)
    for target in row.targets
    for argument in row.arguments
)
ACTION_NAMES = tuple(action.name for action in ACTIONS)
WAIT = ACTION_NAMES.index("monitor(300)")

# A tool's verdicts are a kind of evidence, with one source, and both have the tool's name.
VERDICT_TOOLS = tuple(row.name for row in TOOL_ROWS if row.result == Result.VERDICT)
KINDS = tuple(dict.fromkeys((*names(Kind), *VERDICT_TOOLS)))
VERDICT_KINDS = {KINDS.index(name): TOOLS.index(name) for name in VERDICT_TOOLS}  # each with its tool
LINK_REPORT_KINDS = (Kind.LINK_HEALTH, Kind.INTRUSION_REPORT)  # each is about one link in one window, and by chance
RELEVANT_KINDS = (Kind.ALERT, *LINK_REPORT_KINDS, *VERDICT_KINDS, Kind.FIELD_CHECK, Kind.OPERATOR_REPORT)
SOURCES = (
    *(f"{prefix}:{group}" for prefix in ("window", "historian", "field_check") for group in GROUPS),
    *KINDS[Kind.ALERT :],
)
SOURCE_KIND = tuple(kind for kind in range(Kind.ALERT) for _ in GROUPS) + tuple(range(Kind.ALERT, len(KINDS)))
