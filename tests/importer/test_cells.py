"""Numbers and times in the ways that people write them."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from tegva.errors import InputError
from tegva.importer.options import Spelling
from tegva.importer.times import time_order
from tegva.importer.user_tables import read_table


@pytest.fixture
def column(tmp_path):
    def table(cells, separator=";", beside="a", **spelling):
        lines = [f"other{separator}x", *(f'"{beside}"{separator}"{cell}"' for cell in cells.split("|"))]
        (tmp_path / "table.csv").write_text("\n".join(lines), encoding="utf-8")
        return read_table(tmp_path / "table.csv", ["x"], Spelling(**spelling))

    return table


def order(table, groups=None):
    return time_order(table, "x", np.zeros(len(table), int) if groups is None else np.array(groups)).tolist()


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ("10%|2,5 %|0", {}, [0.1, 0.025, 0]),
        ("$10|-$2.5|$-3|($1,200.00)", {}, [10, -2.5, -3, -1200]),
        ("10 €|1.210,50 €|7", {}, [10, 1210.5, 7]),
        ("−10|–2|3-|+4", {}, [-10, -2, -3, 4]),
        ("1,210.50|950|1,020", {}, [1210.5, 950, 1020]),
        ("1.020|1.300.000", {}, [1020, 1_300_000]),
        ("1\N{NO-BREAK SPACE}020|1'300|12,34,567.5", {}, [1020, 1300, 1_234_567.5]),
        ("10 ms|12ms|1e3 ms", {}, [10, 12, 1000]),
        ("10rpm|5 rpm", {}, [10, 5]),
        ("1 widget|2 widgets", {}, [1, 2]),
        ("1,250|2,375|3", {}, [1.25, 2.375, 3]),
        ("1.250|2.375", {}, [1.25, 2.375]),
        ("950|1.020", {"separator": ","}, [950, 1.02]),
        ("2|1.125", {"separator": "\t"}, [2, 1.125]),
        ("12|3.375|-1.125", {"separator": "|"}, [12, 3.375, -1.125]),
        ("1500|1.125", {"separator": "\t"}, [1500, 1.125]),
        ("100|1.125", {"separator": "\t", "beside": "0.5"}, [100, 1.125]),
        ("1,020|-0,5|2e3", {}, [1.02, -0.5, 2000]),
        ("950|1.020", {"decimal": "comma"}, [950, 1020]),
        ("950|1.020", {"decimal": "point"}, [950, 1.02]),
        ("950|1.020", {"beside": "0,5"}, [950, 1020]),
        ("950|1,020", {"beside": "0.5", "separator": ","}, [950, 1020]),
    ],
)
def test_numbers(column, cells, options, expected):
    table = column(cells, **options)
    assert table.is_numeric("x") and table.numbers("x").tolist() == expected


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ("950|1.020|1.300", {}, "line 3: '1.020'.*--decimal point if it is 1.02, or --decimal comma if it is 1020"),
        ("950|1.020", {"separator": "\t"}, "--decimal"),
        ("950|1.020", {"beside": "0.5"}, "--decimal"),
        ("950|1,020", {}, "--decimal"),
        ("2|1.125", {}, "--decimal"),
        ("2|1.120", {"separator": "\t"}, "--decimal"),
        ("80|1.125", {"separator": "\t"}, "--decimal"),
        ("950|1.2k", {}, "same unit"),
        ("950|2 million", {}, "same unit"),
        ("950|1,020", {"separator": ","}, "--decimal"),
        ("1.5|2,5", {}, "'2,5', but needs the decimal mark that '1.5' has"),
        ("1.5|2", {"decimal": "comma"}, "that --decimal comma says"),
        ("10 ms|2 s", {}, "line 3.*same unit as '10 ms'"),
        ("10%|0.2", {}, "same unit"),
    ],
)
def test_numbers_in_doubt(column, cells, options, message):
    with pytest.raises(InputError, match=message):
        column(cells, **options).numbers("x")


@pytest.mark.parametrize("cells", ["3G|4G", "1st|2nd", "2 north|3 south", "192.168.100.101|192.168.100.102", "1.2.3"])
def test_names_are_no_numbers(column, cells):
    assert not column(cells).is_numeric("x")


def test_whole_numbers_settle_their_separator_and_keep_every_digit(column):
    assert column("950|3.783").integers("x").tolist() == [950, 3783]
    assert column("20250331140500001").integers("x").tolist() == [20250331140500001]


@pytest.mark.parametrize(("point", "group"), [(".", ","), (",", "."), (",", " "), (".", "'"), (",", "")])
def test_random_numbers_are_read_right_or_refused(column, point, group):
    random, read = np.random.default_rng(0), 0
    for places in [0, 1, 2, 3] * 5:
        values = [*random.uniform(-3000, 3000, 4).round(places), 950]
        cells = "|".join(f"{value:,.{places}f}" for value in values).translate({ord("."): point, ord(","): group})
        try:
            assert column(cells).numbers("x").tolist() == values
            read += 1
        except InputError as error:
            assert "--decimal" in str(error)
        assert column(cells, decimal="point" if point == "." else "comma").numbers("x").tolist() == values
    assert read >= 15


@pytest.mark.parametrize(
    "style",
    [
        *("%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%SZ", "%Y年%m月%d日 %H:%M"),
        *("%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%d.%m.%y, %H:%M", "%d-%m-%Y %H:%M"),
        *("%d %b %Y %H:%M", "%d-%b-%y %H:%M", "%B %d, %Y %I:%M %p", "%a, %d %b %Y %H:%M:%S GMT", "%c", "%c CET"),
    ],
)
def test_dates(column, style):
    minutes = np.random.default_rng(0).choice(500_000, 40, replace=False)
    cells = [(datetime(2024, 6, 1) + timedelta(minutes=int(each))).strftime(style) for each in minutes]
    assert order(column("|".join(cells))) == np.argsort(minutes).tolist()


@pytest.mark.parametrize(
    "cells",
    [
        "20250331140500001|20250331140500000",
        "1743429900.000000002|1743429900.000000001",
        "2025-03-31 14:05:00.000000002|2025-03-31 14:05:00.000000001",
        "31/03/2025 14:05:00,5|31/03/2025 14:05:00,25",
        "10:05|9:30",
        "1:05 PM|12:30 pm",
        "1 PM|11 AM",
        "14:05:00.5|14:05:00",
        "01.02.2025|02.01.2025",
        "01/04/25|31/03/25",
        "14:05:30|14:05",
        "2025-03-31 10-01|2025-03-31 09-05",
        "2025-03-31_15-01-00|2025-03-31_14-20-50",
        "31.03.2025 14.05|31.03.2025 9.30",
        "03/04/2025|02/04/2025",
        "Apr 1 09:00:00|Mar 31 14:05:00",
        "26 Oct 2025 02:10 UTC+01:00|26 Oct 2025 02:50 UTC+02:00",
    ],
)
def test_the_second_time_comes_first(column, cells):
    assert order(column(cells)) == [1, 0]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("01/02/2025|02/01/2025", "line 2: '01/02/2025'.*--dates dmy or --dates mdy"),
        ("13/02/2025|02/13/2025", "line 3.*written like the others"),
        ("25/03/31|25/04/01", "--dates dmy or --dates ymd"),
        ("24.12.31|25.01.01", "--dates dmy or --dates ymd"),
        ("5:30|1:00:10", "line 2.*hours or minutes"),
        ("05:30.5|05:31|05:32.5", "line 3.*hours or minutes"),
        ("23:50|00:10", "line 3.*midnight"),
        ("Dec 31 23:50|Jan 1 00:10", "needs a year"),
        ("2025-03-31|14:05", "the same parts"),
        ("26 Oct 2025 02:50 CEST|26 Oct 2025 02:10 CET", "time zone"),
        ("Jan-25|Dec-24", "line 2"),
        ("Mon 10:00|Fri 10:00", "line 2"),
        ("2025-03-31|", "line 3.*is empty"),
    ],
)
def test_times_in_doubt(column, cells, message):
    with pytest.raises(InputError, match=message):
        order(column(cells))


def test_what_settles_times(column):
    assert order(column("01/02/2025|02/01/2025", dates="dmy")) == [1, 0]
    assert order(column("01/02/2025|02/01/2025", dates="mdy")) == [0, 1]
    assert order(column("01/02/2025|02/01/2025"), groups=[0, 1]) == [0, 1]
    assert order(column("06:00|22:00")) == [0, 1]


@pytest.mark.parametrize("kind", ["int64", "Int64", "datetime64[ns]", "timedelta64[ns]", "datetime64[ns, UTC]"])
def test_parquet_times_keep_their_nanoseconds(tmp_path, kind):
    times = pd.Series([1_743_429_900_000_000_001, 1_743_429_900_000_000_000]).astype(kind)
    pd.DataFrame({"x": times}).to_parquet(tmp_path / "log")
    assert order(read_table(tmp_path / "log")) == [1, 0]
