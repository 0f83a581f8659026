"""Make a table of a model's predictions for each step of a log."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from tegva.behaviour.logs.action_tree import path_name
from tegva.behaviour.logs.log import Log
from tegva.behaviour.models.base import Model
from tegva.errors import require
from tegva.store.result_tables import spreadsheet_text


def one_episode(log: Log, episode: str) -> Log:
    """Return the log of the episode with this name."""
    names = log.episodes.astype(str)
    require(episode in names, f"The log has no episode {episode!r}. Its first is {str(names[0])!r}.")
    return log[names == episode]


def _with_next_steps(log: Log) -> Log:
    """Return the log with one more step in each episode, whose action is not yet seen."""
    require(
        log.context is None,
        "This model reads context, so --next cannot know the next step's. Add a row that holds the context and "
        "leaves the action empty.",
    )
    ends = log.bounds[1:]
    return Log(
        log.tree, np.insert(log.actions, ends, log.tree.root), np.insert(log.episodes, ends, log.episodes[ends - 1])
    )


def regime_names(model: Model, count: int) -> list[str]:
    """Return the names of a model's `count` regimes, or numbered ones if it has none."""
    return list(getattr(model, "regime_names_", [f"state {index + 1}" for index in range(count)]))


def prediction_table(model: Model, log: Log, following: bool = False, every_action: bool = False) -> pa.Table:
    """Return a row for each step, with the probability of what was observed and the beliefs before the step.

    With `following`, the rows are instead those of the step after each episode's last. `every_action` adds a column
    with the probability of each action.
    """
    log = _with_next_steps(log) if following else log
    forecast = model.forecast(log)
    names = np.array([path_name(path) or None for path in log.tree.paths], dtype=object)
    columns = {
        "episode": pa.array(log.episodes.tolist()),
        "step": log.positions,
        "action": pa.array(names[log.actions], pa.string()),
        "predicted": names[forecast.probabilities.argmax(axis=1)],
        "confidence": forecast.probabilities.max(axis=1),
        "probability": pa.array(log.likelihood(forecast.probabilities), mask=log.actions == log.tree.root),
    }
    if forecast.before is not None and forecast.before.shape[1] > 1:
        regimes = regime_names(model, forecast.before.shape[1])
        columns |= {f"belief:{name}": belief for name, belief in zip(regimes, forecast.before.T, strict=True)}
    if every_action:
        columns |= {f"p:{name}": chance for name, chance in zip(log.tree.names, forecast.probabilities.T, strict=True)}
    return pa.table(columns).take(log.bounds[1:] - 1) if following else pa.table(columns)


def table_bytes(table: pa.Table, parquet: bool) -> bytes:
    """Return a table as the content of a Parquet or CSV file."""
    buffer = io.BytesIO()
    if parquet:
        pyarrow.parquet.write_table(table, buffer)
    else:
        pyarrow.csv.write_csv(pa.table(list(map(_without_formulas, table.columns)), table.column_names), buffer)
    return buffer.getvalue()


def _without_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Escape the text that a spreadsheet would run as a formula."""
    if not pa.types.is_string(column.type):
        return column
    cells = column.to_pylist()
    safe = {cell: cell and spreadsheet_text(cell) for cell in set(cells)}
    return pa.array([safe[cell] for cell in cells], pa.string())
