"""The table of the causes of an incident. Both the simulation of a cause and its likelihood follow from its row."""

from enum import IntEnum
from typing import NamedTuple

from tegva.vocabulary.codes import Family, enum_of
from tegva.vocabulary.process import LINKS, MEASUREMENTS, MODULES
from tegva.vocabulary.tools import TOOL_ROWS, TOOLS, Result


class Fault(IntEnum):
    """What a cause does to the plant. It also decides how the target is drawn, and which causes look alike."""

    NONE = 0
    HOLDS_LINK = 1  # a link keeps its last values. The target is drawn from incidents.link
    FREEZES_MODULE = 2  # an I/O module keeps its last values. The target is drawn from incidents.module
    CORRUPTS_SENSOR = 3  # a sensor freezes, drifts or has a bias, by incidents.sensors and incidents.sensor_fault
    DISTURBS_PROCESS = 4  # a disturbance from incidents.disturbances begins


FAULT_TARGETS = {Fault.HOLDS_LINK: LINKS, Fault.FREEZES_MODULE: MODULES, Fault.CORRUPTS_SENSOR: MEASUREMENTS}


class CauseRow(NamedTuple):
    """One cause of an incident: what it breaks, and which tools find and cure it."""

    name: str  # its weight in the recipe is incidents.kind.NAME
    words: str  # what reports call it
    fault: Fault  # what it does to the plant
    event: str  # a template that describes the onset; {how} is a sensor's error, or the disturbance
    cured_by: tuple[str, ...] = ()  # the responses that end it when they are used on its target
    found_by: tuple[str, ...] = ()  # the tools whose correct verdict on its target is "faulty"
    reports_loss: bool = False  # whether its link reports loss at the rate link_reports.when_down


CAUSE_ROWS = (
    CauseRow("none", "no fault", Fault.NONE, "nothing goes wrong"),
    CauseRow(
        "link_fault",
        "link fault",
        Fault.HOLDS_LINK,
        "the link {target} breaks",
        cured_by=("repair_link",),
        found_by=("trace_link",),
        reports_loss=True,
    ),
    CauseRow(
        "io_module_fault",
        "I/O module fault",
        Fault.FREEZES_MODULE,
        "the I/O module {target} freezes",
        cured_by=("replace_io_module",),
    ),
    CauseRow(
        "sensor_fault",
        "sensor fault",
        Fault.CORRUPTS_SENSOR,
        "the sensor {target} {how}",
        cured_by=("recalibrate_sensor",),
    ),
    CauseRow("disturbance", "disturbance", Fault.DISTURBS_PROCESS, "the disturbance {how} begins"),
    # An attack has no fault of its own. It does what the fault that it imitates does, or what its kind says.
    CauseRow("link_attack", "attack", Fault.NONE, "an attacker on {target} {how}"),
    # A new row goes last, since builds store these positions.
)
# Every recipe has the first five causes, even at weight 0. It has a later one only if it can draw it.
PUBLISHED_CAUSES = 5


def _require_handled(row: CauseRow) -> None:
    """Raise a ValueError if the simulator could not carry out what a row says."""
    targets = set(FAULT_TARGETS.get(row.fault, ()))
    able = [tool for tool in TOOL_ROWS if targets & set(tool.targets)]
    for field, named, possible in (
        ("cured_by", row.cured_by, [tool.name for tool in able if tool.family == Family.RESPOND]),
        ("found_by", row.found_by, [tool.name for tool in able if tool.result == Result.VERDICT]),
    ):
        if not set(named) <= set(possible):
            raise ValueError(f"The cause {row.name} has {field}={named}, but of {TOOLS} only {possible} can do that")
    if row.reports_loss and row.fault != Fault.HOLDS_LINK:
        raise ValueError(f"The cause {row.name} reports loss, which only a held link can")


for _row in CAUSE_ROWS:
    _require_handled(_row)

CAUSES = tuple(row.name for row in CAUSE_ROWS)
Cause = enum_of("Cause", CAUSES)
