"""A table of results as CSV, Markdown, LaTeX or HTML. In each, a user's name stays text."""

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

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}  # not every Markdown dialect lets a backslash escape these
# An underscore inside a word means nothing, and most names here have one.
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
    """A figure with its interval. CSV gets the numbers in full, and the other formats get the text."""

    text: str
    mean: float | None
    low: float | None
    high: float | None


Cell: TypeAlias = str | int | float | Measure | None


def cell_text(cell: Cell) -> str:
    if isinstance(cell, Measure):
        return cell.text
    if isinstance(cell, float):
        return "n/a" if math.isnan(cell) else f"{cell:.6g}" if abs(cell) < 1e6 else f"{cell:.0f}"
    return "" if cell is None else str(cell)


def markdown_text(text: str) -> str:
    """One line of Markdown that shows this text and does nothing else."""
    text = _MARKUP.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), " ".join(text.split()))
    return _LIST_NUMBER.sub(r"\1\\\2", text)


def spreadsheet_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not text[1:].isdigit() else text


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def write(self, path: str | os.PathLike[str]) -> None:
        """As its name's ending says: .csv, .md or .tex."""
        check_table_file(path)
        write_file(path, _FORMATS[Path(path).suffix.lower()](self).encode(errors="replace"))

    def records(self) -> list[dict[str, Any]]:
        """The rows of the CSV file, as `pandas.DataFrame` takes them."""
        return [dict(zip(self._plain[0], row, strict=True)) for row in self._plain[1:]]

    def csv(self) -> str:
        content = io.StringIO()
        rows = ([spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in self._plain)
        csv.writer(content, lineterminator="\n").writerows(rows)
        return content.getvalue()

    def markdown(self) -> str:
        header, *rows = self._texts(markdown_text, str)
        rule = ["---:" if right else "---" for right in self._set_right]
        lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
        return "\n".join([*lines, "", markdown_text(self.caption), ""])

    def latex(self) -> str:
        """A `tabular` to put in a table of your own. It needs the package booktabs."""
        header, *rows = (f"{' & '.join(row)} \\\\" for row in self._texts(_latex_text, _latex_number))
        sides = "".join("r" if right else "l" for right in self._set_right)
        start = [f"% {' '.join(self.caption.split())}", rf"\begin{{tabular}}{{{sides}}}", r"\toprule"]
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
        rows = (self.columns, *self.rows)
        return [[words(cell) if isinstance(cell, str) else numbers(cell_text(cell)) for cell in row] for row in rows]

    def _holding(self, *kinds: type) -> list[bool]:
        return [any(isinstance(row[index], kinds) for row in self.rows) for index in range(len(self.columns))]

    @property
    def _set_right(self) -> list[bool]:
        return self._holding(int, float, Measure)

    @property
    def _plain(self) -> list[list[Any]]:
        """The header and the rows, with three columns for each measure."""
        measured = self._holding(Measure)

        def spread(cell: Cell, wide: bool) -> Sequence[Any]:
            values = cell[1:] if isinstance(cell, Measure) else (cell, None, None)[: 3 if wide else 1]
            return [None if isinstance(value, float) and math.isnan(value) else value for value in values]

        endings = [("", " low", " high") if wide else ("",) for wide in measured]
        header = [name + ending for name, each in zip(self.columns, endings, strict=True) for ending in each]
        return [header, *([value for each in map(spread, row, measured) for value in each] for row in self.rows)]


class Results(dict[str, Any]):
    """Plain JSON that also has a `table()`, as which a notebook shows it."""

    def __init__(self, values: dict[str, Any], tabulate: Callable[[Any], Table]) -> None:
        super().__init__(values)
        self._tabulate = tabulate

    def table(self) -> Table:
        return self._tabulate(self)

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Else a notebook would also store thousands of lines of JSON."""
        self.table()._repr_pretty_(printer, cycle)


def _latex_text(text: str) -> str:
    return re.sub(r"([-',])(?=\1)", r"\1{}", " ".join(text.split()).translate(_LATEX))


def _latex_number(text: str) -> str:
    return re.sub(r"(?<!e)([-+])", r"$\1$", text).replace(" %", r"\,\%")


_FORMATS: dict[str, Callable[[Table], str]] = {".csv": Table.csv, ".md": Table.markdown, ".tex": Table.latex}


def check_table_file(path: str | os.PathLike[str] | None, *inputs: str | os.PathLike[str]) -> None:
    """So that a mistyped name is found before the work, and costs none of the command's `inputs`."""
    if path is None:
        return
    file = Path(path).expanduser().resolve()
    if Path(path).suffix.lower() not in _FORMATS or file.is_dir() or any(each.is_file() for each in file.parents):
        raise InputError(f"Cannot write a table to {path}. Name a file that ends in .csv, .md or .tex.")
    if any(file == Path(each).expanduser().resolve() for each in inputs):
        raise InputError(f"Cannot write a table to {path}, which this command needs. Name a new file.")
