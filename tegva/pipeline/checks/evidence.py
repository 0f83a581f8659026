"""Check the evidence rows: that a row shows nothing from the future, and that it copies the pool faithfully.

An episode's pool is its `items` table, which holds every item of evidence that the episode issued.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import TypeAlias

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.dataset.schema import is_valid
from tegva.pipeline.checks.findings import Failure, Findings, at_decision
from tegva.store.parts import Tables
from tegva.vocabulary.clock import seconds

Arrays: TypeAlias = dict[str, np.ndarray]

LOOK_BACK, LOOK_AHEAD = 1800, 120  # seconds before and after a decision from which its row may hold items
TIMES = ("event_start", "event_time", "arrival_time", "valid_until")
# The column of the pool that each array copies, and what an empty slot holds there.
COPIED = {
    "item_id": ("item", -1),
    "item_serial": ("serial", -1),
    "source": ("source", 0),
    **{name: (name, empty) for name, empty in zip(TIMES, (np.nan, np.nan, np.inf, -np.inf), strict=True)},
}
KNOWN_BY = ("issued_step", "submitted_step", "arrival_time", "valid_until", "retracted_at")  # what `known_at` reads
_ROWS_AT_ONCE = 4  # so many rows' payloads stay in the CPU's cache
_FROM_AN_ACTION = ~np.isin(KIND_OF_SOURCE, (v.Kind.WINDOW_SUMMARY, v.Kind.ALERT, *v.LINK_REPORT_KINDS))
_RECEIPT = v.SOURCES.index("receipt")
_RECEIPT_BLOCKS = {"detail": "tool", "finding": "status", "subject": "subject"}


def known_at(items: Arrays | np.ndarray, step: int | np.ndarray) -> np.ndarray:
    """Return a mask of the items that the defender holds as valid at a decision, before it submits anything."""
    return is_valid(items, seconds(step)) & (items["issued_step"] <= step) & (items["submitted_step"] < step)


def known_by_decision(items: np.ndarray, decisions: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield, for each decision, where its episode's items lie, and a mask of those that are known then."""
    seeds, columns = np.ascontiguousarray(items["seed"]), {name: np.ascontiguousarray(items[name]) for name in KNOWN_BY}
    for seed, of_episode in groupby(decisions[["seed", "step"]].tolist(), itemgetter(0)):
        own, steps = slice(*seeds.searchsorted((seed, seed + 1))), np.array([[step] for _, step in of_episode])
        for is_known in known_at({name: values[own] for name, values in columns.items()}, steps):
            yield own, is_known


