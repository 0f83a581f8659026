"""What a boosted rule reads besides the paper's features, if it was trained where there are attacks."""

from functools import cache, partial

import numpy as np

from tegva import vocabulary as v
from tegva.benchmark.features.items import Items
from tegva.benchmark.features.matrix import Block
from tegva.benchmark.features.paper_summary import TARGET_LINK
from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.vocabulary import Kind, Status, Tool
from tegva.vocabulary.layouts import block

LINK_FACTS = ("intrusion_reports", "inspection_clean", "since_inspection", "since_remedy", "remedies", "since_secured")
ATTACK_COLUMNS = (
    *(f"tool:{tool}" for tool in v.ATTACK_TOOLS),
    *("operator_says@link_attack", "intrusion_reports", "tampered_links", "inspecting", "securing"),
    *(f"{fact}@target" for fact in LINK_FACTS),
)
REMEDIES = (Tool.SWITCH_TO_BACKUP, Tool.REPAIR_LINK, Tool.REPLACE_IO_MODULE, Tool.RECALIBRATE_SENSOR)
IS_REMEDY = np.isin(range(len(v.TOOLS)), REMEDIES)
NEW_TOOLS = [v.TOOLS.index(name) for name in v.ATTACK_TOOLS]
_one_hot = cache(block)


def attack_tools(action: np.ndarray) -> Block:
    """The first of the `ATTACK_COLUMNS`, which need no evidence."""
    return Block((ACTION_TOOL[:, None] == NEW_TOOLS).astype(np.float32), action)


def attack_summary(
    time: np.ndarray, items: Items, row: np.ndarray, action: np.ndarray, vocabulary: v.Vocabulary
) -> tuple[Block, Block]:
    """The `ATTACK_COLUMNS` after those of `attack_tools`. A world without attacks has seen none of this."""
    links, tally = len(v.LINKS), partial(Tally, time, items, vocabulary)
    receipts, reports = tally(Kind.RECEIPT), tally(Kind.OPERATOR_REPORT)
    tool, status, link = receipts.named("tool"), receipts.named("status"), TARGET_LINK[receipts.named("subject")]
    done, link = (status == Status.SUCCEEDED) & (link >= 0), np.maximum(link, 0)
    remedied = done & IS_REMEDY[tool]

    intrusions, clean, since_inspection = np.zeros((len(time), links)), *np.full((2, len(time), links), np.nan)
    if vocabulary.has_attack_rows:
        alarms, inspections = tally(Kind.INTRUSION_REPORT), tally(v.KINDS.index("inspect_traffic"))
        intrusions, inspected = alarms.count(alarms.named("subject"), links), inspections.named("subject")
        clean = inspections.latest(inspected, links, inspections.column("clean"))
        since_inspection = inspections.latest(inspected, links, inspections.age)

    by_link = [
        *(intrusions, clean, since_inspection),
        *(receipts.latest(link, links, receipts.age, remedied), receipts.count(link, links, remedied)),
        receipts.latest(link, links, receipts.age, done & (tool == Tool.SECURE_LINK)),
    ]
    overall = [
        reports.latest(0, 1, reports.named("cause"))[:, 0] == v.Cause.LINK_ATTACK,
        intrusions.sum(axis=1),
        (clean == 0).sum(axis=1),
        *receipts.count(tool, len(v.TOOLS), status == Status.RUNNING).T[NEW_TOOLS],
    ]
    target = TARGET_LINK[ACTION_TARGET[action]]
    at_target = np.array(by_link, np.float32)[:, row, target].T
    at_target[target < 0] = np.nan
    return Block(np.array(overall, np.float32).T, row), Block.plain(at_target)


class Tally:
    """The items of one kind, gathered into [decisions, size] tables by a key below `size`."""

    def __init__(self, time: np.ndarray, items: Items, vocabulary: v.Vocabulary, kind: int) -> None:
        (rows,) = (items.source == v.SOURCE_KIND.index(kind)).nonzero()
        rows = rows[(-items.event_time[rows]).argsort(kind="stable")[::-1]]  # oldest first
        self._decisions, self._decision, self._payload = len(time), items.decision[rows], items.payload[rows]
        self._columns = vocabulary.columns_of(v.KINDS[kind])
        self.age = time[self._decision] - items.event_time[rows]

    def named(self, key: str) -> np.ndarray:
        """The code in each item's one-hot columns `key=NAME`."""
        return self._payload[:, _one_hot(self._columns, f"{key}=")].argmax(axis=1)

    def column(self, name: str) -> np.ndarray:
        return self._payload[:, self._columns.index(name)]

    def count(self, key: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self._decision * size + key, weights, self._decisions * size).reshape(-1, size)

    def latest(
        self, key: np.ndarray | int, size: int, values: np.ndarray, among: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """The value of the item with the greatest event time, and the first among equals."""
        table = np.full(self._decisions * size, np.nan)
        table[(self._decision * size + key)[among]] = values[among]  # the last one written stays
        return table.reshape(-1, size)
