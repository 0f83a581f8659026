"""Find the table among the rows of a file, and leave out its title, units, totals and remarks."""

import re
from collections import Counter
from itertools import chain, compress, islice
from typing import NamedTuple

from tegva.errors import InputError
from tegva.importer.files import SAMPLE_LINES, Cell, Rows, expected_names, name_key
from tegva.importer.numbers import NO_NUMBER, UNITS, read_number

QUANTITY = re.compile(r"[-+−$€£(]*[.,]?\d")  # how a number or a date begins
UNIT = re.compile(rf"[(\[].*[)\]]|[-:=#]+|(?i:units?|id|name|text)|{UNITS.pattern}")
TOTALS = {"Total", "TOTAL", "total", "Subtotal", "SUBTOTAL", "subtotal"}
TOTAL = re.compile(r"(.+ )?(sub-?)?totals?( .+)?:?", re.IGNORECASE)
SUMMARY = re.compile(
    rf"{TOTAL.pattern}|(sum|summe|gesamt|somme|count|mean|average|avg|[合总總][計计]):?", re.IGNORECASE
)
MIDWAY = re.compile(r"(?i)total|^# |^```")  # may label a total or a remark between rows of data
REMARK = re.compile(r"# .*|(?=\D).*[^\W\d]{2}.*[ :].*|\(\d+ rows?.*\)")


class Layout(NamedTuple):
    """A table's column names and rows of data, with notes that tell the user what was left out or filled in."""

    names: tuple[str, ...]
    body: Rows  # each as wide as the names
    notes: tuple[str, ...]


def find_table(path: str, unit: str, rows: Rows, expect: set[str], actions: str) -> Layout:
    """Split a file's rows into the header and the data.

    `unit` is what messages call a row of this file: "line" or "row". `expect` and `actions` are as in `read_table`.
    """
    if not rows:
        return Layout((), {}, ())
    header_line = _header_line(rows, expect)
    header = rows[header_line]
    width = _used_width(header)
    body = {line: row for line, row in rows.items() if line > header_line and row != header}
    extras = _rows_without_data(body, width, [name_key(name) == name_key(actions) for name in header])
    notes = [f"Left out {unit} {line} of {path}, {what}: {_shown(body.pop(line))}." for line, what in extras.items()]
    for line, row in body.items():
        if (len(row) > width and _used_width(row) > width) or (len(row) == 1 < width - 1 and _is_remark(row)):
            raise InputError(
                f"{path}, {unit} {line}: {len(row)} cells, but the header on {unit} {header_line} names {width} "
                "columns. Remove notes from the table, and quote cells that contain the separator."
            )
    if short := [line for line, row in body.items() if len(row) < width]:
        notes.append(f"Rows whose last cells are missing, and count as empty: {len(short):,}, from {unit} {short[0]}.")
    body = {line: row if len(row) == width else row[:width] + [""] * (width - len(row)) for line, row in body.items()}
    return Layout(tuple(map(str, header[:width])), body, tuple(notes))


def _header_line(rows: Rows, expect: set[str]) -> int:
    """Return the first line with the most expected names or, without any, the first that is as wide as the table."""
    top = list(islice(rows.items(), SAMPLE_LINES))
    usual_width = Counter(_used_width(row) for _, row in top).most_common(1)[0][0]

    def fitness(row: list[Cell]) -> tuple[int, bool]:
        # pandas leaves the first column, its index, without a name.
        return expected_names(row, expect), _used_width(row) >= usual_width and "" not in row[1:usual_width]

    return max(top, key=lambda entry: fitness(entry[1]))[0]


def _rows_without_data(body: Rows, width: int, holds_actions: list[bool]) -> dict[int, str]:
    """Return the lines below the header that hold no data, each with a phrase that says what it holds instead."""
    lines, rows = list(body), list(body.values())
    uses = Counter(chain.from_iterable(rows))
    has_units = width > 1 and len(rows) > 1 and _is_units(rows[0], rows[1:SAMPLE_LINES])
    extras = {lines[0]: "which gives units"} if has_units else {}
    # Where rows of data fill only their first cell, such a row is a remark only if it lacks the others.
    has_bare_rows = any(row[0] != "" and row.count("") == len(row) - 1 and uses[row[0]] > 1 for row in rows)
    closing = True  # stays true, from the last row upwards, until a row of data is met
    for index in range(len(rows) - 1, 0, -1):
        row = rows[index]
        if not closing and row[0] != "" and not MIDWAY.search(str(row[0])):  # most rows end here, which is fast
            continue
        label, *rest = _filled(row)
        is_repeated_total = label in TOTALS and sum(label in near for near in rows[index - 1 : index + 2]) == 1
        is_action = label in compress(row, holds_actions) and (
            str(label)[0].islower() or (str(label)[0].isupper() and not (closing and uses[label] == 1))
        )
        if isinstance(label, str) and (uses[label] == 1 or is_repeated_total) and not is_action:
            is_sum = (width > 1 and SUMMARY.fullmatch(label)) if closing else (rest and TOTAL.fullmatch(label))
            is_aside = (closing or label.startswith("# ")) and width > 1 and (len(row) < width or not has_bare_rows)
            if is_sum and all(map(_is_figure, rest)):
                extras[lines[index]] = "which sums up others"
            elif label == "```" or (is_aside and _is_remark(row)):
                extras[lines[index]] = "which is a remark"
        closing = closing and lines[index] in extras
    return dict(sorted(extras.items()))


def _is_units(row: list[Cell], below: list[list[Cell]]) -> bool:
    """Return whether the row under the header gives units, judging by the rows `below` it.

    None of its cells may look like data. Words above columns of numbers count as units, unless none of them is a known
    unit and the row also has plain text above another column.
    """
    cells = {index: str(cell) for index, cell in enumerate(row) if str(cell).casefold() not in NO_NUMBER}
    over_quantities: list[bool] = []  # for each cell above numbers, whether it looks like a unit
    beside: list[bool] = []  # the same for the other cells
    for index, cell in cells.items():
        column = [str(other[index]) for other in below if index < len(other) and other[index] != ""]
        if cell in column or _is_figure(cell) or (QUANTITY.match(cell) and not cell.startswith("1/")):
            return False
        is_quantity = 2 * sum(bool(QUANTITY.match(other)) for other in column) > len(column)
        (over_quantities if is_quantity else beside).append(bool(UNIT.fullmatch(cell)))
    if over_quantities:
        return any(over_quantities) or all(beside)
    return all(re.fullmatch(r"[(\[].*[)\]]|:?-+:?", str(cell)) for cell in _filled(row))


def _is_remark(row: list[Cell]) -> bool:
    return len(_filled(row)) == 1 and bool(REMARK.fullmatch(str(row[0])))


def _is_figure(cell: Cell) -> bool:
    return not isinstance(cell, str) or cell.casefold() in NO_NUMBER or bool(read_number(cell))


def _filled(row: list[Cell]) -> list[Cell]:
    return [cell for cell in row if cell != ""]


def _shown(row: list[Cell]) -> str:
    return repr(" ".join(map(str, _filled(row)))[:60])


def _used_width(row: list[Cell]) -> int:
    """Return the number of cells up to the last one that is filled."""
    return max(index for index, cell in enumerate(row, 1) if cell != "")
