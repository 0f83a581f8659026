"""Choosing the items of an episode's evidence that a decision's row holds, and making the row's arrays."""

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.fields import ARRAYS, SLOTS
from tegva.dataset.labels import Arrays
from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.dataset.schema import is_valid
from tegva.vocabulary.clock import seconds

LOOK_BACK = 1800  # a row keeps an item that is not valid if its event is at most this many seconds old
LOOK_AHEAD = 120  # a row keeps an item that arrives at most this many seconds after the decision
EXCLUSION_COUNTERS = (
    "own_action_receipts_excluded",
    "own_action_tool_results_excluded",
    "later_action_items_excluded",
)
# What an empty slot holds in each evidence array.
EMPTY_SLOT = {
    "item_id": -1,
    "item_serial": -1,
    "present": False,
    "source": 0,
    "kind": 0,
    "event_start": np.nan,
    "event_time": np.nan,
    "arrival_time": np.inf,
    "valid_until": -np.inf,
    "retracted_at": -np.inf,
    "payload": 0,
}
VALIDITY_ARRAYS = ("arrival_time", "valid_until", "retracted_at")
_ITEM_COLUMN = {"item_id": "item", "item_serial": "serial"}
_RECEIPT = v.SOURCES.index("receipt")


def evidence_rows(items: np.ndarray, decisions: np.ndarray) -> Arrays:
    """Return the evidence arrays of `decisions` as a build stores them: unscaled, and with look-ahead slots.

    `items` holds the ITEMS rows of their episodes.
    """
    slots = np.full((len(decisions), SLOTS), -1)
    for seed in np.unique(decisions["seed"]):
        start, stop = np.searchsorted(items["seed"], (seed, seed + 1))
        pool = _Pool(items[start:stop])
        for row in np.flatnonzero(decisions["seed"] == seed):
            chosen = pool.slots_at(int(decisions["step"][row]))
            slots[row, : len(chosen)] = start + chosen
    return _gather(items, slots, seconds(decisions["step"]))


def evidence_row(items: np.ndarray, step: int) -> Arrays:
    """Return the evidence arrays at one step, as `tegva.open` gives a row by default but unscaled.

    `items` holds an episode's ITEMS rows in log order. The row has those that are valid at the step, followed by empty
    slots. It leaves out the receipts and results of actions submitted at that step.
    """
    valid = np.flatnonzero(is_valid(items, seconds(step)))
    chosen = valid[_Pool(items[valid]).slots_at(step)]
    slots = np.full((1, SLOTS), -1)
    slots[0, : len(chosen)] = chosen
    return {name: array[0] for name, array in _gather(items, slots, np.array([seconds(step)])).items()}


