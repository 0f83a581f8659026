"""The manual's notebook, run by Jupyter's own client."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tests.pipeline.helpers import environment

NOTEBOOK = Path(__file__).parents[1] / "docs" / "notebook.ipynb"


def shown(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def test_it_runs_and_shows_the_tables_and_plot_that_are_stored(tmp_path):
    stored, run = (nbformat.read(NOTEBOOK, as_version=4) for _ in range(2))
    NotebookClient(run, resources={"metadata": {"path": tmp_path}}).execute(env=environment())
    (*tables, plot), (*stored_tables, _) = (
        [each.data for each in shown(one) if "data" in each] for one in (run, stored)
    )
    assert [table["text/html"].count("<table") for table in tables] == [1, 2, 1, 1]
    assert "image/png" in plot and "<td>tree</td>" in tables[2]["text/html"]
    for number in (0, 1, 3):  # the models' scores may depend on the release of scikit-learn
        assert tables[number]["text/html"] == stored_tables[number]["text/html"]
    assert r"\toprule" in (tmp_path / "notebook-out/table.tex").read_text("utf-8")
