import gzip
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tegva.errors import InputError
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
        ("episode;load\n1;1,250\n2;3\n", "line 2.*decimals or thousands"),
        ("episode;load\n1;1,5\n2;1.250\n", "line 2.*decimals or thousands"),
        ("episode,load\n1,2\n\n2,about 3\n", "line 4.*'about 3'"),
        ("episode,load\n1,2\n2,\n", "line 3.*is empty"),
        ("episode,load\n1,2\n2,inf\n", "line 3.*finite"),
        ("episode,load\n1,2\n2,3\n3,4,5\n", "line 4: 3 cells"),
        ('episode,load\n1,2\n2,"3\n3,4\n', "after line 2.*quotation"),
        (gzip.compress(CLEAN.encode())[:-12], "Cannot read"),
        (b"PAR1 and no more", "Cannot read"),
    ],
)
def test_a_bad_table_gets_a_message_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, content)).numbers("load")
