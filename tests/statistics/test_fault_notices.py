"""Every report on a build with a known fault says so."""

import json
import shutil
from pathlib import Path

import pytest

import tegva
from tegva.benchmark.rules import tree_fitting
from tegva.cli import main

FAULT = "This build has results version 1"


@pytest.fixture(scope="module")
def outdated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outdated")
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "format-1.zip", folder)
    return folder


@pytest.mark.parametrize(
    "command",
    ["stats OUT", "stats OUT --by backup", "stats OUT --published", "compare OUT OUT", "evaluate OUT --split all"],
)
def test_the_text_the_json_and_the_table_give_the_notice(outdated, command, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(tree_fitting, "TREES", 2)
    arguments = [str(outdated) if word == "OUT" else word for word in command.split()]
    main([*arguments, "--table", str(tmp_path / "table.md")])
    assert FAULT in "".join(capsys.readouterr())
    assert FAULT in (tmp_path / "table.md").read_text(encoding="utf-8")
    main([*arguments, "--json"])
    assert FAULT in " ".join(json.loads(capsys.readouterr().out)["notices"])


@pytest.mark.parametrize("command", ["compare OUT --models uniform", "off-policy OUT"])
def test_the_behaviour_commands_give_the_notice(outdated, command, capsys):
    arguments = ["behaviour", *(str(outdated) if word == "OUT" else word for word in command.split())]
    main(arguments)
    assert FAULT in capsys.readouterr().out
    main([*arguments, "--json"])
    assert FAULT in " ".join(json.loads(capsys.readouterr().out)["notes"])


def test_a_notebook_shows_the_notice_and_a_sound_build_has_none(outdated, stress_build, capsys):
    assert FAULT in tegva.stats(outdated)._repr_html_()
    main(["stats", str(stress_build), "--json"])
    printed = capsys.readouterr()
    assert not printed.err
    assert "notices" not in json.loads(printed.out)
