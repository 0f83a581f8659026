"""A matrix with a row for each candidate, which holds only once what candidates share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Block(NamedTuple):
    """Adjacent columns, as `table[rows]`. The table may have a row for each decision, action or candidate."""

    table: np.ndarray
    rows: np.ndarray

    @classmethod
    def plain(cls, table: np.ndarray) -> Block:
        return cls(table, np.arange(len(table)))

    @classmethod
    def join(cls, pieces: Sequence[Block]) -> Block:
        firsts = np.cumsum([0, *(len(piece.table) for piece in pieces[:-1])])
        rows = [first + piece.rows for first, piece in zip(firsts, pieces, strict=True)]
        return cls(np.concatenate([piece.table for piece in pieces]), np.concatenate(rows))


@dataclass(frozen=True, eq=False)
class Features:
    blocks: tuple[Block, ...]  # from left to right

    def __post_init__(self) -> None:
        if len({len(rows) for _, rows in self.blocks}) != 1:
            raise ValueError("The blocks differ in their numbers of candidates.")

    @classmethod
    def plain(cls, matrix: np.ndarray) -> Features:
        return cls((Block.plain(matrix),))

    def __len__(self) -> int:
        return len(self.blocks[0].rows)

    @property
    def width(self) -> int:
        return sum(table.shape[1] for table, _ in self.blocks)

    def take(self, chosen: np.ndarray) -> Features:
        return Features(tuple(Block(table, rows[chosen]) for table, rows in self.blocks))

    def columns(self) -> list[Block]:
        return [Block(column, rows) for table, rows in self.blocks for column in table.T]

    def column(self, number: int) -> np.ndarray:
        values, rows = self.columns()[number]
        return values[rows]

    def dense(self) -> np.ndarray:
        return np.hstack([table[rows] for table, rows in self.blocks])


def as_compiled(values: np.ndarray, dtype: type) -> np.ndarray:
    """Contiguous and writeable, since compiled code would be compiled again for any other kind of array."""
    values = np.ascontiguousarray(values, dtype)
    return values if values.flags.writeable else values.copy()
