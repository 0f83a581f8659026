"""The known faults of a build travel with its exports and its datasheet."""

import json
import shutil

import pytest

import tegva
from tegva.cli import main
from tegva.store.versions import HOT_REACTOR, notices_for
from tests.pipeline.helpers import REPOSITORY

# The files of each format that must tell of a fault.
TELLING = {
    "npz": ["meta.json"],
    "hdf5": ["dataset.h5"],
    "parquet": ["vocabulary.json", "README.md", "croissant.json"],
    "splits": ["splits.json"],
}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    shutil.unpack_archive(REPOSITORY / "tests" / "fixtures" / "format-1.zip", folder)
    return folder


@pytest.mark.parametrize("format", TELLING)
def test_an_export_tells_of_the_faults_of_its_build(faulty, tmp_path, capsys, format):
    notices = notices_for(tegva.open(faulty).manifest.plan)
    assert HOT_REACTOR in notices and len(notices) > 1
    main(["export", str(faulty), str(tmp_path), "--format", format, "--license", "MIT", "--json"])
    printed = capsys.readouterr()
    assert json.loads(printed.out)["notices"] == notices and HOT_REACTOR in printed.err
    for name in (*TELLING[format], "CITATION.cff", ".zenodo.json"):
        assert b"posterior" in (text := (tmp_path / name).read_bytes()) and b"unstable" in text, name
    if format != "splits":
        assert tegva.open(tmp_path).notices == notices


def test_an_export_that_was_written_without_notices_gets_them_when_read(faulty, tmp_path):
    tegva.export(faulty, tmp_path)
    meta = json.loads((tmp_path / "meta.json").read_bytes())
    notices = meta["provenance"].pop("notices")
    del meta["provenance"]["recipe"]["numerics"]  # as the first release wrote it
    (tmp_path / "meta.json").write_text(json.dumps(meta))
    assert tegva.open(tmp_path).notices == notices


def test_an_export_of_a_sound_build_has_none(played_build, tmp_path):
    tegva.export(played_build, tmp_path, "splits")
    assert "notices" not in json.loads((tmp_path / "splits.json").read_bytes())["provenance"]


def test_the_datasheet_of_an_outdated_build_gives_a_command_that_runs(faulty, tmp_path):
    provenance = tegva.datasheet(faulty, tmp_path).markdown.read_text("utf-8").partition("## Provenance")[2]
    command = next(line for line in provenance.splitlines() if line.startswith("    tegva build"))
    assert "no longer simulates" in provenance and "euler" not in command