class _Pool:
    """One episode's items in the order of a row's slots, which is by arrival and then as they were logged."""

    def __init__(self, items: np.ndarray) -> None:
        self.order = np.argsort(items["arrival_time"], kind="stable")
        needed = ("source", "event_time", "issued_step", "submitted_step", *VALIDITY_ARRAYS)
        self.columns = {name: items[name][self.order] for name in needed}
        keys = (self.columns[name] for name in ("event_time", "arrival_time", "source"))
        self.newest_by_source = np.lexsort(tuple(keys))[::-1]

    def slots_at(self, step: int) -> np.ndarray:
        """Return the indices of the items that the row of a decision at this step holds."""
        columns = self.columns
        valid = is_valid(columns, seconds(step))
        recent = columns["event_time"] >= seconds(step, -LOOK_BACK)
        kept = (columns["arrival_time"] <= seconds(step, LOOK_AHEAD)) & (valid | recent)
        kept &= columns["submitted_step"] < step  # what this and later decisions did would give the answer away
        kept &= ~(valid & (columns["issued_step"] > step))
        if np.count_nonzero(kept & valid) >= SLOTS:
            kept &= valid  # so that no future item has a say in which valid ones fit
        return self.order[self._round_robin(kept, valid)]

    def _round_robin(self, kept: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Choose at most `SLOTS` of the `kept` items, and return their positions in order.

        Valid items go first. Within the valid and the other items, each source's newest goes first, then each source's
        second newest, and so on.
        """
        ranked = self.newest_by_source[kept[self.newest_by_source]]
        descending = -self.columns["source"][ranked]
        rank = np.arange(len(ranked)) - np.searchsorted(descending, descending)
        return np.sort(ranked[np.lexsort((-ranked, rank, ~valid[ranked]))[:SLOTS]])


def _gather(items: np.ndarray, slots: np.ndarray, times: np.ndarray) -> Arrays:
    """Return the evidence arrays of rows at these times. `slots` holds indices into `items`, and -1 if empty."""
    computed = {"present": True, "kind": KIND_OF_SOURCE[items["source"]]}
    arrays = {}
    for name, empty in EMPTY_SLOT.items():
        column = computed[name] if name in computed else items[_ITEM_COLUMN.get(name, name)]
        padded = np.empty((len(items) + 1, *np.shape(column)[1:]), ARRAYS[name].dtype)
        padded[:-1], padded[-1] = column, empty
        arrays[name] = padded.take(slots, axis=0)
    arrays["retracted_at"][arrays["retracted_at"] > times[:, None]] = np.inf  # it would tell when a tool finishes
    return arrays


def exclusion_counts(items: np.ndarray, decisions: np.ndarray) -> np.ndarray:
    """Count the items that each decision's row must leave out, as [decisions, `EXCLUSION_COUNTERS`]."""
    owned = np.flatnonzero(items["submitted_step"] >= 0)
    same_episode = decisions["seed"][:, None] == items["seed"][owned]
    delay = items["submitted_step"][owned] - decisions["step"][:, None]
    own, receipt = same_episode & (delay == 0), items["source"][owned] == _RECEIPT
    return np.stack([own & receipt, own & ~receipt, same_episode & (delay > 0)], axis=1).sum(axis=2)


def identifier(vocabulary: v.Vocabulary, source: int, serial: int, payload: np.ndarray) -> str:
    """Return an item's published name, such as `win:reactor:204` or `receipt:3`. The payload may be scaled."""
    return f"{_identifier_start(vocabulary, source, payload)}:{serial}"


def identifiers(vocabulary: v.Vocabulary, sources: np.ndarray, serials: np.ndarray, payloads: np.ndarray) -> list[str]:
    """Return the `identifier` of many items at once."""
    starts = np.empty(len(sources), object)
    for source in np.unique(sources).tolist():
        rows = np.flatnonzero(sources == source)
        # Only the one-hots and an alert's first column matter, so items that are nonzero in the same columns agree.
        known: dict[bytes, str] = {}
        if v.SOURCE_KIND[source] in (v.Kind.ALERT, *v.LINK_REPORT_KINDS):
            for row, nonzero in zip(rows.tolist(), map(bytes, np.packbits(payloads[rows] != 0, axis=1)), strict=True):
                if nonzero not in known:
                    known[nonzero] = _identifier_start(vocabulary, source, payloads[row])
                starts[row] = known[nonzero]
        else:
            starts[rows] = _identifier_start(vocabulary, source, payloads[rows[0]])
    return [f"{start}:{serial}" for start, serial in zip(starts.tolist(), serials.tolist(), strict=True)]


def _identifier_start(vocabulary: v.Vocabulary, source: int, payload: np.ndarray) -> str:
    kind = v.SOURCE_KIND[source]
    match kind:
        case v.Kind.WINDOW_SUMMARY:
            return f"win:{v.GROUPS[source]}"
        case v.Kind.LINK_HEALTH:
            return f"link:{one_hot_values(vocabulary, source, payload)['subject']}"
        case v.Kind.INTRUSION_REPORT:
            return f"intrusion:{one_hot_values(vocabulary, source, payload)['subject']}"
        case v.Kind.ALERT:
            detector = "stale" if payload[0] else "deviation"
            return f"alert:{detector}:{one_hot_values(vocabulary, source, payload)['measurement']}"
        case v.Kind.RECEIPT:
            return "receipt"
    return f"tool:{vocabulary.kinds[kind]}"


def one_hot_values(vocabulary: v.Vocabulary, source: int, payload: np.ndarray) -> dict[str, str]:
    """Return the name that each one-hot block of a payload stands for, such as `{"subject": "sensor:reactor"}`."""
    columns = (vocabulary.payload_columns[source][index].partition("=") for index in payload.nonzero()[0].tolist())
    return {key: value for key, _, value in columns if value}
