"""Converting the raw tables to Parquet, with names in place of codes, and back again without loss."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tegva import vocabulary as v
from tegva.dataset.columns import COLUMNS, STORED_NAMES, columns_of
from tegva.dataset.files import arrow
from tegva.dataset.labels import Arrays, candidate_leads, label_arrays, rollout_cost
from tegva.dataset.lookups import ACTION_FAMILY, ACTION_TARGET, ACTION_TOOL
from tegva.dataset.schema import SAMPLED_WORLD
from tegva.dataset.split_rule import SPLITS, split_codes
from tegva.dataset.whole_moves import NO_MORE
from tegva.recipe import Recipe
from tegva.store.parts import Tables
from tegva.vocabulary.clock import seconds

_IDVS = ("none", *v.DISTURBANCES)
_REASONS = tuple("|".join(str(flag.name).lower() for flag in v.Wake(flags)) for flags in range(2 ** len(v.Wake)))
_RECORDS_AT_ONCE = 2048  # so many stay in the CPU's cache while their fields are filled
_ACTION_PARTS = {"tool": ACTION_TOOL, "family": ACTION_FAMILY, "target": ACTION_TARGET}


def _names(vocabulary: v.Vocabulary) -> dict[str, tuple[str, ...]]:
    """Return, for each column that stores names, the name of each code."""
    return {
        "split": SPLITS,
        "background": _IDVS,
        "disturbance": _IDVS,
        "cause": vocabulary.causes,
        "cover": vocabulary.causes,
        "attack": v.ATTACKS,
        "attacked_link": v.LINKS,
        "forced_valve": v.VALVES,
        "target": v.TARGETS,
        "subject": v.TARGETS,
        "sensor_fault": v.SENSOR_FAULTS,
        "mode": v.BEHAVIOURS,
        "operating_mode": v.OPERATING_MODES,
        "trip_reason": v.TRIP_REASONS,
        "reasons": _REASONS,
        "source": vocabulary.sources,
        "measurement": v.MEASUREMENTS,
        "action": tuple(vocabulary.candidate_names.values()),
        "tool": vocabulary.tools,
        "family": v.FAMILIES,
        "world": vocabulary.worlds,
    }


def _findings(vocabulary: v.Vocabulary) -> dict[int, tuple[str, ...]]:
    """Return the names of the findings for each kind of item, since a finding's code depends on that kind."""
    return {
        v.Kind.ALERT: v.names(v.Alert),
        v.Kind.LINK_HEALTH: v.names(v.Report),
        **{kind: v.TOOL_ROWS[tool].verdicts for kind, tool in v.VERDICT_KINDS.items() if kind < len(vocabulary.kinds)},
        v.Kind.OPERATOR_REPORT: vocabulary.causes,
        v.Kind.FIELD_CHECK: tuple(f"{count} wrong" for count in range(max(map(len, v.GROUP_CHANNELS)) + 1)),
    }


def readable_table(name: str, tables: Tables, recipe: Recipe) -> pa.Table:
    """Return the raw table `name` as Arrow, with the columns that a build stores and with names in place of codes.

    For `decisions` and `candidates`, `tables` must hold all the `LABEL_TABLES`.
    """
    rows = tables[name]
    values = {STORED_NAMES.get(field, field): rows[field] for field in rows.dtype.names or ()}
    values |= _added_columns(name, tables, recipe)
    columns = list(columns_of(recipe.vocabulary)[name])
    return pa.Table.from_arrays([_encode(column, values, recipe) for column in columns], columns)


def _added_columns(name: str, tables: Tables, recipe: Recipe) -> Arrays:
    rows = tables[name]
    added = {"split": split_codes(rows["seed"])}
    if "time" in COLUMNS[name]:
        added["time"] = seconds(rows["step"])
    if "tool" in COLUMNS[name]:
        actions = candidate_leads(tables) if name == "candidates" else rows["action"]
        added |= {part: codes[actions] for part, codes in _ACTION_PARTS.items()}
    match name:
        case "decisions":
            added["posterior"] = tables["worlds"]["weight"][tables["worlds"]["world"] == SAMPLED_WORLD]
        case "candidates":
            added |= label_arrays(tables, recipe)
        case "rollouts":
            added["cost"] = rollout_cost(rows, recipe.costs)
    return added


