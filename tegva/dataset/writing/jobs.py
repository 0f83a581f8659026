"""The jobs that turn a build's parts into dataset.zarr and tables/. They do no I/O, and none waits for another.

Every file belongs to one job, and its bytes depend only on the raw tables and the recipe.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from tegva.dataset.columns import COLUMNS
from tegva.dataset.evidence import evidence_rows
from tegva.dataset.fields import EVIDENCE_ARRAYS, arrays_of
from tegva.dataset.files import zarr_chunks
from tegva.dataset.files.spans import Span, SpanWriter, SplitRows
from tegva.dataset.labels import LABEL_TABLES, Arrays, candidate_arrays, decision_arrays, label_arrays
from tegva.dataset.scaler import FITTED_EPISODES, fit_scaler
from tegva.dataset.split_rule import RULE, SPLITS, rows_of_split, split_codes, take_rows
from tegva.dataset.stored_vocabulary import published_vocabulary
from tegva.dataset.writing.index import split_counts
from tegva.recipe import Recipe
from tegva.store.parts import Tables, join_tables
from tegva.vocabulary import Vocabulary

Files = Iterator[tuple[str, bytes]]
Inspect = Callable[[Tables, Arrays], None]

# About how much one job of each kind takes on.
_EVIDENCE_JOB_DECISIONS = 1024
_LABEL_JOB_CHUNKS = 16
_TABLE_JOB_ROWS = 150_000  # a wake-up counts as one row, and so does a rollout with six checkpoints
_BLOCK_BYTES = 8 << 20  # parts are joined up to this size, so that NumPy works on long arrays


@dataclass(frozen=True)
class Job(ABC):
    """A unit of work that reads some episodes' raw tables and makes some of the derived files."""

    seeds: range  # the episodes that it reads
    tables: ClassVar[tuple[str, ...]]  # the raw tables that it reads

    @property
    @abstractmethod
    def files(self) -> tuple[str, ...]:
        """The names of its files, relative to the build."""

    @abstractmethod
    def render(self, parts: Iterable[Tables], recipe: Recipe, inspect: Inspect | None = None) -> Files:
        """Yield the name and bytes of each of the job's files.

        parts: the tables of `seeds`, in order and in pieces of whole episodes.
        inspect: is called with each block of raw tables and the arrays made from it, before those are encoded.
        """


def plan_jobs(index: np.ndarray, recipe: Recipe) -> list[Job]:
    """Return all the jobs of a build, the longest first. `index` joins the `index_episodes` of every part."""
    fitted = index["seed"][index["split"] == SPLITS.index("train")][:FITTED_EPISODES]
    fitted_seeds = range(int(fitted[0]), int(fitted[-1]) + 1) if len(fitted) else range(0)
    rows = [SplitRows(index, split) for split in SPLITS]
    label_rows = _LABEL_JOB_CHUNKS * zarr_chunks.chunk_rows("decision_time", recipe.replicates)
    table_rows = index["wakeups"] + index["rollouts"].astype(np.int64) * (recipe.checkpoints + 2) // 8
    return [
        MetadataJob(fitted_seeds, split_counts(index), recipe.vocabulary),
        *LabelJob.covering(_blocks(index, index["decisions"], label_rows), rows, recipe),
        *EvidenceJob.covering(_blocks(index, index["decisions"], _EVIDENCE_JOB_DECISIONS), rows, recipe),
        *(TableJob(seeds) for seeds in _blocks(index, table_rows, _TABLE_JOB_ROWS)),
    ]


def _blocks(index: np.ndarray, sizes: np.ndarray, budget: int) -> list[range]:
    """Cut the seeds into runs whose `sizes` add up to about `budget`. Growing a build changes only the last run."""
    block = (np.cumsum(sizes, dtype=np.int64) - sizes) // budget
    starts = index["seed"][np.flatnonzero(np.diff(block, prepend=-1))].tolist()
    return [range(start, stop) for start, stop in pairwise([*starts, int(index["seed"][-1]) + 1])]


def _joined(parts: Iterable[Tables]) -> Iterator[Tables]:
    """Join consecutive parts into blocks of about `_BLOCK_BYTES`."""
    held: list[Tables] = []
    size = 0
    for part in parts:
        held.append(part)
        size += sum(table.nbytes for table in part.values())
        if size >= _BLOCK_BYTES:
            yield join_tables(held)
            held, size = [], 0
    if held:
        yield join_tables(held)


