"""The table of the defender's tools, and the actions and kinds of evidence that follow from it."""

from enum import IntEnum
from typing import NamedTuple

from tegva.vocabulary.codes import SIDE_EFFECT_CLASSES, Family, Kind, enum_of, names
from tegva.vocabulary.process import GROUPS, LINKS, MEASUREMENTS, MODULES, PLANT, TARGETS

PRODUCTION_FRACTIONS = (0.8, 0.9, 1.0)
MONITOR_SECONDS = (300.0, 900.0)


class Needs(IntEnum):
    """The precondition that must hold when an action starts."""

    NOTHING = 0
    FREE_BACKUP = 1  # the link has a backup, and is not on it
    LINK_ON_BACKUP = 2
    OTHER_PRODUCTION = 3  # production is not already set to the action's fraction
    OPEN_TICKET = 4  # an alert has arrived


class Effect(IntEnum):
    """What a completed action does, besides curing the causes that name its tool."""

    NONE = 0
    TO_BACKUP = 1  # moves the link to its backup
    TO_PRIMARY = 2  # moves it back
    SET_PRODUCTION = 3
    REMIND = 4  # wakes the defender after the action's number of seconds
    EVICT = 5  # ends an attack on the link


class Result(IntEnum):
    """The evidence that a completed action brings."""

    NONE = 0
    VERDICT = 1  # whether a link or a module is faulty. It is sometimes wrong
    READINGS = 2  # a group's delivered values
    FIELD_CHECK = 3  # a group's published values beside those in the field
    DIAGNOSIS = 4  # the operator names a cause


class ToolRow(NamedTuple):
    """One tool. It makes an action for each of its targets and arguments."""

    name: str
    family: Family
    targets: tuple[str, ...]  # the names of the targets that it can be used on
    side_effect: str  # one of SIDE_EFFECT_CLASSES
    needs: Needs = Needs.NOTHING
    effect: Effect = Effect.NONE
    result: Result = Result.NONE
    argument: str = ""  # the name of its numeric argument, if it has one
    arguments: tuple[float, ...] = (0.0,)  # the values that the argument can take
    verdicts: tuple[str, str] = ("faulty", "healthy")  # the words for the findings 0 and 1
    words: str = "a test finds {target} {verdict}"  # a template that describes a verdict
    finds_attacker: bool = False  # whether its verdict is on an attacker's presence, and not on a fault
    field_work: bool = False  # whether it takes a crew from its start to its completion; see `executor.crews`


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
    ToolRow("verify_sensor", Family.OBSERVE, MODULES, "observational", result=Result.FIELD_CHECK, field_work=True),
    ToolRow("switch_to_backup", Family.RESPOND, LINKS, "reversible", Needs.FREE_BACKUP, Effect.TO_BACKUP),
    ToolRow("restore_primary", Family.RESPOND, LINKS, "reversible", Needs.LINK_ON_BACKUP, Effect.TO_PRIMARY),
    ToolRow("repair_link", Family.RESPOND, LINKS, "irreversible", field_work=True),
    ToolRow("recalibrate_sensor", Family.RESPOND, MEASUREMENTS, "irreversible", field_work=True),
    ToolRow("replace_io_module", Family.RESPOND, MODULES, "irreversible", field_work=True),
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
    ToolRow("secure_link", Family.RESPOND, LINKS, "irreversible", effect=Effect.EVICT, field_work=True),
    # A new row goes last, since builds store these positions.
)
# Every recipe has the first eleven tools. It has a later one only if it gives that tool settings.
PUBLISHED_TOOLS = 11
ATTACK_TOOLS = ("inspect_traffic", "secure_link")  # a recipe has these if, and only if, it has attacks

# The targets for which the simulator implements each precondition, effect and result.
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
    """Raise a ValueError if the simulator could not carry out what a row says."""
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
    """A tool with its target and argument. The tool and the target are indices into TOOLS and TARGETS."""

    tool: int
    target: int
    argument: float = 0.0

    @property
    def name(self) -> str:
        """Return the action's name, such as `trace_link(sensor:reactor)` or `monitor(300)`."""
        detail = f"{self.argument:g}" if self.target == PLANT else TARGETS[self.target]
        return f"{TOOLS[self.tool]}({detail})"


# All actions, in the order of a decision's candidates. The published tools make the first 109. An "action" in stored
# data is an index into this tuple.
ACTIONS = tuple(
    Action(tool, TARGETS.index(target), argument)
    for tool, row in zip(Tool, TOOL_ROWS, strict=True)
    for target in row.targets
    for argument in row.arguments
)
ACTION_NAMES = tuple(action.name for action in ACTIONS)
WAIT = ACTION_NAMES.index("monitor(300)")

# The verdicts of a tool are a kind of evidence with a single source. The kind and the source have the tool's name.
VERDICT_TOOLS = tuple(row.name for row in TOOL_ROWS if row.result == Result.VERDICT)
KINDS = tuple(dict.fromkeys((*names(Kind), *VERDICT_TOOLS)))
VERDICT_KINDS = {KINDS.index(name): TOOLS.index(name) for name in VERDICT_TOOLS}  # maps a kind to its tool
# Reports that are issued at random, each about one link in one window.
LINK_REPORT_KINDS = (Kind.LINK_HEALTH, Kind.INTRUSION_REPORT)
# The kinds that point at candidates, and that a standard citation is made of.
RELEVANT_KINDS = (Kind.ALERT, *LINK_REPORT_KINDS, *VERDICT_KINDS, Kind.FIELD_CHECK, Kind.OPERATOR_REPORT)
SOURCES = (
    *(f"{prefix}:{group}" for prefix in ("window", "historian", "field_check") for group in GROUPS),
    *KINDS[Kind.ALERT :],
)
SOURCE_KIND = tuple(kind for kind in range(Kind.ALERT) for _ in GROUPS) + tuple(range(Kind.ALERT, len(KINDS)))
