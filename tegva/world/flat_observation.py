"""The flat observation: all the facts of vocabulary/facts.py that the defender remembers, as one vector."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.jit import Record, compiled, entry_point, inlined
from tegva.jit.bits import has, lowest, without_lowest
from tegva.jit.blocks import record
from tegva.jit.records import erase
from tegva.plant.seam import CHANNELS
from tegva.vocabulary import (
    CAUSES,
    FIRST_MODULE,
    GROUPS,
    LINKS,
    MEASUREMENTS,
    OPERATING_MODES,
    STATS,
    Alert,
    Kind,
    Vocabulary,
)
from tegva.vocabulary.facts import CHANNEL_FACTS, LINK_FACTS
from tegva.world.defender.facts import (
    GROUP_RECORD,
    HOUR,
    LINK_RECORD,
    OVERALL_RECORD,
    note_group,
    note_link,
    note_overall,
    record_of,
)
from tegva.world.rules import GROUP_CHANNEL_BITS, GROUP_SIZE
from tegva.world.state import LIVE, state_at

LARGEST = 10.0  # every number is clipped to this size
READING_UNIT = 0.1  # of the reading at rest in the episode's operating mode
MEAN = STATS.index("mean")
FLAT = record(
    hours="f4",
    overall=OVERALL_RECORD,
    groups=(GROUP_RECORD, (len(GROUPS),)),
    links=(LINK_RECORD, (len(LINKS),)),
    channels=(record_of(CHANNEL_FACTS), (CHANNELS,)),
    free_crews="f4",  # observed only where the crews are limited
    operating_mode=("f4", (len(OPERATING_MODES),)),  # one-hot; observed only where there are modes
)
# The names of the entries of each array field, in FLAT and in the facts of a learned rule.
_MEMBERS = {"links": LINKS, "channels": MEASUREMENTS, "operator_says": CAUSES, "operating_mode": OPERATING_MODES}
_MEMBERS |= dict.fromkeys(("groups", "in_group", "deviations_in"), GROUPS)


def names_of(dtype: np.dtype, prefix: str = "") -> Iterator[str]:
    """Yield the name of each number in a record of facts, such as `sensor:reactor.tracing`."""
    for name in dtype.names or ():
        field = dtype[name]
        if field.names:
            yield from names_of(field, prefix)
        elif not field.shape:
            yield prefix + name
        elif field.base.names:
            for member in _MEMBERS[name]:
                yield from names_of(field.base, f"{member}.")
        else:
            yield from (f"{name}.{member}" for member in _MEMBERS[name])


@cache
def flat_columns(vocabulary: Vocabulary) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the names of the numbers that a world with this vocabulary observes, and their positions in FLAT."""
    absent = set(CAUSES) - set(vocabulary.causes)
    if not vocabulary.has_attack_rows:
        absent |= {name for name, fact in LINK_FACTS.items() if fact.needs_attacks}
    if not vocabulary.crews:
        absent.add("free_crews")
    if not vocabulary.has_modes:
        absent |= set(OPERATING_MODES)
    kept = {name: place for place, name in enumerate(names_of(FLAT)) if name.rpartition(".")[2] not in absent}
    return tuple(kept), np.array(list(kept.values()))


@inlined
def _note_readings(summary: Record, base: np.ndarray, channels: np.ndarray) -> None:
    """Write the `reading` of each channel that a window summary covers."""
    group = summary.subject - FIRST_MODULE
    members = GROUP_CHANNEL_BITS[group]
    for position in range(GROUP_SIZE[group]):
        channel = lowest(members)
        channels[channel].reading = (summary.payload[position * len(STATS) + MEAN] / base[channel] - 1) / READING_UNIT
        members = without_lowest(members)


@compiled
def _flatten(defender: Record, items: np.ndarray, valid: np.ndarray, base: np.ndarray, flat: Record) -> None:
    """Fill one FLAT record. `valid` holds the LIVE records of the valid items, oldest first."""
    erase(flat)
    flat.hours = defender.now / HOUR
    flat.free_crews = defender.crews - defender.crews_at_work
    flat.operating_mode[defender.operating_mode] = 1
    note_overall(defender, flat.overall)
    for group in range(len(GROUPS)):
        note_group(defender, group, flat.groups[group])
    for link in range(len(LINKS)):
        note_link(defender, link, flat.links[link])
    summarised = 0  # the sources whose newest window summary has been read, as a bit mask
    for index in range(len(valid) - 1, -1, -1):
        source, item = valid[index].source, items[valid[index].row]
        if KIND_OF_SOURCE[source] == Kind.WINDOW_SUMMARY.value and not has(summarised, source):
            _note_readings(item, base[defender.operating_mode], flat.channels)
            summarised |= 1 << source
        elif KIND_OF_SOURCE[source] == Kind.ALERT.value and item.finding == Alert.STALE.value:
            flat.channels[item.detail].stale = 1
        elif KIND_OF_SOURCE[source] == Kind.ALERT.value:
            flat.channels[item.detail].deviates = 1


@entry_point
def _flatten_one(
    defenders: np.ndarray, items: np.ndarray, valid: np.ndarray, base: np.ndarray, flats: np.ndarray
) -> None:
    _flatten(defenders[0], items, valid, base, flats[0])


@entry_point
def _flatten_surveyed(surveys: np.ndarray, base: np.ndarray, flats: np.ndarray) -> None:
    for index in range(len(surveys)):
        state = state_at(surveys[index].state)
        _flatten(state.desk[0].defender, state.items, state.live[: surveys[index].valid], base, flats[index])


def observation_of(
    vocabulary: Vocabulary, defenders: np.ndarray, valid_items: np.ndarray, base: np.ndarray
) -> np.ndarray:
    """Return the flat observation of one episode.

    `defenders` is an array of one DEFENDER record, and `base` holds the readings at rest by mode and channel.
    """
    flats = np.empty(1, FLAT)
    valid = np.zeros(len(valid_items), LIVE)
    valid["row"], valid["source"] = np.arange(len(valid)), valid_items["source"]
    _flatten_one(defenders, valid_items, valid, base, flats)
    return _columns(vocabulary, flats)[0]


def observations_of(vocabulary: Vocabulary, surveys: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Return a row of flat observation for each SURVEY record, whose episode must not have advanced since."""
    flats = np.empty(len(surveys), FLAT)
    _flatten_surveyed(surveys, base, flats)
    return _columns(vocabulary, flats)


def _columns(vocabulary: Vocabulary, flats: np.ndarray) -> np.ndarray:
    """Return FLAT records as rows of the numbers that this world observes, clipped to ±LARGEST."""
    values = flats.view(np.float32).reshape(len(flats), -1).take(flat_columns(vocabulary)[1], axis=1)
    return values.clip(-LARGEST, LARGEST, out=values)
