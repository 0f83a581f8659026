"""Numbers in the ways that people write them."""

import numpy as np
import pytest

from tegva.errors import InputError
from tegva.importer.options import Spelling
from tegva.importer.user_tables import read_table


@pytest.fixture
def column(tmp_path):
    def table(cells, separator=";", beside="a", **spelling):
        lines = [f"other{separator}x", *(f'"{beside}"{separator}"{cell}"' for cell in cells.split("|"))]
        (tmp_path / "table.csv").write_text("\n".join(lines), encoding="utf-8")
        return read_table(tmp_path / "table.csv", ["x"], Spelling(**spelling))

    return table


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
