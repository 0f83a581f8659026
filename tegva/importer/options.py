"""What the user may say of a table that could be read in several ways. The command line takes its help from here."""

from dataclasses import dataclass, fields
from typing import Literal, get_args

from tegva.errors import InputError

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]


@dataclass(frozen=True)
class Spelling:
    """How to read a table. Each is needed only if a message asks for it.

    Parameters
    ----------
    decimal
        The table's decimal mark. The other one then separates thousands.
    dates
        The order of day, month and year in a date like 01/02/25.
    sheet
        The name of the workbook's sheet.
    """

    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        for field, choices in zip(fields(self), (DecimalMark, DateOrder), strict=False):
            if (value := getattr(self, field.name)) not in (None, *get_args(choices)):
                raise InputError(f"`{field.name}` cannot be {value!r}. Choose from: {', '.join(get_args(choices))}.")


UNSAID = Spelling()
