"""Turn a table's context columns into features: numbers are standardised, and anything else is one-hot."""

from collections import Counter
from typing import Any

import numpy as np

from tegva.behaviour.logs.labels import labels, spelling_notes
from tegva.errors import InputError, require
from tegva.importer.layout import QUANTITY
from tegva.importer.user_tables import UserTable

MAX_LEVELS = 100  # the most values of a category that get a feature each


def describe_feature(table: UserTable, name: str, as_category: bool) -> dict[str, Any]:
    """Return how a column is to be encoded. A saved model keeps this, so that later logs are encoded alike."""
    if as_category or not table.is_numeric(name):
        counts = Counter(labels(table, name))
        levels = sorted(counts, key=lambda level: (-counts[level], level))[:MAX_LEVELS]
        return {"name": name, "levels": levels, "chosen": as_category}
    try:
        _, values, unit, mark = table.number_column(name, allow_missing=True)
    except InputError as error:
        raise InputError(f"{error} If the column holds names, list it in --categories.") from error
    known = values[~np.isnan(values)]
    scaling = {"centre": float(known.mean()), "scale": float(known.std()) or 1.0}
    return {"name": name, **scaling, "gaps": len(known) < len(values), "unit": unit, "mark": mark}


def encode_feature(table: UserTable, feature: dict[str, Any]) -> tuple[np.ndarray, list[str]]:
    """Return a column as [rows, features], and notes for the user. `feature` comes from `describe_feature`.

    A model saved by 0.1.0 lacks the keys chosen, gaps, unit and mark.
    """
    return _one_hot(table, feature) if "levels" in feature else _standardised(table, feature)


def _one_hot(table: UserTable, feature: dict[str, Any]) -> tuple[np.ndarray, list[str]]:
    name, levels = feature["name"], feature["levels"]
    cells = labels(table, name)
    notes = spelling_notes([*levels, *sorted(set(cells))], f"values of {name!r}")
    if len(levels) == MAX_LEVELS:
        notes.append(f"Only the {MAX_LEVELS} commonest values of {name!r} are told apart.")
    if not feature.get("chosen") and (like_numbers := list(filter(QUANTITY.match, levels))):
        notes.append(f"{name!r} is not a column of numbers, so values like {like_numbers[0]!r} count as names.")
    index = {level: position for position, level in enumerate(levels)}
    return np.array([index.get(cell, -1) for cell in cells])[:, None] == np.arange(len(levels)), notes


def _standardised(table: UserTable, feature: dict[str, Any]) -> tuple[np.ndarray, list[str]]:
    name, fitted_unit = feature["name"], feature.get("unit", "")
    _, floats, unit, _ = table.number_column(name, allow_missing=True, fitted_mark=feature.get("mark", "."))
    require(
        unit == fitted_unit or not (unit and fitted_unit),
        f"Column {name!r} of {table.path} is in {unit!r}, but the model was fitted on {fitted_unit!r}. Convert it.",
    )
    notes = []
    if "%" in (unit, fitted_unit) and unit != fitted_unit:
        notes.append(f"{name!r} has percent signs in only one of this log and the model's. 10% counts as 0.1.")
    if (gaps := np.isnan(floats)).any():
        notes.append(f"Empty cells of {name!r}: {gaps.sum():,}. They count as its mean.")
    columns = [np.nan_to_num((floats - feature["centre"]) / feature["scale"])]
    if feature.get("gaps"):
        columns.append(gaps)
    return np.column_stack(columns), notes
