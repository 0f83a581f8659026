"""Selecting episodes by conditions such as `group!=stripper`. Every `--where` option comes here."""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.labels import Arrays
from tegva.dataset.reading.sources import Source, TableSource
from tegva.dataset.schema import covers_of, operating_modes_of
from tegva.dataset.split_rule import SPLITS
from tegva.errors import InputError
from tegva.recipe import names

Where: TypeAlias = str | Iterable[str] | Mapping[str, Any]

FIELDS = ("cause", "cover", "group", "background", "backup", "operating_mode", "seed")
_CONDITION = re.compile(r"\s*(\w+)\s*(!=|<=|>=|==|=|<|>)(.*)", re.DOTALL)
_SEEDS = re.compile(r"([0-9]{1,18})(?:\s*(?:\.\.|-)\s*([0-9]{1,18}))?")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SPELLINGS = {"backup": {"true": "yes", "1": "yes", "false": "no", "0": "no"}}


class Condition(NamedTuple):
    """One parsed condition, such as `group!=stripper,reactor`."""

    field: str
    sign: str
    values: tuple[str, ...]  # names, or for seeds numbers and ranges such as 1000..1099

    def __str__(self) -> str:
        return f"{self.field}{self.sign}{','.join(self.values)}"


Selection: TypeAlias = dict[str, tuple[Condition, ...]]  # by split; all of a split's conditions must hold


def value_names(field: str, vocabulary: v.Vocabulary) -> tuple[str, ...]:
    """Return the values that a field can take, in the order of their codes in `episode_fields`."""
    return {
        "cause": vocabulary.causes,
        "cover": vocabulary.causes,
        "group": (*v.GROUPS, "none"),
        "background": ("none", *v.DISTURBANCES),
        "backup": ("no", "yes"),
        "operating_mode": v.OPERATING_MODES,
    }[field]


def field_named(name: str) -> str:
    """Return the canonical spelling of a field. Raise `InputError` for an unknown one."""
    return _known("field", name, FIELDS)


def field_to_group_by(name: str) -> str:
    """Return the canonical spelling of the field of a `--by` option."""
    if (field := field_named(name)) == "seed":
        raise InputError(f"One episode gives no interval. Break down by one of: {', '.join(FIELDS[:-1])}.")
    return field


def conditions(where: Where, vocabulary: v.Vocabulary) -> tuple[Condition, ...]:
    """Parse one condition, a list of them, or a dict of values by field."""
    if isinstance(where, Mapping):
        where = [f"{field}={_listed(values)}" for field, values in where.items()]
    return tuple(_condition(text, vocabulary) for text in ([where] if isinstance(where, str) else where))


def _listed(values: Any) -> str:
    if isinstance(values, range) and values and values.step == 1:
        return f"{values[0]}..{values[-1]}"
    return ",".join(map(str, values)) if isinstance(values, Iterable) and not isinstance(values, str) else str(values)


def _condition(text: object, vocabulary: v.Vocabulary) -> Condition:
    match = _CONDITION.fullmatch(text) if isinstance(text, str) else None
    values = [value.strip(" \"'") for value in match[3].split(",") if value.strip()] if match else []
    if match is None or not values:
        raise InputError(
            f"A condition is FIELD=VALUE or FIELD!=VALUE, such as group=stripper,reactor, not {text!r}. "
            f"The fields are: {', '.join(FIELDS)}."
        )
    field, sign = field_named(match[1]), match[2].replace("==", "=")
    if sign in _ORDERS and not (field == "seed" and len(values) == 1 and values[0].isdecimal()):
        raise InputError(f"Only a seed can be compared with {sign}, and with one number. Use = or != in {text!r}.")
    if field != "seed":
        spelled = (_SPELLINGS.get(field, {}).get(value.casefold(), value) for value in values)
        values = [_known(field, value, value_names(field, vocabulary)) for value in spelled]
    elif not all(map(_SEEDS.fullmatch, values)):
        raise InputError(f"Seeds are whole numbers or ranges, such as seed=1000..1099,1500, not {text!r}.")
    return Condition(field, sign, tuple(values))


