"""Read a finished build's files for the checks, as they are stored: unscaled, and with nothing withheld."""

import copy
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

import numpy as np

from tegva.dataset.columns import STORED_NAMES, columns_of
from tegva.dataset.fields import ERROR_BAR_ARRAYS, EVIDENCE_ARRAYS
from tegva.dataset.files.spans import offsets
from tegva.dataset.reading.sources import BuildSource
from tegva.pipeline.checks.evidence import Arrays
from tegva.store import parts
from tegva.store.manifest import Manifest
from tegva.store.parts import Tables
from tegva.store.storage import Storage

SPLITS = ("train", "val", "test")


class UnreadableError(Exception):
    """A file has the right checksum but the wrong format. The arguments are the failed check and the problem."""


def split_by_hash(seed: int) -> str:
    """Return the split that a seed belongs in. This restates the build's rule on purpose."""
    share = seed * 2654435761 % 2**32 / 2**32
    return "train" if share < 0.6 else "val" if share < 0.8 else "test"


def of_seeds(tables: Tables, seeds: Iterable[int]) -> Tables:
    wanted = np.array([*sorted(seeds), -1])  # the last entry is for the seeds that lie beyond all the others
    columns = {name: np.ascontiguousarray(table["seed"]) for name, table in tables.items()}
    return {name: tables[name].compress(wanted[wanted[:-1].searchsorted(own)] == own) for name, own in columns.items()}


def of_split(tables: Tables, split: str) -> Tables:
    return of_seeds(tables, (seed for seed in tables["episodes"]["seed"].tolist() if split_by_hash(seed) == split))


def _table_file(table: str, split: str, block: range) -> str:
    return f"tables/{table}/{split}-{block.start:013d}.parquet"


class Stored:
    """The stored arrays, tables and parts of a finished build."""

    def __init__(self, storage: Storage, manifest: Manifest, shared: Storage) -> None:
        """`shared` is the same storage as the workers reach it."""
        self._shared = shared
        self.storage, self.manifest, self.plan = storage, manifest, manifest.plan
        self.source = BuildSource(storage, manifest)
        self.recipe, self.vocabulary = self.source.recipe, self.source.vocabulary
        self.has_parts = any(map(parts.part_seeds, storage.sizes(parts.FOLDER)))

    def excerpt(self, block: range, rows: dict[str, dict[str, range]]) -> "Stored":
        """Return a light copy for a worker. It can read the parts, a block's tables, and these rows of the arrays."""
        names = [name for split in SPLITS for name in self.source.chunk_files(split, rows[split])]
        names += [_table_file(table, split, block) for table in columns_of(self.vocabulary) for split in SPLITS]
        other = copy.copy(self)
        vars(other).pop("row_seeds", None)
        other.source = self.source.excerpt(self._shared, names)
        other.storage, other.manifest = self._shared, other.source.manifest
        return other

    def rows_of_blocks(self, split: str, blocks: list[range]) -> list[dict[str, range]]:
        """Return each block's rows of a split's arrays, by axis, going by the arrays themselves.

        Whatever the arrays hold, every row belongs to exactly one block.
        """
        seeds = self.row_seeds[split]
        decisions = np.maximum.accumulate(np.searchsorted(seeds, [block.start for block in blocks[1:]]))
        starts = {
            "episode": offsets(np.diff(seeds, prepend=-1) != 0)[decisions],
            "decision": decisions,
            "candidate": offsets(self.read(split, "dec_n_candidates", range(len(seeds))).clip(min=0))[decisions],
        }
        cuts = {}
        for axis, inner in starts.items():
            length = self.length(split, axis)
            cuts[axis] = [0, *inner.clip(max=length).tolist(), length]
        return [{axis: range(*cut[number : number + 2]) for axis, cut in cuts.items()} for number in range(len(blocks))]

    @cached_property
    def row_seeds(self) -> dict[str, np.ndarray]:
        """Return the seed of each decision row, by split."""
        return {split: self.read(split, "dec_episode_seed", range(self.length(split, "decision"))) for split in SPLITS}

    def length(self, split: str, axis: str) -> int:
        """Return the number of a split's episodes, decisions or candidates."""
        return int(self.source.attributes["splits"][split][f"{axis}s"])

    def read(self, split: str, name: str, rows: range) -> np.ndarray:
        try:
            return self.source.read(split, name, rows)
        except (KeyError, RuntimeError, ValueError) as error:
            problem = f"the array {name} of {split} is not in the stored format ({error!r})"
            raise UnreadableError("evidence" if name in EVIDENCE_ARRAYS else "labels", problem) from None

    def arrays(self, split: str, names: Iterable[str], rows: range) -> Arrays:
        return {name: self.read(split, name, rows) for name in names}

    def raw(self, seeds: range) -> Tables:
        """Return the raw tables of these seeds, from the parts."""
        blocks = [parts.read_part(self.storage, part, self.plan.settings_digest) for part in self.plan.parts(seeds)]
        return parts.select_seeds(parts.join_tables(blocks), seeds)

    def table_blocks(self) -> list[range]:
        """Return the seeds of each block of Parquet files."""
        prefix = "tables/episodes/train-"
        names = (name.removeprefix(prefix) for name in self.manifest.files if name.startswith(prefix))
        starts = sorted({self.plan.seeds.start, *(int(name.removesuffix(".parquet")) for name in names)})
        return [range(start, stop) for start, stop in pairwise([*starts, self.plan.seeds.stop])]

    def tables(self, split: str, block: range) -> tuple[Tables, dict[str, Arrays]]:
        """Return the raw rows in a block of a split's Parquet files, and the columns that the files add."""
        import pyarrow as pa

        from tegva.dataset.files.arrow import names_of, to_numpy
        from tegva.dataset.files.parquet_tables import coded_table, from_parquet_coded

        def values(column: pa.Array) -> np.ndarray:
            return names_of(column) if pa.types.is_dictionary(column.type) else to_numpy(column)

        dtypes = self.source.table_dtypes
        rows, added = {}, {}
        lacking = () if self.source.stores_error_bars else ERROR_BAR_ARRAYS
        for name, all_columns in columns_of(self.vocabulary).items():
            columns = [column for column in all_columns if column not in lacking]
            file = _table_file(name, split, block)
            raw_columns = {STORED_NAMES.get(field, field) for field in dtypes[name].names or ()}
            try:
                table = from_parquet_coded(self.manifest.read_file(self.storage, file))
                if odd := set(columns) ^ set(table.column_names):
                    raise ValueError(f"missing or stray columns: {', '.join(sorted(odd))}")
                rows[name] = coded_table(table, dtypes[name], self.vocabulary)
                added[name] = {key: values(table[key].combine_chunks()) for key in columns if key not in raw_columns}
            except (KeyError, TypeError, ValueError, OSError) as error:
                raise UnreadableError("tables", f"{file} is not in the stored format ({error!r})") from None
        return rows, added
