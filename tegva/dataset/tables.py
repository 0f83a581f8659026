"""The raw tables as Parquet with readable names, and back again without loss."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tegva import vocabulary as v
from tegva.clock import seconds
from tegva.dataset import arrow
from tegva.dataset.columns import COLUMNS, STORED_NAMES
from tegva.dataset.labels import Arrays, label_arrays, rollout_cost
from tegva.dataset.layouts import ACTION_FAMILY
from tegva.dataset.schema import SAMPLED_WORLD
from tegva.dataset.split_rule import SPLITS, split_codes
from tegva.recipe import Recipe
from tegva.store.parts import Tables

_IDVS = ("none", *v.DISTURBANCES)
_REASONS = tuple("|".join(str(flag.name).lower() for flag in v.Wake(flags)) for flags in range(2 ** len(v.Wake)))
_NAMES = {
    "split": SPLITS,
    "background": _IDVS,
    "disturbance": _IDVS,
    "cause": v.CAUSES,
    "target": v.TARGETS,
    "subject": v.TARGETS,
    "sensor_fault": v.SENSOR_FAULTS,
    "mode": v.MODES,
    "trip_reason": v.TRIP_REASONS,
    "reasons": _REASONS,
    "source": v.SOURCES,
    "measurement": v.MEASUREMENTS,
    "action": v.ACTION_NAMES,
    "tool": v.TOOLS,
    "family": v.FAMILIES,
    "world": ("sampled", "twin"),
}
# A finding's code means something else for each kind of item.
_FINDINGS = {
    v.Kind.ALERT: v.names(v.Alert),
    v.Kind.LINK_HEALTH: v.names(v.Report),
    v.Kind.TRACE_LINK: ("broken", "healthy"),
    v.Kind.OPERATOR_REPORT: v.CAUSES,
    v.Kind.FIELD_CHECK: tuple(f"{count} wrong" for count in range(max(map(len, v.GROUP_CHANNELS)) + 1)),
}
_FINDING_NAMES = tuple(name for names in _FINDINGS.values() for name in names)
_FIRST_FINDING = np.array(
    [_FINDING_NAMES.index(_FINDINGS[k][0]) if k in _FINDINGS else 0 for k in map(v.Kind, v.SOURCE_KIND)]
)
_ACTION_PARTS = {
    "tool": np.array([action.tool for action in v.ACTIONS]),
    "family": ACTION_FAMILY,
    "target": np.array([action.target for action in v.ACTIONS]),
}


def readable_table(name: str, tables: Tables, recipe: Recipe) -> pa.Table:
    """One table with the columns of `COLUMNS[name]`. Decisions and candidates need all of `LABEL_TABLES`."""
    rows = tables[name]
    values = {STORED_NAMES.get(field, field): rows[field] for field in rows.dtype.names or ()}
    values |= _added_columns(name, tables, recipe)
    return pa.Table.from_arrays([_encode(column, values) for column in COLUMNS[name]], list(COLUMNS[name]))


def _added_columns(name: str, tables: Tables, recipe: Recipe) -> Arrays:
    rows = tables[name]
    added = {"split": split_codes(rows["seed"])}
    if "time" in COLUMNS[name]:
        added["time"] = seconds(rows["step"])
    if "tool" in COLUMNS[name]:
        added |= {part: codes[rows["action"]] for part, codes in _ACTION_PARTS.items()}
    match name:
        case "decisions":
            added["posterior"] = tables["worlds"]["weight"][tables["worlds"]["world"] == SAMPLED_WORLD]
        case "candidates":
            added |= label_arrays(tables, recipe)
        case "rollouts":
            added["cost"] = rollout_cost(rows, recipe.costs)
    return added


def _encode(column: str, values: Arrays) -> pa.Array:
    own = values[column]
    if column == "inadmissible":
        barred = ~own
        return arrow.lists(arrow.named(np.flatnonzero(barred) % len(v.ACTIONS), v.ACTION_NAMES), barred.sum(axis=1))
    if column == "finding":
        return arrow.named(np.where(own < 0, -1, _FIRST_FINDING[values["source"]] + own), _FINDING_NAMES)
    return arrow.named(own, _NAMES[column]) if column in _NAMES else arrow.from_numpy(own)


def coded_table(table: pa.Table, dtype: np.dtype) -> np.ndarray:
    """The inverse of `readable_table`: the fields of `dtype`, as in `schema`."""
    rows = np.empty(len(table), dtype)
    if len(table):
        for field in dtype.names or ():
            column = STORED_NAMES.get(field, field)
            rows[field] = _decoder(column)(table[column].combine_chunks()).reshape(rows[field].shape)
    return rows


def _decoder(column: str) -> Callable[[pa.Array], np.ndarray]:
    if column == "inadmissible":
        return _admissible
    if column == "finding":
        return lambda values: arrow.codes_of(values, _codes(*_FINDINGS.values()))
    if column in _NAMES:
        return lambda values: arrow.codes_of(values, _codes(_NAMES[column]))
    return arrow.to_numpy


def _codes(*vocabularies: Iterable[str]) -> dict[str, int]:
    return {name: code for names in vocabularies for code, name in enumerate(names)}


def _admissible(barred: pa.Array) -> np.ndarray:
    admissible = np.ones((len(barred), len(v.ACTIONS)), bool)
    rows = np.repeat(np.arange(len(barred)), np.diff(arrow.to_numpy(barred.offsets)))
    admissible[rows, arrow.codes_of(barred.flatten(), _codes(v.ACTION_NAMES))] = False
    return admissible


def parquet_writer(where: object, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        where,
        schema,
        compression="zstd",
        use_dictionary=[*_NAMES, "finding", "kind", "identifier", "inadmissible.list.element"],  # numbers gain nothing
        write_statistics=["split", "seed"],
        store_schema=False,  # so names read back as plain strings, which every reader understands
        write_page_checksum=True,
    )


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with parquet_writer(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def from_parquet(data: bytes, columns: Iterable[str]) -> pa.Table:
    # Without threads, it is safe in a forked DataLoader worker.
    return pq.ParquetFile(pa.BufferReader(data)).read(list(columns), use_threads=False)
