"""What other systems ask of an export: Croissant, the Hugging Face Hub, and a disk that fills."""

import json
import shutil
import subprocess
import sys
from datetime import date

import pytest
import yaml

import tegva
from tegva.cli import main
from tegva.errors import InputError
from tegva.release.exports.licences import hub_licence, spdx_licence
from tests.pipeline.helpers import environment, posix_only

CREDITED = ("Ali Mohammadi Ruzbahani", "arXiv:2611.03974", "doi:10.5281/zenodo.23830595", "CC BY 4.0")
# Each format, under limits on the size of a file that are reached early, late and only as the last one closes.
FILLING = """
import resource, sys, tegva, tegva.errors
from pathlib import Path
source, folder = sys.argv[1], Path(sys.argv[2])
usual = resource.getrlimit(resource.RLIMIT_FSIZE)
for format in sys.argv[3:]:
    size = max(path.stat().st_size for path in tegva.export(source, folder / format, format))
    for share in (0.01, 0.5, 0.8, 0.999) if format in ("hdf5", "minari") else (0.5,):
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(size * share), usual[1]))
        try:
            tegva.export(source, folder / "full", format)
        except tegva.errors.TegvaError as error:
            print(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
"""


@posix_only
@pytest.mark.parametrize(
    ("build", "formats", "failures"),
    [("small_build", ["hdf5", "npz", "parquet", "splits"], 7), ("played_build", ["minari"], 4)],
)
def test_an_export_to_a_full_disk_says_so_and_leaves_nothing(request, tmp_path, build, formats, failures):
    command = [sys.executable, "-c", FILLING, request.getfixturevalue(build), tmp_path, *formats]
    run = subprocess.run(command, env=environment(), capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")
    assert [b"File too large" in line for line in run.stdout.splitlines()] == [True] * failures
    assert sorted(path.name for path in tmp_path.iterdir()) == formats


def test_croissant_has_what_it_requires_and_notices_a_lost_or_swapped_file(small_build, tmp_path):
    mlcroissant = pytest.importorskip("mlcroissant")
    stated = {"url": "https://example.org/set", "license": "CC-BY-4.0", "authors": ["A lab"], "data_version": "2.1.0"}
    tegva.export(small_build, tmp_path, "parquet", published="2027-01-31", **stated)
    assert "\nlicense: cc-by-4.0\n" in (tmp_path / "README.md").read_text("utf-8")
    shutil.copy(tmp_path / "episodes/train.parquet", tmp_path / "episodes/val.parquet")
    (tmp_path / "episodes/test.parquet").unlink()
    dataset = mlcroissant.Dataset(tmp_path / "croissant.json")
    found = dataset.metadata
    assert (found.url, found.license, found.version) == (stated["url"], ["CC-BY-4.0"], "2.1.0")
    assert (found.date_published.date(), found.creators[0].name) == (date(2027, 1, 31), "A lab")
    seeds = [row["episodes_train/seed"] for row in dataset.records("episodes_train")]
    assert seeds == tegva.open(small_build, hidden=True).train.records("episodes")["seed"].tolist()
    for split, cause in [("val", "Hash of"), ("test", "invalid path")]:
        with pytest.raises(mlcroissant.GenerationError) as error:
            list(dataset.records(f"episodes_{split}"))
        assert cause in str(error.value.__cause__)
    sources = {
        field["source"].get("fileObject", {}).get("@id")
        for records in json.loads((tmp_path / "croissant.json").read_bytes())["recordSet"]
        for field in records["field"]
    }
    assert sources - {None} == {path.content_url for path in found.file_objects}


@pytest.mark.parametrize(
    ("format", "files"),
    [
        ("npz", ["meta.json"]),
        ("hdf5", ["dataset.h5"]),
        ("splits", ["splits.json"]),
        ("parquet", ["README.md", "croissant.json", "vocabulary.json"]),
    ],
)
def test_every_export_credits_the_paper_and_its_dataset(small_build, tmp_path, format, files):
    tegva.export(small_build, tmp_path, format)
    for name in files:
        assert all(part.encode() in (tmp_path / name).read_bytes() for part in CREDITED), name


@pytest.mark.parametrize("option", [{"url": "example.org"}, {"data_version": "v2"}, {"published": "01/02/2027"}])
def test_metadata_that_croissant_would_reject_is_refused(small_build, tmp_path, option):
    with pytest.raises(InputError, match=next(iter(option.values()))):
        tegva.export(small_build, tmp_path / "dest", "parquet", **option)
    assert not (tmp_path / "dest").exists()


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("CC BY-NC-SA 4.0", ["cc-by-nc-sa-4.0"]),
        ("MIT License", ["mit"]),
        (" Apache-2.0", ["apache-2.0"]),
        ("ODbL-1.0", ["odbl"]),
        ("Our Own Terms, v2", ["other", "our-own-terms-v2"]),
        ("https://example.org/terms", ["other", "see-link", "https://example.org/terms"]),
    ],
)
def test_a_licence_becomes_an_id_that_the_hub_takes(text, header):
    assert list(hub_licence(text).values()) == header