def _encode(column: str, values: Arrays, recipe: Recipe) -> pa.Array:
    vocabulary = recipe.vocabulary
    own, names = values[column], _names(vocabulary)
    # A file stores its whole dictionary, so a build with the published playbooks lists only their names.
    if column == "mode" and set(recipe.behaviours) <= set(v.MODES):
        return arrow.named(own, v.MODES)
    if column == "inadmissible":
        barred = ~own
        return arrow.lists(arrow.named(np.nonzero(barred)[1], vocabulary.actions), barred.sum(axis=1))
    if column == "follow_up_move":
        return arrow.lists(arrow.named(own[own != NO_MORE], vocabulary.actions), (own != NO_MORE).sum(axis=1))
    if column == "action":
        return arrow.named(np.searchsorted(list(vocabulary.candidate_names), own), names[column])
    if column == "finding":
        findings = _findings(vocabulary)
        every = tuple(dict.fromkeys(name for of_kind in findings.values() for name in of_kind))
        codes = np.full((len(vocabulary.kinds), len(every) + 1), -1)  # the last column is for no finding
        for kind, of_kind in findings.items():
            codes[kind, : len(of_kind)] = list(map(every.index, of_kind))
        return arrow.named(codes[np.take(vocabulary.source_kind, values["source"]), own], every)
    return arrow.named(own, names[column]) if column in names else arrow.from_numpy(own)


def coded_table(table: pa.Table, dtype: np.dtype, vocabulary: v.Vocabulary) -> np.ndarray:
    """Undo `readable_table`: return the raw table, whose record type is `dtype`."""
    rows = np.empty(len(table), dtype)
    if len(table):
        fields = {}
        for field in dtype.names or ():
            column = STORED_NAMES.get(field, field)
            fields[field] = _decoder(column, vocabulary)(table[column].combine_chunks()).reshape(rows[field].shape)
        for start in range(0, len(rows), _RECORDS_AT_ONCE):
            some = slice(start, start + _RECORDS_AT_ONCE)
            for field, values in fields.items():
                rows[field][some] = values[some]
    return rows


def _decoder(column: str, vocabulary: v.Vocabulary) -> Callable[[pa.Array], np.ndarray]:
    if column == "inadmissible":
        return partial(_admissible, vocabulary.actions)
    if column == "follow_up_move":
        return partial(_padded_moves, vocabulary.actions)
    if column == "action":
        return lambda values: arrow.codes_of(values, {name: code for code, name in vocabulary.candidate_names.items()})
    if column == "finding":
        return lambda values: arrow.codes_of(values, _codes(*_findings(vocabulary).values()))
    if names := _names(vocabulary).get(column):
        return lambda values: arrow.codes_of(values, _codes(names))
    return arrow.to_numpy


def _codes(*lists: Iterable[str]) -> dict[str, int]:
    return {name: code for names in lists for code, name in enumerate(names)}


def _admissible(actions: tuple[str, ...], barred: pa.Array) -> np.ndarray:
    admissible = np.ones((len(barred), len(actions)), bool)
    rows = np.repeat(np.arange(len(barred)), np.diff(arrow.to_numpy(barred.offsets)))
    admissible[rows, arrow.codes_of(barred.flatten(), _codes(actions))] = False
    return admissible


def _padded_moves(actions: tuple[str, ...], moves: pa.Array) -> np.ndarray:
    padded, sizes = np.full((len(moves), len(actions)), NO_MORE), np.diff(arrow.to_numpy(moves.offsets))
    if sizes.any():
        padded[np.arange(len(actions)) < sizes[:, None]] = arrow.codes_of(moves.flatten(), _codes(actions))
    return padded


def parquet_writer(where: object, schema: pa.Schema) -> pq.ParquetWriter:
    """Return a writer with the settings that all of tegva's tables use."""
    named = [*_names(v.PUBLISHED), "finding", "kind", "identifier", "inadmissible.list.element"]
    return pq.ParquetWriter(
        where,
        schema,
        compression="zstd",
        use_dictionary=named,  # numbers gain nothing
        write_statistics=["split", "seed"],
        store_schema=False,  # so names read back as plain strings, which every reader understands
        write_page_checksum=True,
    )


def to_parquet(table: pa.Table) -> bytes:
    """Return the bytes of a Parquet file that holds `table`."""
    sink = pa.BufferOutputStream()
    with parquet_writer(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def from_parquet(data: bytes, columns: Iterable[str]) -> pa.Table:
    """Read these columns from the bytes of a Parquet file."""
    # Reading without threads is safe in a forked DataLoader worker.
    return pq.ParquetFile(pa.BufferReader(data)).read(list(columns), use_threads=False)


def from_parquet_coded(data: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    """Read a Parquet file for `coded_table`. Its names stay in dictionaries, which saves spelling each one out."""
    metadata = pq.read_metadata(pa.BufferReader(data))
    leaves = map(metadata.schema.column, range(metadata.num_columns))
    named = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
    file = pq.ParquetFile(pa.BufferReader(data), metadata=metadata, read_dictionary=named)
    # Arrow cannot read lists of such names from several row groups at once.
    groups = [file.read_row_group(group, columns, use_threads=False) for group in range(metadata.num_row_groups)]
    return pa.concat_tables(groups) if groups else file.read(columns, use_threads=False)
