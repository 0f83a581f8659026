"""Times in the ways that people write them, in one column or in several."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from tegva.errors import InputError
from tegva.importer.options import Spelling
from tegva.importer.times import time_order
from tegva.importer.user_tables import read_table


@pytest.fixture
def order(tmp_path):
    """Sort rows that are separated by | and whose cells are separated by ;."""

    def sort(rows, header="x", time="x", episodes=None, **spelling):
        lines = [f"other;{header}", *(f"a;{row}" for row in rows.split("|"))]
        (tmp_path / "table.csv").write_text("\n".join(lines), encoding="utf-8")
        table = read_table(tmp_path / "table.csv", ["other"], Spelling(**spelling))
        return time_order(table, time.split(","), np.array(episodes or [0] * len(table))).tolist()

    return sort


@pytest.mark.parametrize(
    "style",
    [
        *("%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%SZ", "%Y年%m月%d日 %H:%M"),
        *("%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%d.%m.%y, %H:%M", "%d-%m-%Y %H:%M"),
        *("%d %b %Y %H:%M", "%d-%b-%y %H:%M", "%B %d, %Y %I:%M %p", "%a, %d %b %Y %H:%M:%S GMT", "%c", "%c CET"),
    ],
)
def test_dates(order, style):
    minutes = np.random.default_rng(0).choice(500_000, 40, replace=False)
    cells = [(datetime(2024, 6, 1) + timedelta(minutes=int(each))).strftime(style) for each in minutes]
    assert order("|".join(cells)) == np.argsort(minutes).tolist()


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
        "125:00:00|36:05:10",
        "45:10|05:00",
        "2:05 p.m.|11:05 a.m.",
        "April 1st, 2025|March 31st, 2025",
        "31/03/2025 00:00:01|31/03/2025",
        "Mar 1 09:00:00|Feb 29 14:05:00",
        "01/Apr/2025:09:00:00 +0200|31/Mar/2025:14:05:00 +0200",
        "20250331-14:05:29:120|20250331-14:05:29:061",
        "1 Oct 2025|30 Sept 2025",
        "Apr. 1, 2025|Mar. 31, 2025",
        "Tuesday 1 April 2025 09:00|Monday 31 March 2025 14:05",
        "09:00 01/04/2025|14:05 31/03/2025",
        "26/10/2025 02:10:00+01|26/10/2025 02:50:00+02",
        "Apr 2025|Mar 2025",
        "20120101|20111231",
        "Apr 1 09:00:00|Mar 31 14:05:00",
        "26 Oct 2025 02:10 UTC+01:00|26 Oct 2025 02:50 UTC+02:00",
    ],
)
def test_the_second_time_comes_first(order, cells):
    assert order(cells) == [1, 0]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("01/02/2025|02/01/2025", "line 2: '01/02/2025'.*--dates dmy or --dates mdy"),
        ("13/02/2025|02/13/2025", "line 3.*in the format and time zone of '13/02/2025'"),
        ("25/03/31|25/04/01", "--dates dmy or --dates ymd"),
        ("24.12.31|25.01.01", "--dates dmy or --dates ymd"),
        ("5:30|1:00:10", "line 2.*each with its hours and seconds"),
        ("05:30.5|05:31|05:32.5", "line 3.*each with its hours and seconds"),
        ("23:50|00:10", "line 3.*midnight"),
        ("Dec 31 23:50|Jan 1 00:10", "needs a year"),
        ("2025-03-31|14:05", "line 3.*in the format and time zone of '2025-03-31'"),
        ("26 Oct 2025 02:50 CEST|26 Oct 2025 02:10 CET", "time zone"),
        ("20250331-14:05:29:61|20250331-14:05:29:120", 'give --time-format "%Y%m%d-%H:%M:%S:%f"'),
        ("14:05:29:61|14:05:29:120", 'give --time-format "%H:%M:%S:%f"'),
        ("203615|010502|113000", "midnight.*--time date,time"),
        ("2350|0010", "midnight"),
        ("31032025|1042025", '--time-format "number" or --dates dmy'),
        ("31032025140500|01042025090000", '--time-format "number" or --dates dmy'),
        ("2025-03-31 10:00|2025-03-31 09:30Z", "all or none with an offset"),
        ("31/03/2025|1 Apr 2025", "line 3"),
        ("2:05|3:00 PM", "line 3"),
        ("Jan-25|Dec-24", "line 2"),
        ("Mon 10:00|Fri 10:00", "line 2"),
        ("2025-03-31|", "line 3.*is empty"),
    ],
)
def test_times_in_doubt(order, cells, message):
    with pytest.raises(InputError, match=message):
        order(cells)


def test_what_settles_times(order):
    assert order("01/02/2025|02/01/2025", dates="dmy") == [1, 0]
    assert order("01/02/2025|02/01/2025", dates="mdy") == [0, 1]
    assert order("01/02/2025|02/01/2025", episodes=[0, 1]) == [0, 1]
    assert order("06:00|22:00") == [0, 1]


@pytest.mark.parametrize("kind", ["int64", "Int64", "datetime64[ns]", "timedelta64[ns]", "datetime64[ns, UTC]"])
def test_parquet_times_keep_their_nanoseconds(tmp_path, kind):
    times = pd.Series([1_743_429_900_000_000_001, 1_743_429_900_000_000_000]).astype(kind)
    pd.DataFrame({"x": times}).to_parquet(tmp_path / "log")
    assert time_order(read_table(tmp_path / "log"), ["x"], np.zeros(2, int)).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("cells", "spelling"),
    [
        ("20250331-14:05:29:120|20250331-14:05:29:61", {"time_format": "%Y%m%d-%H:%M:%S:%f"}),
        ("31/03/25:14:5:9:120|31/03/25:14:5:9:61", {"time_format": "%d/%m/%y:%H:%M:%S:%f"}),
        ("05:29:120|05:29:61", {"time_format": "%M:%S:%f"}),
        ("140529:120|140529:61", {"time_format": "%H%M%S:%f"}),
        ("14:05:29.61|14:05:29.120", {"time_format": "%H:%M:%S.%f"}),
        ("[04-01 09h00]|[03-31 14h05]", {"time_format": "[%m-%d %Hh%M]"}),
        ("2025-03-31 14:05|2025-03-31", {"time_format": "ISO8601"}),
        ("2350|0010", {"time_format": "number"}),
        ("1042025|31032025", {"dates": "dmy"}),
        ("10420250900|310320251405", {"dates": "dmy"}),
    ],
)
def test_an_option_puts_the_second_time_first(order, cells, spelling):
    assert order(cells, **spelling) == [1, 0]


@pytest.mark.parametrize(
    ("cells", "time_format", "message"),
    [
        ("31/03/2025|2025-04-01", "%d/%m/%Y", "line 3.*does not fit the time format"),
        ("113000|10502", "%H%M%S", "line 3.*does not fit"),
        ("23:50|00:10", "%H:%M", "midnight"),
        ("14:05", "HH:mm", "has no codes"),
        ("14:05", "%H:%H", "%H twice"),
        ("14:05 CET", "%H:%M %Z", "cannot use %Z"),
        ("2:05 PM", "%H:%M %p", "%I and %p together"),
        ("Mon 10:00", "%a %H:%M", "which week"),
    ],
)
def test_a_format_that_cannot_order_the_times_is_refused(order, cells, time_format, message):
    with pytest.raises(InputError, match=message):
        order(cells, time_format=time_format)


@pytest.mark.parametrize(
    ("rows", "spelling"),
    [
        ("250331;010502|250330;203615", {}),
        ("250331;10502|250330;203615", {}),
        ("010425;010502|310325;203615", {"time_format": "%d%m%y %H%M%S"}),
        ("010425;010502|310325;203615", {"dates": "dmy"}),
        ("01/04/2025;9:00 AM|31/03/2025;2:05 PM", {}),
        ("2025-10-26;02:10+01:00|2025-10-26;02:50+02:00", {}),
        ("2025-04-01 00:00:00;09:00|2025-03-31 00:00:00;14:05", {}),
        ("2025-03-31 14:05;10|2025-03-31 14:05;9", {}),
        ("2025-03-31;10.5|2025-03-31;10.25", {}),
        ("2025-03-31;1000|2025-03-31;20", {}),
        ("310325;020101|310325;010502", {"dates": "dmy"}),
        ("10;09:00|9;23:05", {}),
        ("Apr 1;09:00:00|Mar 31;14:05:00", {}),
    ],
)
def test_two_columns_put_the_second_row_first(order, rows, spelling):
    assert order(rows, "date;time", "date,time", **spelling) == [1, 0]


def test_the_time_may_be_named_before_the_date(order):
    assert order("2025-04-01;09:00|2025-03-31;14:05", "date;time", "time,date") == [1, 0]


def test_a_date_in_three_columns(order):
    assert order("1;4;2025|31;3;2025", "d;m;y", "d,m,y") == order("2025;4;1|2025;3;31", "y;m;d", "y,m,d") == [1, 0]
    assert order("1;Jan;2025|31;Dec;2024", "d;m;y", "d,m,y") == [1, 0]
    assert order("1;4;2025;7|31;3;2025;86000", "d;m;y;seconds", "d,m,y,seconds") == [1, 0]


@pytest.mark.parametrize(
    ("header", "rows", "time"),
    [
        ("when;time", "31/03/2025;14:05|01/04/2025;09:00", "time"),
        ("when;time", "2025-04-01;09:00|2025-03-31;14:05", "time"),
        ("day;time", "1;14:05|2;09:00", "time"),
        ("date;time", "250330;140500|250331;113000", "time"),
        ("day;time", "1;14:05|2;09:00", "time,day"),
    ],
)
def test_a_time_alone_does_not_interleave_days(order, header, rows, time):
    with pytest.raises(InputError, match=f'several days. Give --time "{header.replace(";", ",")}"'):
        order(rows, header, time)
    assert order(rows, header, time, episodes=[0, 1]) == [0, 1]
