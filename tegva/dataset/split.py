"""One split of an open dataset: its arrays, decisions, batches and tables, less what the user did not ask to see."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.recfunctions import repack_fields

from tegva.dataset.batches import Batches
from tegva.dataset.chunks import EVIDENCE_CHUNK_ROWS
from tegva.dataset.columns import COLUMNS, STORED_NAMES, TABLE_ROLES
from tegva.dataset.decision import Decision, describe
from tegva.dataset.evidence import EMPTY_SLOT, VALIDITY_ARRAYS
from tegva.dataset.fields import ARRAYS, EVIDENCE_ARRAYS, SLOTS, Role
from tegva.dataset.labels import Arrays
from tegva.dataset.scaler import Scaler
from tegva.dataset.schema import is_valid
from tegva.dataset.sources import Source
from tegva.dataset.spans import offsets
from tegva.errors import InputError
from tegva.store.parts import Tables

if TYPE_CHECKING:
    import pyarrow as pa

ALL = slice(None)


@dataclass(frozen=True)
class Access:
    """The options of `tegva.open`."""

    hidden: bool
    look_ahead: bool
    test_labels: bool
    scaled: bool
    scaler: Scaler


class Split:
    """Rows are decisions, ordered by seed and then time. `len(split)` counts them and `split[row]` gives one."""

    def __init__(self, source: Source, name: str, access: Access) -> None:
        self._source, self.name, self._access = source, name, access
        self.vocabulary = source.vocabulary

    def __len__(self) -> int:
        return self.counts["decisions"]

    def __getitem__(self, row: int) -> Decision:
        row = range(len(self))[operator.index(row)]
        names = [name for name in self.names if name not in EVIDENCE_ARRAYS]
        items = self.evidence(slice(row, row + 1))
        arrays = self.arrays(names, slice(row, row + 1))
        return describe(self.vocabulary, self.name, row, arrays, items, self.identifiers(items))

    def __iter__(self) -> Iterator[Decision]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<{self.name} split: {len(self):,} decisions, {self.counts['candidates']:,} candidates>"

    @property
    def counts(self) -> dict[str, int]:
        """The numbers of `episodes` (with decisions), `decisions` and `candidates`, and meta.json's other counters."""
        return {key: n for key, n in self._source.attributes["splits"][self.name].items() if isinstance(n, int)}

    @property
    def names(self) -> tuple[str, ...]:
        """The arrays that may be read."""
        return tuple(name for name, field in ARRAYS.items() if self._source.has(name) and self._allows(field.role))

    def array(self, name: str, rows: slice = ALL) -> np.ndarray:
        """An array, for some consecutive decisions or all. One with a row per candidate has those decisions' rows."""
        return self.arrays([name], rows)[name]

    def arrays(self, names: Iterable[str] | None = None, rows: slice = ALL) -> Arrays:
        """Several arrays at once, or all that may be read. A decision's payload takes 97 kB: see `blocks`."""
        names, span = self._requested(names), self._span(rows)
        evidence = self._slots([name for name in names if name in EVIDENCE_ARRAYS], span)
        return {name: evidence[name] if name in evidence else self._stored(name, span).copy() for name in names}

    def blocks(self, names: Iterable[str] | None = None, size: int = 256) -> Iterator[Arrays]:
        """`arrays` for `size` decisions at a time. `cand_decision` still counts rows of the whole split."""
        names = self._requested(names)
        if size < 1:
            raise InputError(f"A block needs at least one decision, not {size}.")
        return (self.arrays(names, slice(start, start + size)) for start in range(0, len(self), size))

    def evidence(self, rows: slice = ALL, names: Iterable[str] | None = None) -> Arrays:
        """The evidence arrays without empty slots: one entry per item of each row, with that row's number in `row`."""
        names = [name for name in self._requested(names) if name in EVIDENCE_ARRAYS]
        pieces = [self._items(names, piece) for piece in _by_chunk(self._span(rows))]
        return pieces[0] if len(pieces) == 1 else {key: np.concatenate([p[key] for p in pieces]) for key in pieces[0]}

    def identifiers(self, items: Arrays) -> list[str]:
        """The name of each item that `evidence` gave, such as `win:reactor:204`. It is unique within an episode."""
        return self._source.identifiers(self.name, items)

    def batches(
        self, size: int = 64, *, shuffle: bool = False, seed: int = 0, names: Iterable[str] | None = None
    ) -> Batches:
        """One epoch of padded batches. Give each epoch its own `seed`.

        Iterate over it, or give it to PyTorch as `DataLoader(batches, batch_size=None, num_workers=2)`.
        """
        return Batches(self, self._requested(names), self._source.features(self.name), size, shuffle, seed)

    def table(self, name: str) -> pa.Table:
        """A table with readable names, as Arrow: `.to_pandas()` makes a data frame of it."""
        import pyarrow as pa

        return pa.concat_tables(self.table_blocks(name))

    def table_blocks(self, name: str) -> Iterator[pa.Table]:
        """`table`, in blocks of whole episodes."""
        return self._source.build("a table").table_blocks(self.name, name, self._columns(name))

    def records(self, name: str) -> np.ndarray:
        """A table as the simulator made it: a structured array of `schema`, whose codes index `tegva.vocabulary`."""
        return np.concatenate([block[name] for block in self.record_blocks(name)])

    def record_blocks(self, *names: str) -> Iterator[Tables]:
        """The `records` of several tables, in blocks of whole episodes. A block can be empty."""
        allowed = {name: self._columns(name) for name in names}
        blocks = self._source.build("a table").record_blocks(self.name, names)
        return ({name: _only(block[name], allowed[name]) for name in names} for block in blocks)

    def _allows(self, role: Role) -> bool:
        if role == "label":
            return self.name != "test" or self._access.test_labels
        return role != "hidden" or self._access.hidden

    def _require(self, name: str, role: Role) -> None:
        if self._allows(role):
            return
        if role == "label":
            raise InputError(
                f"{name} holds labels of the test split. To read them, use tegva.open(..., test_labels=True)."
            )
        raise InputError(f"{name} is hidden from the defender. To score with it, use tegva.open(..., hidden=True).")

    def _requested(self, names: Iterable[str] | None) -> tuple[str, ...]:
        if names is None:
            return self.names
        names = (names,) if isinstance(names, str) else tuple(names)
        for name in names:
            if not self._source.has(name):
                nearest = get_close_matches(name, self.names, n=1)
                hint = f"Did you mean {nearest[0]!r}?" if nearest else "A split's `names` lists its arrays."
                raise InputError(f"There is no array {name!r}. {hint}")
            self._require(name, ARRAYS[name].role)
        return names

    def _columns(self, table: str) -> list[str]:
        if table not in COLUMNS:
            raise InputError(f"There is no table {table!r}. The tables are: {', '.join(COLUMNS)}.")
        self._require(f"The table {table}", TABLE_ROLES.get(table, "record"))
        return [name for name, column in COLUMNS[table].items() if self._allows(column.role)]

    def _span(self, rows: slice) -> range:
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise InputError(f"Rows are a slice of consecutive decisions, such as slice(0, 64), not {rows!r}.")
        span = range(len(self))[rows]
        return span or range(0)

    @cached_property
    def _first_candidate(self) -> np.ndarray:
        return offsets(self._stored("dec_n_candidates", range(len(self))))

    def _stored(self, name: str, rows: range) -> np.ndarray:
        if name == "payload_dim":
            rows = range(len(self.vocabulary.sources))
        elif ARRAYS[name].dims[0] == "candidate":
            rows = range(self._first_candidate[rows.start], self._first_candidate[rows.stop])
        return self._source.read(self.name, name, rows)

    def _items(self, names: list[str], rows: range) -> Arrays:
        """The items that the user may see, flat and scaled."""
        times = self._stored("decision_time", rows)
        shown = self._stored("present", rows)
        if not self._access.look_ahead:
            shown = shown & is_valid({name: self._stored(name, rows) for name in VALIDITY_ARRAYS}, times[:, None])
        items = {"row": rows.start + np.nonzero(shown)[0]} | {name: self._stored(name, rows)[shown] for name in names}
        if "retracted_at" in items and not self._access.look_ahead:
            items["retracted_at"][:] = np.inf  # the published files tell when a running tool will finish
        if "payload" in items and self._access.scaled and not self._source.scaled:
            items["payload"] = self._access.scaler.apply(self._stored("source", rows)[shown], items["payload"])
        return items

    def _slots(self, names: list[str], rows: range) -> Arrays:
        """Items fill each row from its first slot: where a valid item lay among the others would tell of them."""
        arrays = {}
        for name in names:
            shape = (len(rows), SLOTS, *self._stored(name, range(0)).shape[2:])
            arrays[name] = np.full(shape, EMPTY_SLOT[name], ARRAYS[name].dtype)
        for piece in _by_chunk(rows) if names else ():
            items = self._items(names, piece)
            slot = np.arange(len(items["row"])) - np.searchsorted(items["row"], items["row"])
            for name in names:
                arrays[name][items["row"] - rows.start, slot] = items[name]
        return arrays


def _by_chunk(rows: range) -> list[range]:
    """Pieces that each lie in one stored chunk; one empty piece if there are no rows."""
    starts = range(rows.start - rows.start % EVIDENCE_CHUNK_ROWS, rows.stop, EVIDENCE_CHUNK_ROWS)
    return [range(max(start, rows.start), min(start + EVIDENCE_CHUNK_ROWS, rows.stop)) for start in starts] or [rows]


def _only(records: np.ndarray, columns: list[str]) -> np.ndarray:
    fields = [field for field in records.dtype.names or () if STORED_NAMES.get(field, field) in columns]
    return repack_fields(records[fields])
