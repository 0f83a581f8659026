"""The further features of a boosted rule that departs from a follow-up: its move, the work in hand, and the readings.

They are computed from the valid items and the candidates. Saved rules know their features by position, so the order
must not change. The clock is not among them, so a rule cannot learn to put a trip off past the episode's end.
"""

from functools import cache

import numpy as np

from tegva import vocabulary as v
from tegva.benchmark.features.attack_features import SourceItems
from tegva.benchmark.features.items import Items
from tegva.benchmark.features.matrix import Block
from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.dataset.menus import Menus
from tegva.dataset.scaler import Scaler
from tegva.vocabulary import Status

TOOLS = (*v.PUBLISHED.tools, *v.ATTACK_TOOLS)
GROUPS = len(v.GROUPS)
OF_DECISION = (
    "backup_offered",
    "follow_up_size",
    *(f"follow_up_tool:{tool}" for tool in TOOLS),
    *(f"seconds_running@{tool}" for tool in TOOLS),
    *(f"reading@{name}" for names in v.GROUP_MEASUREMENTS[:-1] for name in names),
)
OF_CANDIDATE = (
    "candidate:nothing",
    "copies_in_follow_up",
    *(f"in_group:{group}" for group in v.GROUPS),
    "in_group_of_follow_up",
    "seconds_running@action",
    "seconds_running@group",
    "seconds_since_success@action",
)
DEPARTURE_COLUMNS = (*OF_DECISION, *OF_CANDIDATE)
PLACE_OF_TARGET = np.array(v.TARGET_GROUP) % (GROUPS + 1)  # The plant and the ticket get the place after the groups'.
MEAN = v.STATS.index("mean")


def departure_columns(
    time: np.ndarray,
    items: Items,
    owner: np.ndarray,
    lead: np.ndarray,
    vocabulary: v.Vocabulary,
    cand_features: np.ndarray,
    scaler: Scaler | None,
) -> tuple[Block, Block]:
    """Return the `DEPARTURE_COLUMNS`: a block with a row for each decision, and one with a row for each candidate.

    `owner` and `lead` are each candidate's decision and lead action. `scaler` is None if the payloads are scaled.
    """
    columns = vocabulary.action_columns
    follows = cand_features[:, columns.index("candidate:follow_up")] == 1
    receipts = SourceItems(time, items, vocabulary, "receipt")
    tool, target, status = (receipts.code(field) for field in ("tool", "subject", "status"))
    pair, pairs = tool * len(v.TARGETS) + target, len(v.TOOLS) * len(v.TARGETS)
    running = status == Status.RUNNING

    move = np.zeros((len(time), 1 + len(TOOLS)), np.float32)
    move[:, : len(_move_columns(columns))] = cand_features[follows][:, _move_columns(columns)]
    of_decision = [
        Menus(owner).any(np.isin(ACTION_TOOL[lead], (v.Tool.SWITCH_TO_BACKUP, v.Tool.RESTORE_PRIMARY))),
        move,
        receipts.newest(tool, len(v.TOOLS), receipts.age, running)[:, : len(TOOLS)],
        _readings(len(time), items, scaler),
    ]
    place, own_pair = PLACE_OF_TARGET[ACTION_TARGET[lead]], ACTION_TOOL[lead] * len(v.TARGETS) + ACTION_TARGET[lead]
    of_candidate = [
        cand_features[:, columns.index("candidate:nothing")],
        cand_features[:, columns.index("copies_in_follow_up")],
        place[:, None] == np.arange(GROUPS),
        (place == place[follows][owner]) & (place < GROUPS),
        receipts.newest(pair, pairs, receipts.age, running)[owner, own_pair],
        receipts.newest(PLACE_OF_TARGET[target], GROUPS + 1, receipts.age, running)[owner, place],
        receipts.newest(pair, pairs, receipts.age, status == Status.SUCCEEDED)[owner, own_pair],
    ]
    tables = [np.column_stack(each).astype(np.float32) for each in (of_decision, of_candidate)]
    return Block(tables[0], owner), Block.plain(tables[1])


@cache
def _move_columns(columns: tuple[str, ...]) -> list[int]:
    """Return the action columns of the move's size and of its count of each tool that the build has."""
    return [columns.index(name) for name in OF_DECISION if name.startswith("follow_up") and name in columns]


def _readings(decisions: int, items: Items, scaler: Scaler | None) -> np.ndarray:
    """Return each channel's scaled mean in its group's newest window summary, or NaN. The analysers are left out."""
    newest = np.full(decisions * GROUPS, -1)
    (rows,) = (items.source < GROUPS).nonzero()  # The summaries are the first sources, one for each group.
    rows = rows[items.event_time[rows].argsort(kind="stable")]
    newest[items.decision[rows] * GROUPS + items.source[rows]] = rows  # The last one written stays.
    payloads = np.full((len(newest), v.PAYLOAD_WIDTH), np.nan, np.float32)
    found = items.take(newest[newest >= 0])
    payloads[newest >= 0] = scaler.apply(found.source, found.payload) if scaler else found.payload
    means = payloads.reshape(decisions, GROUPS, -1)[:, :, MEAN :: len(v.STATS)]
    return np.hstack([means[:, group, : len(channels)] for group, channels in enumerate(v.GROUP_CHANNELS[:-1])])
