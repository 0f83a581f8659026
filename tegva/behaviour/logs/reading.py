"""Read a log from a build or from a user's file, whichever the path names."""

import os
from pathlib import Path
from typing import Any

import tegva
from tegva.behaviour.logs.action_tree import ActionTree
from tegva.behaviour.logs.columns import Columns
from tegva.behaviour.logs.log import Loaded
from tegva.errors import require
from tegva.importer.options import Spelling


def read_log(path: str | os.PathLike[str], **options: Any) -> Loaded:
    """Read a build, or a CSV, .xlsx or Parquet file with one row per step. The result's `.log` is a `Log`.

    For a file, the keywords are the command line's options:

    action, episode, time, context, categories, regime, split: Name the columns. Give several as a list, or separated by
        commas. By default the columns `action` and `episode` are used.
    time_format: The format of the times in `strptime` codes, or "ISO8601", or "number".
    decimal, dates, sheet: Settle a doubt that an error reports: "point" or "comma"; "dmy", "mdy" or "ymd"; and the name
        of a workbook's sheet.

    The result's `.notes` tell what was left out or filled in.
    """
    given = [name.replace("_", "-") for name, value in options.items() if value is not None]
    if not is_build(path):
        from tegva.behaviour.logs.from_table import read_table_log  # a build needs no readers of CSV or workbooks

        spelling = Spelling.pop_from(options)
        return read_table_log(path, Columns(**options), spelling)
    require(not given, f"{path} is a build, which has no columns to name. Leave out --{', --'.join(given)}.")
    from tegva.behaviour.logs.from_build import read_build_log  # a file needs no Zarr

    return read_build_log(tegva.open(path))


def read_log_for(
    tree: ActionTree, source: dict[str, Any] | None, path: str | os.PathLike[str], spelling: Spelling
) -> Loaded:
    """Read a log in the way that a saved model's own log was read. `tree` and `source` are that model's."""
    require(source is not None, "This model was saved from Python, so its log's columns are unknown. Use it there.")
    assert source is not None
    if source["kind"] == "build":
        require(is_build(path), f"The model was fitted on a build, and {path} is not one. Name a build's folder.")
        return read_log(path)
    require(not is_build(path), f"The model was fitted on a table, and {path} is not one. Name a file.")
    from tegva.behaviour.logs.from_table import reread_table_log

    return reread_table_log(path, source, tree, spelling)


def is_build(path: str | os.PathLike[str]) -> bool:
    """Return whether a path names a folder or a bucket, as a build's does, and not a file."""
    return "://" in os.fspath(path) or Path(path).expanduser().is_dir()
