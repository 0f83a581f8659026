"""One item of evidence as a Python object with readable names."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.evidence import identifier, one_hot_values
from tegva.dataset.labels import Arrays
from tegva.dataset.schema import is_valid

_TIMES = ("event_start", "event_time", "arrival_time", "valid_until")


@dataclass(frozen=True)
class Item:
    """A piece of evidence. Times are seconds on the episode clock."""

    identifier: str  # such as "alert:stale:reactor_pressure:204"
    kind: str
    source: str
    subject: str
    event_start: float
    event_time: float
    arrival_time: float
    valid_until: float
    valid: bool  # at the decision; always, unless look-ahead slots were asked for
    values: dict[str, float | str] = field(repr=False)  # the payload by column, with each one-hot block as a name


def described_items(vocabulary: v.Vocabulary, items: np.ndarray, time: float) -> tuple[Item, ...]:
    """Return the `Item` of each of some ITEMS rows, as it stands at a time."""
    columns = items["source"].tolist(), items["serial"].tolist(), items["payload"]
    names = map(partial(identifier, vocabulary), *columns)
    return describe_items(vocabulary, items, names, is_valid(items, time).tolist())


def describe_items(
    vocabulary: v.Vocabulary, items: Arrays | np.ndarray, names: Iterable[str], valid: Iterable[bool]
) -> tuple[Item, ...]:
    """Return the `Item` of each of `items`, which are flat evidence arrays or ITEMS rows, under these identifiers."""
    kinds, described = vocabulary.kinds, []
    times = zip(*(items[name].tolist() for name in _TIMES), strict=True)
    rows = zip(names, items["source"].tolist(), items["payload"], times, valid, strict=True)
    for name, source, payload, (start, time, arrival, until), holds in rows:
        kind, columns = v.SOURCE_KIND[source], vocabulary.payload_columns[source]
        numbers = zip(columns, payload[: len(columns)].tolist(), strict=True)
        values: dict[str, float | str]
        if kind < v.Kind.ALERT:  # It holds a module's readings, and no one-hot block.
            subject, values = v.MODULES[source % len(v.GROUPS)], dict(numbers)
        else:
            named = one_hot_values(vocabulary, source, payload)
            subject = named.pop("subject", v.TARGETS[v.TICKET])
            values = {column: number for column, number in numbers if "=" not in column} | named
        named_source = vocabulary.sources[source]
        described.append(Item(name, kinds[kind], named_source, subject, start, time, arrival, until, holds, values))
    return tuple(described)
