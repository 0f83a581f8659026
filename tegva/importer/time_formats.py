"""Read a column of times in each format that fits all of its cells. Python's `datetime` does the parsing.

This module never chooses between formats. `times.py` accepts a column only if all of them give the same order.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache, partial
from itertools import product
from typing import NamedTuple, TypeAlias

from tegva.errors import require

Time: TypeAlias = int | Decimal  # microseconds, or the number that a cell holds
Format: TypeAlias = tuple[str, ...]  # a strptime format, and its forms with fewer parts, such as without seconds

HOUR = 3600 * 10**6
DAY = 24 * HOUR
YEAR = 366 * DAY
ISO, NUMBER = "ISO8601", "number"  # the two values of --time-format that are not strptime formats

NUMERIC_DATES = {  # each with its order of day, month and year
    separator.join(f"%{part}" for part in order.replace("y", year)): order
    for order, separator, year in product(("dmy", "mdy", "ymd"), ("/", "-", ".", ". ", " ", ""), "Yy")
    if (separator, year) != (" ", "y")
} | {"%Y年%m月%d日": "ymd", "%y年%m月%d日": "ymd"}
NAMED_DATES = [
    weekday + date.replace("%b", month)
    for weekday in ("", "%a, ", "%a ", "%A, ", "%A ")
    for month in ("%b", "%b.", "%B")
    for date in (
        *("%d %b %Y", "%d %b %y", "%d. %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y", "%d%b%Y", "%d %b"),
        *("%b %d, %Y", "%b %d %Y", "%b %d", "%Y-%b-%d", "%Y %b %d"),
    )
]
CLOCKS: list[Format] = [
    ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%H:%M:%S,%f"),
    ("%H:%M:%S:%f",),
    ("%I:%M:%S %p", "%I:%M %p", "%I:%M:%S.%f %p", "%I %p"),
    ("%I:%M:%S%p", "%I:%M%p", "%I:%M:%S.%f%p", "%I%p"),
]
# These are clocks only after a date with a year. Alone, 14.05.30 could be a date and 2025 a year.
CLOCKS_WITHOUT_COLONS: list[Format] = [
    ("%H.%M.%S", "%H.%M", "%H.%M.%S.%f"),
    ("%H-%M-%S", "%H-%M"),
    ("%H%M%S", "%H%M", "%H%M%S.%f"),
]
OFFSETS = ["", "%z", " %z", " UTC%z", " GMT%z"]

_BETWEEN_DATE_AND_CLOCK = re.compile(r",? +(?:at |- )?|[T_-]|(?<=\d{4}):")
_ZONE_NAME = re.compile(r" [A-Z]{3,5}\b")
# `fromisoformat` also takes what is not ISO 8601: it would read 10-01 as ten o'clock in another time zone.
_ISO = re.compile(r"\d{4}-?(?:\d\d-?\d\d|W\d\d-?\d)(?:[T ]\d\d(?::?\d\d(?::?\d\d(?:[.,]\d+)?)?(?: ?[Z+-].*)?)?)?")
_BELOW_MICROSECONDS = re.compile(r"(?<=[.,:]\d{6})\d+")  # `datetime` cannot hold these digits
_COUNT_AFTER_SECONDS = re.compile(r":\d\d?:\d\d?:(\d+)(?![\d:])")
# These are the letters and points in 31st, Sept and p.m. that `strptime` does not take.
_UNKNOWN_TO_STRPTIME = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b|(?<=sep)t\b|(?<=[ap])\.(?=m\b)|(?<=[ap]\.m)\.", re.I)
_OFFSET_IN_HOURS = re.compile(r"(:\d\d(?:[.,]\d+)? ?[+-]\d\d)$")  # `strptime` needs its minutes too
_STOPWATCH = re.compile(r"\d+(:[0-5]\d){1,2}([.,]\d+)?")
_CODES = "YymbBdjaAHIpMSfz%"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEARS = range(1600, 2300)  # so that 20120105 is not also 20 December of the year 105
_LONGEST_CELL = 64


class Reading(NamedTuple):
    """A column's times in one format. They end before the first cell that does not fit the format."""

    times: list[Time]
    format: str = ""  # as --time-format takes it; empty if it cannot be named
    date_order: str = ""  # as --dates takes it; empty unless the date is all digits
    cycle: int = 0  # the time after which they start again: a day if they have no date, a year if they have no year


