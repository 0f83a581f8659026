"""Read numbers as people and spreadsheets write them, with every digit.

A cell is split into its digits and what surrounds them: a sign, a currency or a unit. Babel then reads the digits.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from ipaddress import IPv4Address
from typing import NamedTuple

from babel import Locale
from babel.numbers import NumberFormatError, parse_decimal

MISSING = {"", "na", "n/a", "nan", "null", "none"}
NO_NUMBER = MISSING | {"#n/a", "<na>", "-", "–", "—", "?"}  # what else stands for a missing number
MARKS = {"point": ".", "comma": ","}

# Besides these, any word after a space is a unit, and a lower-case one without it. So 2nd, 1a and 5G stay names.
UNITS = re.compile(
    r"[%‰$€£¥₹]|°[CFK]?|[nuµμm]?s|[kcm]?m|[km]?g|[hdkKM]|[kMG]?(?:Hz|Pa|W|Wh)"
    r"|(?i:(?:m?sec|(?:milli)?second|min|minute|hr|hour|day|week|byte|pt|point)s?|[kmgt]i?b|[kmg]?bps|m?bar|usd|eur)"
)
# These units change a number's size, so a plain number beside them is ambiguous.
SCALES = {"%", "‰", "k", "K", "m", "M", "mn", "bn", "Mio", "Mio.", "thousand", "million", "billion"}

_LOCALES = {".": (Locale("en", "US"), Locale("en", "IN")), ",": (Locale("de", "DE"),)}  # by their decimal mark
_OTHER_MARK = {".": ",", ",": "."}
_TO_ASCII = str.maketrans(
    dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}\N{FULLWIDTH HYPHEN-MINUS}", "-")
    | dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}'", " ")
    | {"\N{FULLWIDTH FULL STOP}": ".", "\N{FULLWIDTH COMMA}": ",", "\N{FULLWIDTH PERCENT SIGN}": "%"}
)
_PARTS = re.compile(
    r"(?P<sign>[+-]?) ?(?P<currency>[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF|JPY|) ?(?P<inner_sign>[+-]?)"
    r"(?P<digits>[.,]?\d(?:[\d., ]*[\d.,])?|(?i:inf(?:inity)?)$)(?P<exponent>[eE][+-]?\d{1,4}|)"
    r"(?P<last_sign>-(?= |$)|)"
    rf"(?P<unit> ?(?:{UNITS.pattern})|(?!(?i: ?[ap]\.?m\.?|st|nd|rd|th)$)(?: [^\d\s.,:+-]\S*|[a-z][a-z/]+)|)"
)


class WrittenNumber(NamedTuple):
    """The parts of a cell that looks like a number. Its value may depend on which mark is the decimal one."""

    digits: str  # with any decimal mark and thousands separators
    unit: str = ""
    factor: Decimal = Decimal(1)  # from the sign, the exponent and a percent sign

    def value(self, mark: str) -> Decimal | None:
        """Return the number if `mark` is the decimal mark, or None if the digits do not allow that mark."""
        digits = self.digits.replace(" ", _OTHER_MARK[mark])
        if _OTHER_MARK[mark] not in digits:
            return self.factor * Decimal(digits.replace(mark, ".")) if digits.count(mark) < 2 else None
        for locale in _LOCALES[mark]:
            with suppress(NumberFormatError, InvalidOperation):
                return self.factor * parse_decimal(digits, locale, strict=True)
        return None

    @property
    def marks(self) -> set[str]:
        """The decimal marks that the digits allow: both for 950 or 1.020, and only the point for 0.5."""
        return {mark for mark in _LOCALES if self.value(mark) is not None}


def split_number(cell: str) -> WrittenNumber | None:
    """Return the parts of a cell, or None if it does not look like a number. 10% is 0.1, as in a spreadsheet."""
    if cell.replace(".", "", 1).isdecimal():  # most cells end here, which is fast
        return WrittenNumber(cell)
    text = cell.translate(_TO_ASCII).strip()
    if text.startswith("(") and text.endswith(")"):  # as accountants write a negative number
        text = "-" + text[1:-1]
    parts = _PARTS.fullmatch(text)
    if not parts or _is_ip_address(text):
        return None
    sign = parts["sign"] + parts["inner_sign"] + parts["last_sign"]
    if len(sign) > 1:
        return None
    unit = parts["currency"] + parts["unit"].strip()
    factor = Decimal(f"{sign}1{parts['exponent']}")
    if unit == "%":
        factor /= 100
    if len(unit) > 3:
        unit = unit.removesuffix("s")  # "1 widget" and "2 widgets" have the same unit
    return WrittenNumber(parts["digits"], unit, factor)


def read_number(cell: str) -> WrittenNumber | None:
    """Return the parts of a cell if it is a number under at least one decimal mark, and otherwise None."""
    number = split_number(cell)
    return number if number and number.marks else None


def _is_ip_address(text: str) -> bool:
    if text.count(".") != 3:
        return False
    with suppress(ValueError):
        IPv4Address(text)
        return True
    return False


def conventional_mark(
    numbers: Collection[WrittenNumber], separator: str, elsewhere: str | None, fitted: str | None
) -> str | None:
    """Return the decimal mark of a column that can be read under both, or None if the user has to name it.

    `separator` is the file's, `elsewhere` is the decimal mark of its other columns, and `fitted` is the mark that this
    column had when a model was fitted on it. docs/reference/tables.md lists the rules.
    """
    written = {mark for number in numbers for mark in _LOCALES if mark in number.digits}
    if len(written) > 1:
        return None
    (mark,) = written
    known = elsewhere or fitted
    if mark == "." and separator == ",":
        return None if known == "," else mark
    if known and (known != mark or fitted == mark):
        return known
    largest_plain = max((int(number.digits) for number in numbers if number.digits.isdecimal()), default=0)
    marked = [number for number in numbers if mark in number.digits]
    # A program that writes 2 for 2.000 also writes 1.02 for 1.020, so a last zero speaks for thousands.
    has_last_zero = any(number.digits.endswith("0") for number in marked)
    if 100 <= largest_plain < 1000:  # whole numbers that pass a thousand look just like this: 950, 1.020
        return mark if known and not has_last_zero else None
    if known or (mark == "," and separator == ";"):
        return mark
    if mark == ",":
        return None
    if not 0 < largest_plain < 1000:
        return mark
    are_of_like_size = largest_plain < 10 * max(abs(number.value(mark) or Decimal(0)) for number in marked)
    return mark if are_of_like_size and not has_last_zero and separator != ";" else None
