"""A user's CSV or Parquet table, read as people save it: any common separator and encoding, gzip, a title, empty rows.

Cells of a CSV file stay text until the caller asks for numbers, so a name like `007` survives and a bad cell is
reported with its line.
"""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path

import chardet
import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tegva.errors import InputError

SEPARATORS = [",", ";", "\t", "|"]
SAMPLE_LINES = 200
MISSING = {"", "na", "n/a", "nan", "null", "none"}
NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class UserTable:
    """Columns are found by name, in any letter case. Every method raises `InputError` with the place and cause."""

    path: str
    names: tuple[str, ...]
    columns: tuple[Sequence[str] | np.ndarray, ...]  # text, or the numbers of a typed Parquet column
    lines: Sequence[int]
    unit: str = "line"

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return _key(name) in map(_key, self.names)

    def where(self, row: int) -> str:
        """The place of a row, to begin a message with."""
        return f"{self.path}, {self.unit} {self.lines[row]}"

    def text(self, name: str) -> np.ndarray:
        """An object array of strings without surrounding spaces. An empty cell is ''."""
        cells = self._column(name)
        if isinstance(cells, np.ndarray):
            cells = ["" if value != value else str(value).removesuffix(".0") for value in cells.tolist()]
        return np.array(cells, dtype=object)

    def numbers(self, name: str, *, allow_missing: bool = False) -> np.ndarray:
        """Finite floats, written with a decimal point or comma. With `allow_missing`, an empty or NA cell is NaN."""
        cells = self._column(name)
        values = cells.astype(float) if isinstance(cells, np.ndarray) else self._parse(name, cells)
        self._refuse(name, np.isinf(values) if allow_missing else ~np.isfinite(values), "a finite number")
        return values

    def integers(self, name: str) -> np.ndarray:
        """Whole numbers, which may be written like 12.0."""
        values = self.numbers(name)
        self._refuse(name, (values != np.round(values)) | (np.abs(values) >= 2**53), "a whole number below 2^53")
        return values.astype(np.int64)

    def is_numeric(self, name: str) -> bool:
        """Whether most filled cells are numbers: one mistyped cell must not turn a quantity into a category."""
        cells = self._column(name)
        if isinstance(cells, np.ndarray):
            return True
        counts = {cell: count for cell, count in Counter(cells).items() if cell.casefold() not in MISSING}
        return 2 * sum(count for cell, count in counts.items() if NUMBER.fullmatch(cell)) > sum(counts.values())

    def _column(self, name: str) -> Sequence[str] | np.ndarray:
        found = [index for index, own in enumerate(self.names) if _key(own) == _key(name)]
        if not found:
            raise InputError(f"{self.path} has no column {name!r}. Its columns: {', '.join(map(repr, self.names))}.")
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns called {name!r}. Rename or remove all but one.")
        return self.columns[found[0]]

    def _parse(self, name: str, cells: Sequence[str]) -> np.ndarray:
        filled = [cell for cell in dict.fromkeys(cells) if cell.casefold() not in MISSING]
        for cell in filled:
            if not NUMBER.fullmatch(cell):
                raise self._bad_cell(name, cells.index(cell), "a plain number, without units or thousands separators")
        commas = [cell for cell in filled if "," in cell]
        if commas and (all(map(MAYBE_THOUSANDS.fullmatch, commas)) or any("." in cell for cell in filled)):
            raise InputError(
                f"{self.where(cells.index(commas[0]))}: the comma of {commas[0]!r} in column {name!r} could mark "
                "decimals or thousands. Save the column with decimal points and no thousands separators."
            )
        value = {cell: float(cell.replace(",", ".")) for cell in filled}
        return np.array([value.get(cell, np.nan) for cell in cells])

    def _refuse(self, name: str, bad: np.ndarray, wanted: str) -> None:
        if bad.any():
            raise self._bad_cell(name, int(bad.argmax()), wanted)

    def _bad_cell(self, name: str, row: int, wanted: str) -> InputError:
        cell = self.text(name)[row]
        found = f"holds {cell!r}" if cell else "is empty"
        return InputError(f"{self.where(row)}: column {name!r} {found}, but needs {wanted}. Correct or remove the row.")


