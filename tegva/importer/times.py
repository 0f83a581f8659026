"""Put the rows of a table in order of time. Whatever would need a guess is refused."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import product
from typing import NamedTuple

import numpy as np

from tegva.errors import InputError, require
from tegva.importer import time_formats
from tegva.importer.files import name_key
from tegva.importer.time_formats import DAY, NUMBER, YEAR, Reading, Time
from tegva.importer.user_tables import UserTable

KEEP_ORDER = "leave out --time to keep the file's order"


class TimeCells(NamedTuple):
    """The cells of one column of times, or of several columns joined by spaces."""

    table: UserTable
    names: Sequence[str]
    cells: list[str]

    @classmethod
    def of(cls, table: UserTable, names: Sequence[str]) -> "TimeCells":
        rows = zip(*(table.text(name) for name in names), strict=True)
        return cls(table, names, [" ".join(" ".join(row).split()) for row in rows])

    def error(self, row: int, problem: str) -> InputError:
        """Return the error for a cell. `problem` continues a sentence whose subject is the cell."""
        cell = repr(self.cells[row]) if self.cells[row] else "the empty cell"
        return InputError(f"{self.table.where(row)}: {cell} in column {','.join(self.names)!r} {problem}")

    def fitting(self, readings: list[Reading]) -> list[Reading]:
        """Return the readings that fit every cell."""
        return [reading for reading in readings if len(reading.times) == len(self.cells)]


def time_order(table: UserTable, names: Sequence[str], episodes: np.ndarray) -> np.ndarray:
    """Return the row numbers sorted by episode, then by time, then as in the file.

    `names` are the columns that hold the time, and `episodes` has a number for each row's episode. Several columns are
    read as one time if they fit a format when joined by spaces. Otherwise the first one counts most.
    """
    columns = _read_columns(table, names)
    first_column, first_readings = columns[0]
    choices = list(product(*(readings for _, readings in columns)))
    orders = [_sorted_rows([reading.times for reading in choice], episodes) for choice in choices]
    for choice, order in zip(choices, orders, strict=True):
        if (order != orders[0]).any():
            differing = next(index for index, reading in enumerate(choice) if reading is not choices[0][index])
            raise _ambiguity(*columns[differing])
    for reading in first_readings:
        _refuse_wrapping(first_column, reading, orders[0], episodes)
    _refuse_mixed_days(first_column, first_readings, orders[0], episodes)
    return orders[0]


def _sorted_rows(columns: list[list[Time]], episodes: np.ndarray) -> np.ndarray:
    keys = list(zip(episodes.tolist(), *columns, strict=True))
    return np.array(sorted(range(len(keys)), key=keys.__getitem__))


def _read_columns(table: UserTable, names: Sequence[str]) -> list[tuple[TimeCells, list[Reading]]]:
    """Return the cells to sort by, each with all its readings. They are the joined columns, or each one in turn."""
    require(bool(names), f"--time names no column of {table.path}. {table.listing}")
    joined, given = TimeCells.of(table, names), table.spelling.time_format
    if given and given != NUMBER:
        readings = time_formats.read_in_format(joined.cells, given)
        if not joined.fitting(readings):
            raise joined.error(
                len(readings[0].times),
                f"does not fit the time format {given!r}. Correct the cell, or give its format with --time-format.",
            )
        return [(joined, readings)]
    if len(names) > 1 and not given and (found := _read_joined(table, names)):
        return found
    columns = [TimeCells.of(table, [name]) for name in names]
    return [(column, _read_column(column, leads=len(names) > 1 and column is columns[0])) for column in columns]


def _read_joined(table: UserTable, names: Sequence[str]) -> list[tuple[TimeCells, list[Reading]]]:
    """Read several columns as one time in a usual format. Return nothing if none fits.

    Columns of numbers after a whole date stay numbers. Joined to it, 10.5 hours would be read as five past ten.
    """
    for count in range(1, len(names) + 1):
        joined, rest = TimeCells.of(table, names[:count]), names[count:]
        if not all(map(table.is_numeric, rest)) or not (readings := _usual_readings(joined)):
            continue
        if rest and any(reading.cycle for reading in readings):  # a later column may hold the year
            continue
        if count == 1:  # digits such as 010425 could also be a number
            readings = _read_column(joined, leads=True)
        return [(joined, readings), *((TimeCells.of(table, [name]), [_as_numbers(table, name)]) for name in rest)]
    return []


def _as_numbers(table: UserTable, name: str) -> Reading:
    return Reading(list(map(Decimal, table.number_column(name).values)), NUMBER)


def _read_column(column: TimeCells, leads: bool) -> list[Reading]:
    """Return every reading of one column. `leads` says that it is the first of several, and so may be a date."""
    table, (name,) = column.table, column.names
    if table.spelling.time_format == NUMBER or table.is_numeric(name):
        numbers = _as_numbers(table, name)
        if table.spelling.time_format:
            return [numbers]
        short_dates = leads or bool(table.spelling.dates)
        others = _by_convention(column, time_formats.read_as_digits(column.cells, short_dates))
        return others if others and table.spelling.dates else [numbers, *others]
    if readings := _usual_readings(column):
        return readings
    row = max(len(reading.times) for reading in time_formats.read_in_known_formats(column.cells))
    if row == len(column.cells):
        raise column.error(0, f"does not fit --dates {table.spelling.dates}. Correct that option, or leave it out.")
    if row:
        wanted = f"a time in the format and time zone of {column.cells[0]!r}"
        advice = "Write all times alike, as in 2025-03-31 14:05:00+02:00"
    else:
        wanted = "a number, or a time in a format that all cells share"
        advice = 'Give the format, as in --time-format "%d/%m/%Y %H:%M"'
    raise table.bad_cell(name, row, wanted, f"{advice}, or {KEEP_ORDER}.")


def _usual_readings(column: TimeCells) -> list[Reading]:
    """Return the readings of text in the usual formats, if any fits."""
    readings = _by_convention(column, time_formats.read_in_known_formats(column.cells))
    for reading in readings:
        if ":%f" in reading.format and time_formats.has_uneven_milliseconds(column.cells):
            raise column.error(
                0,
                "ends in digits that could be milliseconds or a decimal fraction, since their number varies. If they "
                f'are milliseconds, give --time-format "{reading.format}". If not, write a point before them.',
            )
    return readings


def _by_convention(column: TimeCells, readings: list[Reading]) -> list[Reading]:
    """Keep the readings that fit every cell and agree with --dates, or else with the customs for writing dates."""
    readings = column.fitting(readings)
    if given := column.table.spelling.dates:
        return [each for each in readings if each.date_order in ("", given) or each.format.startswith("%Y")]
    if any(each.format.startswith("%d.%m") for each in readings):  # dates with points have the day before the month
        readings = [each for each in readings if each.date_order != "mdy"]
    # With the year first, 31/03/25 and 01/04/25 would lie thirty years apart.
    if any(each.date_order in ("dmy", "mdy") and _span(each) < 10 * YEAR for each in readings):
        readings = [each for each in readings if not (each.format.startswith("%y") and _span(each) > 10 * YEAR)]
    return readings


def _span(reading: Reading) -> Time:
    return max(reading.times) - min(reading.times)


def _ambiguity(column: TimeCells, readings: list[Reading]) -> InputError:
    """Return the error for a column whose readings put the rows in different orders."""
    by_row = zip(*(reading.times for reading in readings), strict=True)
    row = next(row for row, times in enumerate(by_row) if len(set(times)) > 1)
    if all(reading.format for reading in readings):
        options = dict.fromkeys(
            f"--dates {each.date_order}" if each.date_order else f'--time-format "{each.format}"' for each in readings
        )
        advice = f"Say which is right with {' or '.join(options)}."
    else:
        advice = "Write all times with the same parts: each with its hours and seconds, and all or none with an offset."
    return column.error(row, f"can be read in several ways, and the order of the steps depends on it. {advice}")


def _refuse_wrapping(column: TimeCells, reading: Reading, order: np.ndarray, episodes: np.ndarray) -> None:
    """Refuse an episode that may pass midnight, or New Year, if its times have no date, or no year.

    That is an episode whose rows are not in order in the file, and whose times span more than half of the cycle.
    """
    if not reading.cycle:
        return
    for rows in np.split(order, np.flatnonzero(np.diff(episodes[order])) + 1):
        span = reading.times[rows[-1]] - reading.times[rows[0]]
        if (np.diff(rows) < 0).any() and 2 * span > reading.cycle:
            lacking = {DAY: "a date, as its episode may pass midnight", YEAR: "a year"}.get(reading.cycle, "a month")
            raise column.error(
                rows[0], f"needs {lacking}. Name the column that has it first, as in --time date,time, or {KEEP_ORDER}."
            )


def _refuse_mixed_days(column: TimeCells, readings: list[Reading], order: np.ndarray, episodes: np.ndarray) -> None:
    """Refuse times without a date if another column shows that their order mixes up the days of an episode."""
    table = column.table
    if any(reading.cycle == DAY for reading in readings):
        suspects = list(table.names)
    elif [reading.format for reading in readings] == [NUMBER] and not table.spelling.time_format:
        suspects = [name for name in table.names if name_key(name) == "date"]  # the numbers may count from midnight
    else:
        return
    same_episode = np.diff(episodes[order]) == 0
    for name in suspects:
        if name_key(name) in map(name_key, column.names):
            continue
        steps = [np.diff(np.array(dates.times, object)[order]) for dates in _dates_in(table, name)]
        if steps and all((same_episode & (step < 0)).any() for step in steps):
            raise column.error(
                order[1 + (same_episode & (steps[0] < 0)).argmax()],
                f"has no date, and column {name!r} shows that its episode has several days. Give "
                f'--time "{name},{",".join(column.names)}". If that column does not date the steps, remove it.',
            )


def _dates_in(table: UserTable, name: str) -> list[Reading]:
    """Return the readings of a column as dates without a time, or none if it holds something else."""
    with suppress(InputError):
        column = TimeCells.of(table, [name])
        if table.is_numeric(name):
            return _read_column(column, leads=True) if name_key(name) in ("date", "day") else []
        readings = column.fitting(time_formats.read_in_known_formats(column.cells))
        return [each for each in readings if each.format and len({time % DAY for time in each.times}) == 1]
    return []