def _known(noun: str, name: str, choices: tuple[str, ...]) -> str:
    if (match := names.find(name, choices)) is None:
        raise InputError(f"Cannot select by the {names.unknown(noun, name, choices)}.")
    return match


def episode_fields(source: Source, split: str) -> Arrays:
    """Return the code of each field for each episode. A source without tables lacks some of the fields."""
    if not isinstance(source, TableSource):
        rows = range(source.attributes["splits"][split]["decisions"])
        seeds, causes, backup = (
            source.read(split, name, rows) for name in ("dec_episode_seed", "dec_kind", "dec_backup_available")
        )
        last = np.flatnonzero(np.diff(seeds, append=-1))  # `dec_kind` is blank before the onset
        modes = source.read(split, "dec_operating_mode", rows) if source.vocabulary.has_modes else np.zeros_like(seeds)
        return {"seed": seeds[last], "cause": causes[last], "backup": backup[last], "operating_mode": modes[last]}
    return fields_of(np.concatenate([block["episodes"] for block in source.record_blocks(split, ["episodes"])]))


def fields_of(episodes: np.ndarray) -> Arrays:
    """Return the code of each field for each row of an episodes table."""
    group = np.where(episodes["target"] < 0, -1, np.take(v.TARGET_GROUP, episodes["target"]))
    return {
        "seed": episodes["seed"],
        "cause": episodes["cause"],
        "cover": covers_of(episodes),
        "group": np.where(group < 0, len(v.GROUPS), group),
        "background": episodes["background"],
        "backup": episodes["backup_available"],
        "operating_mode": operating_modes_of(episodes),
    }


def field_of(source: Source, fields: Arrays, name: str) -> np.ndarray:
    """Return one of the `episode_fields`. Raise `InputError` if the source lacks it."""
    if name not in fields:
        raise InputError(
            f"{source.storage} holds only the published arrays, which do not tell an episode's {name}. "
            f"Select by {', '.join(fields)}; or use the build or its Parquet export."
        )
    return fields[name].astype(np.int64)


def selected_seeds(source: Source, split: str, wanted: Sequence[Condition]) -> np.ndarray:
    """Return the seeds of the split's episodes that meet every condition."""
    fields = episode_fields(source, split)
    needed = {name: field_of(source, fields, name) for name in ("seed", *(each.field for each in wanted))}
    return fields["seed"][meeting(wanted, needed, source.vocabulary)]


def meeting(wanted: Iterable[Condition], fields: Arrays, vocabulary: v.Vocabulary) -> np.ndarray:
    """Return a mask of the episodes whose fields meet every condition."""
    chosen = np.ones(len(fields["seed"]), bool)
    for condition in wanted:
        chosen &= _holds(condition, fields[condition.field], vocabulary)
    return chosen


def _holds(condition: Condition, codes: np.ndarray, vocabulary: v.Vocabulary) -> np.ndarray:
    field, sign, values = condition
    if sign in _ORDERS:
        return _ORDERS[sign](codes, int(values[0]))
    if field == "seed":
        ends = (sorted(map(int, re.findall("[0-9]+", value))) for value in values)
        equal = np.any([(each[0] <= codes) & (codes <= each[-1]) for each in ends], axis=0)
    else:
        equal = np.isin(codes, list(map(value_names(field, vocabulary).index, values)))
    return ~equal if sign == "!=" else equal


def selection_text(selection: Mapping[str, Iterable[object]]) -> str:
    """Return a selection in words, such as `backup=no` or `train: group!=stripper; val and test: group=stripper`."""
    splits: dict[str, list[str]] = {}
    for split in SPLITS:
        splits.setdefault(" and ".join(map(str, selection.get(split, ()))) or "all", []).append(split)
    if len(splits) == 1:
        return next(iter(splits))
    return "; ".join(f"{' and '.join(names)}: {text}" for text, names in splits.items())
