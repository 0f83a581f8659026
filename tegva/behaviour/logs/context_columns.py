"""A table's cells as labels, and its context columns as features."""

import re
from collections import Counter
from collections.abc import Callable, Set
from decimal import Decimal
from typing import Any

import numpy as np

from tegva.errors import InputError, require
from tegva.importer.layout import QUANTITY
from tegva.importer.numbers import MISSING
from tegva.importer.user_tables import UserTable

MAX_LEVELS = 100
WRITTEN_AS_FLOAT = re.compile(r"-?\d+[.,]0{1,2}|-?\d([.,]\d+)?[eE]\+\d\d?")
NO_LABEL = frozenset(MISSING - {"none"})  # `none` could well be an action


def labels(table: UserTable, name: str, missing: Set[str] = NO_LABEL) -> np.ndarray:
    """12.0 is 12 and NA is empty: a spreadsheet, pandas or R may write either."""
    cells = table.text(name)
    plain = {cell: "" if cell.casefold() in missing else _whole(cell) for cell in set(cells)}
    return np.array([plain[cell] for cell in cells], dtype=object)


def _whole(cell: str) -> str:
    if WRITTEN_AS_FLOAT.fullmatch(cell) and (number := Decimal(cell.replace(",", "."))) == int(number):
        return str(int(number))
    return cell


def describe_feature(table: UserTable, name: str, as_category: bool) -> dict[str, Any]:
    """Numbers are standardised, and anything else is one-hot. A saved model keeps this, for `encode_feature`."""
    if as_category or not table.is_numeric(name):
        counts = Counter(labels(table, name))
        levels = sorted(counts, key=lambda level: (-counts[level], level))[:MAX_LEVELS]
        return {"name": name, "levels": levels, "chosen": as_category}
    try:
        _, values, unit, mark = table.exact(name, allow_missing=True)
    except InputError as error:
        raise InputError(f"{error} If the column holds names, list it in --categories.") from error
    known = values[~np.isnan(values)]
    scaling = {"centre": float(known.mean()), "scale": float(known.std()) or 1.0}
    return {"name": name, **scaling, "gaps": len(known) < len(values), "unit": unit, "mark": mark}


def encode_feature(table: UserTable, note: Callable[[str], None], name: str, **feature: Any) -> np.ndarray:
    """[rows, features]. Models from before a key existed lack it."""
    if "levels" in feature:
        cells, index = labels(table, name), {level: position for position, level in enumerate(feature["levels"])}
        if len(index) == MAX_LEVELS:
            note(f"Only the {MAX_LEVELS} commonest values of {name!r} are told apart.")
        if not feature.get("chosen") and (counted := [level for level in index if QUANTITY.match(level)]):
            note(f"{name!r} is no column of numbers, so values like {counted[0]!r} count as names.")
        return np.array([index.get(cell, -1) for cell in cells])[:, None] == np.arange(len(index))
    _, floats, unit, _ = table.exact(name, allow_missing=True, usual=feature.get("mark"))
    fitted = feature.get("unit", "")
    values = (floats - feature["centre"]) / feature["scale"]
    require(
        unit == fitted or not (unit and fitted),
        f"Column {name!r} of {table.path} is in {unit!r}, but the model was fitted on {fitted!r}. Convert it.",
    )
    if "%" in (unit, fitted) and unit != fitted:
        note(f"{name!r} has percent signs in only one of this log and the model's. 10% counts as 0.1.")
    if (gaps := np.isnan(values)).any():
        note(f"Empty cells of {name!r}: {gaps.sum():,}. They count as its mean.")
    return np.column_stack([np.nan_to_num(values), *[gaps] * feature.get("gaps", False)])
