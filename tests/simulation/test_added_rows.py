"""A third look-alike cause and two tools, added to a copy of tegva as rows and nothing else."""

import os
import shutil
import subprocess
import sys

import pytest

import tegva
from tegva.errors import InputError
from tests.simulation import on_added_rows
from tests.simulation.on_added_rows import REPOSITORY, published_results

LAST_ROW = "    # A new row goes last"


@pytest.mark.long
def test_rows_are_all_it_takes(tmp_path):
    """The rows are those that the architecture page shows."""
    page = (REPOSITORY / "docs" / "architecture.md").read_text(encoding="utf-8")
    copy = tmp_path / "copy"
    shutil.copytree(REPOSITORY / "tegva", copy / "tegva", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("tools", "causes"):
        rows = page.partition(f"# tegva/vocabulary/{name}.py\n")[2].partition("```")[0]
        source = copy / "tegva" / "vocabulary" / f"{name}.py"
        source.write_text(source.read_text("utf-8").replace(LAST_ROW, rows + LAST_ROW), "utf-8")
    (tmp_path / "published.json").write_text(published_results(tmp_path, {}))
    command = [
        sys.executable,
        "-m",
        "pytest",
        on_added_rows.__file__,
        "--tb=short",
        "--durations=4",
        "-p",
        "no:cacheprovider",
        "--noconftest",
    ]
    subprocess.run(
        [*command, "-o", f"pythonpath={copy.as_posix()}"],
        cwd=copy,
        env=os.environ | {"ROWS": str(tmp_path)},
        check=True,
    )
    with pytest.raises(InputError, match="its causes include switch_fault, which this tegva lacks"):
        tegva.open(tmp_path / "switches")
