"""What a boosted rule reads besides the paper's features, if it was trained where there are attacks."""

import numpy as np

from tegva import vocabulary as v
from tegva.benchmark.summary import TARGET_LINK, Evidence, Tally, facts_at
from tegva.dataset.layouts import ACTION_TARGET, ACTION_TOOL
from tegva.vocabulary import Kind, Status, Tool

LINK_FACTS = ("intrusion_reports", "inspection_clean", "since_inspection", "since_remedy", "remedies", "since_secured")
ATTACK_COLUMNS = (
    *(f"tool:{tool}" for tool in v.ATTACK_TOOLS),
    *("operator_says@link_attack", "intrusion_reports", "tampered_links", "inspecting", "securing"),
    *(f"{fact}@target" for fact in LINK_FACTS),
)
REMEDIES = (Tool.SWITCH_TO_BACKUP, Tool.REPAIR_LINK, Tool.REPLACE_IO_MODULE, Tool.RECALIBRATE_SENSOR)


def attack_summary(evidence: Evidence, row: np.ndarray, action: np.ndarray) -> np.ndarray:
    """[candidates, columns], in the order of `ATTACK_COLUMNS`. A world without attacks has seen none of this."""
    links = len(v.LINKS)
    receipts, reports = Tally(evidence, Kind.RECEIPT), Tally(evidence, Kind.OPERATOR_REPORT)
    tool, status, link = receipts.named("tool"), receipts.named("status"), TARGET_LINK[receipts.named("subject")]
    done, age = (status == Status.SUCCEEDED) & (link >= 0), _ages(evidence, receipts)

    def since(chosen: np.ndarray) -> np.ndarray:
        return -receipts.highest(np.maximum(link, 0), links, np.where(chosen, -age, np.nan))

    intrusions, clean, since_inspection = _new_evidence(evidence)
    remedied = done & np.isin(tool, REMEDIES)
    by_link = [
        *(intrusions, clean, since_inspection),
        *(since(remedied), receipts.count(np.maximum(link, 0), links, remedied)),
        since(done & (tool == Tool.SECURE_LINK)),
    ]
    new_tools = [v.TOOLS.index(name) for name in v.ATTACK_TOOLS]
    overall = [
        reports.latest(0, 1, reports.named("cause"))[:, 0] == v.Cause.LINK_ATTACK,
        intrusions.sum(axis=1),
        (clean == 0).sum(axis=1),
        *(receipts.count(0, 1, (tool == each) & (status == Status.RUNNING))[:, 0] for each in new_tools),
    ]
    at_target = facts_at(np.stack(by_link, axis=1), row, TARGET_LINK[ACTION_TARGET[action]])
    columns = [ACTION_TOOL[action][:, None] == new_tools, np.column_stack(overall)[row], at_target]
    return np.hstack(columns, dtype=np.float32)


def _ages(evidence: Evidence, tally: Tally) -> np.ndarray:
    return evidence.time[tally.items.decision] - tally.items.event_time


def _new_evidence(evidence: Evidence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By decision and link: the intrusion reports, and the latest inspection's verdict and age."""
    shape = (len(evidence.time), len(v.LINKS))
    if not evidence.vocabulary.has_attack_rows:
        return np.zeros(shape), np.full(shape, np.nan), np.full(shape, np.nan)
    reports, inspections = Tally(evidence, Kind.INTRUSION_REPORT), Tally(evidence, v.KINDS.index("inspect_traffic"))
    inspected = inspections.named("subject")
    return (
        reports.count(reports.named("subject"), shape[1]),
        inspections.latest(inspected, shape[1], inspections.column("clean")),
        inspections.latest(inspected, shape[1], _ages(evidence, inspections)),
    )
