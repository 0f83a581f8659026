"""A user's CSV or Parquet log as a `Log`."""

import re
import unicodedata
from collections import Counter
from dataclasses import asdict, replace
from datetime import UTC, datetime
from decimal import Decimal
from os import PathLike
from typing import Any

import numpy as np

from tegva.behaviour.log import Loaded, Log
from tegva.behaviour.model import require
from tegva.behaviour.options import Columns
from tegva.behaviour.tree import OTHER, ActionTree, Path, path_name
from tegva.dataset.split_rule import SPLITS
from tegva.errors import InputError
from tegva.importer.user_tables import MISSING, UserTable, read_table

MAX_LEVELS = 100
WRITTEN_AS_FLOAT = re.compile(r"-?\d+[.,]0{1,2}|-?\d([.,]\d+)?[eE]\+\d\d?")
SPLIT_SPELLINGS = {"training": "train", "validation": "val", "valid": "val", "dev": "val", "testing": "test"}


def read_table_log(path: str | PathLike[str], columns: Columns) -> Loaded:
    table = _read(path, columns)
    if columns.action is None:
        require("action" in table, f"Say which columns of {path} hold the action, with --action. {_listing(table)}")
        columns = replace(columns, action="action")
    if columns.episode is None and "episode" in table:
        columns = replace(columns, episode="episode")
    actions = {name.casefold() for name in _names(table, columns.action)}
    for name in _names(table, columns.context):
        require(name.casefold() not in actions, f"{name!r} is part of the action, so it cannot also be its context.")
    features = [_describe_feature(table, name) for name in _names(table, columns.context)]
    return _load(table, columns, features, None)


def reread_table_log(path: str | PathLike[str], source: dict[str, Any], tree: ActionTree) -> Loaded:
    """Read a log for a fitted model, with the columns, scales and actions of the log that it was fitted on."""
    columns = Columns(**source["columns"])
    table = _read(path, columns)
    regime = columns.regime if columns.regime and columns.regime in table else None
    return _load(table, replace(columns, regime=regime, split=None), source["features"], tree)


def _read(path: str | PathLike[str], columns: Columns) -> UserTable:
    given = ",".join(filter(None, asdict(columns).values()))
    return read_table(path, expect=["action", "episode", *given.split(",")])


def _load(table: UserTable, columns: Columns, features: list[dict[str, Any]], tree: ActionTree | None) -> Loaded:
    episodes = _episodes(table, columns.episode)
    times = _times(table, columns.time) if columns.time else np.zeros(len(table))
    order = np.lexsort((times, _ranks(episodes)))
    paths = _action_paths(table, _names(table, columns.action))
    require(any(paths) or tree is not None, f"The action column of {table.path} is empty. {_listing(table)}")
    log = Log.from_actions(
        [paths[row] for row in order],
        episodes[order],
        tree=tree,
        context=np.hstack([_encode_feature(table, **feature) for feature in features])[order] if features else None,
        regimes=_labels(table, columns.regime)[order].tolist() if columns.regime else None,
    )
    split = _split(table, columns.split, log, order) if columns.split else None
    notes = _notes(log, paths, split) + [
        f"Only the {MAX_LEVELS} commonest values of {feature['name']!r} are told apart."
        for feature in features
        if len(feature.get("levels", ())) == MAX_LEVELS
    ]
    return Loaded(log, {"kind": "table", "columns": asdict(columns), "features": features}, tuple(notes), split)


def _listing(table: UserTable) -> str:
    return f"Its columns: {', '.join(map(repr, table.names))}."


def _names(table: UserTable, text: str | None) -> list[str]:
    """A comma separates names, unless it is part of one."""
    if text is None:
        return []
    return [text] if text in table else [name.strip() for name in text.split(",") if name.strip()]


def _labels(table: UserTable, name: str) -> np.ndarray:
    cells = table.text(name)
    plain = {cell: _label(cell) for cell in set(cells)}
    return np.array([plain[cell] for cell in cells], dtype=object)


def _label(cell: str) -> str:
    """12.0 is 12 and NA is empty: a spreadsheet, pandas or R may write either. `none` could well be an action."""
    if cell.casefold() in MISSING - {"none"}:
        return ""
    if WRITTEN_AS_FLOAT.fullmatch(cell) and (number := Decimal(cell.replace(",", "."))) == int(number):
        return str(int(number))
    return cell


