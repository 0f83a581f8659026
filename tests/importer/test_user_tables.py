import gzip
import unicodedata

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tegva.errors import InputError
from tegva.importer.options import Spelling
from tegva.importer.user_tables import read_table

CLEAN = "episode,action,load\n1,scan,0.5\n1,réparer,1.25\n2,007,1500.5\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": CLEAN.replace("\n", "\r").encode(),
    "separate accents": unicodedata.normalize("NFD", CLEAN).encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": GERMAN.encode(),
    "separator line": f"sep=;\n{GERMAN}".encode(),
    "title": f"Response log, March\n\n{CLEAN}".encode(),
    "padded title": f"Response log,,\n,,\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n  \n,,\n").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "padded with NUL": (CLEAN + "\n" * 100).replace("scan", "scan\0").encode(),
    "capitals": CLEAN.replace("action", "Action").encode(),
    "trailing separator": CLEAN.replace("\n", ",\n").encode(),
    "pandas index": "".join(f"{row or ''},{line}\n" for row, line in enumerate(CLEAN.splitlines())).encode(),
    "units": CLEAN.replace("load\n", "load\n,,kW\n").encode(),
    "units in brackets": CLEAN.replace("load\n", "load\n[-],(name),m3/h\n").encode(),
    "units and kinds": CLEAN.replace("load\n", "load\nnumber,label,seconds\n").encode(),
    "total": f"{CLEAN}Total,3\n".encode(),
    "total and remarks": f"{CLEAN},Sum:,1502.25\n\nSource: the night crew,,\n(3 rows)\n".encode(),
    "subtotals": (CLEAN.replace("2,007", "Total,,1.75\n2,007") + "Total,,1500.5\n").encode(),
    "code fence": f"```csv\n{CLEAN}```\n".encode(),
    "two files joined": CLEAN.replace("2,007", "episode,action,load\n2,007").encode(),
}


def saved(tmp_path, content):
    path = tmp_path / "log.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_clean(table):
    assert table.integers("episode").tolist() == [1, 1, 2]
    assert table.text("episode").tolist() == ["1", "1", "2"]
    assert table.text("action").tolist() == ["scan", "réparer", "007"]
    assert table.numbers("load").tolist() == [0.5, 1.25, 1500.5]
    assert table.is_numeric("load") and not table.is_numeric("action")


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    assert_clean(read_table(saved(tmp_path, SAVED_AS[form])))


def test_parquet_reads_like_csv(tmp_path):
    columns = {"episode": [1.0, 1.0, 2.0], "action": ["scan ", "réparer", "007"], "load": [0.5, 1.25, 1500.5]}
    pq.write_table(pa.table(columns), tmp_path / "log")
    assert_clean(read_table(tmp_path / "log"))


def test_a_workbook_reads_like_csv(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this log"])
    sheet = book.create_sheet("März")
    rows = [["episode", "action", "load"], [1, "scan", 0.5], [1, "réparer", "1,25"], [2, "007", 1500.5]]
    for row in [["Response log"], [], *rows, ["Total", None, 1502.25]]:
        sheet.append(row)
    book.save(tmp_path / "log")
    assert_clean(table := read_table(tmp_path / "log", ["action"]))
    assert table.where(0).endswith("row 4") and "row 7" in table.notes[0]
    book.copy_worksheet(sheet)["B4"] = "wait"
    book.save(tmp_path / "log")
    with pytest.raises(InputError, match=r"'März', 'März Copy'.*--sheet"):
        read_table(tmp_path / "log", ["action"])
    assert_clean(read_table(tmp_path / "log", ["action"], Spelling(sheet="märz")))


@pytest.mark.parametrize(
    "content",
    [
        "action,host\nwait\nscan,web\nwait\nsum,web\nlog off,\n",
        "episode,action\nwarm up,scan\n1,scan\n2,wait\n2\n",
        "episode,action\nA,1\nTotal,2\nTotal,1\n",
        "action\ns\n1\n2\ncount\n",
        "action\n(start)\nscan\n",
        "action,t\nscan,1\ntotal,2\npay,3\ncount,4\n",
        "action,t\nScan,1\nTotal,2\nPay,3\nTotal,4\n",
        "action,host\nscan,web\nscan,db\nlog off,\n",
    ],
)
def test_rows_of_data_are_all_kept(tmp_path, content):
    first_cells = [line.split(",")[0] for line in content.splitlines()]
    assert read_table(saved(tmp_path, content), ["action"]).text(first_cells[0]).tolist() == first_cells[1:]


def test_a_closing_total_is_no_action(tmp_path):
    assert read_table(saved(tmp_path, "action,t\nscan,1\npay,2\nTotal,3\n")).text("action").tolist() == ["scan", "pay"]


def test_text_in_a_workbook_may_have_thousands(tmp_path):
    book = openpyxl.Workbook()
    for cell in ("t", "950", "1.020"):
        book.active.append([cell])
    book.save(tmp_path / "log")
    with pytest.raises(InputError, match="--decimal"):
        read_table(tmp_path / "log", ["t"]).numbers("t")


@pytest.mark.parametrize("separator", [";", "\t"])
def test_separators_inside_cells_do_not_mislead(tmp_path, separator):
    content = f"Log, March\nepisode{separator}action\n" + f"a|b{separator}scan(a, b)\n" * 9
    table = read_table(saved(tmp_path, content), expect=["action"])
    assert (table.text("episode")[0], table.text("action")[0]) == ("a|b", "scan(a, b)")


def test_expected_names_tell_a_title_from_the_header_of_one_column(tmp_path):
    table = read_table(saved(tmp_path, "Song of a pewee\nphrase\n1\n2\n"), expect=["phrase"])
    assert table.text("phrase").tolist() == ["1", "2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("episode,load\n", "no rows"),
        ("episode,cost\n1,2\n", "no column 'load'.*'episode', 'cost'"),
        ("load,Load\n1,2\n", "2 columns called"),
        ("episode,action,load\n1,a,2\nThe next week\n2,a,3\n", "line 3: 1 cells"),
        ("episode,action,load\n1,a,high\n1,b,2\n1,b,3\n", "line 2.*'high'"),
        (b"PK\x03\x04 and no more", "Cannot read"),
        ("episode,load\n1,2\n\n2,about 3\n", "line 4.*'about 3'"),
        ("episode,load\n1,2\n2,\n", "line 3.*is empty"),
        ("episode,load\n1,2\n2,inf\n", "line 3.*finite"),
        ("episode,load\n1,2\n2,3\n3,4,5\n", "line 4: 3 cells"),
        ('episode,load\n1,2\n2,"3\n3,4\n', "after line 2.*quotation"),
        pytest.param(gzip.compress(CLEAN.encode())[:-12], "Cannot read", id="cut gzip"),  # its bytes hold the time
        (b"PAR1 and no more", "Cannot read"),
    ],
)
def test_a_bad_table_gets_a_message_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, content)).numbers("load")
