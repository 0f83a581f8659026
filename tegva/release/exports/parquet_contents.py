"""The tables of the Parquet export: the build's own, with columns and tables added so that they hold every array."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tegva import vocabulary as v
from tegva.dataset.columns import COLUMNS, TABLE_ROLES, Column, columns_of
from tegva.dataset.evidence import is_valid
from tegva.dataset.fields import ARRAYS, EVIDENCE_ARRAYS, arrays_of
from tegva.dataset.files import arrow
from tegva.dataset.labels import Arrays
from tegva.dataset.reading.parquet_folder import EVIDENCE_TABLES
from tegva.dataset.reading.split import Split
from tegva.release.exports.pieces import NumberedItems, Readers, numbered_pieces

_TIMES = ("event_start", "event_time", "arrival_time", "valid_until", "retracted_at")
_DECISION_KEYS = ("dec_episode_seed", "dec_step", "decision_time")
_ADDED_ARRAYS = {
    "decisions": (
        "segment",
        "dec_backup_available",
        "dec_operating_mode",
        "dec_kind",
        "dec_oracle_tts",
        "dec_family",
        "dec_replicates",
        "dec_twin_ok",
        "dec_belief_fallback",
    ),
    "candidates": (
        "cand_decision",
        *(name for name, field in ARRAYS.items() if field.dims[:1] == ("candidate",) and field.dims[1:]),
    ),
}


def _array_columns(names: tuple[str, ...]) -> dict[str, Column]:
    return {name: Column(ARRAYS[name].role, ARRAYS[name].unit, _without_empty(ARRAYS[name].meaning)) for name in names}


def _without_empty(meaning: str) -> str:
    """Return an array's meaning without its remark on empty slots, which these tables do not have."""
    return meaning.rpartition(";")[0] if meaning.endswith("if empty") else meaning


_EVIDENCE_COLUMNS = {
    **{key: COLUMNS["decisions"][key] for key in ("split", "seed", "step")},
    "slot": Column("record", "", "The item's slot in the npz layout, which depends on the items that are not valid"),
    "item_id": Column("record", "", "The item's number in the npz layout"),
    "identifier": Column("record", "", "The item's name within its episode, such as win:reactor:204"),
    "source": Column("input", "", "The item's source, which gives the payload's layout"),
    "kind": Column("input", "", "The kind of evidence"),
    **_array_columns((*_TIMES, "payload")),
}
DESCRIPTIONS = {
    "decisions": "One row per decision. Its id is (seed, step)",
    "candidates": "One row per action offered at a decision, with its features and labels",
    "evidence": "One row per item that is valid at a decision: what a model may read",
    "look_ahead": "The other slots of the published rows: items that have expired or are yet to arrive. Never an input",
    "episodes": "One row per seed, with its incident and its outcome",
    "wakeups": "One row per wake-up of the defender, labelled or not",
    "arrivals": "One row per relevant item that reached the defender",
    "submissions": "One row per action that the behaviour policy submitted",
    "worlds": "The sampled world of each decision, and any twins, with their posteriors",
    "rollouts": "One row per world, candidate and replicate, with unweighted costs at every half hour",
}


def release_columns(vocabulary: v.Vocabulary) -> dict[str, dict[str, Column]]:
    """Return the columns of every exported table, by the table's name."""
    stored, arrays = columns_of(vocabulary), arrays_of(vocabulary)
    added = {table: tuple(name for name in names if name in arrays) for table, names in _ADDED_ARRAYS.items()}
    return {
        **{name: columns | _array_columns(added.get(name, ())) for name, columns in stored.items()},
        "evidence": _EVIDENCE_COLUMNS,
        "look_ahead": {
            name: column._replace(role="hidden") if column.role == "input" else column
            for name, column in _EVIDENCE_COLUMNS.items()
        },
    }


def release_blocks(readers: Readers, split: Split) -> Iterator[tuple[str, pa.Table]]:
    """Yield (table name, piece) for every table of a split, in row order. What the split withholds is left out."""
    for name in COLUMNS:
        if TABLE_ROLES.get(name) == "label" and "y_J" not in split.names:
            yield name, pa.table({})
            continue
        done, added = 0, [array for array in _ADDED_ARRAYS.get(name, ()) if array in split.names]
        for block in split.table_blocks(name):
            if added:
                decisions = _decision_count(block)
                for column, values in split.arrays(added, slice(done, done + decisions)).items():
                    block = block.append_column(column, arrow.from_numpy(values))
                done += decisions
            yield name, block
    for first_id, tables in numbered_pieces(readers, split, _evidence_tables, (*EVIDENCE_ARRAYS, *_DECISION_KEYS)):
        for name, table in zip(EVIDENCE_TABLES, tables, strict=True):
            ids = arrow.from_numpy(first_id + arrow.to_numpy(table["item_id"].combine_chunks()))
            yield name, table.set_column(table.column_names.index("item_id"), "item_id", ids)


def _decision_count(block: pa.Table) -> int:
    seeds, steps = (arrow.to_numpy(block[key].combine_chunks()) for key in ("seed", "step"))
    return int(np.count_nonzero(np.diff(seeds, prepend=-1) | np.diff(steps, prepend=-1)))


def _evidence_tables(numbered: NumberedItems) -> list[pa.Table]:
    """Return a piece's rows of the `EVIDENCE_TABLES`, with the piece's own item numbers."""
    keys, identifiers = numbered.split.arrays(_DECISION_KEYS), arrow.strings(numbered.identifiers)
    valid = is_valid(numbered.items, keys["decision_time"][numbered.items["row"]])
    both = ({name: values[chosen] for name, values in numbered.items.items()} for chosen in (valid, ~valid))
    return [_evidence_table(numbered.split, keys, identifiers, items) for items in both]


def _evidence_table(split: Split, keys: Arrays, identifiers: pa.Array, items: Arrays) -> pa.Table:
    widths = np.array(split.vocabulary.payload_dim)[items["source"]]
    filled = (np.arange(v.PAYLOAD_WIDTH) < np.array(split.vocabulary.payload_dim)[:, None]).take(
        items["source"], axis=0
    )
    columns = {
        "split": arrow.named(np.zeros_like(widths), (split.name,)),
        "seed": arrow.from_numpy(keys["dec_episode_seed"][items["row"]]),
        "step": arrow.from_numpy(keys["dec_step"][items["row"]].astype(np.int32)),
        "identifier": identifiers.take(arrow.from_numpy(items["item_id"])),
        "source": arrow.named(items["source"], split.vocabulary.sources),
        "kind": arrow.named(items["kind"], split.vocabulary.kinds),
        "payload": arrow.lists(arrow.from_numpy(items["payload"][filled]), widths),
        **{name: arrow.from_numpy(items[name]) for name in ("slot", "item_id", *_TIMES)},
    }
    return pa.Table.from_arrays([columns[name] for name in _EVIDENCE_COLUMNS], list(_EVIDENCE_COLUMNS))