def _episodes(table: UserTable, name: str | None) -> np.ndarray:
    if name is None:
        return np.full(len(table), "", dtype=object)
    episodes = _labels(table, name)
    if (empty := episodes == "").any():
        raise InputError(
            f"{table.where(int(empty.argmax()))}: column {name!r} has no value. Fill it or remove the row."
        )
    return episodes


def _ranks(episodes: np.ndarray) -> np.ndarray:
    """Episodes are sorted by name, shortest first, so that the order of a file's rows cannot change a split."""
    rank = {name: index for index, name in enumerate(sorted(set(episodes), key=lambda name: (len(name), name)))}
    return np.array([rank[name] for name in episodes])


def _times(table: UserTable, name: str) -> np.ndarray:
    if table.is_numeric(name):
        return table.numbers(name)
    times = np.empty(len(table))
    for row, cell in enumerate(table.text(name)):
        try:
            moment = datetime.fromisoformat(cell)
        except ValueError:
            raise InputError(
                f"{table.where(row)}: {cell!r} in column {name!r} is neither a number nor a date like "
                "2025-03-31 14:05:00. Save it in that form, or leave out --time to keep the file's order."
            ) from None
        times[row] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return times


def _action_paths(table: UserTable, names: list[str]) -> list[Path]:
    """Empty cells at the end are arguments that the operation lacks, or that were not recorded."""
    require(bool(names), f"--action names no column of {table.path}. {_listing(table)}")
    rows = list(zip(*(_labels(table, name) for name in names), strict=True))
    paths = {}
    for cells in dict.fromkeys(rows):
        if any(cells) and not cells[0]:
            raise InputError(
                f"{table.where(rows.index(cells))}: the action has an argument, but {names[0]!r} is empty. "
                "Fill it, and list the operation's column first in --action."
            )
        paths[cells] = cells[: max((depth for depth, cell in enumerate(cells, 1) if cell), default=0)]
    return [paths[cells] for cells in rows]


def _describe_feature(table: UserTable, name: str) -> dict[str, Any]:
    """Numbers are standardised. Anything else is one-hot."""
    if table.is_numeric(name):
        values = table.numbers(name)
        return {"name": name, "centre": float(values.mean()), "scale": float(values.std()) or 1.0}
    counts = Counter(_labels(table, name))
    return {"name": name, "levels": sorted(counts, key=lambda level: (-counts[level], level))[:MAX_LEVELS]}


def _encode_feature(
    table: UserTable, name: str, levels: list[str] | None = None, centre: float = 0.0, scale: float = 1.0
) -> np.ndarray:
    if levels is None:
        return (table.numbers(name)[:, None] - centre) / scale
    index = {level: position for position, level in enumerate(levels)}
    return np.array([index.get(cell, -1) for cell in _labels(table, name)])[:, None] == np.arange(len(levels))


def _split(table: UserTable, name: str, log: Log, order: np.ndarray) -> np.ndarray:
    words = (SPLIT_SPELLINGS.get(cell.casefold(), cell.casefold()) for cell in table.text(name)[order])
    split = np.array([SPLITS.index(word) if word in SPLITS else -1 for word in words])
    if (strays := split != split[log.bounds[log.episode_index]]).any():
        raise InputError(
            f"{table.where(order[strays.argmax()])}: {name!r} changes within an episode. Give each episode one split."
        )
    return split


def _notes(log: Log, paths: list[Path], split: np.ndarray | None) -> list[str]:
    notes = []
    if incomplete := np.count_nonzero(~log.complete):
        notes.append(f"Steps without a full action: {incomplete:,}. They inform the beliefs, and are not scored.")
    known = set(log.tree.paths)
    if unknown := [path for path in paths if path not in known]:
        notes.append(
            f"Steps with an action that the model never saw, such as {path_name(unknown[0])!r}: {len(unknown):,}. "
            f"They count as {OTHER[0]!r}."
        )
    spellings: dict[str, str] = {}
    for name in log.tree.names:
        if (first := spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)) != name:
            notes.append(f"{first!r} and {name!r} count as different actions. If they are one, spell them alike.")
    if split is not None and (left_out := np.count_nonzero(split < 0)):
        notes.append(f"Steps left out because their split is not train, val or test: {left_out:,}.")
    return notes
