"""Read a finished build's files for the checks, as they are stored: unscaled, and with nothing withheld."""

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

import numpy as np

from tegva.dataset.columns import STORED_NAMES, columns_of
from tegva.dataset.fields import ERROR_BAR_ARRAYS, EVIDENCE_ARRAYS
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
    wanted = list(seeds)
    return {name: table.compress(np.isin(table["seed"], wanted)) for name, table in tables.items()}


def of_split(tables: Tables, split: str) -> Tables:
    return of_seeds(tables, (seed for seed in tables["episodes"]["seed"].tolist() if split_by_hash(seed) == split))


class Stored:
    """The stored arrays, tables and parts of a finished build."""

    def __init__(self, storage: Storage, manifest: Manifest) -> None:
        self.storage, self.manifest, self.plan = storage, manifest, manifest.plan
        self.source = BuildSource(storage, manifest)
        self.recipe, self.vocabulary = self.source.recipe, self.source.vocabulary
        self.has_parts = any(map(parts.part_seeds, storage.sizes(parts.FOLDER)))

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
        import pyarrow.parquet as pq

        from tegva.dataset.files.parquet_tables import coded_table

        dtypes = self.source.table_dtypes
        rows, added = {}, {}
        lacking = () if self.source.stores_error_bars else ERROR_BAR_ARRAYS
        for name, all_columns in columns_of(self.vocabulary).items():
            columns = [column for column in all_columns if column not in lacking]
            file = f"tables/{name}/{split}-{block.start:013d}.parquet"
            raw_columns = {STORED_NAMES.get(field, field) for field in dtypes[name].names or ()}
            try:
                table = pq.ParquetFile(pa.BufferReader(self.manifest.read_file(self.storage, file))).read()
                if odd := set(columns) ^ set(table.column_names):
                    raise ValueError(f"missing or stray columns: {', '.join(sorted(odd))}")
                rows[name] = coded_table(table, dtypes[name], self.vocabulary)
            except (KeyError, TypeError, ValueError, OSError) as error:
                raise UnreadableError("tables", f"{file} is not in the stored format ({error!r})") from None
            added[name] = {key: table[key].to_numpy() for key in columns if key not in raw_columns}
        return rows, added
