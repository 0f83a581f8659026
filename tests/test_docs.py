"""The manual: its links, and the commands and programs that it shows."""

import os
import re
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import tegva
from tegva.cli import app, main

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("**/*.md"))]
# From a cluster to a release: the first shell block under each of these headings.
JOBS = {
    "cluster": "# Building on several machines",
    "building": "## Resume, mend and grow",
    "checks": "# Checking a build",
    "exports": "# Exports",
}


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(shell_blocks):
    """The arguments of each `tegva` command."""
    for line in "".join(shell_blocks).replace("\\\n", " ").splitlines():
        if line.startswith("tegva "):
            yield shlex.split(line.partition(" > ")[0], comments=True)[1:]


def links(page):
    """The file and the anchor of each link or image that stays in the repository."""
    for block in MarkdownIt().parse(read(page)):
        for token in block.children or ():
            if (target := token.attrs.get("href") or token.attrs.get("src")) and ":" not in target:
                path, _, anchor = target.partition("#")
                yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them from the headings."""
    pairs = pairwise(MarkdownIt().parse(read(page)))
    headings = (text.content for opening, text in pairs if opening.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    return [(file, at) for file, at in links(page) if not file.exists() or (at and at not in anchors(file))]


def test_every_command_in_the_docs_has_real_options():
    shown = [arguments for page in PAGES for arguments in commands(blocks(read(page), "sh|bash"))]
    assert len(shown) > 15
    for arguments in shown:
        app.parse_args(arguments, exit_on_error=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_between_pages_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("## `A`, b\n```sh\n# c\n```\n[1](#a-b) [2](page.md#a-b) [3](#c) ![4](d.png)", encoding="utf-8")
    assert [(file.name, anchor) for file, anchor in broken_links(page)] == [("page.md", "c"), ("d.png", "")]


def test_the_readme_leads_to_the_index_and_the_index_to_every_page():
    index = DOCS / "README.md"
    assert (index, "") in links(ROOT / "README.md")
    assert set(DOCS.glob("**/*.md")) - {file for file, _ in links(index)} == {index}


def test_the_programs_of_the_tutorial_print_what_it_says(stress_build, capsys):
    tutorial, names = read(DOCS / "tutorial.md"), {}
    exec("".join(blocks(tutorial, "python")).replace('"demo"', repr(str(stress_build))), names)
    printed, shown = capsys.readouterr().out, blocks(tutorial, "text")
    assert shown
    assert [text for text in shown if text not in printed] == []
    batch = names["data"].val.batches(8)[0]
    assert names["tree"](batch).shape == (batch["cand_mask"].sum(),)


@pytest.mark.long
def test_the_commands_of_the_tutorial_run_as_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # --model adds its file's folder
    tutorial = read(DOCS / "tutorial.md")
    Path("mine.py").write_text(blocks(tutorial.partition("`mine.py`")[2], "python")[0], encoding="utf-8")
    for arguments in commands(blocks(tutorial, "sh")):
        main(arguments)
    printed = capsys.readouterr().out
    assert "On the evidence, gather: trace_link(sensor:reactor)" in printed
    assert len(re.findall(r"^skipped kernel_", printed, re.MULTILINE)) == 2
    assert re.search(r"^tree +\d", printed, re.MULTILINE)
    assert Path("explain.png").exists()


def test_the_four_jobs_run_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    finished = []
    sections = (read(DOCS / "guides" / f"{name}.md").partition(f"{heading}\n")[2] for name, heading in JOBS.items())
    for arguments in commands(blocks(section, "sh")[0] for section in sections):
        if "--ray" in arguments:  # Ray leaves threads and settings in the process that starts it
            variables = os.environ | {"PYTHONPATH": str(ROOT)}
            subprocess.run([sys.executable, "-m", "tegva", *arguments], env=variables, check=True)
        else:
            main(arguments)
        finished.append(tegva.status("out", quick=True).finished)
    assert finished[:3] == [True, False, True]
    undisturbed = tegva.build("undisturbed", "stress", episodes=12, workers=1, progress=False)
    assert tegva.status("out").content_hash == undisturbed.content_hash
    assert len(tegva.open("release/npz").train) == len(tegva.open("out").train) > 0
    assert any(tmp_path.glob("release/parquet/**/*.parquet"))
