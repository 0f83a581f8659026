"""The order in time of a table's rows, from numbers, dates or times of day. Nothing passes through a float."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from dateutil import parser

from tegva.errors import InputError
from tegva.importer.user_tables import UserTable

DAY, YEAR = 86_400, 366 * 86_400
NO_YEAR = datetime(4, 1, 1)  # a leap year that no log has
EPOCH, LOCAL_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
CLOCK = re.compile(r"(\d+)(?::([0-5]\d))?(?::([0-5]\d))?([.,]\d+)?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE)
TWO_PARTS = re.compile(r"[0-5]?\d:\d\d")
NUMERIC_DATE = re.compile(r"(?<![\d:.])(\d{1,4}) ?([./年-]) ?(\d{1,2}) ?(?:\2|月) ?(\d{1,4})(?![\d:])日?")
WITHOUT_COLONS = re.compile(r"(?<=\d)[ T_](\d\d?)[-.](\d\d)(?:[-.](\d\d))?$")  # or 14-05 would be an offset
FRACTION = re.compile(r"[.,](?:(?<=:\d\d:\d\d.)|(?<=T\d{6}.))(\d+)")
MONTH = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)


class Moment(NamedTuple):
    seconds: int | Decimal
    period: int = 0  # after which it starts again: a day if it has no date, a year if it has no year
    zone: str = ""  # a name such as CET, whose offset is not known


def time_order(table: UserTable, name: str, groups: np.ndarray) -> np.ndarray:
    """The rows by group, then by time, then as in the file."""
    if table.is_numeric(name):
        return _sorted(list(map(Decimal, table.exact(name).values)), groups)
    cells = table.text(name).tolist()
    readings = {order: _moments(cells, order) for order in _date_orders(cells, table.spelling.dates)}
    whole = {order: moments for order, moments in readings.items() if len(moments) == len(cells)}
    if not whole:
        raise table.bad_cell(
            name,
            max(map(len, readings.values())),
            "a number, a time of day, or a date that is written like the others, such as 2025-03-31 14:05:00",
            "Correct it, or leave out --time to keep the file's order.",
        )
    first, *others = (_checked_order(table, name, moments, groups) for moments in whole.values())
    if any((other != first).any() for other in others):
        row = next(row for row, readings in enumerate(zip(*whole.values(), strict=True)) if len(set(readings)) > 1)
        raise InputError(
            f"{table.where(row)}: {cells[row]!r} in column {name!r} does not show which part is the day, and the order "
            f"of the steps depends on it. Say so with {' or '.join(f'--dates {order}' for order in whole)}."
        )
    return first


def _sorted(times: list[int | Decimal], groups: np.ndarray) -> np.ndarray:
    order = np.array(sorted(range(len(times)), key=times.__getitem__))
    return order[np.argsort(groups[order], kind="stable")]


def _checked_order(table: UserTable, name: str, moments: list[Moment], groups: np.ndarray) -> np.ndarray:
    way_out = "Write each time in full, like 2025-03-31 14:05+02:00, or leave out --time to keep the file's order."
    for row, moment in enumerate(moments):
        if moment[1:] != moments[0][1:]:
            raise table.bad_cell(name, row, f"the same parts and time zone as {table.text(name)[0]!r}", way_out)
    order, cells = _sorted([moment.seconds for moment in moments], groups), table.text(name)
    if period := moments[0].period:
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            if (np.diff(rows) > 0).all():
                continue
            if period == DAY and _fits_a_stopwatch(cells[np.sort(rows)]):
                row = next(row for row in rows if TWO_PARTS.fullmatch(cells[row]))
                raise table.bad_cell(name, row, "all of H:MM:SS, since it could be hours or minutes", "Write it so.")
            if 2 * (moments[rows[-1]].seconds - moments[rows[0]].seconds) > period:
                missing = "date, as its episode may pass midnight" if period == DAY else "year"
                raise table.bad_cell(name, rows[0], f"a {missing}", way_out)
    return order


def _fits_a_stopwatch(cells: np.ndarray) -> bool:
    """Whether they are in order if 5:30 is minutes and seconds, going on to 5:30.5 or to 1:00:10."""
    readings = (_time_of_day(f"0:{cell:0>5}" if TWO_PARTS.fullmatch(cell) else cell) for cell in cells)
    seconds = [moment.seconds for moment in readings if moment]
    return seconds == sorted(seconds)


def _date_orders(cells: list[str], given: str | None) -> tuple[str, ...]:
    dates = [date for cell in set(cells) if (date := NUMERIC_DATE.search(cell)) and len(date[1]) < 3]
    if given or not dates:
        return (given or "ymd",)
    firsts, middles, lasts = np.array([date.group(1, 3, 4) for date in dates], int).T
    marks = {date[2] for date in dates}
    orders = ("dmy",) if marks == {"."} and middles.max() <= 12 else ("dmy", "mdy")
    # In 25/03/31 and 25/04/01 the year may come first, since that part moves least.
    year_first = lasts.max() < 32 and (marks & set("-年") or np.ptp(firsts) < np.ptp(lasts))
    return (*orders, "ymd") if year_first else orders


def _moments(cells: list[str], order: str) -> list[Moment]:
    """Up to the first cell that is none."""
    known: dict[str, Moment] = {}
    moments = []
    with suppress(ValueError, OverflowError):
        for cell in cells:
            if cell not in known:
                known[cell] = _time_of_day(cell) or _date(cell, order)
            moments.append(known[cell])
    return moments


def _time_of_day(cell: str) -> Moment | None:
    if not (clock := CLOCK.fullmatch(cell)) or not (clock[2] or clock[5]):
        return None
    hours, minutes, seconds = (int(part or 0) for part in clock.groups()[:3])
    if clock[5]:
        hours = hours % 12 + 12 * (clock[5].lower() == "p")
    elif clock[4] and not clock[3]:  # 05:30.5 is minutes and seconds
        hours, minutes, seconds = 0, hours, minutes
    return Moment(3600 * hours + 60 * minutes + seconds + Decimal((clock[4] or "0").replace(",", ".")), DAY)


def _date(cell: str, order: str) -> Moment:
    if ":" not in cell:
        cell = WITHOUT_COLONS.sub(lambda time: " " + ":".join(time.groups("00")), cell)
    fraction = FRACTION.search(cell)  # Python's times end at microseconds
    text = FRACTION.sub("", cell) if fraction else cell
    try:
        moment, zone = datetime.fromisoformat(text), ""
    except ValueError:
        moment, zone = _free_date(text, order)
    if moment.year == NO_YEAR.year and (
        not MONTH.search(cell) or re.fullmatch(r"\D+-\d\d", cell)
    ):  # Mar-25 could be a month
        raise ValueError(cell)
    since = moment - (EPOCH if moment.tzinfo else LOCAL_EPOCH)
    seconds: int | Decimal = since.days * DAY + since.seconds
    if fraction or since.microseconds:
        seconds += Decimal(f"0.{fraction[1]}" if fraction else f"{since.microseconds}e-6")
    return Moment(seconds, YEAR * (moment.year == NO_YEAR.year), zone)


def _free_date(text: str, order: str) -> tuple[datetime, str]:
    """And the name of its zone, if the offset is not known."""

    def iso(date: re.Match[str]) -> str:
        part = dict(zip("ymd" if len(date[1]) > 2 else order, map(int, date.group(1, 3, 4)), strict=True))
        year = part["y"] if part["y"] > 99 else 1969 + (part["y"] - 69) % 100
        return datetime(year, part["m"], part["d"]).date().isoformat()

    def offset(zone: str | None, seconds: int | None) -> int:
        zones.append(zone if zone and seconds is None else "")
        return seconds or 0

    # dateutil reads UTC+2 as two hours behind, in the way of POSIX.
    text, zones = re.sub(r"(UTC|GMT)(?=[+-])", "", NUMERIC_DATE.sub(iso, text, count=1)), [""]
    return parser.parse(text, default=NO_YEAR, tzinfos=offset), zones[-1]