@dataclass(frozen=True)
class MetadataJob(Job):
    """Fits the scaler, and writes the Zarr metadata and the small arrays that describe the others."""

    counts: dict[str, dict[str, int]]
    vocabulary: Vocabulary
    tables = ("items",)

    @property
    def files(self) -> tuple[str, ...]:
        widths = (zarr_chunks.chunk_file(split, "payload_dim", 0) for split in SPLITS)
        return (*widths, *zarr_chunks.metadata_files(self.vocabulary), *zarr_chunks.coordinate_files())

    def render(self, parts: Iterable[Tables], recipe: Recipe, inspect: Inspect | None = None) -> Files:
        pools = (part["items"] for part in parts)
        training = (take_rows(items, split_codes(items["seed"]) == SPLITS.index("train")) for items in pools)
        vocabulary = self.vocabulary
        scaler = fit_scaler(training, vocabulary, recipe.plant.modes)
        widths = zarr_chunks.encode_chunk(
            "payload_dim", [np.array(vocabulary.payload_dim, np.int64)], len(vocabulary.sources)
        )
        yield from ((zarr_chunks.chunk_file(split, "payload_dim", 0), widths) for split in SPLITS)
        attributes = {
            "vocab": published_vocabulary(recipe),
            "actions": vocabulary.actions,
            "scaler": scaler.to_json(),
            "split_rule": RULE,
            "splits": self.counts,
        }
        yield from zarr_chunks.metadata(attributes, recipe.replicates)


@dataclass(frozen=True)
class _ArrayJob(Job):
    """Writes the chunks that begin in a block of seeds. It reads past the block's end to fill the last of them."""

    spans: tuple[Span, ...]

    @staticmethod
    @abstractmethod
    def groups(vocabulary: Vocabulary) -> list[tuple[str, ...]]:
        """Return the names of the job's arrays, in groups that share their first axis and chunk length."""

    @classmethod
    def covering(cls, blocks: list[range], splits: list[SplitRows], recipe: Recipe) -> Iterator[Job]:
        """Yield a job for each block of seeds in which a chunk begins."""
        for block in blocks:
            found = (
                rows.span(block, names, zarr_chunks.chunk_rows(names[0], recipe.replicates))
                for rows in splits
                for names in cls.groups(recipe.vocabulary)
            )
            if spans := tuple(span for span in found if span):
                yield cls(_seeds_of(spans), spans)

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(name for span in self.spans for name in span.files)

    def render(self, parts: Iterable[Tables], recipe: Recipe, inspect: Inspect | None = None) -> Files:
        writers = [SpanWriter(span) for span in self.spans]
        for block in _joined(parts):
            for split in SPLITS:
                own = [writer for writer in writers if writer.span.split == split]
                tables = rows_of_split(block, split, _seeds_of(writer.span for writer in own))
                if len(tables["decisions"]):
                    arrays = self.arrays(tables, recipe)
                    if inspect:
                        inspect(tables, arrays)
                    for writer in own:
                        yield from writer.add(tables["decisions"], arrays)

    @abstractmethod
    def arrays(self, tables: Tables, recipe: Recipe) -> Arrays: ...


def _seeds_of(spans: Iterable[Span]) -> range:
    """Return the shortest range of seeds that covers all these spans."""
    ends = [end for span in spans for end in (span.seeds.start, span.seeds.stop)]
    return range(min(ends, default=0), max(ends, default=0))


class EvidenceJob(_ArrayJob):
    """Writes the evidence arrays."""

    tables = ("items", "submissions", "decisions")  # the submissions are for `inspect`

    @staticmethod
    def groups(vocabulary: Vocabulary) -> list[tuple[str, ...]]:
        return [EVIDENCE_ARRAYS]

    def arrays(self, tables: Tables, recipe: Recipe) -> Arrays:
        return evidence_rows(tables["items"], tables["decisions"])


class LabelJob(_ArrayJob):
    """Writes all the arrays that have a row per decision or per candidate, other than the evidence."""

    tables = LABEL_TABLES

    @staticmethod
    def groups(vocabulary: Vocabulary) -> list[tuple[str, ...]]:
        axes = {name: field.dims[0] for name, field in arrays_of(vocabulary).items() if name not in EVIDENCE_ARRAYS}
        return [tuple(name for name in axes if axes[name] == axis) for axis in ("decision", "candidate")]

    def arrays(self, tables: Tables, recipe: Recipe) -> Arrays:
        return decision_arrays(tables) | candidate_arrays(tables, recipe) | label_arrays(tables, recipe)


def table_prefix(table: str, split: str) -> str:
    """Return how the names of a table's files begin for one split."""
    return f"tables/{table}/{split}-"


class TableJob(Job):
    """Writes a block of seeds as one Parquet file per table and split, even where that has no rows."""

    tables = tuple(COLUMNS)

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(self._file(table, split) for split in SPLITS for table in COLUMNS)

    def _file(self, table: str, split: str) -> str:
        return f"{table_prefix(table, split)}{self.seeds.start:013d}.parquet"  # names sort as their seeds do

    def render(self, parts: Iterable[Tables], recipe: Recipe, inspect: Inspect | None = None) -> Files:
        from tegva.dataset.files.parquet_tables import readable_table, to_parquet

        block = join_tables(list(parts))
        for split in SPLITS:
            tables = rows_of_split(block, split, self.seeds)
            for name in COLUMNS:
                yield self._file(name, split), to_parquet(readable_table(name, tables, recipe))
