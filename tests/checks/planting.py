"""Plant a fault in a copy of a build, then make its checksums right again."""

import dataclasses

import pyarrow.parquet as pq
import zarr

import tegva
from tegva.store import parts
from tegva.store.manifest import MANIFEST, PLAN, FileRecord, read_manifest
from tegva.store.storage import open_storage


def reseal(path, **changes):
    storage = open_storage(path)
    manifest = read_manifest(storage)
    files = {name: FileRecord.of(storage.read(name)) for name in manifest.files}
    storage.write(MANIFEST, dataclasses.replace(manifest, files=files, **changes).to_bytes())


def replan(path, **changes):
    plan = dataclasses.replace(read_manifest(open_storage(path)).plan, **changes)
    (path / PLAN).write_bytes(plan.to_bytes())
    reseal(path, plan=plan)


def group(path, name="train"):
    return zarr.open_group(path / "dataset.zarr" / name, mode="r+", use_consolidated=False)


def set_values(path, index, split="train", **values):
    with zarr.config.set({"array.write_empty_chunks": True}):
        for name, value in values.items():
            group(path, split)[name][index] = value
    reseal(path)


def read_part(path):
    """The first part."""
    return parts.decode_part(min(path.glob("episodes/*.h5")).read_bytes())


def write_part(path, tables):
    file = min(path.glob("episodes/*.h5"))
    file.write_bytes(parts.encode_part(tables, *parts.part_header(file.read_bytes())))
    reseal(path)


def rebuild_from(path, tables):
    """As if the simulator had made the mistake: everything derived from the part agrees with it."""
    write_part(path, tables)
    (path / MANIFEST).unlink()
    tegva.build(path, workers=1, progress=False)


def edit_table(path, name, edit, split="train"):
    file = min(path.glob(f"tables/{name}/{split}-*.parquet"))
    pq.write_table(edit(pq.read_table(file)), file)
    reseal(path)
