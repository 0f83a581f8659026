"""Get the cells of a CSV file, a workbook or a Parquet file. Empty rows are dropped."""

import csv
import io
import re
import unicodedata
from datetime import timedelta
from decimal import Decimal
from typing import Any, TypeAlias

import clevercsv
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from tegva.errors import InputError
from tegva.support.decoding import decoded

Cell: TypeAlias = str | int | float | Decimal  # a number only if the file says that it is one
Rows: TypeAlias = dict[int, list[Cell]]  # keyed by their line number in the file

SEPARATORS = [",", ";", "\t", "|"]
SAMPLE_LINES = 200  # the header is looked for in this many lines
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # the first bytes of .xlsx and .ods, and of .xls


def name_key(name: Cell) -> str:
    """Return the form in which names of columns and sheets are compared."""
    return str(_cell(name)).casefold()


def expected_names(row: list[Any], expect: set[str]) -> int:
    """Return how many of the expected column names a row holds."""
    return len(expect.intersection(map(name_key, row)))


def csv_rows(path: str, data: bytes, expect: set[str]) -> tuple[Rows, str]:
    """Return the rows of a CSV file, and its separator.

    The separator is taken from the header if that can be found, because cells like `scan(a, b)` are misleading.
    """
    text = unicodedata.normalize("NFC", decoded(data).replace("\0", ""))  # NUL is fixed-width padding
    lines = list(io.StringIO(text, newline=None))
    top = lines[:SAMPLE_LINES]
    named = [expected_names(re.split(r'[,;\t|"]', line), expect) for line in top]
    sample = top[named.index(max(named))] if any(named) else "".join(top)
    dialect = clevercsv.Detector().detect(sample, delimiters=SEPARATORS)
    separator = (dialect and dialect.delimiter) or ","
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows: Rows = {}
    try:
        for cells in reader:
            row: list[Cell] = list(map(str.strip, cells))
            if any(row):
                rows[reader.line_num] = row
    except csv.Error as error:
        raise InputError(f"{path}, after line {max(rows, default=0)}: {error}. Check its quotation marks.") from error
    return rows, separator


def sheet_rows(path: str, data: bytes, expect: set[str], wanted: str | None) -> Rows:
    """Return the rows of the wanted sheet, or else of the visible one that has most of the expected columns."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets: dict[str, Rows] = {}
    for about in book.sheets_metadata:
        if name_key(about.name) == name_key(wanted) if wanted else about.visible == SheetVisibleEnum.Visible:
            rows = (list(map(_cell, row)) for row in book.get_sheet_by_name(about.name).to_python(False))
            sheets[about.name] = {line: row for line, row in enumerate(rows, 1) if any(cell != "" for cell in row)}
    fitness = {
        name: max((expected_names(row, expect) for row in list(rows.values())[:SAMPLE_LINES]), default=-1)
        for name, rows in sheets.items()
    }
    best = [name for name in sheets if fitness[name] == max(fitness.values())]
    if len(best) != 1:
        names = ", ".join(map(repr, book.sheet_names))
        raise InputError(f"{path} has the sheets {names}. Say which of them holds the table, with --sheet.")
    return sheets[best[0]]


def parquet_columns(data: bytes) -> tuple[tuple[str, ...], tuple[list[Cell], ...]]:
    """Return the names and the cells of a Parquet file's columns."""
    table = pq.ParquetFile(pa.BufferReader(data)).read()
    columns = tuple(list(map(_cell, _with_nanoseconds(column).to_pylist())) for column in table.columns)
    return tuple(str(_cell(name)) for name in table.column_names), columns


def _with_nanoseconds(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Turn times into text and durations into integers, because Python's own types would drop the nanoseconds."""
    if pa.types.is_duration(column.type):
        return column.cast(pa.int64())
    if pa.types.is_temporal(column.type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
    return column


def _cell(value: Any) -> Cell:
    """Return a value as a number or as trimmed text. A missing value becomes ''."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if value is None or value != value:
        return ""
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value if type(value) in (int, float, Decimal) else _cell(str(value))
