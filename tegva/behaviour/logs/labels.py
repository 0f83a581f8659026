"""Read a table's cells as names: of actions, episodes, regimes and categories."""

import re
import unicodedata
from collections.abc import Iterable, Set
from decimal import Decimal

import numpy as np

from tegva.importer.numbers import MISSING
from tegva.importer.user_tables import UserTable

WRITTEN_AS_FLOAT = re.compile(r"-?\d+[.,]0{1,2}|-?\d([.,]\d+)?[eE]\+\d\d?")
NO_LABEL = frozenset(MISSING - {"none"})  # `none` could well be an action
MOST_NOTES = 10  # on the spellings of one column


def labels(table: UserTable, name: str, missing: Set[str] = NO_LABEL) -> np.ndarray:
    """Return a column as names. 12.0 becomes 12 and NA becomes '', since a spreadsheet, pandas or R may write those."""
    cells = table.text(name)
    plain = {cell: "" if cell.casefold() in missing else _without_zero_decimals(cell) for cell in set(cells)}
    return np.array([plain[cell] for cell in cells], dtype=object)


def _without_zero_decimals(cell: str) -> str:
    if WRITTEN_AS_FLOAT.fullmatch(cell) and (number := Decimal(cell.replace(",", "."))) == int(number):
        return str(int(number))
    return cell


def spelling_notes(names: Iterable[str], kind: str) -> list[str]:
    """Return a note for each name that differs from an earlier one only in case, in width or by a closing point.

    `kind` says what the names are, in the plural.
    """
    first_spellings: dict[str, str] = {}
    notes = []
    for name in dict.fromkeys(names):
        plain = re.sub(r"\.+(?=$|[(,)])", "", unicodedata.normalize("NFKC", name).casefold())
        if (first := first_spellings.setdefault(plain, name)) != name:
            notes.append(f"{first!r} and {name!r} count as different {kind}. If they are one, spell them alike.")
    if len(notes) > MOST_NOTES:
        return [*notes[:MOST_NOTES], f"So do {len(notes) - MOST_NOTES:,} more pairs of {kind}."]
    return notes
