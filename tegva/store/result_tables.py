"""Tables of results as CSV, Markdown, LaTeX or HTML. Each format escapes the names that users gave."""

import csv
import html
import io
import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tegva.errors import InputError
from tegva.store.archives import write_file
from tegva.support.text import printable

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}  # not every Markdown dialect lets a backslash escape these
# The characters that Markdown would interpret. An underscore inside a word is not among them.
_MARKUP = re.compile(r"[\\`*\[\]|#~$!{}&<>]|(?<![^\W_])_|_(?![^\W_])|^[-+=:]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # else they would join a row's `\\`
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
)


class Measure(NamedTuple):
    """A cell that holds a mean and its interval. CSV gets the three numbers in full, and the other formats `text`."""

    text: str
    mean: float | None
    low: float | None
    high: float | None


Cell: TypeAlias = str | int | float | Measure | None


def cell_text(cell: Cell) -> str:
    """Return a cell as people read it. A float gets six significant digits, and never an exponent if it is large."""
    if isinstance(cell, Measure):
        return cell.text
    if isinstance(cell, float):
        if math.isnan(cell):
            return "n/a"
        return f"{cell:.6g}" if abs(cell) < 1e6 else f"{cell:.0f}"
    return "" if cell is None else str(cell)


def markdown_text(text: str) -> str:
    """Return `text` as one line of Markdown, with every character that Markdown would interpret escaped."""
    text = _MARKUP.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), " ".join(text.split()))
    return _LIST_NUMBER.sub(r"\1\\\2", text)


def spreadsheet_text(text: str) -> str:
    """Return `text` with a leading apostrophe if a spreadsheet would otherwise run it as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not text[1:].isdigit() else text


@dataclass(frozen=True)
class Table:
    """A table of results with a caption. A notebook shows it as HTML, and `write` saves it to a file."""

    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the table to a .csv, .md or .tex file, in the format that the suffix names."""
        check_table_file(path)
        write_file(path, _FORMATS[Path(path).suffix.lower()](self).encode(errors="replace"))

    def records(self) -> list[dict[str, Any]]:
        """Return the rows of the CSV file as dicts, which `pandas.DataFrame` takes."""
        return [dict(zip(self._csv_rows[0], row, strict=True)) for row in self._csv_rows[1:]]

    def csv(self) -> str:
        """Return the table as CSV. A column with intervals becomes three: `NAME`, `NAME low` and `NAME high`."""
        content = io.StringIO()
        rows = ([spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in self._csv_rows)
        csv.writer(content, lineterminator="\n").writerows(rows)
        return content.getvalue()

    def markdown(self) -> str:
        """Return the table as Markdown, with its caption below it."""
        header, *rows = self._texts(markdown_text, str)
        rule = ["---:" if right else "---" for right in self._right_aligned]
        lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
        return "\n".join([*lines, "", markdown_text(_one_line(self.caption)), ""])

    def latex(self) -> str:
        """Return a LaTeX `tabular` to put in a table of your own. It needs the package booktabs."""
        header, *rows = (f"{' & '.join(row)} \\\\" for row in self._texts(_latex_text, _latex_number))
        sides = "".join("r" if right else "l" for right in self._right_aligned)
        start = [f"% {_one_line(self.caption)}", rf"\begin{{tabular}}{{{sides}}}", r"\toprule"]
        return "\n".join([*start, header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])

    def _repr_html_(self) -> str:
        header, *rows = self._texts(html.escape, html.escape)
        head = "".join(f"<th>{cell}</th>" for cell in header)
        body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
        # The classes keep MathJax from reading a name's dollars.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(self.caption)}</caption>'
            f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        )

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.markdown())

    def _texts(self, words: Callable[[str], str], numbers: Callable[[str], str]) -> list[list[str]]:
        """Return the header and the rows as text, with strings escaped by `words` and other cells by `numbers`."""
        rows = (self.columns, *self.rows)
        return [
            [words(_one_line(cell)) if isinstance(cell, str) else numbers(cell_text(cell)) for cell in row]
            for row in rows
        ]

    def _columns_holding(self, *kinds: type) -> list[bool]:
        """Return, for each column, whether any of its cells has one of these types."""
        return [any(isinstance(row[index], kinds) for row in self.rows) for index in range(len(self.columns))]

    @property
    def _right_aligned(self) -> list[bool]:
        return self._columns_holding(int, float, Measure)

    @property
    def _csv_rows(self) -> list[list[Any]]:
        """The header and the rows as plain values, with three columns for each column that has intervals."""
        has_intervals = self._columns_holding(Measure)
        header = []
        for name, has_interval in zip(self.columns, has_intervals, strict=True):
            header += [name, f"{name} low", f"{name} high"] if has_interval else [name]
        rows = [[value for values in map(_csv_values, row, has_intervals) for value in values] for row in self.rows]
        return [header, *rows]


def _csv_values(cell: Cell, has_interval: bool) -> list[Any]:
    values: list[Any] = [cell]
    if isinstance(cell, Measure):
        values = [cell.mean, cell.low, cell.high]
    elif has_interval:
        values = [cell, None, None]
    return [None if isinstance(value, float) and math.isnan(value) else value for value in values]


class Results(dict[str, Any]):
    """A command's results as a dict of plain JSON values. A notebook shows them as their `table()`."""

    def __init__(self, values: dict[str, Any], tabulate: Callable[[Any], Table]) -> None:
        super().__init__(values)
        self._tabulate = tabulate

    def table(self) -> Table:
        """Return the main figures as a `Table`."""
        return self._tabulate(self)

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Print the table, so that a notebook does not store thousands of lines of JSON beside the HTML."""
        self.table()._repr_pretty_(printer, cycle)


def _one_line(text: str) -> str:
    """Return a text as one line with its control characters spelt out, since LaTeX stops at those."""
    return printable(" ".join(text.split()))


def _latex_text(text: str) -> str:
    return re.sub(r"([-',])(?=\1)", r"\1{}", text.translate(_LATEX))


def _latex_number(text: str) -> str:
    return re.sub(r"(?<!e)([-+])", r"$\1$", text).replace(" %", r"\,\%")


_FORMATS: dict[str, Callable[[Table], str]] = {".csv": Table.csv, ".md": Table.markdown, ".tex": Table.latex}


def check_table_file(path: str | os.PathLike[str] | None, *inputs: str | os.PathLike[str]) -> None:
    """Refuse, before the work starts, a `path` that cannot take a table or would replace one of the `inputs`."""
    if path is None:
        return
    file = Path(path).expanduser().resolve()
    if Path(path).suffix.lower() not in _FORMATS or file.is_dir() or any(each.is_file() for each in file.parents):
        raise InputError(f"Cannot write a table to {path}. Name a file that ends in .csv, .md or .tex.")
    if any(file == Path(each).expanduser().resolve() for each in inputs):
        raise InputError(f"Cannot write a table to {path}, which this command needs. Name a new file.")
