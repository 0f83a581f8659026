"""The further features of a boosted rule that was trained in a world with attacks.

They are facts of vocabulary/facts.py, computed from the items that are valid at the decision. A fact about a newest
item is NaN where no such item is valid. Saved rules know their features by position, so the order must not change.
"""

from functools import cache

import numpy as np

from tegva import vocabulary as v
from tegva.benchmark.features.items import Items
from tegva.benchmark.features.matrix import Block
from tegva.benchmark.features.paper_summary import TARGET_LINK
from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.vocabulary import Status, Tool
from tegva.vocabulary.facts import LINK_FACTS

SUMMED_OVER_LINKS = ("intrusion_reports", "tampered", "inspecting", "securing")
AT_TARGET = (
    "intrusion_reports",
    "clean",
    "seconds_since_inspection",
    "seconds_since_remedy",
    "remedies",
    "seconds_since_secured",
)
ATTACK_COLUMNS = (
    *(f"tool:{tool}" for tool in v.ATTACK_TOOLS),
    "operator_says@link_attack",
    *(f"{fact}@all_links" for fact in SUMMED_OVER_LINKS),
    *(f"{fact}@target" for fact in AT_TARGET),
)
REMEDIES = (Tool.SWITCH_TO_BACKUP, Tool.REPAIR_LINK, Tool.REPLACE_IO_MODULE, Tool.RECALIBRATE_SENSOR)
IS_REMEDY = np.isin(range(len(v.TOOLS)), REMEDIES)
ATTACK_TOOL_CODES = [v.TOOLS.index(name) for name in v.ATTACK_TOOLS]
LINKS = len(v.LINKS)
_one_hot_columns = cache(v.block)


def attack_tool_columns(cand_action: np.ndarray) -> Block:
    """Return the first of the `ATTACK_COLUMNS`, which mark the tools that only a world with attacks has."""
    return Block((ACTION_TOOL[:, None] == ATTACK_TOOL_CODES).astype(np.float32), cand_action)


def attack_evidence_columns(
    time: np.ndarray, items: Items, cand_decision: np.ndarray, cand_action: np.ndarray, vocabulary: v.Vocabulary
) -> tuple[Block, Block]:
    """Return the other `ATTACK_COLUMNS`: a block with a row for each decision, and one for each candidate."""
    facts = _link_facts(time, items, vocabulary)
    reports = SourceItems(time, items, vocabulary, "operator_report")
    says_attack = reports.newest(0, 1, reports.code("cause"))[:, 0] == v.Cause.LINK_ATTACK
    overall = [says_attack, *(facts[name].sum(axis=1) for name in SUMMED_OVER_LINKS)]

    link = TARGET_LINK[ACTION_TARGET[cand_action]]
    at_target = np.array([facts[name] for name in AT_TARGET], np.float32)[:, cand_decision, link].T
    at_target[link < 0] = np.nan
    return Block(np.array(overall, np.float32).T, cand_decision), Block.plain(at_target)


def _link_facts(time: np.ndarray, items: Items, vocabulary: v.Vocabulary) -> dict[str, np.ndarray]:
    """Return a [decisions, links] table for each of the `LINK_FACTS` that these features use."""
    receipts = SourceItems(time, items, vocabulary, "receipt")
    tool, status, link = receipts.code("tool"), receipts.code("status"), TARGET_LINK[receipts.code("subject")]
    on_a_link, link = link >= 0, np.maximum(link, 0)
    running, succeeded = on_a_link & (status == Status.RUNNING), on_a_link & (status == Status.SUCCEEDED)
    remedied = succeeded & IS_REMEDY[tool]
    facts = {
        "inspecting": receipts.count(link, LINKS, running & (tool == Tool.INSPECT_TRAFFIC)),
        "securing": receipts.count(link, LINKS, running & (tool == Tool.SECURE_LINK)),
        "seconds_since_secured": receipts.newest(link, LINKS, receipts.age, succeeded & (tool == Tool.SECURE_LINK)),
        "remedies": receipts.count(link, LINKS, remedied),
        "seconds_since_remedy": receipts.newest(link, LINKS, receipts.age, remedied),
    }
    if vocabulary.has_attack_rows:
        reports = SourceItems(time, items, vocabulary, LINK_FACTS["intrusion_reports"].source)
        facts["intrusion_reports"] = reports.count(reports.code("subject"), LINKS)
        inspections = SourceItems(time, items, vocabulary, LINK_FACTS["clean"].source)
        inspected = inspections.code("subject")
        facts["clean"] = inspections.newest(inspected, LINKS, inspections.column("clean"))
        facts["seconds_since_inspection"] = inspections.newest(inspected, LINKS, inspections.age)
    else:
        facts["intrusion_reports"] = np.zeros((len(time), LINKS))
        facts["clean"] = facts["seconds_since_inspection"] = np.full((len(time), LINKS), np.nan)
    facts["tampered"] = facts["clean"] == 0
    return facts


class SourceItems:
    """The items of one source, which can be reduced to a [decisions, size] table by a key below `size`."""

    def __init__(self, time: np.ndarray, items: Items, vocabulary: v.Vocabulary, source: str) -> None:
        (rows,) = (items.source == v.SOURCES.index(source)).nonzero()
        rows = rows[(-items.event_time[rows]).argsort(kind="stable")[::-1]]  # oldest first
        self._decisions, self._decision, self._payload = len(time), items.decision[rows], items.payload[rows]
        self._columns = vocabulary.columns_of(source)
        self.age = time[self._decision] - items.event_time[rows]

    def code(self, field: str) -> np.ndarray:
        """Return the code that each item has in its one-hot columns `field=NAME`."""
        return self._payload[:, _one_hot_columns(self._columns, f"{field}=")].argmax(axis=1)

    def column(self, name: str) -> np.ndarray:
        return self._payload[:, self._columns.index(name)]

    def count(self, key: np.ndarray | int, size: int, among: np.ndarray | None = None) -> np.ndarray:
        """Return how many items, of those marked in `among`, have each key."""
        return np.bincount(self._decision * size + key, among, self._decisions * size).reshape(-1, size)

    def newest(
        self, key: np.ndarray | int, size: int, values: np.ndarray, among: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Return the value of each key's newest item, or NaN. Of items with equal times, the first listed counts."""
        table = np.full(self._decisions * size, np.nan)
        table[(self._decision * size + key)[among]] = values[among]  # the last one written stays
        return table.reshape(-1, size)