class Rows:
    """The evidence arrays of the decisions of some whole episodes, with what the checks derive from them."""

    def __init__(self, findings: Findings, decisions: np.ndarray, arrays: Arrays) -> None:
        self.findings, self.decisions, self.arrays = findings, decisions, arrays
        self.step = decisions["step"].astype(np.int64)[:, None]
        self.time = seconds(self.step)
        self.present = arrays["present"]
        self.valid = is_valid(arrays, self.time)

    def forbid(self, check: str, slots: np.ndarray, problem: str) -> None:
        """Record a failure of `check` for each slot where the mask `slots` is true."""
        self.findings.fail_where(check, slots, partial(self._at_slot, problem))

    def by_payload(self, is_wrong: Callable[[slice, np.ndarray], np.ndarray]) -> np.ndarray:
        """Return a mask of the slots with a wrong value. `is_wrong` gets a few rows at a time, with their payloads."""
        slots = np.zeros_like(self.present)
        for start in range(0, len(slots), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            if (wrong := is_wrong(some, self.arrays["payload"][some])).any():  # much faster than the reduction by slot
                slots[some] = wrong.any(axis=2)
        return slots

    def _at_slot(self, problem: str, row: int, slot: int) -> Failure:
        return at_decision(self.decisions, row, problem, self.arrays["item_id"][row, slot])


def check_evidence(findings: Findings, tables: Tables, arrays: Arrays, vocabulary: v.Vocabulary) -> None:
    """Run every check of evidence. Without `items` among the tables, run those that need only the rows."""
    rows = Rows(findings, tables["decisions"], arrays)
    _check_times(rows)
    _check_payloads(rows, vocabulary)
    if "items" in tables and len(tables["decisions"]):
        pool = _PoolView(rows, tables["items"])
        _check_copies(rows, pool)
        _check_own_actions(rows, pool, tables["submissions"])
        _check_receipts(rows, pool, vocabulary)
        _check_selection(rows, pool)


def _check_times(rows: Rows) -> None:
    rows.findings.count("future_items", rows.valid.sum())
    for name in ("event_start", "event_time"):
        rows.forbid("future_items", rows.valid & ~(rows.arrays[name] <= rows.time), f"its {name} is after the decision")
    retracted = rows.arrays["retracted_at"]
    rows.findings.count("retractions", rows.present.sum())
    rows.forbid("retractions", (retracted > rows.time) & (retracted < np.inf), "it shows when it will be retracted")


def _check_payloads(rows: Rows, vocabulary: v.Vocabulary) -> None:
    beyond_width = np.arange(v.PAYLOAD_WIDTH) >= np.array(vocabulary.payload_dim)[:, None]

    def too_wide(some: slice, payload: np.ndarray) -> np.ndarray:
        return (payload != 0) & beyond_width.take(rows.arrays["source"][some], axis=0, mode="clip")

    rows.findings.count("payloads", rows.present.sum())
    rows.forbid("payloads", rows.by_payload(lambda _, payload: ~np.isfinite(payload)), "its payload is not finite")
    rows.forbid("payloads", rows.by_payload(too_wide), "its payload goes beyond its source's width")
    empty = np.zeros_like(rows.present)
    empty[~rows.present] = rows.arrays["payload"][~rows.present].any(axis=1)
    rows.forbid("payloads", empty, "an empty slot has a payload")


def _find(table: np.ndarray, column: str, seeds: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Return the index of the row that has each seed and each number in `column`, or -1. The table is sorted."""
    first = table["seed"][0] if len(table) else 0
    keys, wanted = ((table["seed"] - first) << 32) + table[column], ((seeds - first) << 32) + numbers
    places = np.searchsorted(keys, wanted)
    return np.where((numbers >= 0) & (numbers < 2**31) & (np.append(keys, -1)[places] == wanted), places, -1)


class _PoolView:
    """Finds the item of the pool that each slot claims to hold, by the row's seed and the slot's item id."""

    def __init__(self, rows: Rows, items: np.ndarray) -> None:
        self.items = items
        self.index = _find(items, "item", rows.decisions["seed"][:, None], rows.arrays["item_id"])
        self.found = rows.present & (self.index >= 0)

    def column(self, name: str, empty: float = -1) -> np.ndarray:
        """Return a column of the pool for each slot, with `empty` where the slot's item was not found."""
        return self.padded(name, empty).take(self.index, axis=0)

    def padded(self, name: str, empty: float = -1) -> np.ndarray:
        """Return a column of the pool, with `empty` as a last entry, which the index -1 picks."""
        values = self.items[name]
        return np.concatenate([values, np.full((1, *values.shape[1:]), empty, values.dtype)])


def _check_copies(rows: Rows, pool: _PoolView) -> None:
    """Check that each slot has its item's values, and that a row's items are in the order of arrival."""
    arrays = rows.arrays
    rows.findings.count("evidence", rows.present.sum())
    rows.forbid("evidence", rows.present != (pool.index >= 0), "it is not an item of this episode")
    retracted = pool.column("retracted_at", -np.inf)
    expected = {name: pool.column(column, empty) for name, (column, empty) in COPIED.items()}
    expected["kind"] = KIND_OF_SOURCE[expected["source"]]
    expected["retracted_at"] = np.where(retracted > rows.time, np.inf, retracted)
    for name, values in expected.items():
        both_nan = (values != values) & (arrays[name] != arrays[name])
        rows.forbid("evidence", (arrays[name] != values) & ~both_nan, f"its {name} is not that in the parts")
    payloads = pool.padded("payload", 0)
    changed = rows.by_payload(lambda some, payload: payload != payloads.take(pool.index[some], axis=0))
    rows.forbid("evidence", changed, "its payload is not that in the parts")
    # A strict order also makes the items of a row distinct.
    arrival, number = arrays["arrival_time"], arrays["item_id"]
    follows = np.ones_like(rows.present)
    tied = arrival[:, 1:] == arrival[:, :-1]
    follows[:, 1:] = np.where(tied, number[:, 1:] > number[:, :-1], arrival[:, 1:] > arrival[:, :-1])
    rows.forbid("evidence", rows.present & ~follows, "it is repeated, or not in the order of arrival")


def _check_own_actions(rows: Rows, pool: _PoolView, submissions: np.ndarray) -> None:
    """Check that no row holds a receipt or result of its own or a later action.

    The step of an action is taken from the submissions table, not from what the item says.
    """
    owners = _find(submissions, "submission", pool.items["seed"], pool.items["submission"])
    owner = np.append(owners, -1).take(pool.index)
    submitted = np.append(submissions["step"], -1)[owner]
    from_an_action = pool.found & _FROM_AN_ACTION[pool.column("source", 0)]
    rows.findings.count("own_actions", rows.present.sum())
    rows.forbid("own_actions", from_an_action & (owner < 0), "it is a receipt or result of no action")
    rows.forbid("own_actions", submitted == rows.step, "it comes from an action submitted at this decision")
    rows.forbid("own_actions", submitted > rows.step, "it comes from an action submitted after this decision")
    rows.forbid("own_actions", submitted != pool.column("submitted_step"), "it misstates when its action was submitted")
    rows.forbid(
        "future_items", rows.valid & (pool.column("issued_step") > rows.step), "it was issued after the decision"
    )


def _check_receipts(rows: Rows, pool: _PoolView, vocabulary: v.Vocabulary) -> None:
    receipts = pool.found & (rows.arrays["source"] == _RECEIPT)
    expected = np.zeros((np.count_nonzero(receipts), v.PAYLOAD_WIDTH), np.float32)
    for column, key in _RECEIPT_BLOCKS.items():
        offset = vocabulary.one_hot("receipt", key).start
        expected += np.arange(v.PAYLOAD_WIDTH) == offset + pool.column(column)[receipts][:, None]
    wrong = np.zeros_like(receipts)
    wrong[receipts] = (rows.arrays["payload"][receipts] != expected).any(axis=1)
    rows.forbid("payloads", wrong, "the receipt's one-hots are not its tool, status and target")


def _check_selection(rows: Rows, pool: _PoolView) -> None:
    """Check that a row holds only items near its time, and every valid item that it has room for."""
    arrays = rows.arrays
    in_reach = (arrays["arrival_time"] <= seconds(rows.step, LOOK_AHEAD)) & (
        rows.valid | (arrays["event_time"] >= seconds(rows.step, -LOOK_BACK))
    )
    rows.forbid("evidence", rows.present & ~in_reach, "it is too old, or too far ahead, for this row")
    shown = rows.valid & pool.found
    has_room = ~shown.all(axis=1)  # a row that is full of valid items has room for no more
    for row, (own, missing) in enumerate(known_by_decision(pool.items, rows.decisions)):
        rows.findings.count("valid_items", np.count_nonzero(missing))
        missing[pool.index[row].compress(shown[row]) - own.start] = False
        if has_room[row]:
            for item in pool.items["item"][own][missing]:
                rows.findings.fail("valid_items", at_decision(rows.decisions, row, "it is valid, but not shown", item))
