"""One row for each cause of an incident. A row gives both what the world draws and the likelihood of it."""

from enum import IntEnum
from typing import NamedTuple

from tegva.vocabulary.codes import Family, enum_of
from tegva.vocabulary.process import LINKS, MEASUREMENTS, MODULES
from tegva.vocabulary.tools import TOOL_ROWS, TOOLS, Result


class Fault(IntEnum):
    """What a cause does to the plant. It also decides how the target is drawn, and which causes look alike."""

    NONE = 0
    HOLDS_LINK = 1  # drawn from incidents.link
    FREEZES_MODULE = 2  # from incidents.module
    CORRUPTS_SENSOR = 3  # from incidents.sensors and incidents.sensor_fault
    DISTURBS_PROCESS = 4  # from incidents.disturbances


FAULT_TARGETS = {Fault.HOLDS_LINK: LINKS, Fault.FREEZES_MODULE: MODULES, Fault.CORRUPTS_SENSOR: MEASUREMENTS}


class CauseRow(NamedTuple):
    name: str  # its weight in the recipe is incidents.kind.NAME
    words: str
    fault: Fault
    event: str  # the onset in words; {how} is a sensor's error, or the disturbance
    cured_by: tuple[str, ...] = ()  # the responses that end it, on its target
    found_by: tuple[str, ...] = ()  # the tools whose right verdict on its target is "faulty"
    reports_loss: bool = False  # its link then reports at the rate link_reports.when_down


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
    # It has no fault of its own: an attack does to the plant what its cover does, or what its kind says.
    CauseRow("link_attack", "attack", Fault.NONE, "an attacker on {target} {how}"),
    # A new row goes last, since builds store these positions.
)
PUBLISHED_CAUSES = 5  # every recipe has these, even at weight 0; it has a later one if it can draw it


def _require_handled(row: CauseRow) -> None:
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
