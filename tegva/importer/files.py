"""The filled rows of a CSV file, a workbook or a Parquet file."""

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
Rows: TypeAlias = dict[int, list[Cell]]  # by line

SEPARATORS = [",", ";", "\t", "|"]
SAMPLE_LINES = 200
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def name_key(name: Cell) -> str:
    return str(_cell(name)).casefold()


def expected_names(row: list[Any], expect: set[str]) -> int:
    return len(expect.intersection(map(name_key, row)))


def csv_rows(path: str, data: bytes, expect: set[str]) -> tuple[Rows, str]:
    """And the separator. It is sniffed on the header if that can be found, since cells like `scan(a, b)` mislead."""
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
    """Of the named sheet, or else of the one that has most of the expected columns."""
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


def parquet_contents(data: bytes) -> tuple[tuple[str, ...], tuple[list[Cell], ...]]:
    table = pq.ParquetFile(pa.BufferReader(data)).read()
    columns = tuple(list(map(_cell, _exact(column).to_pylist())) for column in table.columns)
    return tuple(str(_cell(name)) for name in table.column_names), columns


def _exact(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Python's times have no nanoseconds."""
    if pa.types.is_duration(column.type):
        return column.cast(pa.int64())
    if pa.types.is_temporal(column.type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
    return column


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if value is None or value != value:
        return ""
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value if type(value) in (int, float, Decimal) else _cell(str(value))
