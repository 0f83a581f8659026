"""The Parquet export: a file for each table and split, with Croissant metadata and a Hugging Face dataset card."""

import json
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from tegva.dataset.files.parquet_tables import parquet_writer
from tegva.dataset.reading.parquet_folder import table_file
from tegva.dataset.reading.split import Split
from tegva.dataset.split_rule import SPLITS
from tegva.release.exports.contents import Release
from tegva.release.exports.croissant import croissant
from tegva.release.exports.dataset_card import dataset_card
from tegva.release.exports.parquet_contents import DESCRIPTIONS, release_blocks

FILES = (
    *(table_file(table, split) for table in DESCRIPTIONS for split in SPLITS),
    "vocabulary.json",
    "README.md",
    "croissant.json",
)


def write(release: Release, folder: Path) -> None:
    for table in DESCRIPTIONS:
        (folder / table).mkdir()
    schemas: dict[str, pa.Schema] = {}
    for split in release.data.values():
        _write_tables(release, split, folder, schemas)
    texts = {
        "vocabulary.json": json.dumps(release.meta(), indent=1),
        "README.md": dataset_card(release, folder),
        "croissant.json": json.dumps(croissant(release, folder), indent=1),
    }
    for name, text in texts.items():
        (folder / name).write_bytes(f"{text}\n".encode())


def _write_tables(release: Release, split: Split, folder: Path, schemas: dict[str, pa.Schema]) -> None:
    """Write one split's tables, with the columns of the first split that was written, as `datasets` requires.

    `schemas` remembers those columns. A column that this split withholds is null.
    """
    writers = {}
    with ExitStack() as files:
        for table, block in release_blocks(release.readers, split):
            schema = schemas.setdefault(table, block.schema)
            if table not in writers:
                release.notify(table_file(table, split.name))
                writers[table] = files.enter_context(parquet_writer(folder / table_file(table, split.name), schema))
            if len(block):
                no_rows = pa.Table.from_batches([], schema)
                writers[table].write_table(pa.concat_tables([no_rows, block], promote_options="default"))
