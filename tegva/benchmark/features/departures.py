"""The further features of a boosted rule that departs from a follow-up: its move, the work in hand, and the readings.

They are computed from the valid items and the candidates. Saved rules know their features by position, so the order
must not change. The clock is not among them, so a rule cannot tell how soon the episode will end.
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
READINGS = tuple(name for names in v.GROUP_MEASUREMENTS[:-1] for name in names)  # The analysers are left out.
OF_DECISION = (
    "backup_offered",
    "follow_up_size",
    *(f"follow_up_tool:{tool}" for tool in TOOLS),
    *(f"seconds_running@{tool}" for tool in TOOLS),
    *(f"reading@{name}" for name in READINGS),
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
# A held reading keeps the noise of its last sample, and its loop integrates that error. So its offset from the mean
# just before says which way, and how fast, a valve is running away. Both are NaN unless the channel is held.
OF_HELD = tuple(f"{column}@{name}" for column in ("held_at", "held_offset") for name in READINGS)
DEPARTURE_COLUMNS = (*OF_DECISION, *OF_CANDIDATE, *OF_HELD)
PLACE_OF_TARGET = np.array(v.TARGET_GROUP) % (GROUPS + 1)  # The plant and the ticket get the place after the groups'.
# The place of each of the READINGS in a table of [groups, WIDEST].
WIDEST = max(map(len, v.GROUP_CHANNELS[:-1]))
PLACES = [group * WIDEST + place for group, each in enumerate(v.GROUP_CHANNELS[:-1]) for place in range(len(each))]


def departure_columns(
    time: np.ndarray,
    items: Items,
    owner: np.ndarray,
    lead: np.ndarray,
    vocabulary: v.Vocabulary,
    cand_features: np.ndarray,
    scaler: Scaler | None,
) -> tuple[Block, Block, Block]:
    """Return the `DEPARTURE_COLUMNS` as three blocks: `OF_DECISION`, `OF_CANDIDATE` and `OF_HELD`.

    `owner` and `lead` are each candidate's decision and lead action. `scaler` is None if the payloads are scaled.
    """
    columns = vocabulary.action_columns
    follows = cand_features[:, columns.index("candidate:follow_up")] == 1
    receipts = SourceItems(time, items, vocabulary, "receipt")
    tool, target, status = (receipts.code(field) for field in ("tool", "subject", "status"))
    pair, pairs = tool * len(v.TARGETS) + target, len(v.TOOLS) * len(v.TARGETS)
    running = status == Status.RUNNING

    readings, held_at, held_offset = _readings(len(time), items, scaler)
    move = np.zeros((len(time), 1 + len(TOOLS)), np.float32)
    move[:, : len(_move_columns(columns))] = cand_features[follows][:, _move_columns(columns)]
    of_decision = [
        Menus(owner).any(np.isin(ACTION_TOOL[lead], (v.Tool.SWITCH_TO_BACKUP, v.Tool.RESTORE_PRIMARY))),
        move,
        receipts.newest(tool, len(v.TOOLS), receipts.age, running)[:, : len(TOOLS)],
        readings,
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
    tables = [np.column_stack(each).astype(np.float32) for each in (of_decision, of_candidate, (held_at, held_offset))]
    return Block(tables[0], owner), Block.plain(tables[1]), Block(tables[2], owner)


@cache
def _move_columns(columns: tuple[str, ...]) -> list[int]:
    """Return the action columns of the move's size and of its count of each tool that the build has."""
    return [columns.index(name) for name in OF_DECISION if name.startswith("follow_up") and name in columns]


def _readings(decisions: int, items: Items, scaler: Scaler | None) -> list[np.ndarray]:
    """Return three tables of [decisions, READINGS], in the scale of a window's mean.

    The first has each channel's mean in its newest summary, and the second has it only if the channel is held. The
    third is the held value minus the mean of the valid summaries in which the channel still moved.
    """
    (rows,) = (items.source < GROUPS - 1).nonzero()  # The summaries are the first sources, one for each group.
    rows = rows[items.event_time[rows].argsort(kind="stable")]
    key = items.decision[rows] * GROUPS + items.source[rows]
    newest = np.full(decisions * GROUPS, -1)
    newest[key] = rows  # The last one written stays.
    readings, unchanged = np.full((2, len(newest), WIDEST), np.nan, np.float32)
    readings[newest >= 0], unchanged[newest >= 0] = _means_and_unchanged(items.take(newest[newest >= 0]), scaler)
    held_at = np.where(unchanged == 1, readings, np.nan)

    wanted = (unchanged == 1).any(axis=1)[key]
    means, unchanged = _means_and_unchanged(items.take(rows[wanted]), scaler)
    totals, counts = np.zeros((2, *readings.shape))
    np.add.at(totals, key[wanted], means * (unchanged == 0))
    np.add.at(counts, key[wanted], unchanged == 0)
    offsets = held_at - totals / np.where(counts, counts, np.nan)
    return [table.reshape(decisions, -1)[:, PLACES] for table in (readings, held_at, offsets)]


def _means_and_unchanged(summaries: Items, scaler: Scaler | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the scaled `mean` and the `frac_unchanged` of each summary's channels, as [summaries, WIDEST]."""
    payloads = scaler.apply(summaries.source, summaries.payload) if scaler else summaries.payload
    by_channel = payloads[:, : WIDEST * len(v.STATS)].reshape(-1, WIDEST, len(v.STATS))
    return by_channel[..., v.STATS.index("mean")], by_channel[..., v.STATS.index("frac_unchanged")]
