"""A user's CSV file, workbook or Parquet file, read as people save it.

Text stays text until the caller asks for numbers, so a name like `007` survives and a bad cell is reported with its
line.
"""

import gzip
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import clevercsv
import numpy as np
import pyarrow as pa
from python_calamine import CalamineError

from tegva.errors import InputError
from tegva.importer import files
from tegva.importer.files import Cell, name_key
from tegva.importer.layout import find_table
from tegva.importer.numbers import (
    MARKS,
    NO_NUMBER,
    SCALES,
    UNITS,
    Number,
    is_ambiguous,
    likely_mark,
    possible_marks,
    read_number,
    telling_cells,
)
from tegva.importer.options import UNSAID, Spelling

SAMPLE_CELLS = 500


class Quantities(NamedTuple):
    values: list[Cell]  # with every digit; text is spelled as Python reads it
    floats: np.ndarray
    unit: str
    mark: str | None  # the decimal mark, if the cells depend on one


@dataclass(frozen=True)
class UserTable:
    """Columns are found by name, in any letter case. Every method raises `InputError` with the place and cause."""

    path: str
    names: tuple[str, ...]
    columns: tuple[Sequence[Cell], ...]
    lines: Sequence[int]
    unit: str
    spelling: Spelling
    separator: str = ","
    notes: tuple[str, ...] = ()  # for the user: what was left out or filled in

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.names)

    @property
    def listing(self) -> str:
        return f"Its columns: {', '.join(map(repr, self.names))}."

    def where(self, row: int) -> str:
        """The place of a row, to begin a message with."""
        return f"{self.path}, {self.unit} {self.lines[row]}"

    def bad_cell(self, name: str, row: int, wanted: str, advice: str = "Correct or remove the row.") -> InputError:
        cell = self.text(name)[row]
        found = f"holds {cell!r}" if cell else "is empty"
        return InputError(f"{self.where(row)}: column {name!r} {found}, but needs {wanted}. {advice}")

    def text(self, name: str) -> np.ndarray:
        """An object array of strings without surrounding spaces. An empty cell is ''."""
        cells = self._column(name)
        return np.array([cell if isinstance(cell, str) else str(cell).removesuffix(".0") for cell in cells], object)

    def numbers(self, name: str, *, allow_missing: bool = False) -> np.ndarray:
        """Finite floats. With `allow_missing`, an empty or NA cell is NaN."""
        return self.exact(name, allow_missing=allow_missing).floats

    def integers(self, name: str) -> np.ndarray:
        """Whole numbers, which may be written like 12.0."""
        values = list(map(Decimal, self.exact(name, whole=True).values))
        for row, value in enumerate(values):
            if abs(value) >= 2**63 or not _is_whole(value):
                raise self.bad_cell(name, row, "a whole number below 2^63")
        return np.array(list(map(int, values)), np.int64)

    def exact(
        self, name: str, *, allow_missing: bool = False, whole: bool = False, usual: str | None = None
    ) -> Quantities:
        """`whole` and `usual`, the decimal mark of an earlier table, help to settle cells like 1.020."""
        cells = self._column(name)
        texts = _filled_texts(dict.fromkeys(cells))
        telling = telling_cells(texts)  # for speed
        written = {}
        for cell in texts if telling is None else telling:
            if (number := read_number(cell)) is None:
                raise self.bad_cell(name, cells.index(cell), "a number")
            written[cell] = number
        unit, mark = self._unit(name, written), self._mark(name, written, whole, usual)
        known = {
            cell: written[cell].values[mark or "."] if telling is None else cell.replace(",", ".") for cell in texts
        }
        values = [known.get(cell, "nan") if isinstance(cell, str) else cell for cell in cells]
        floats = np.fromiter(map(float, values), float)
        if (bad := np.isinf(floats) if allow_missing else ~np.isfinite(floats)).any():
            raise self.bad_cell(name, int(bad.argmax()), "a finite number")
        return Quantities(values, floats, unit, mark)

    def is_numeric(self, name: str) -> bool:
        """Whether most filled cells are numbers: one mistyped cell must not turn a quantity into a category."""
        filled = [cell for cell in map(str, self._column(name)) if cell.casefold() not in NO_NUMBER]
        sample = filled[:: 1 + len(filled) // SAMPLE_CELLS]
        units = [number.unit for number in map(read_number, sample) if number]
        are_names = sum(not UNITS.fullmatch(unit) for unit in set(units) - {""}) > 1  # 2 north, 3 south
        return 2 * len(units) > len(sample) and not are_names

    def _column(self, name: str) -> Sequence[Cell]:
        found = [index for index, own in enumerate(self.names) if name_key(own) == name_key(name)]
        if not found:
            raise InputError(f"{self.path} has no column {name!r}. {self.listing}")
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns called {name!r}. Rename or remove all but one.")
        return self.columns[found[0]]

    def _unit(self, name: str, written: dict[str, Number]) -> str:
        """A bare number takes the unit of the others, but beside 10% or 1.2k it could be either."""
        first = next((cell for cell, number in written.items() if number.unit), None)
        unit = written[first].unit if first else ""
        for cell, number in written.items():
            if number.unit != unit and (number.unit or unit in SCALES) and any(number.values.values()):
                wanted = f"the same unit as {first!r}"
                raise self.bad_cell(name, self._column(name).index(cell), wanted, "Give the column one unit.")
        return unit

    def _mark(self, name: str, written: dict[str, Number], whole: bool, usual: str | None) -> str | None:
        given = self.spelling.decimal
        marks, reason = {MARKS[given]} if given else set(MARKS.values()), f"--decimal {given} says"
        for cell, number in written.items():
            if marks.isdisjoint(number.values):
                raise self.bad_cell(name, self._column(name).index(cell), f"the decimal mark that {reason}")
            if not marks.issubset(number.values):
                marks, reason = set(number.values), f"{cell!r} has"
        ambiguous = [cell for cell, number in written.items() if is_ambiguous(number)]
        if whole and len(marks) > 1:
            marks = {
                mark for mark in marks if all(_is_whole(written[cell].values[mark]) for cell in ambiguous)
            } or marks
        if len(marks) == 1:
            return marks.pop()
        if not ambiguous:
            return None
        if mark := likely_mark(list(written.values()), self.separator, self._shown_mark or usual):
            return mark
        cell = ambiguous[0]
        point, comma = (f"{value.normalize():f}" for value in written[cell].values.values())
        raise InputError(
            f"{self.where(self._column(name).index(cell))}: {cell!r} in column {name!r} could have decimals or "
            f"thousands. Give --decimal point if it is {point}, or --decimal comma if it is {comma}."
        )

    @cached_property
    def _shown_mark(self) -> str | None:
        """The decimal mark that the table's columns of numbers leave no doubt of, if they agree."""
        shown: list[str] = []
        for column in self.columns:
            cells = _filled_texts(column[:SAMPLE_CELLS])
            numbers = [number for cell in cells if (number := read_number(cell))]
            if len(numbers) == len(cells) and len(marks := possible_marks(numbers)) == 1:
                shown += marks
        return shown[0] if len(set(shown)) == 1 else None


def read_table(
    path: str | PathLike[str], expect: Sequence[str] = (), spelling: Spelling = UNSAID, actions: str = "action"
) -> UserTable:
    """Read a table with at least one row. `expect` names columns it may have, which tells its header from a title.

    In the column named by `actions`, a word like `total` may be data.
    """
    try:
        data = Path(path).expanduser().read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        table = _table(str(path), data, set(map(name_key, expect)) - {""}, spelling, actions)
    except (OSError, EOFError, zlib.error, UnicodeError, clevercsv.Error, CalamineError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}. Give a whole CSV, .xlsx or Parquet file.") from error
    if not len(table):
        raise InputError(f"{path} has no rows of data. It needs a row of column names, then the rows.")
    return table


def _table(path: str, data: bytes, expect: set[str], spelling: Spelling, actions: str) -> UserTable:
    if data.startswith(b"PAR1"):
        names, columns = files.parquet_contents(data)
        return UserTable(path, names, columns, range(1, 1 + max(map(len, columns), default=0)), "row", spelling)
    if data.startswith(files.WORKBOOK_STARTS):
        rows, separator, unit = files.sheet_rows(path, data, expect, spelling.sheet), "", "row"
    else:
        (rows, separator), unit = files.csv_rows(path, data, expect), "line"
    names, body, notes = find_table(path, unit, rows, expect, actions)
    return UserTable(path, names, tuple(zip(*body.values(), strict=True)), list(body), unit, spelling, separator, notes)


def _filled_texts(cells: Iterable[Cell]) -> list[str]:
    return [cell for cell in cells if isinstance(cell, str) and cell.casefold() not in NO_NUMBER]


def _is_whole(value: Decimal) -> bool:
    return value == value.to_integral_value()
