"""An export's citation file (Citation File Format 1.2.0) and its metadata for a deposit on Zenodo."""

import html
import json
import os
from pathlib import Path
from typing import Any

import yaml

from tegva.release.credit import AUTHOR, CREDIT, DATASET_DOI, PAPER, PAPER_ID, SUMMARY
from tegva.release.exports.contents import Release
from tegva.release.exports.licences import is_link, spdx_licence, zenodo_licence

FILES = CITATION, ZENODO = "CITATION.cff", ".zenodo.json"
_PAPER_PAGE = f"https://arxiv.org/abs/{PAPER_ID}"
_NEWER_THAN_THE_FORMAT = {"CDLA-Permissive-2.0"}  # the abstract still names it
_KEYWORDS = ["Tennessee Eastman process", "incident response", "counterfactual labels", "value of information"]


class _QuotedValues(yaml.SafeDumper):
    """Quotes every value and no key.

    The citation file is YAML 1.2, which reads PyYAML's bare `1e3` as a number. Its validator needs the keys bare.
    """

    def choose_scalar_style(self) -> str:
        return "" if self.simple_key_context else '"'


def citation_files(release: Release) -> dict[str, str]:
    """Return the text of each file by its name. They are the same for every format, so formats can share a folder.

    Zenodo's metadata is written only with a licence that Zenodo knows. A deposit made from GitHub ignores
    `access_right`, and publishes under CC BY 4.0 if it finds no such licence.
    """
    files = {
        CITATION: yaml.dump(_stated(_citation(release)), Dumper=_QuotedValues, sort_keys=False, allow_unicode=True)
    }
    if licence := zenodo_licence(release.about.license or ""):
        files[ZENODO] = json.dumps(_stated(_zenodo(release, licence)), indent=1) + "\n"
    return files


def remove_earlier_zenodo(folder: Path) -> None:
    """Delete the Zenodo metadata that an earlier export wrote into `folder`. A file of the user's own stays."""
    file = folder / ZENODO
    if file.is_file() and html.escape(SUMMARY).encode() in file.read_bytes():
        file.unlink()


def already_in(folder: str | os.PathLike[str]) -> list[str]:
    """Return the names of the citation and Zenodo files that `folder` already holds."""
    return [name for name in FILES if os.path.lexists(Path(folder, name).expanduser())]


def _citation(release: Release) -> dict[str, Any]:
    about, licence = release.about, spdx_licence(release.about.license or "")
    return {
        "cff-version": "1.2.0",
        "message": "If you use this dataset, please cite it and the paper among its references.",
        "type": "dataset",
        "title": release.title,
        "abstract": "\n\n".join(_paragraphs(release)),
        "authors": list(map(_author, _authors(release))),
        "version": release.data_version,
        "date-released": release.about.published,
        "license": None if licence in _NEWER_THAN_THE_FORMAT else licence,
        "license-url": about.license if is_link(about.license or "") else None,
        "url": about.url,
        "keywords": _KEYWORDS,
        "references": [
            {"type": "article", "title": PAPER, "authors": [_author(AUTHOR)], "url": _PAPER_PAGE},
            {"type": "data", "title": "TE-GvA", "authors": [_author(AUTHOR)], "doi": DATASET_DOI},
        ],
    }


def _zenodo(release: Release, licence: str) -> dict[str, Any]:
    return {
        "upload_type": "dataset",
        "title": release.title,
        "description": "".join(f"<p>{html.escape(text)}</p>" for text in _paragraphs(release)),
        "creators": [{"name": name} for name in _authors(release)],
        "version": release.data_version,
        "publication_date": release.about.published,
        "access_right": "open",
        "license": licence,
        "keywords": _KEYWORDS,
        "related_identifiers": [
            {"identifier": identifier, "relation": "references"} for identifier in (f"arXiv:{PAPER_ID}", DATASET_DOI)
        ],
    }


def _paragraphs(release: Release) -> list[str]:
    answers = release.about.answers | {"Content hash of the build": release.provenance.get("content_hash")}
    return [SUMMARY, *(f"{name}: {text}" for name, text in answers.items() if text), *release.known_faults, CREDIT]


def _authors(release: Release) -> list[str]:
    """Return the authors without repeats, or `anonymous`. Both formats need one author, and refuse a repeated one."""
    return list(dict.fromkeys(release.about.authors)) or ["anonymous"]


def _author(name: str) -> dict[str, str]:
    """Return an author's entry. A name is split into its parts only if it is written as `Family, Given`."""
    parts = [part.strip() for part in name.split(",")]
    return {"family-names": parts[0], "given-names": parts[1]} if len(parts) == 2 and all(parts) else {"name": name}


def _stated(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}
