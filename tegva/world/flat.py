"""The flat observation: the defender's facts, and each channel's alerts and newest reading."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from tegva.dataset.layouts import KIND_OF_SOURCE
from tegva.jit import Record, entry_point, inlined
from tegva.jit.blocks import record
from tegva.plant.seam import CHANNELS
from tegva.vocabulary import CAUSES, FIRST_MODULE, GROUPS, LINKS, MEASUREMENTS, STATS, Alert, Kind, Vocabulary
from tegva.world.bits import lowest, without_lowest
from tegva.world.facts import (
    ATTACK_FACTS,
    GROUP_FACTS,
    HOUR,
    LINK_FACTS,
    OVERALL_FACTS,
    note_group,
    note_link,
    note_overall,
    numbers,
)
from tegva.world.rules import GROUP_CHANNEL_BITS, GROUP_SIZE

LARGEST = 10.0
READING_UNIT = 0.1  # of the base reading
MEAN = STATS.index("mean")
FLAT = record(
    hours="f4",
    overall=OVERALL_FACTS,
    groups=(GROUP_FACTS, (len(GROUPS),)),
    links=(LINK_FACTS, (len(LINKS),)),
    channels=(numbers("reading", "stale", "deviates"), (CHANNELS,)),
)
_MEMBERS = {"links": LINKS, "channels": MEASUREMENTS, "operator_says": CAUSES}
_MEMBERS |= dict.fromkeys(("groups", "in_group", "deviations_in"), GROUPS)


def names_of(dtype: np.dtype, prefix: str = "") -> Iterator[str]:
    """Of each number in a record of facts, such as `sensor:reactor.tracing`."""
    for name in dtype.names or ():
        field = dtype[name]
        if field.names:
            yield from names_of(field, prefix)
        elif not field.shape:
            yield prefix + name
        else:
            for member in _MEMBERS[name]:
                yield from names_of(field.base, f"{member}.") if field.base.names else [f"{name}.{member}"]


@cache
def flat_columns(vocabulary: Vocabulary) -> tuple[tuple[str, ...], np.ndarray]:
    """The names of those that a world has, and their places among all."""
    absent = {*(() if vocabulary.has_attack_rows else ATTACK_FACTS), *CAUSES[len(vocabulary.causes) :]}
    kept = {name: place for place, name in enumerate(names_of(FLAT)) if name.rpartition(".")[2] not in absent}
    return tuple(kept), np.array(list(kept.values()))


@inlined
def _note_readings(summary: Record, base: np.ndarray, channels: np.ndarray) -> None:
    group = summary.subject - FIRST_MODULE
    members = GROUP_CHANNEL_BITS[group]
    for position in range(GROUP_SIZE[group]):
        channel = lowest(members)
        channels[channel].reading = (summary.payload[position * len(STATS) + MEAN] / base[channel] - 1) / READING_UNIT
        members = without_lowest(members)


@entry_point
def flatten(defenders: np.ndarray, items: np.ndarray, base: np.ndarray, flats: np.ndarray) -> None:
    """From the valid items, in order of arrival. `defenders` and the zeroed `flats` hold one record each."""
    defender, flat = defenders[0], flats[0]
    flat.hours = defender.now / HOUR
    note_overall(defender, flat.overall)
    for group in range(len(GROUPS)):
        note_group(defender, group, flat.groups[group])
    for link in range(len(LINKS)):
        note_link(defender, link, flat.links[link])
    for index in range(len(items)):
        item = items[index]
        if KIND_OF_SOURCE[item.source] == Kind.WINDOW_SUMMARY.value:
            _note_readings(item, base, flat.channels)
        elif KIND_OF_SOURCE[item.source] == Kind.ALERT.value and item.finding == Alert.STALE.value:
            flat.channels[item.detail].stale = 1
        elif KIND_OF_SOURCE[item.source] == Kind.ALERT.value:
            flat.channels[item.detail].deviates = 1
