"""A feature matrix with a row for each candidate, which stores only once what candidates have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Block(NamedTuple):
    """Some adjacent columns, equal to `table[rows]`. The table has a row for each decision, action or candidate."""

    table: np.ndarray
    rows: np.ndarray

    @classmethod
    def plain(cls, table: np.ndarray) -> Block:
        """Return the block of a table that already has a row for each candidate."""
        return cls(table, np.arange(len(table)))

    @classmethod
    def join(cls, pieces: Sequence[Block]) -> Block:
        """Return the block that has the candidates of all these blocks, one after the other."""
        firsts = np.cumsum([0, *(len(piece.table) for piece in pieces[:-1])])
        rows = [first + piece.rows for first, piece in zip(firsts, pieces, strict=True)]
        return cls(np.concatenate([piece.table for piece in pieces]), np.concatenate(rows))


@dataclass(frozen=True, eq=False)
class Features:
    """A matrix of [candidates, columns], held as blocks of columns."""

    blocks: tuple[Block, ...]  # from left to right

    def __post_init__(self) -> None:
        if len({len(rows) for _, rows in self.blocks}) != 1:
            raise ValueError("The blocks differ in their numbers of candidates.")

    @classmethod
    def plain(cls, matrix: np.ndarray) -> Features:
        """Return the features of an ordinary matrix."""
        return cls((Block.plain(matrix),))

    def __len__(self) -> int:
        return len(self.blocks[0].rows)

    @property
    def width(self) -> int:
        return sum(table.shape[1] for table, _ in self.blocks)

    def take(self, chosen: np.ndarray) -> Features:
        """Return the features of some candidates, given by their rows or by a mask."""
        return Features(tuple(Block(table, rows[chosen]) for table, rows in self.blocks))

    def columns(self) -> list[Block]:
        """Return each column as a block whose table is a vector."""
        return [Block(column, rows) for table, rows in self.blocks for column in table.T]

    def column(self, number: int) -> np.ndarray:
        values, rows = self.columns()[number]
        return values[rows]

    def dense(self) -> np.ndarray:
        """Return the features as an ordinary matrix."""
        return np.hstack([table[rows] for table, rows in self.blocks])


def as_compiled(values: np.ndarray, dtype: type) -> np.ndarray:
    """Return the values as a contiguous, writeable array, since numba compiles again for any other kind."""
    values = np.ascontiguousarray(values, dtype)
    return values if values.flags.writeable else values.copy()
