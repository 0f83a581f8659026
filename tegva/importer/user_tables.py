"""Read a user's CSV file, workbook or Parquet file into a table of named columns.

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
    WrittenNumber,
    conventional_mark,
    read_number,
    split_number,
)
from tegva.importer.options import UNSAID, Spelling

SAMPLE_CELLS = 500  # how many cells are read to tell what kind of values a column holds


class NumberColumn(NamedTuple):
    """A column that was read as numbers."""

    values: list[Cell]  # with every digit; NaN where a cell is missing
    floats: np.ndarray
    unit: str  # such as "ms" or "%"; empty if the cells have none
    mark: str | None  # the decimal mark, or None if the values do not depend on it


@dataclass(frozen=True)
class UserTable:
    """The rows of data in a user's file. Make one with `read_table`.

    Columns are found by name, in any letter case. For a missing column or a bad cell, every method raises an
    `InputError` that gives the place and the cause.
    """

    path: str
    names: tuple[str, ...]
    columns: tuple[Sequence[Cell], ...]
    lines: Sequence[int]  # each row's number in the file
    unit: str  # what messages call those numbers: "line" or "row"
    spelling: Spelling
    separator: str = ","  # empty for a workbook; a Parquet file counts as comma-separated
    notes: tuple[str, ...] = ()  # tell the user what was left out or filled in

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.names)

    @property
    def listing(self) -> str:
        """A sentence that names the columns, for the end of a message."""
        return f"Its columns: {', '.join(map(repr, self.names))}."

    def where(self, row: int) -> str:
        """Return the file and line of a row, for the start of a message."""
        return f"{self.path}, {self.unit} {self.lines[row]}"

    def bad_cell(self, name: str, row: int, wanted: str, advice: str = "Correct or remove the row.") -> InputError:
        """Return the error for a cell that does not hold what is `wanted`."""
        cell = self.text(name)[row]
        found = f"holds {cell!r}" if cell else "is empty"
        return InputError(f"{self.where(row)}: column {name!r} {found}, but needs {wanted}. {advice}")

    def text(self, name: str) -> np.ndarray:
        """Return a column as an object array of strings without surrounding spaces. An empty cell is ''."""
        cells = self._column(name)
        return np.array([cell if isinstance(cell, str) else str(cell).removesuffix(".0") for cell in cells], object)

    def numbers(self, name: str, *, allow_missing: bool = False) -> np.ndarray:
        """Return a column as finite floats. With `allow_missing`, an empty or NA cell is NaN."""
        return self.number_column(name, allow_missing=allow_missing).floats

    def integers(self, name: str) -> np.ndarray:
        """Return a column as whole numbers, which may be written like 12.0."""
        values = list(map(Decimal, self.number_column(name, whole=True).values))
        for row, value in enumerate(values):
            if abs(value) >= 2**63 or not _is_whole(value):
                raise self.bad_cell(name, row, "a whole number below 2^63")
        return np.array(list(map(int, values)), np.int64)

    def number_column(
        self, name: str, *, allow_missing: bool = False, whole: bool = False, fitted_mark: str | None = None
    ) -> NumberColumn:
        """Return a column's exact numbers, with their unit and decimal mark.

        Two arguments help to settle cells like 1.020: `whole` says that the numbers are whole, and `fitted_mark` is
        the decimal mark that the column had when a model was fitted on it.
        """
        cells = self._column(name)
        written = {}
        for cell in _filled_texts(dict.fromkeys(cells)):
            if (number := split_number(cell)) is None:
                raise self.bad_cell(name, cells.index(cell), "a number")
            written[cell] = number
        by_mark = self._values_by_mark(name, written)
        mark = self._decimal_mark(name, written, by_mark, whole, fitted_mark)
        known = by_mark[mark or "."]
        unit = self._unit(name, written, known)
        values: list[Cell] = [known.get(cell, np.nan) if isinstance(cell, str) else cell for cell in cells]
        floats = np.fromiter(map(float, values), float)
        if (bad := np.isinf(floats) if allow_missing else ~np.isfinite(floats)).any():
            raise self.bad_cell(name, int(bad.argmax()), "a finite number")
        return NumberColumn(values, floats, unit, mark)

    def is_numeric(self, name: str) -> bool:
        """Return whether most filled cells are numbers. One mistyped cell must not turn a quantity into a category."""
        filled = [cell for cell in map(str, self._column(name)) if cell.casefold() not in NO_NUMBER]
        sample = filled[:: 1 + len(filled) // SAMPLE_CELLS]
        units = [number.unit for number in map(read_number, sample) if number]
        are_names = sum(not UNITS.fullmatch(unit) for unit in set(units) - {""}) > 1  # as in "2 north", "3 south"
        return 2 * len(units) > len(sample) and not are_names

    def _column(self, name: str) -> Sequence[Cell]:
        found = [index for index, own in enumerate(self.names) if name_key(own) == name_key(name)]
        if not found:
            raise InputError(f"{self.path} has no column {name!r}. {self.listing}")
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns called {name!r}. Rename or remove all but one.")
        return self.columns[found[0]]

    def _unit(self, name: str, written: dict[str, WrittenNumber], values: dict[str, Decimal]) -> str:
        """Return the column's one unit. A plain number takes that unit, but is refused beside 10% or 1.2k."""
        first = next((cell for cell, number in written.items() if number.unit), None)
        unit = written[first].unit if first else ""
        for cell, number in written.items():
            if number.unit != unit and (number.unit or unit in SCALES) and values[cell] != 0:
                wanted = f"the same unit as {first!r}"
                raise self.bad_cell(name, self._column(name).index(cell), wanted, "Give the column one unit.")
        return unit

    def _values_by_mark(self, name: str, written: dict[str, WrittenNumber]) -> dict[str, dict[str, Decimal]]:
        """Return the cells' values under each decimal mark that all of them, and --decimal, allow."""
        given = self.spelling.decimal
        by_mark: dict[str, dict[str, Decimal]] = {mark: {} for mark in ([MARKS[given]] if given else MARKS.values())}
        reason = f"--decimal {given} says"
        for cell, number in written.items():
            for mark in list(by_mark):
                if (value := number.value(mark)) is not None:
                    by_mark[mark][cell] = value
                elif len(by_mark) > 1:
                    del by_mark[mark]
                    reason = f"{cell!r} has"
                else:
                    wanted = f"the decimal mark that {reason}" if number.marks else "a number"
                    raise self.bad_cell(name, self._column(name).index(cell), wanted)
        return by_mark

    def _decimal_mark(
        self,
        name: str,
        written: dict[str, WrittenNumber],
        by_mark: dict[str, dict[str, Decimal]],
        whole: bool,
        fitted_mark: str | None,
    ) -> str | None:
        """Choose among the decimal marks that the cells allow. Return None if both give the same values."""
        if len(by_mark) == 1:
            return next(iter(by_mark))
        with_point, with_comma = by_mark["."], by_mark[","]
        if with_point == with_comma:
            return None
        if whole:
            giving_whole_numbers = [mark for mark, values in by_mark.items() if all(map(_is_whole, values.values()))]
            if len(giving_whole_numbers) == 1:
                return giving_whole_numbers[0]
        if mark := conventional_mark(written.values(), self.separator, self._mark_of_other_columns, fitted_mark):
            return mark
        cell = next(cell for cell in written if with_point[cell] != with_comma[cell])
        raise InputError(
            f"{self.where(self._column(name).index(cell))}: {cell!r} in column {name!r} could have decimals or "
            f"thousands. Give --decimal point if it is {with_point[cell].normalize():f}, or --decimal comma if it is "
            f"{with_comma[cell].normalize():f}."
        )

    @cached_property
    def _mark_of_other_columns(self) -> str | None:
        """The decimal mark of the columns that allow only one, if there are such columns and they agree."""
        shown: set[str] = set()
        for column in self.columns:
            marks = set(MARKS.values())
            for cell in _filled_texts(column[:SAMPLE_CELLS]):
                number = split_number(cell)
                marks &= number.marks if number else set()
            if len(marks) == 1:
                shown |= marks
        return shown.pop() if len(shown) == 1 else None


def read_table(
    path: str | PathLike[str], expect: Sequence[str] = (), spelling: Spelling = UNSAID, actions: str = "action"
) -> UserTable:
    """Read a CSV, workbook or Parquet file, which may be gzipped, and return its table of at least one row.

    `expect` names columns that the table may have, and so tells its header from a title above it. `actions` names the
    column in which a word like `total` may be data, and need not mark a row of sums.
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
        names, columns = files.parquet_columns(data)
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
