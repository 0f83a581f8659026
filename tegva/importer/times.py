"""The order in time of a table's rows, from numbers, dates or times of day. Nothing passes through a float."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple, get_args

import numpy as np
from dateutil import parser

from tegva.errors import InputError
from tegva.importer.options import DateOrder
from tegva.importer.user_tables import UserTable

DAY, YEAR = 86_400, 366 * 86_400
NO_YEAR = datetime(4, 1, 1)  # a leap year that no log has
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
CLOCK = re.compile(r"(\d+)(?::([0-5]\d))?(?::([0-5]\d))?([.,]\d+)?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE)
NUMERIC_DATE = re.compile(r"(?<![\d:.])(\d{1,4}) ?([./年-]) ?(\d{1,2}) ?(?:\2|月) ?(\d{1,4})(?![\d:])日?")
FRACTION = re.compile(r"(?<=:\d\d:\d\d)[.,](\d+)|(?<=T\d{6})[.,](\d+)")
MONTH = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)


class Moment(NamedTuple):
    seconds: Decimal
    period: int = 0  # after which it starts again: a day if it has no date, a year if it has no year
    zone: str = ""  # a name such as CET, whose offset is not known


def time_order(table: UserTable, name: str, groups: np.ndarray) -> np.ndarray:
    """The rows by group, then by time, then as in the file."""
    if table.is_numeric(name):
        return _sorted(table.exact(name).values, groups)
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


def _sorted(times: list[Decimal], groups: np.ndarray) -> np.ndarray:
    rank = {time: index for index, time in enumerate(sorted(set(times)))}
    return np.lexsort((np.array([rank[time] for time in times]), groups))


def _checked_order(table: UserTable, name: str, moments: list[Moment], groups: np.ndarray) -> np.ndarray:
    way_out = "Write each time in full, like 2025-03-31 14:05+02:00, or leave out --time to keep the file's order."
    for row, moment in enumerate(moments):
        if moment[1:] != moments[0][1:]:
            raise table.bad_cell(name, row, f"the same parts and time zone as {table.text(name)[0]!r}", way_out)
    order = _sorted([moment.seconds for moment in moments], groups)
    if period := moments[0].period:
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            if (np.diff(rows) < 0).any() and 2 * (moments[rows[-1]].seconds - moments[rows[0]].seconds) > period:
                missing = "date, as its episode may pass midnight" if period == DAY else "year"
                raise table.bad_cell(name, rows[0], f"a {missing}", way_out)
    return order


def _date_orders(cells: list[str], given: str | None) -> tuple[str, ...]:
    dates = [date for cell in set(cells) if (date := NUMERIC_DATE.search(cell)) and len(date[1]) < 3]
    if given or not dates:
        return (given or "ymd",)
    if all(date[2] == "." and int(date[3]) <= 12 for date in dates):
        return ("dmy",)
    return get_args(DateOrder) if dates[0][2] in "-年" and len(dates[0][4]) < 3 else ("dmy", "mdy")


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
    def iso(date: re.Match[str]) -> str:
        part = dict(zip("ymd" if len(date[1]) > 2 else order, map(int, date.group(1, 3, 4)), strict=True))
        year = part["y"] if part["y"] > 99 else 1969 + (part["y"] - 69) % 100
        return datetime(year, part["m"], part["d"]).date().isoformat()

    def offset(zone: str | None, seconds: int | None) -> int:
        zones.append(zone if zone and seconds is None else "")
        return seconds or 0

    # Python's times end at microseconds. And dateutil reads UTC+2 as two hours behind, in the way of POSIX.
    fraction, zones = FRACTION.search(cell), [""]
    text = FRACTION.sub("", cell) if fraction else cell
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        text = re.sub(r"(UTC|GMT)(?=[+-])", "", NUMERIC_DATE.sub(iso, text, count=1))
        moment = parser.parse(text, default=NO_YEAR, tzinfos=offset)
    if moment.year == NO_YEAR.year and (
        not MONTH.search(cell) or re.fullmatch(r"\D+-\d\d", cell)
    ):  # Mar-25 could be a month
        raise ValueError(cell)
    microseconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)
    seconds = Decimal(microseconds).scaleb(-6) + Decimal(f"0.{fraction[1] or fraction[2]}" if fraction else 0)
    return Moment(seconds, YEAR * (moment.year == NO_YEAR.year), zones[-1])
