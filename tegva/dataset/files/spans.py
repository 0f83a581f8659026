"""Cutting a split's rows, which come episode by episode, into chunks of equal length.

A span is a run of whole chunks that one job writes. Its first and last chunk may begin or end inside an episode.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tegva.dataset.fields import ARRAYS
from tegva.dataset.files.zarr_chunks import chunk_file, encode_chunk
from tegva.dataset.labels import Arrays
from tegva.dataset.split_rule import SPLITS

# The arrays whose values are positions in the whole split, and the axis that each counts along.
_POSITIONS = {"segment": "episode", "dec_segment": "episode", "cand_decision": "decision"}


@dataclass(frozen=True)
class Span:
    """A run of whole chunks in some arrays of one split. The arrays share their first axis and their chunk length."""

    split: str
    names: tuple[str, ...]
    rows: range
    chunk_rows: int
    seeds: range  # the episodes that hold those rows
    before: dict[str, int]  # how many of the split's episodes, decisions and candidates precede those seeds

    @property
    def axis(self) -> str:
        return ARRAYS[self.names[0]].dims[0]

    @property
    def files(self) -> list[str]:
        starts = self.rows[:: self.chunk_rows]
        return [chunk_file(self.split, name, start // self.chunk_rows) for start in starts for name in self.names]


class SplitRows:
    """Knows the row at which each episode starts in the arrays of one split."""

    def __init__(self, index: np.ndarray, split: str) -> None:
        episodes = index[(index["split"] == SPLITS.index(split)) & (index["decisions"] > 0)]
        self.split, self.seeds = split, episodes["seed"].copy()
        self.starts = {
            "episode": np.arange(len(episodes) + 1),
            "decision": offsets(episodes["decisions"]),
            "candidate": offsets(episodes["candidates"]),
        }

    def span(self, block: range, names: tuple[str, ...], chunk_rows: int) -> Span | None:
        """Return the span of the chunks that begin within a block of seeds, or None if no chunk does."""
        starts = self.starts[ARRAYS[names[0]].dims[0]]
        bounds = starts[np.searchsorted(self.seeds, (block.start, block.stop))]
        rows = range(*np.minimum(-(-bounds // chunk_rows) * chunk_rows, starts[-1]).tolist())
        if not rows:
            return None
        first, last = np.searchsorted(starts, (rows[0], rows[-1]), side="right") - 1
        before = {axis: int(counts[first]) for axis, counts in self.starts.items()}
        return Span(self.split, names, rows, chunk_rows, range(self.seeds[first], self.seeds[last] + 1), before)


def offsets(lengths: np.ndarray | list[int]) -> np.ndarray:
    """Return where each of some consecutive runs with these lengths starts, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


class SpanWriter:
    """Collects the arrays of a split's episodes in order, and encodes each chunk of a span as soon as it is full."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.seen = dict(span.before)
        self.held: list[Arrays] = []

    def add(self, decisions: np.ndarray, arrays: Arrays) -> Iterator[tuple[str, bytes]]:
        """Take the next episodes, and yield the name and bytes of each chunk that they complete.

        `arrays` holds the rows of `decisions` and of their candidates, with positions counted from 0.
        """
        span, early = self.span, decisions["seed"] < self.span.seeds.start
        skipped, added = _counts(decisions[early]), _counts(decisions[~early])
        origin = {axis: self.seen[axis] - skipped[axis] for axis in self.seen}  # where `arrays` starts in the split
        row = max(self.seen[span.axis], span.rows.start)
        self.seen = {axis: self.seen[axis] + added[axis] for axis in self.seen}
        while row < (stop := min(self.seen[span.axis], span.rows.stop)):
            chunk = row // span.chunk_rows
            end = min(stop, (chunk + 1) * span.chunk_rows)
            piece = {name: arrays[name][row - origin[span.axis] : end - origin[span.axis]] for name in span.names}
            self.held.append(
                piece | {name: piece[name] + origin[_POSITIONS[name]] for name in _POSITIONS & piece.keys()}
            )
            if end % span.chunk_rows == 0 or end == span.rows.stop:
                yield from self._flush(chunk)
            row = end

    def _flush(self, chunk: int) -> Iterator[tuple[str, bytes]]:
        held, self.held = self.held, []
        for name in self.span.names:
            data = encode_chunk(name, [piece[name] for piece in held], self.span.chunk_rows)
            yield chunk_file(self.span.split, name, chunk), data


def _counts(decisions: np.ndarray) -> dict[str, int]:
    return {
        "episode": len(np.unique(decisions["seed"])),
        "decision": len(decisions),
        "candidate": int(decisions["n_candidates"].sum()),
    }
