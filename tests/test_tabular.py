"""Tables for papers, read back by programs that we did not write."""

import html
import re
import shutil
import subprocess

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from tegva.errors import InputError
from tegva.store.result_tables import Measure, Table, check_table_file

NAMES = [
    "my_model",
    'a|b, "c"',
    "<b>x</b> &amp; ![y](z) `w` *v* _u_",
    r"[1] 50% $5 #1 {a}^b~c \input{d} \\",
    "x--y",
    "1. first",
]
FORMULAS = ["=1+1", "@SUM(A1)", "-x", "+y"]
COST = Measure("-1.5 [-2.0, +1.0]", -1.51234, -2.0, 1.0)


def table(names):
    return Table(f"Of {names[-1]}\n\\end", [names[-1], "cost"], [[name, COST] for name in names])


def cells(page):
    """An element inside a cell is markup that got through."""
    found = re.findall(r"<t[dh](?: [^>]*)?>(.*?)</t[dh]>", page)
    assert not any("<" in cell for cell in found)
    return [html.unescape(cell) for cell in found]


def test_csv_has_the_numbers_in_full_and_no_formula(tmp_path):
    table([*FORMULAS, *NAMES]).write(tmp_path / "table.CSV")
    frame = pd.read_csv(tmp_path / "table.CSV")
    assert frame.iloc[:, 0].tolist() == [*(f"'{name}" for name in FORMULAS), *NAMES]
    assert frame.iloc[0, 1:].to_dict() == {"cost": -1.51234, "cost low": -2.0, "cost high": 1.0}


def test_markdown_and_html_show_each_name_as_it_is():
    names = [*FORMULAS, *NAMES]
    expected = [names[-1], "cost", *(cell for name in names for cell in (name, COST.text))]
    assert cells(MarkdownIt().enable("table").render(table(names).markdown())) == expected
    assert cells(table(names)._repr_html_()) == expected


def test_latex_escapes_every_special_character():
    assert table(NAMES[3:5]).latex().splitlines() == [
        r"% Of x--y \end",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"x-{}-y & cost \\",
        r"\midrule",
        r"{[}1{]} 50\% \$5 \#1 \{a\}\textasciicircum{}b\textasciitilde{}c \textbackslash{}input\{d\} "
        r"\textbackslash{}\textbackslash{} & $-$1.5 [$-$2.0, $+$1.0] \\",
        r"x-{}-y & $-$1.5 [$-$2.0, $+$1.0] \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.mark.long
@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and Poppler")
def test_pdflatex_prints_each_name_as_it_is(tmp_path):
    table([*FORMULAS, *NAMES]).write(tmp_path / "table.tex")
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern,booktabs}\pagestyle{empty}"
    (tmp_path / "paper.tex").write_text(preamble + r"\begin{document}\input{table}\end{document}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    page = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path, encoding="utf-8")
    shown = [line.partition("−1.5")[0].replace(" ", "") for line in page.splitlines() if "−1.5" in line]
    assert shown == [name.replace(" ", "") for name in (*FORMULAS, *NAMES)]


def test_a_table_never_replaces_an_input(tmp_path):
    with pytest.raises(InputError, match="needs"):
        check_table_file(tmp_path / "log.csv", tmp_path / "a/../log.csv")
