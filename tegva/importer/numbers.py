"""Numbers as people and spreadsheets write them, read exactly."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

MISSING = {"", "na", "n/a", "nan", "null", "none"}
NO_NUMBER = MISSING | {"#n/a", "<na>", "-", "–", "—", "?"}
MARKS = {"point": ".", "comma": ","}

# Besides these, any word after a space is a unit, and a lower-case one without it. So 2nd, 1a and 5G stay names.
UNITS = re.compile(
    r"[%‰$€£¥₹]|°[CFK]?|[nuµμm]?s|[kcm]?m|[km]?g|[hdkKM]|[kMG]?(?:Hz|Pa|W|Wh)"
    r"|(?i:(?:m?sec|(?:milli)?second|min|minute|hr|hour|day|week|byte|pt|point)s?|[kmgt]i?b|[kmg]?bps|m?bar|usd|eur)"
)
SCALES = {"%", "‰", "k", "K", "m", "M", "mn", "bn", "Mio", "Mio.", "thousand", "million", "billion"}
_PLAIN = str.maketrans(
    dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}\N{FULLWIDTH HYPHEN-MINUS}", "-")
    | dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}'", " ")
    | {"\N{FULLWIDTH FULL STOP}": ".", "\N{FULLWIDTH COMMA}": ",", "\N{FULLWIDTH PERCENT SIGN}": "%"}
)
_PARTS = re.compile(
    r"(?P<sign>[+-]?) ?(?P<currency>[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF|JPY|) ?(?P<inner_sign>[+-]?)"
    r"(?P<digits>[.,]?\d(?:[\d., ]*[\d.,])?)(?:[eE](?P<exponent>[+-]?\d{1,4}))?(?P<last_sign>-(?= |$)|)"
    rf"(?P<unit> ?(?:{UNITS.pattern})|(?!(?i: ?[ap]\.?m\.?|st|nd|rd|th)$)(?: [^\d\s.,:+-]\S*|[a-z][a-z/]+)|)"
)
_DIGITS = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}(?:[ {other}]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})(?:[{mark}](\d*))?")
    for mark, other in (".,", ",.")
}
_SIMPLE = {mark: re.compile(rf"-?\d+(?:[{mark}]\d+)?(?:[eE][+-]?\d\d?)?") for mark in MARKS.values()}
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}(?!\d)")
_IP_ADDRESS = re.compile(r"[12]?\d?\d(\.[12]\d\d){3}")


class Number(NamedTuple):
    values: dict[str, Decimal]  # under each decimal mark that the cell allows
    unit: str
    digits: str


def read_number(cell: str) -> Number | None:
    """None if the cell is no number. A percentage is its share, as in a spreadsheet."""
    text = cell.translate(_PLAIN).strip()
    if text.casefold().lstrip("+-") in ("inf", "infinity"):
        return Number(dict.fromkeys(_DIGITS, Decimal(text.lstrip("+-"))), "", "")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    parts = _PARTS.fullmatch(text)
    if not parts or _IP_ADDRESS.fullmatch(text):
        return None
    sign, unit = parts["sign"] + parts["inner_sign"] + parts["last_sign"], parts["currency"] + parts["unit"].strip()
    exponent = int(parts["exponent"] or 0) - 2 * (unit == "%")
    values = {
        mark: Decimal(f"{sign}{re.sub('[., ]', '', found[1])}.{found[2] or 0}e{exponent}")
        for mark, pattern in _DIGITS.items()
        if len(sign) < 2 and (found := pattern.fullmatch(parts["digits"]))
    }
    return Number(values, unit.removesuffix("s") if len(unit) > 3 else unit, parts["digits"]) if values else None


def telling_cells(cells: list[str]) -> list[str] | None:
    """Of a column of simple numbers, one that settles its decimal mark, if it has any. None for other columns."""
    if not any(all(map(pattern.fullmatch, cells)) for pattern in _SIMPLE.values()):
        return None
    marked = [cell for cell in cells if "." in cell or "," in cell]
    if certain := next((cell for cell in marked if not _MAYBE_THOUSANDS.match(cell)), None):
        return [certain]
    return None if marked else []


def is_ambiguous(number: Number) -> bool:
    return len(number.values) > 1 and number.values["."] != number.values[","]


def possible_marks(numbers: Iterable[Number]) -> set[str]:
    return set(MARKS.values()).intersection(*(number.values for number in numbers))


def likely_mark(numbers: list[Number], separator: str, elsewhere: str | None) -> str | None:
    """For a column that reads either way, such as 950 and 1.020. None if a guess could change its order.

    `elsewhere` is the decimal mark that other numbers of the same source show.
    """
    written = {"." if "." in number.digits else "," for number in numbers if is_ambiguous(number)}
    if len(written) > 1:
        return None
    (mark,) = written
    if mark == "." and separator == ",":
        return None if elsewhere == "," else mark
    if elsewhere not in (None, mark):
        return elsewhere
    doubtful = list(filter(is_ambiguous, numbers))
    bare = max((int(number.digits) for number in numbers if number.digits.isdigit()), default=0)
    padded = any(number.digits.endswith("0") for number in doubtful)  # what writes 2 for 2.000 writes 1.02 for 1.020
    if elsewhere:
        return None if padded and 100 <= bare < 1000 else mark
    if 100 <= bare < 1000:  # just how a column that passes 1,000 looks
        return None
    if mark == ",":
        return mark if separator == ";" else None
    alike = bare < 10 * max(abs(number.values[mark]) for number in doubtful)
    return mark if not bare or bare >= 1000 or (alike and not padded and separator != ";") else None