def read_in_format(cells: Sequence[str], given: str) -> list[Reading]:
    """Read cells in the format that the user gave."""
    if given == ISO:
        return _iso_readings(cells)
    codes = re.findall(r"%(.?)", given)
    advice = 'Write it like "%Y-%m-%d %H:%M:%S", with the codes ' + " ".join(f"%{code}" for code in _CODES[:-1]) + "."
    require(bool(codes), f"--time-format {given!r} has no codes. {advice}")
    for code in codes:
        require(code in set(_CODES), f"--time-format cannot use %{code}. {advice}")
        require(code == "%" or codes.count(code) == 1, f"--time-format has %{code} twice. {advice}")
    require(("I" in codes) == ("p" in codes), "--time-format needs %I and %p together, or %H for a 24-hour clock.")
    require(
        not {"a", "A"} & set(codes) or bool({"d", "j"} & set(codes)),
        "A weekday does not say which week it is in. Name a column with the date in --time.",
    )
    return [_strptime_reading(cells, (given,))]


def read_in_known_formats(cells: Sequence[str]) -> list[Reading]:
    """Read cells as ISO 8601, or else in each of the usual formats that fits the longest of them."""
    readings = _iso_readings(cells)
    if len(readings[0].times) == len(cells):
        return readings
    longest = max(cells, key=len)
    formats = list(_formats_of(longest)) or list(_formats_of(cells[0]))
    readings += [_strptime_reading(cells, *found) for found in formats]
    return readings + _stopwatch_readings(cells)


def read_as_digits(cells: Sequence[str], short_dates: bool) -> list[Reading]:
    """Read whole numbers as the dates or times of day that they could also be, such as 31032025 or 093000.

    Six digits are tried as a date only with `short_dates`, or if a leading zero shows that they are not a quantity.
    """
    width = max(map(len, cells))
    if not all(cell.isdecimal() and len(cell) >= width - 1 for cell in cells):
        return []
    has_leading_zero = any(len(cell) == width and cell.startswith("0") for cell in cells)
    padded = [cell.zfill(width) for cell in cells]  # a spreadsheet drops leading zeros
    readings = []
    if width == 8 or (width == 6 and (short_dates or has_leading_zero)):
        readings += [_strptime_reading(padded, *found) for found in _formats_of(padded[0])]
    if width in (12, 14):
        clock = "%H%M" if width == 12 else "%H%M%S"
        for date in ("%d%m%Y", "%m%d%Y", "%Y%m%d"):
            readings.append(_strptime_reading(padded, (date + clock,), NUMERIC_DATES[date]))
    if has_leading_zero and width in (4, 6):
        readings.append(_strptime_reading(padded, ("%H%M" if width == 4 else "%H%M%S",)))
    return readings


def has_uneven_milliseconds(cells: Sequence[str]) -> bool:
    """Return whether the digits after a colon that follows the seconds vary in length, as in 14:05:29:61."""
    return len({len(found[1]) for cell in cells if (found := _COUNT_AFTER_SECONDS.search(cell))}) > 1


def _formats_of(cell: str) -> Iterator[tuple[Format, str]]:
    """Yield each of the usual formats that fits a cell, with its order of day, month and year."""
    if len(cell) > _LONGEST_CELL:
        return
    zones = OFFSETS + _ZONE_NAME.findall(cell)  # a name's offset is not known, so every cell must have the same name
    whole_dates = ["%Y-%m", "%Y/%m", "%b %Y", "%B %Y"]
    for zone in zones:  # as C's ctime and the date command write them
        whole_dates += [f"%a %b %d %H:%M:%S{zone} %Y", f"%a %b %d %H:%M:%S %Y{zone}"]
    for date in _fitting_dates(cell) + [date for date in whole_dates if _fits(cell, date)]:
        yield (date,), NUMERIC_DATES.get(date, "")
    for clock in _fitting_clocks(cell, CLOCKS, zones):
        yield clock, ""
    for gap in _BETWEEN_DATE_AND_CLOCK.finditer(cell):
        for date in _fitting_dates(cell[: gap.start()]):
            clocks = CLOCKS + CLOCKS_WITHOUT_COLONS if "%y" in date.lower() else CLOCKS
            for clock in _fitting_clocks(cell[gap.end() :], clocks, zones):
                forms = tuple(date + gap[0] + form for form in clock)
                has_offset = "%z" in clock[0]
                yield forms if has_offset else (*forms, date), NUMERIC_DATES.get(date, "")
        for clock in _fitting_clocks(cell[: gap.start()], CLOCKS, zones):  # the time may also come first
            for date in _fitting_dates(cell[gap.end() :]):
                yield tuple(form + gap[0] + date for form in clock), NUMERIC_DATES.get(date, "")


def _fitting_dates(text: str) -> list[str]:
    return [date for date in (*NUMERIC_DATES, *NAMED_DATES) if _fits(text, date)]


def _fitting_clocks(text: str, clocks: list[Format], zones: list[str]) -> list[Format]:
    zoned = (tuple(form + zone for form in clock) for clock in clocks for zone in zones)
    return [clock for clock in zoned if any(_fits(text, form) for form in clock)]


