"""Turn a user's table, with one row per step, into a `Log`."""

from dataclasses import asdict, replace
from os import PathLike
from typing import Any

import numpy as np

from tegva.behaviour.logs.action_tree import OTHER, ActionTree, Path, path_name
from tegva.behaviour.logs.columns import Columns
from tegva.behaviour.logs.context_columns import describe_feature, encode_feature
from tegva.behaviour.logs.labels import labels, spelling_notes
from tegva.behaviour.logs.log import Loaded, Log
from tegva.dataset.split_rule import SPLITS
from tegva.errors import InputError, require
from tegva.importer.numbers import MISSING
from tegva.importer.options import Spelling
from tegva.importer.times import time_order
from tegva.importer.user_tables import UserTable, read_table

SPLIT_SPELLINGS = {"training": "train", "validation": "val", "valid": "val", "dev": "val", "testing": "test"}


def read_table_log(path: str | PathLike[str], columns: Columns, spelling: Spelling) -> Loaded:
    """Read a file as a log."""
    return table_log(read_log_table(path, columns, spelling), columns)[0]


def table_log(table: UserTable, columns: Columns) -> tuple[Loaded, np.ndarray]:
    """Return the log of a table, and the table's row number for each of the log's steps."""
    if columns.action is None:
        require("action" in table, f"Say which columns of {table.path} hold the action, with --action. {table.listing}")
        columns = replace(columns, action="action")
    if columns.episode is None and "episode" in table:
        columns = replace(columns, episode="episode")
    actions = {name.casefold() for name in column_names(table, columns.action)}
    for name in column_names(table, columns.context):
        require(name.casefold() not in actions, f"{name!r} is part of the action, so it cannot also be its context.")
    context, categories = (column_names(table, text) for text in (columns.context, columns.categories))
    named = set(map(str.casefold, categories))
    require(
        named <= set(map(str.casefold, context)), "--categories picks among the columns of --context. Add it there."
    )
    features = [describe_feature(table, name, as_category=name.casefold() in named) for name in context]
    return _load(table, columns, features, None)


def reread_table_log(path: str | PathLike[str], source: dict[str, Any], tree: ActionTree, spelling: Spelling) -> Loaded:
    """Read a log for a fitted model, with the columns, scales and actions of the log that it was fitted on."""
    columns = Columns(**source["columns"])
    if not (spelling.dates or spelling.time_format):
        spelling = replace(spelling, **source.get("times", {}))  # models of earlier releases have none
    table = read_log_table(path, columns, spelling)
    regime = columns.regime if columns.regime and columns.regime in table else None
    return _load(table, replace(columns, regime=regime, split=None), source["features"], tree)[0]


def read_log_table(path: str | PathLike[str], columns: Columns, spelling: Spelling, *more: str) -> UserTable:
    """Read the table of a log's file. The names in `columns` and `more` help to find its header."""
    given = ",".join(filter(None, asdict(columns).values()))
    return read_table(
        path, ["action", "episode", *given.split(","), *more], spelling, (columns.action or "action").split(",")[0]
    )


def _load(
    table: UserTable, columns: Columns, features: list[dict[str, Any]], tree: ActionTree | None
) -> tuple[Loaded, np.ndarray]:
    episodes = _episodes(table, columns.episode)
    ranks = _ranks(episodes)
    if columns.time:
        order = time_order(table, column_names(table, columns.time), ranks)
    else:
        require(not table.spelling.time_format, "--time-format needs a column of times. Name it with --time.")
        order = np.argsort(ranks, kind="stable")
    notes, context = list(table.notes), []
    for feature in features:
        values, feature_notes = encode_feature(table, feature)
        context.append(values)
        notes += feature_notes
    paths = action_paths(table, columns.action)
    require(any(paths) or tree is not None, f"The action column of {table.path} is empty. {table.listing}")
    log = Log.from_actions(
        [paths[row] for row in order],
        episodes[order],
        tree=tree,
        context=np.hstack(context)[order] if context else None,
        regimes=labels(table, columns.regime)[order].tolist() if columns.regime else None,
    )
    split = _split(table, columns.split, log, order) if columns.split else None
    notes += _notes(log, paths, split)
    times = {"dates": table.spelling.dates, "time_format": table.spelling.time_format}
    source = {"kind": "table", "columns": asdict(columns), "features": features, "times": times}
    return Loaded(log, source, tuple(notes), split), order


def column_names(table: UserTable, text: str | None) -> list[str]:
    """Return the columns that an option lists. A comma separates names, unless the whole text is a column's name."""
    if text is None:
        return []
    return [text] if text in table else [name.strip() for name in text.split(",") if name.strip()]


def _episodes(table: UserTable, name: str | None) -> np.ndarray:
    if name is None:
        return np.full(len(table), "", dtype=object)
    episodes = labels(table, name, missing={""})
    if (empty := episodes == "").any():
        raise InputError(
            f"{table.where(int(empty.argmax()))}: column {name!r} has no value. Fill it or remove the row."
        )
    return episodes


def _ranks(episodes: np.ndarray) -> np.ndarray:
    """Number the episodes by name, shortest first, so that the order of a file's rows cannot change a split."""
    rank = {name: index for index, name in enumerate(sorted(set(episodes), key=lambda name: (len(name), name)))}
    return np.array([rank[name] for name in episodes])


def action_paths(table: UserTable, columns: str | None) -> list[Path]:
    """Return each row's action. Empty cells at its end are arguments that it lacks, or that were not recorded."""
    names = column_names(table, columns)
    require(bool(names), f"--action names no column of {table.path}. {table.listing}")
    rows = list(zip(*(labels(table, name) for name in names), strict=True))
    paths = {}
    for cells in dict.fromkeys(rows):
        if any(cells) and not cells[0]:
            raise InputError(
                f"{table.where(rows.index(cells))}: the action has an argument, but {names[0]!r} is empty. "
                "Fill it, and list the operation's column first in --action."
            )
        paths[cells] = cells[: max((depth for depth, cell in enumerate(cells, 1) if cell), default=0)]
    return [paths[cells] for cells in rows]


def _split(table: UserTable, name: str, log: Log, order: np.ndarray) -> np.ndarray:
    """Return each step's index into SPLITS, or -1 if its cell names no split."""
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
    for episode in log.episodes[log.bounds[:-1]].tolist():
        if episode and episode.casefold() in MISSING:
            notes.append(f"{episode!r} counts as the name of one episode. If it means unknown, remove those rows.")
    known = set(log.tree.paths)
    if unknown := [path for path in paths if path not in known]:
        notes.append(
            f"Steps with an action that the model never saw, such as {path_name(unknown[0])!r}: {len(unknown):,}. "
            f"They count as {OTHER[0]!r}."
        )
    notes += spelling_notes(log.tree.names, "actions")
    notes += spelling_notes(log.episodes[log.bounds[:-1]].tolist(), "episodes")
    notes += spelling_notes(log.regime_names, "regimes")
    if split is not None and (left_out := np.count_nonzero(split < 0)):
        notes.append(f"Steps left out because their split is not train, val or test: {left_out:,}.")
    return notes