def read_table(path: str | PathLike[str], expect: Sequence[str] = ()) -> UserTable:
    """Read a table with at least one row. `expect` names columns it may have, which tells its header from a title."""
    try:
        data = Path(path).expanduser().read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        table = _read_parquet(str(path), data) if data.startswith(b"PAR1") else _read_csv(str(path), data, expect)
    except (OSError, EOFError, zlib.error, UnicodeError, clevercsv.Error, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}. Give a whole CSV or Parquet file.") from error
    if not len(table):
        raise InputError(f"{path} has no rows of data. It needs a row of column names, then the rows.")
    return table


def _key(name: str) -> str:
    return _clean(name).casefold()


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())


def _read_parquet(path: str, data: bytes) -> UserTable:
    table = pq.ParquetFile(pa.BufferReader(data)).read()
    columns = tuple(_parquet_column(column) for column in table.columns)
    return UserTable(path, tuple(map(_clean, table.column_names)), columns, range(1, len(table) + 1), "row")


def _parquet_column(column: pa.ChunkedArray) -> Sequence[str] | np.ndarray:
    if pa.types.is_floating(column.type) or (pa.types.is_integer(column.type) and not column.null_count):
        return column.to_numpy()
    return ["" if value is None else _clean(str(value)) for value in column.to_pylist()]


def _read_csv(path: str, data: bytes, expect: Sequence[str]) -> UserTable:
    encoding = chardet.detect(data, max_bytes=len(data) + 1)["encoding"]
    if encoding is None:
        raise InputError(f"{path} is neither Parquet nor text. If it is a workbook, save the sheet as CSV.")
    lines = [line.replace("\0", "") for line in io.TextIOWrapper(io.BytesIO(data), encoding)]  # fixed-width padding
    rows = _filled_rows(path, lines, _separator(lines[:SAMPLE_LINES], expect))
    if not rows:
        return UserTable(path, (), (), ())
    header_line = _header_line(rows, expect)
    header = rows[header_line]
    body = {line: row for line, row in rows.items() if line > header_line and row != header}
    width = _used_width(header)
    for line, row in body.items():
        if len(row) < width or any(row[width:]):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells, but the header on line {header_line} names {width} columns. "
                "Remove notes from the table, and quote cells that contain the separator."
            )
    columns = tuple([row[index] for row in body.values()] for index in range(width))
    return UserTable(path, tuple(header[:width]), columns, list(body))


def _separator(lines: list[str], expect: Sequence[str]) -> str:
    """From the header alone if it can be found, since cells like `scan(a, b)` mislead the sniffer."""
    wanted = set(map(_key, expect))
    named = [len(wanted.intersection(map(_key, re.split(r'[,;\t|"]', line)))) for line in lines]
    sample = lines[named.index(max(named))] if any(named) else "".join(lines)
    dialect = clevercsv.Detector().detect(sample, delimiters=SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def _filled_rows(path: str, lines: list[str], separator: str) -> dict[int, list[str]]:
    """The rows that hold anything, by line number."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows = {}
    try:
        for cells in reader:
            if any(row := list(map(_clean, cells))):
                rows[reader.line_num] = row
    except csv.Error as error:
        raise InputError(f"{path}, after line {max(rows, default=0)}: {error}. Check its quotation marks.") from error
    return rows


def _header_line(rows: dict[int, list[str]], expect: Sequence[str]) -> int:
    """The first row with the most expected names or, failing that, the first that is as wide as the table."""
    top = list(islice(rows.items(), SAMPLE_LINES))
    wanted = set(map(_key, expect))
    usual_width = Counter(_used_width(row) for _, row in top).most_common(1)[0][0]

    def fitness(row: list[str]) -> tuple[int, bool]:
        # pandas leaves the first column, its index, without a name.
        return len(wanted.intersection(map(_key, row))), _used_width(row) >= usual_width and all(row[1:usual_width])

    return max(top, key=lambda entry: fitness(entry[1]))[0]


def _used_width(row: list[str]) -> int:
    return max(index for index, cell in enumerate(row, 1) if cell)
