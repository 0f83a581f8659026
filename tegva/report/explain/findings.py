"""Incidents and evidence in words."""

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.evidence import identifier
from tegva.pipeline.progress import counted
from tegva.world.scenario import Scenario

CAUSE_WORDS = ("no fault", "link fault", "I/O module fault", "sensor fault", "disturbance")


def disturbance_words(number: int) -> str:
    return f"IDV{number} ({v.DISTURBANCES[f'IDV{number}']})"


def incident_words(scenario: Scenario) -> str:
    if scenario.cause == v.Cause.DISTURBANCE:
        return f"the disturbance {disturbance_words(scenario.disturbance)} begins"
    target = v.TARGETS[scenario.target]
    if scenario.cause == v.Cause.LINK_FAULT:
        return f"the link {target} breaks"
    if scenario.cause == v.Cause.IO_MODULE_FAULT:
        return f"the I/O module {target} freezes"
    size = f"{100 * scenario.magnitude:+.1f} % of its base reading"
    return {
        v.SensorFault.FROZEN: f"the sensor {target} freezes",
        v.SensorFault.DRIFT: f"the sensor {target} begins to drift by {size} an hour",
        v.SensorFault.BIAS: f"the sensor {target} takes a bias of {size}",
    }[scenario.sensor_fault]


def name_of(item: np.void) -> str:
    return identifier(int(item["source"]), int(item["serial"]), item["payload"])


def finding_words(item: np.void) -> str:
    """What an ITEMS row says."""
    subject, finding, detail = v.TARGETS[item["subject"]], int(item["finding"]), int(item["detail"])
    match v.SOURCE_KIND[item["source"]]:
        case v.Kind.ALERT:
            return f"{v.MEASUREMENTS[detail]} {'is stale' if finding == v.Alert.STALE else 'deviates'}"
        case v.Kind.LINK_HEALTH:
            return f"{subject} reports {'packet loss' if finding == v.Report.LOSS else 'that it is on backup'}"
        case v.Kind.TRACE_LINK:
            return f"a trace finds {subject} {'healthy' if finding else 'broken'}"
        case v.Kind.FIELD_CHECK:
            return f"a field check of {subject} finds {counted(finding, 'wrong channel')}"
        case v.Kind.OPERATOR_REPORT:
            return f"the operator says: {CAUSE_WORDS[finding]}"
        case v.Kind.RECEIPT:
            return f"{v.TOOLS[detail]} on {subject}: {v.RECEIPT_STATUSES[finding]}"
        case v.Kind.HISTORIAN:
            return f"the historian's readings of {subject}"
    return f"a summary of {subject}"
