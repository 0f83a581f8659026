"""Croissant 1.0 metadata for the Parquet export."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tegva.dataset.columns import Column
from tegva.dataset.reading.parquet_folder import table_file
from tegva.dataset.split_rule import RULE, SPLITS
from tegva.release.credit import CREDIT, SUMMARY
from tegva.release.exports.contents import Release, file_checksum
from tegva.release.exports.parquet_contents import DESCRIPTIONS, release_columns

_PARQUET = "application/x-parquet"
_TERMS = (
    "citeAs column equivalentProperty extract field fileObject fileProperty fileSet format includes isLiveDataset "
    "jsonPath key md5 parentField path recordSet references regex repeated replace samplingRate separator source "
    "subField transform"
)
# These addresses name vocabularies. Nothing is fetched from them.
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}


def croissant(release: Release, folder: Path) -> dict[str, Any]:
    """Return the Croissant metadata that describes the Parquet files in `folder`."""
    credits = {
        "url": release.about.url,
        "license": release.about.license,
        "creator": [{"@type": "sc:Person", "name": author} for author in release.about.authors],
    }
    columns = release_columns(release.data.vocabulary)
    summary = f"{SUMMARY} Splits: {RULE}. Content hash of the build: {release.provenance['content_hash']}."
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": release.title,
        "description": " ".join([summary, *release.known_faults]),
        "creditText": CREDIT,
        "version": release.data_version,
        "datePublished": release.about.published,
        **{key: value for key, value in credits.items() if value},
        "distribution": [
            *(_file_object(folder, table_file(table, split)) for table in DESCRIPTIONS for split in SPLITS),
            *(_file_set(table) for table in DESCRIPTIONS),
        ],
        "recordSet": [
            _record_set(folder, table, split, columns[table]) for table in DESCRIPTIONS for split in (None, *SPLITS)
        ],
    }


def _file_object(folder: Path, name: str) -> dict[str, Any]:
    return {
        "@type": "cr:FileObject",
        "@id": name,
        "name": name,
        "contentUrl": name,
        "contentSize": f"{(folder / name).stat().st_size} B",
        "encodingFormat": _PARQUET,
        "sha256": file_checksum(folder / name),
    }


def _file_set(table: str) -> dict[str, Any]:
    name = f"{table}-files"
    return {
        "@type": "cr:FileSet",
        "@id": name,
        "name": name,
        "encodingFormat": _PARQUET,
        "includes": [table_file(table, split) for split in SPLITS],
    }


def _record_set(folder: Path, table: str, split: str | None, columns: dict[str, Column]) -> dict[str, Any]:
    """Return the record set of one split of a table or, if `split` is None, of the whole table.

    A split's records come from one file, which has a checksum. A whole table needs a file set, which has none.
    """
    name = f"{table}_{split}" if split else table
    source = {"fileObject": {"@id": table_file(table, split)}} if split else {"fileSet": {"@id": f"{table}-files"}}
    scope = f"The {split} split" if split else f"All splits, unverified; {table}_train and the like have checksums"
    schema = pq.read_schema(folder / table_file(table, SPLITS[0]))
    return {
        "@type": "cr:RecordSet",
        "@id": name,
        "name": name,
        "description": f"{DESCRIPTIONS[table]}. {scope}.",
        "field": [_field(name, source, field, columns[field.name]) for field in schema],
    }


def _field(record_set: str, source: dict[str, Any], field: pa.Field, column: Column) -> dict[str, Any]:
    repeated = pa.types.is_list(field.type)
    unit = f" Unit: {column.unit}." if column.unit else ""
    return {
        "@type": "cr:Field",
        "@id": f"{record_set}/{field.name}",
        "name": field.name,
        "description": f"{column.meaning}.{unit} Role: {column.role}.",
        "dataType": _data_type(field.type.value_type if repeated else field.type),
        **({"repeated": True} if repeated else {}),
        "source": {**source, "extract": {"column": field.name}},
    }


def _data_type(kind: pa.DataType) -> str:
    if pa.types.is_boolean(kind):
        return "sc:Boolean"
    if pa.types.is_integer(kind):
        return "sc:Integer"
    return "sc:Float" if pa.types.is_floating(kind) else "sc:Text"
