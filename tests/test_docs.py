"""The commands that the docs show."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import tegva
from tegva.cli import app, main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def commands(page):
    """The arguments of each `tegva` command in the page's shell blocks."""
    for block in re.findall(r"^```(?:sh|bash)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith("tegva "):
                yield shlex.split(line.partition(" > ")[0], comments=True)[1:]


def test_every_command_in_the_docs_has_real_options():
    shown = [arguments for page in PAGES for arguments in commands(page)]
    assert len(shown) > 15
    for arguments in shown:
        app.parse_args(arguments, exit_on_error=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_four_jobs_run_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    finished = []
    for arguments in commands(ROOT / "docs" / "guides" / "jobs.md"):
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
