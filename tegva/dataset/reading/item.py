"""One item of evidence as a Python object with readable names."""

from dataclasses import dataclass, field

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.evidence import identifier, one_hot_values
from tegva.dataset.labels import Arrays
from tegva.dataset.schema import is_valid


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
    names = (identifier(vocabulary, item["source"], item["serial"], item["payload"]) for item in items)
    named = enumerate(zip(names, is_valid(items, time).tolist(), strict=True))
    return tuple(describe_item(vocabulary, items, index, name, valid) for index, (name, valid) in named)


def describe_item(vocabulary: v.Vocabulary, items: Arrays | np.ndarray, index: int, name: str, valid: bool) -> Item:
    """Return the `Item` at `index` of `items`, which are flat evidence arrays or ITEMS rows."""
    source, payload = int(items["source"][index]), items["payload"][index]
    kind = v.SOURCE_KIND[source]
    numbers = {
        name: value
        for name, value in zip(vocabulary.payload_columns[source], payload.tolist(), strict=False)
        if "=" not in name
    }
    names = {} if kind < v.Kind.ALERT else one_hot_values(vocabulary, source, payload)
    subject = names.pop("subject", v.MODULES[source % len(v.GROUPS)] if kind < v.Kind.ALERT else v.TARGETS[v.TICKET])
    times = {name: float(items[name][index]) for name in ("event_start", "event_time", "arrival_time", "valid_until")}
    return Item(
        name,
        vocabulary.kinds[kind],
        vocabulary.sources[source],
        subject,
        **times,
        valid=valid,
        values=numbers | names,
    )