@pytest.mark.parametrize(
    ("text", "spdx"),
    [("cc by 4.0", "CC-BY-4.0"), ("odbl", "ODbL-1.0"), ("CC0", "CC0-1.0"), ("gpl", None), ("", None)],
)
def test_a_licence_becomes_an_spdx_id_or_none(text, spdx):
    assert spdx_licence(text) == spdx


def test_the_citation_and_zenodo_say_what_was_stated_as_text(small_build, tmp_path):
    title, authors = 'no: "<b>é" #', ["Family, Given", "1e3", "1e3"]
    options = [f"--title={title}", "--licence=cc by 4.0", "--purpose=<i>", "--published=2027-01-31"]
    main(["export", str(small_build), str(tmp_path), "--format=parquet", *options, *(f"--author={a}" for a in authors)])
    cited = yaml.safe_load((tmp_path / "CITATION.cff").read_bytes())
    zenodo, croissant = (json.loads((tmp_path / name).read_bytes()) for name in (".zenodo.json", "croissant.json"))
    card = next(yaml.safe_load_all((tmp_path / "README.md").read_bytes()))
    assert cited["title"] == zenodo["title"] == croissant["name"] == card["pretty_name"] == title
    assert cited["date-released"] == zenodo["publication_date"] == croissant["datePublished"] == "2027-01-31"
    lines = (tmp_path / "CITATION.cff").read_text("utf-8").splitlines()
    assert {'cff-version: "1.2.0"', '- name: "1e3"'} <= set(lines)  # as cffconvert and YAML 1.2 need them
    assert cited["authors"] == [{"family-names": "Family", "given-names": "Given"}, {"name": "1e3"}]
    assert [creator["name"] for creator in zenodo["creators"]] == authors[:2]
    assert (cited["license"], zenodo["license"], zenodo["access_right"]) == ("CC-BY-4.0", "cc-by-4.0", "open")
    assert "<p>Purpose: &lt;i&gt;</p>" in zenodo["description"]
    assert all(part in cited["abstract"] for part in (*CREDITED, tegva.open(small_build).manifest.content_hash))
    assert '\n# no: "&lt;b&gt;é" \\#\n' in (tmp_path / "README.md").read_text("utf-8")


@pytest.mark.parametrize("licence", [None, "CDLA-Permissive-2.0", "GPL-3.0", "Our Own Terms"])
def test_zenodo_gets_no_metadata_without_a_licence_that_it_knows(small_build, tmp_path, licence):
    zenodo = tmp_path / ".zenodo.json"
    tegva.export(small_build, tmp_path, "splits", license=licence)
    assert not zenodo.exists()
    tegva.export(small_build, tmp_path, "splits", license="CC0", overwrite=True)
    assert json.loads(zenodo.read_bytes())["license"] == "cc0-1.0"
    tegva.export(small_build, tmp_path, "splits", license=licence, overwrite=True)
    assert not zenodo.exists()
    zenodo.write_text("mine")
    tegva.export(small_build, tmp_path, "splits", license=licence, overwrite=True)
    assert zenodo.read_text() == "mine"


def test_a_folder_keeps_its_citation(small_build, tmp_path, capsys):
    (tmp_path / "CITATION.cff").write_text("mine")
    main(["export", str(small_build), str(tmp_path), "--format=splits"])
    assert "Kept the folder's own CITATION.cff," in capsys.readouterr().err
    assert (tmp_path / "CITATION.cff").read_text() == "mine"
    tegva.export(small_build, tmp_path, "splits", overwrite=True)
    assert yaml.safe_load((tmp_path / "CITATION.cff").read_bytes())["authors"] == [{"name": "anonymous"}]
