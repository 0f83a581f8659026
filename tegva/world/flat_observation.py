"""The flat observation: all the facts of vocabulary/facts.py that the defender remembers, as one vector."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.jit import Record, compiled, entry_point, inlined
from tegva.jit.bits import has, lowest, without_lowest
from tegva.jit.blocks import record
from tegva.jit.records import erase, zeros_on_stack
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
from tegva.world.state import state_at
from tegva.world.summary_means import newest_summary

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
# In compiled code, a FLAT record has one more field, which lies over all the others.
_FIELDS: Any = dict(FLAT.fields or {}) | {"numbers": (np.dtype(("f4", (FLAT.itemsize // 4,))), 0)}
_new_flat = zeros_on_stack(np.dtype(_FIELDS))
_IS_OBSERVED = np.isin(KIND_OF_SOURCE, (Kind.WINDOW_SUMMARY, Kind.ALERT))  # by source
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
    return tuple(kept), np.array(list(kept.values()), np.uint32)


@compiled
def _note_memory(defender: Record, flat: Record) -> None:
    """Start a FLAT record afresh, with the facts that the defender remembers."""
    erase(flat)
    flat.hours = defender.now / HOUR
    flat.free_crews = defender.crews - defender.crews_at_work
    flat.operating_mode[defender.operating_mode] = 1
    note_overall(defender, flat.overall)
    for group in range(len(GROUPS)):
        note_group(defender, group, flat.groups[group])
    for link in range(len(LINKS)):
        note_link(defender, link, flat.links[link])


@inlined
def _reading(mean: float, at_rest: float) -> float:
    return (mean / at_rest - 1) / READING_UNIT


@inlined
def _note_item(item: Record, base: np.ndarray, summarised: int, flat: Record) -> int:
    """Note a valid alert or window summary. Items come newest first, and only a group's first summary counts.

    `summarised` is the set of sources whose summary has been noted. Returns the new set.
    """
    kind = KIND_OF_SOURCE[item.source]
    if kind == Kind.WINDOW_SUMMARY.value and not has(summarised, item.source):
        group = item.subject - FIRST_MODULE
        members = GROUP_CHANNEL_BITS[group]
        for position in range(GROUP_SIZE[group]):
            channel = lowest(members)
            flat.channels[channel].reading = _reading(item.payload[position * len(STATS) + MEAN], base[channel])
            members = without_lowest(members)
        return summarised | 1 << item.source
    if kind == Kind.ALERT.value and item.finding == Alert.STALE.value:
        flat.channels[item.detail].stale = 1
    elif kind == Kind.ALERT.value:
        flat.channels[item.detail].deviates = 1
    return summarised


@inlined
def _note_kept_means(windows: np.ndarray, step: int, base: np.ndarray, flat: Record) -> None:
    """Write the readings from SUMMARY_MEANS rows."""
    for group in range(len(GROUPS)):
        window = newest_summary(windows, group, step)
        members = GROUP_CHANNEL_BITS[group] if window >= 0 else 0
        while members:
            channel = lowest(members)
            flat.channels[channel].reading = _reading(windows[window].means[channel], base[channel])
            members = without_lowest(members)


@inlined
def _copy_columns(flat: Record, columns: np.ndarray, observation: np.ndarray) -> None:
    """Copy the numbers that a world observes out of a FLAT record, clipped to ±LARGEST."""
    largest = np.float32(LARGEST)
    for column in range(np.uint64(len(columns))):  # numba would test signed indices for being negative
        value = flat.numbers[columns[column]]
        value = largest if value > largest else value
        observation[column] = -largest if value < -largest else value


@entry_point
def _flatten_one(
    defenders: np.ndarray, valid_items: np.ndarray, base: np.ndarray, columns: np.ndarray, observation: np.ndarray
) -> None:
    defender, flat, summarised = defenders[0], _new_flat(), 0
    _note_memory(defender, flat)
    for index in range(len(valid_items) - 1, -1, -1):
        summarised = _note_item(valid_items[index], base[defender.operating_mode], summarised, flat)
    _copy_columns(flat, columns, observation)


@entry_point
def _flatten_surveyed(surveys: np.ndarray, base: np.ndarray, columns: np.ndarray, observations: np.ndarray) -> None:
    flat = _new_flat()
    for row in range(len(surveys)):
        state, summarised = state_at(surveys[row].state), 0
        defender = state.desk[0].defender
        _note_memory(defender, flat)
        for index in range(surveys[row].valid - 1, -1, -1):
            entry = state.live[index]
            if _IS_OBSERVED[entry.source] and not has(summarised, entry.source):
                summarised = _note_item(state.items[entry.row], base[defender.operating_mode], summarised, flat)
        if len(state.summary_means):
            _note_kept_means(state.summary_means, defender.step, base[defender.operating_mode], flat)
        _copy_columns(flat, columns, observations[row])


def observation_of(defenders: np.ndarray, valid_items: np.ndarray, base: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the flat observation of one episode.

    `defenders` is an array of one DEFENDER record, `base` holds the readings at rest by mode and channel, and `columns`
    comes from `flat_columns`.
    """
    observation = np.empty(len(columns), np.float32)
    _flatten_one(defenders, valid_items, base, columns, observation)
    return observation


def observations_of(vocabulary: Vocabulary, surveys: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Return a row of flat observation for each SURVEY record, whose episode must not have advanced since."""
    columns = flat_columns(vocabulary)[1]
    observations = np.empty((len(surveys), len(columns)), np.float32)
    _flatten_surveyed(surveys, base, columns, observations)
    return observations
