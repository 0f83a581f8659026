"""Take a log's values from lists, NumPy arrays, pandas, Arrow or tensors, without importing the last three."""

from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any

import numpy as np

from tegva.errors import InputError

MOST_PARTS = 4  # a longer list is more likely an episode than an action


def column_names(values: Any) -> list[str] | None:
    """Return the column names of a data frame, an Arrow table or a structured array, and otherwise None."""
    for names in (getattr(values, "column_names", None), getattr(values, "columns", None)):
        if names is not None:
            return list(map(str, names))
    return list(values.dtype.names) if isinstance(values, np.ndarray) and values.dtype.names else None


def as_list(values: Any, name: str) -> list[Any]:
    """Return one Python value for each step. `name` is the argument's name, for messages.

    A column vector, or a table of one column, is read as that column.
    """
    if (names := column_names(values)) is not None:
        if len(names) != 1:
            raise InputError(
                f"`{name}` is a table with the columns {', '.join(map(repr, names))}. Give one of them, or join an "
                "operation and its arguments like zip(table['tool'], table['host'])."
            )
        values = np.asarray(values)
    if isinstance(values, Mapping | Set):
        raise InputError(f"`{name}` needs a value for each step, in order, and a {type(values).__name__} has none.")
    rows = [_python(row) for row in _python(values)]
    if any(issubclass(kind, Mapping) for kind in set(map(type, rows))):
        raise InputError(f"`{name}` holds records. Pick their field, like [row['action'] for row in rows].")
    return [_python(row[0]) if isinstance(row, list | tuple) and len(row) == 1 else row for row in rows]


def _python(value: Any) -> Any:
    """Convert an array or a scalar of any of these libraries to plain Python values."""
    if type(value) in (str, int, float, tuple, list):
        return value
    for method in ("to_pylist", "as_py", "tolist", "to_list"):
        if hasattr(value, method):
            return getattr(value, method)()
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


def name_of(value: Any) -> str:
    """Return a value as a name. 1.0 is named 1, because one missing value turns pandas' integers into floats."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def is_missing(value: Any) -> bool:
    """Return whether a value is None, NaN, or pandas' NA or NaT."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def refuse_nested_episodes(actions: list[Any], known: Collection[tuple[str, ...]]) -> None:
    """Refuse actions that look like a list of episodes.

    An action may be written as a list, like ["scan", "web"], but so may an episode. Lists that are `known` actions
    pass.
    """
    rows = [row for row in actions if isinstance(row, list) and row and tuple(map(str, row)) not in known]
    longest = max(map(len, rows), default=0)
    recurring = {str(row[0]) for row in rows} & {str(part) for row in rows for part in row[1:] if not is_missing(part)}
    if longest > MOST_PARTS or (recurring and (longest > 2 or isinstance(rows[0][0], str))):
        raise InputError(
            "The actions are lists, which could be episodes. If so, join them and give `lengths=`. If each is an "
            "operation with its arguments, make it a tuple."
        )


def episode_names(episodes: Any, lengths: Any, steps: int) -> np.ndarray:
    """Return each step's episode, from the names in `episodes` or the sizes in `lengths`. By default there is one."""
    if lengths is not None:
        sizes = np.array(as_list(lengths, "lengths"))
        if episodes is not None or not are_lengths(sizes, steps):
            raise InputError(f"`lengths` replaces `episodes`, and needs whole numbers above 0 that sum to {steps:,}.")
        return np.arange(len(sizes)).repeat(sizes.astype(int))
    if episodes is None:
        return np.zeros(steps, dtype=int)
    names = as_list(episodes, "episodes")
    if len(names) != steps:
        raise InputError(f"`episodes` needs a name for each of the {steps:,} steps. For their sizes, use `lengths=`.")
    if any(map(is_missing, names)):
        raise InputError(f"`episodes` has no value in row {list(map(is_missing, names)).index(True)}. Fill it.")
    return np.array(names)


def are_lengths(sizes: np.ndarray, steps: int) -> bool:
    """Return whether these could be the sizes of the episodes of a log with this many steps."""
    if sizes.ndim != 1 or sizes.dtype.kind not in "iuf":
        return False
    return bool((sizes > 0).all() and not (sizes % 1).any() and sizes.sum() == steps)


def per_action(values: Any, actions: Sequence[str], name: str) -> np.ndarray:
    """Return a mask or evidence as [steps, actions]. Columns that are named after the actions may be in any order."""
    table, names = np.asarray(values, dtype=float), column_names(values)
    if np.isnan(table).any():
        raise InputError(f"`{name}` holds NaN. Fill those cells.")
    given, wanted = ([each.removesuffix(".0") for each in listed] for listed in (names or (), actions))
    return table[:, list(map(given.index, wanted))] if sorted(given) == sorted(wanted) else table
