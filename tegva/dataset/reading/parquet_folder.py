"""Reading the Parquet export: its tables, and the published arrays that can be rebuilt from them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tegva.dataset.evidence import EMPTY_SLOT
from tegva.dataset.fields import ARRAYS, ERROR_BAR_ARRAYS, EVIDENCE_ARRAYS, SLOTS
from tegva.dataset.files import arrow
from tegva.dataset.labels import Arrays, decision_arrays
from tegva.dataset.reading.exported import PARQUET_META, ExportedSource, read_json
from tegva.dataset.reading.row_indices import members
from tegva.dataset.reading.sources import TableSource
from tegva.errors import InputError
from tegva.store.storage import Storage
from tegva.vocabulary import PAYLOAD_WIDTH

EVIDENCE_TABLES = ("evidence", "look_ahead")
_BLOCK_EPISODES = 500


def table_file(table: str, split: str) -> str:
    return f"{table}/{split}.parquet"


class ParquetSource(TableSource, ExportedSource):
    """A Parquet export."""

    def __init__(self, storage: Storage) -> None:
        super().__init__(storage, PARQUET_META, read_json(storage, PARQUET_META))
        if self.recorded_recipe is None:
            raise InputError(f"{PARQUET_META} in {storage} has no recipe. Export the set again.")
        self.recipe = self.built_recipe = self.recorded_recipe

    def _table(self, split: str, name: str, columns: Sequence[str], groups: Sequence[int] | None = None) -> pa.Table:
        file = table_file(name, split)
        with self._reading("a table", file, pa.ArrowException):
            stored = pq.ParquetFile(self._file(file), page_checksum_verification=True)
            groups = range(stored.num_row_groups) if groups is None else groups
            # Reading without threads is safe in a forked DataLoader worker.
            return stored.read_row_groups(groups, columns, use_threads=False).select(list(columns))

    def _groups(self, split: str, name: str, first: int, last: int) -> list[int]:
        """Return the row groups of a table that may hold seeds from `first` to `last`."""
        if (split, name, "groups") not in self._loaded:
            file = table_file(name, split)
            with self._reading("a table", file, pa.ArrowException):
                meta = pq.read_metadata(self._file(file))
                column = [meta.schema.column(index).path for index in range(meta.num_columns)].index("seed")
            found = (meta.row_group(group).column(column).statistics for group in range(meta.num_row_groups))
            ends = [(each.min, each.max) if each and each.has_min_max else (-np.inf, np.inf) for each in found]
            self._loaded[split, name, "groups"] = ends
        ends = self._loaded[split, name, "groups"]
        return [group for group, (low, high) in enumerate(ends) if low <= last and first <= high]

    def _blocks(self, split: str) -> list[tuple[int, int]]:
        seeds = _flat(self._table(split, "episodes", ["seed"]), "seed")
        blocks = (seeds[start : start + _BLOCK_EPISODES] for start in range(0, len(seeds), _BLOCK_EPISODES))
        return [(int(block[0]), int(block[-1])) for block in blocks] or [(0, -1)]

    def _parquet(self, split: str, name: str, block: tuple[int, int], columns: Sequence[str]) -> pa.Table:
        table = self._table(split, name, list(dict.fromkeys(["seed", *columns])), self._groups(split, name, *block))
        start, stop = np.searchsorted(_flat(table, "seed"), (block[0], block[1] + 1))
        return table.slice(start, stop - start).select(list(columns))

    def _member(self, split: str, name: str) -> np.ndarray:
        field = ARRAYS[name]
        if name == "payload_dim":
            return np.array(self.vocabulary.payload_dim, np.int64)
        if name in ERROR_BAR_ARRAYS and not self.stores_error_bars:
            return self._worked_out(split, name)
        if name == "dec_replicates":
            table, values = "decisions", _flat(self._table(split, "decisions", [name]), name)
        elif field.dims[0] == "decision":
            if (split, "decisions") not in self._loaded:
                tables = list(self.record_blocks(split, ["episodes", "decisions", "worlds"]))
                joined = {key: np.concatenate([block[key] for block in tables]) for key in tables[0]}
                self._loaded[split, "decisions"] = decision_arrays(joined)
            table, values = "decisions", self._loaded[split, "decisions"][name]
        else:
            widths = {"replicate": self.recipe.replicates, "action_column": len(self.vocabulary.action_columns)}
            table, values = "candidates", _flat(self._table(split, "candidates", [name]), name)
            values = values.reshape(-1, *(widths[dim] for dim in field.dims[1:]))
        self._check_shape(split, name, table_file(table, split), values.shape)
        return values

    def read(self, split: str, name: str, rows: range) -> np.ndarray:
        if name not in EVIDENCE_ARRAYS:
            return super().read(split, name, rows)
        shape = (len(rows), SLOTS, PAYLOAD_WIDTH)[: len(ARRAYS[name].dims)]
        values = np.full(shape, EMPTY_SLOT[name], ARRAYS[name].dtype)
        seeds = self._whole(split, "dec_episode_seed")[rows.start : rows.stop]
        for table in EVIDENCE_TABLES if len(seeds) else ():
            for group in self._groups(split, table, seeds[0], seeds[-1]):
                items = self._items(split, table, group)
                chosen = slice(*np.searchsorted(items["row"], (rows.start, rows.stop)))
                values[items["row"][chosen] - rows.start, items["slot"][chosen]] = items[name][chosen]
        return values

    def _items(self, split: str, name: str, group: int) -> Arrays:
        """Return the flat evidence of a row group. Each table's last two are kept, since one read may need both."""
        kept = self._loaded.setdefault((name, "items"), {})
        if (split, group) not in kept:
            if len(kept) == 2:
                del kept[next(iter(kept))]
            kept[split, group] = self._decoded(split, name, group)
        return kept[split, group]

    def _decoded(self, split: str, name: str, group: int) -> Arrays:
        numbers = ["seed", "step", "slot", *(key for key in EVIDENCE_ARRAYS if ARRAYS[key].unit), "item_id"]
        table = self._table(split, name, [*numbers, "source", "payload"], [group])
        items = {key: _flat(table, key) for key in numbers}
        codes = {source: code for code, source in enumerate(self.vocabulary.sources)}
        source = arrow.codes_of(table["source"].combine_chunks(), codes)
        payload = np.zeros((len(table), PAYLOAD_WIDTH), np.float32)
        starts = np.arange(len(table)) * PAYLOAD_WIDTH
        filled = members(starts, starts + np.take(self.vocabulary.payload_dim, source))
        payload.ravel()[filled] = _flat(table, "payload")
        seeds, steps = self._whole(split, "dec_episode_seed"), self._whole(split, "dec_step")
        row = np.searchsorted((seeds - seeds[0]) << 32 | steps, (items["seed"] - seeds[0]) << 32 | items["step"])
        kind = np.take(self.vocabulary.source_kind, source)
        return items | {"row": row, "present": row >= 0, "source": source, "kind": kind, "payload": payload}

    def identifiers(self, split: str, items: Arrays) -> list[str]:
        if not len(items["item_id"]):
            return []
        seeds = self._whole(split, "dec_episode_seed")
        # A subset renumbers `row`, so the items are looked up by their numbers alone.
        if (split, "keys") not in self._loaded:
            keys: dict[int, str] = {}
            for name in EVIDENCE_TABLES:
                for group in self._groups(split, name, seeds[0], seeds[-1]):
                    table = self._table(split, name, ["item_id", "identifier"], [group])
                    numbers, first = np.unique(_flat(table, "item_id"), return_index=True)
                    names = table["identifier"].take(arrow.from_numpy(first)).to_pylist()
                    keys.update(zip(numbers.tolist(), names, strict=True))
            self._loaded[split, "keys"] = keys
        return [self._loaded[split, "keys"][number] for number in items["item_id"].tolist()]


def _flat(table: pa.Table, name: str) -> np.ndarray:
    return arrow.to_numpy(table[name].combine_chunks())
