import re
from pathlib import Path

import pytest

from tegva.dataset.columns import columns_of
from tegva.dataset.fields import ARRAYS
from tegva.vocabulary import CAUSES, TOOLS, first_rows

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(("page", "printed"), [("guides/reading.md", "monitor(300)"), ("reference/format.md", "")])
def test_the_examples_run(random_build, page, printed, capsys):
    pytest.importorskip("torch")
    code = "\n".join(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL))
    assert '"out' in code
    exec(code.replace('"out', f'"{random_build.as_posix()}'), {})
    assert printed in capsys.readouterr().out


def test_the_format_page_is_the_dictionary():
    page = (DOCS / "reference/format.md").read_text("utf-8")
    tables = columns_of(first_rows(len(CAUSES), len(TOOLS), follow_up_columns=True, has_modes=True, has_observer=True))
    columns = [item for table in tables.values() for item in table.items() if item[0] not in ("split", "seed")]
    for name, entry in [*ARRAYS.items(), *columns]:
        assert re.search(rf"`{name}`.*" + re.escape(f"| {entry.role} | {entry.unit} | {entry.meaning} |"), page), name
