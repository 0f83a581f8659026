"""The options for a table that could be read in several ways. The command line takes its help from here."""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self, get_args

from tegva.errors import InputError

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]


@dataclass(frozen=True)
class Spelling:
    """How a table writes its numbers and times, and which sheet holds it. Give these when a message asks for them.

    Parameters
    ----------
    decimal
        The table's decimal mark. The other mark then separates thousands.
    dates
        The order of day, month and year in a date like 01/02/25.
    sheet
        The name of the workbook's sheet that holds the table.
    time_format
        The format of the times, in the codes of Python's strptime, such as "%d/%m/%Y %H:%M"; or ISO8601; or number.
        If --time names several columns, this is the format of their cells joined by spaces.
    """

    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    sheet: str | None = None
    time_format: str | None = None

    def __post_init__(self) -> None:
        for name, choices in (("decimal", get_args(DecimalMark)), ("dates", get_args(DateOrder))):
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"`{name}` cannot be {value!r}. Choose from: {', '.join(choices)}.")
        if self.dates and self.time_format:
            raise InputError("--time-format already says which part of a date is the day. Leave out --dates.")

    @classmethod
    def pop_from(cls, keywords: dict[str, Any]) -> Self:
        """Remove these options from a function's keyword arguments, and return them."""
        return cls(**{field.name: keywords.pop(field.name, None) for field in fields(cls)})


UNSAID = Spelling()  # no option is given