def _fits(text: str, form: str) -> bool:
    return _strptime(text, (form,)) is not None


def _strptime_reading(cells: Sequence[str], forms: Format, date_order: str = "") -> Reading:
    times = _read_while_fitting(cells, partial(_strptime, forms=forms))
    shown = next((form for form in forms if _fits(cells[0], form)), forms[0])
    return Reading(times, shown, date_order, _cycle(forms[0]))


def _strptime(cell: str, forms: Format) -> Time | None:
    """Return a cell's time in the first form that fits it, or None."""
    if ":%f" in forms[0]:  # after a colon the digits are a count: 61 comes before 120
        cell = _with_padded_count(cell, forms[0])
    if forms[0].endswith("%z"):
        cell = _OFFSET_IN_HOURS.sub(r"\g<1>00", cell)
    text, fine_part = _split_below_microseconds(_UNKNOWN_TO_STRPTIME.sub("", cell))
    for form in forms:
        if not _full_width_pattern(form).search(text):
            continue
        with suppress(ValueError):
            if "%Y" in form or "%y" in form:
                moment = datetime.strptime(text, form)
            else:  # a leap year makes room for 29 February
                moment = datetime.strptime(f"{text} 2000", f"{form} %Y")
            if moment.year in _YEARS:
                return _microseconds(moment) + fine_part
    return None


def _with_padded_count(cell: str, form: str) -> str:
    """Return a cell with zeros before the digits that the form's `:%f` stands for, so that they fill nine places."""
    colons = form[: form.index("%f")].count(":")
    return re.sub(rf"^((?:[^:]*:){{{colons}}})(\d+)", lambda found: found[1] + found[2].zfill(9), cell)


@cache
def _full_width_pattern(form: str) -> re.Pattern[str]:
    """Return a pattern for the runs of digits that codes without a separator need.

    Without it `strptime` would read 10502, which has lost its leading zero, as 10:50:02.
    """
    runs = re.findall(r"(?:%[YymdHIMS]){2,}", form)
    return re.compile(".*".join(rf"\d{{{len(run) + 2 * run.count('Y')}}}" for run in runs))


def _cycle(form: str) -> int:
    """Return the time after which times in this format start again, or 0 if they never do."""
    codes = set(re.findall(r"%(.)", form))
    for largest_part, cycle in (("Yy", 0), ("mbBj", YEAR), ("d", 31 * DAY), ("HI", DAY)):
        if codes.intersection(largest_part):
            return cycle
    return 0


def _iso_readings(cells: Sequence[str]) -> list[Reading]:
    """Read ISO 8601. Beside times with an offset, those without one are read in the first and in the last time zone."""
    has_offset: set[bool] = set()

    def read(cell: str, assumed_offset: int) -> Time | None:
        text, fine_part = _split_below_microseconds(cell)
        if _ISO.fullmatch(text):
            with suppress(ValueError):
                moment = datetime.fromisoformat(text)
                has_offset.add(moment.tzinfo is not None)
                return _microseconds(moment) + fine_part - (0 if moment.tzinfo else assumed_offset)
        return None

    earliest = _read_while_fitting(cells, partial(read, assumed_offset=14 * HOUR))
    if len(has_offset) < 2:
        return [Reading(earliest, ISO)]
    return [Reading(earliest), Reading(_read_while_fitting(cells, partial(read, assumed_offset=-12 * HOUR)))]


def _stopwatch_readings(cells: Sequence[str]) -> list[Reading]:
    """Read elapsed times like 36:05:10, which pass a clock's limits. 5:30 is read as minutes, and as hours."""

    def read(cell: str, short_is_hours: bool) -> Time | None:
        if not (found := _STOPWATCH.fullmatch(cell)):
            return None
        parts = cell.replace(",", ".").split(":")
        if short_is_hours and len(parts) == 2 and not found[2]:
            parts.append("0")
        return 10**6 * sum(Decimal(part) * 60**place for place, part in enumerate(reversed(parts)))

    return [Reading(_read_while_fitting(cells, partial(read, short_is_hours=hours))) for hours in (False, True)]


def _read_while_fitting(cells: Sequence[str], read: Callable[[str], Time | None]) -> list[Time]:
    """Return the times of the cells, up to the first one that `read` gives None for."""
    read = cache(read)
    times = []
    for cell in cells:
        if (time := read(cell)) is None:
            break
        times.append(time)
    return times


def _split_below_microseconds(cell: str) -> tuple[str, Time]:
    """Return a cell without its digits beyond the microseconds, and the part of a microsecond that those give."""
    if found := _BELOW_MICROSECONDS.search(cell):
        return cell[: found.start()] + cell[found.end() :], Decimal(f"0.{found[0]}")
    return cell, 0


def _microseconds(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
