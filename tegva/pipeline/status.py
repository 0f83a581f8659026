"""Say whether a build is finished and whole, or how far it has come. Nothing is written."""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from tegva.errors import InputError
from tegva.store import parts, versions
from tegva.store.manifest import (
    MANIFEST,
    PLAN,
    ChangedError,
    FileRecord,
    Manifest,
    Plan,
    read_manifest,
    read_plan,
)
from tegva.store.sealed import FORMAT
from tegva.store.storage import Storage, is_s3, open_storage
from tegva.work.progress import Progress
from tegva.work.runners import Runner

State = Literal["finished", "unfinished", "damaged"]

BATCH_BYTES = 32 << 20
BATCH_FILES = 100
READING_THREADS = 8


@dataclass(frozen=True)
class Status:
    """What `tegva.status` returns. The fields that come from the plan are None if it cannot be read."""

    path: str
    state: State
    content_hash: str | None = None  # only of a finished build
    episodes: int | None = None  # as planned
    episodes_done: int | None = None
    first_seed: int | None = None
    parts: int | None = None
    parts_stored: int | None = None
    process_model: str | None = None
    results_version: int | None = None
    counts: dict[str, int] = field(default_factory=dict)  # rows of each raw table
    size: int | None = None  # bytes, once there is a manifest
    damaged: list[str] = field(default_factory=list)
    format: int = FORMAT
    grown_from: int | None = None  # for a build that is growing: how many episodes it had when last finished
    rebuild_command: str | None = None  # only for an outdated build: the command that builds its recipe anew
    notices: list[str] = field(default_factory=list)  # the build's known faults

    @property
    def finished(self) -> bool:
        return self.state == "finished"


def status(path: str | os.PathLike[str], *, quick: bool = False, progress: bool = False) -> Status:
    """Return the state of the build in a folder or at an s3:// address: finished, unfinished or damaged.

    quick: compare only the sizes of a finished build's files with the manifest. By default every file is read.
    progress: report progress on stderr.
    """
    storage = open_storage(path)
    plan, manifest = read_plan(storage), read_manifest(storage)
    if plan is None:
        if manifest is not None:
            return describe(storage, manifest.plan, damaged=[PLAN])
        if storage.read_if_present(PLAN) is not None or any(map(parts.part_seeds, storage.sizes(parts.FOLDER))):
            return Status(storage.location, "damaged", damaged=[PLAN])
        raise InputError(f"{storage} holds no build: it has no {PLAN}. Check the path, or make one with `tegva build`.")
    if manifest is None:
        unreadable = storage.read_if_present(MANIFEST) is not None and read_manifest(storage) is None
        return describe(storage, plan, damaged=[MANIFEST] if unreadable else [])
    if manifest.plan != plan:
        return replace(describe(storage, plan), grown_from=len(manifest.plan.seeds))
    try:
        return describe(storage, plan, manifest, damaged_files(storage, manifest, quick, Progress(progress)))
    except ChangedError:
        return status(path, quick=quick, progress=progress)


def describe(
    storage: Storage,
    plan: Plan,
    manifest: Manifest | None = None,
    damaged: list[str] | None = None,
    *,
    whole: bool = False,
) -> Status:
    """Return the status of a build whose plan, manifest and damaged files are already known.

    whole: all the manifest's files have just been found in the storage, so the parts need no listing.
    """
    listed = manifest.files if manifest and whole else storage.sizes(parts.FOLDER)
    names = {name for name in listed if name.startswith(f"{parts.FOLDER}/")}
    held = stored_lengths(names - set(damaged or ()))
    planned = plan.parts()
    finished = manifest is not None and not damaged
    state: State = "finished" if finished else "unfinished"
    if damaged:
        state = "damaged"
    size = None
    if manifest:  # a copy without episodes/ does not count its parts
        size = sum(record.size for name, record in manifest.files.items() if names or not parts.part_seeds(name))
    return Status(
        path=storage.location,
        state=state,
        content_hash=manifest.content_hash if manifest and finished else None,
        episodes=len(plan.seeds),
        episodes_done=sum(len(seeds) if finished else min(len(seeds), held.get(seeds.start, 0)) for seeds in planned),
        first_seed=plan.seeds.start,
        parts=len(planned),
        parts_stored=sum(held.get(seeds.start, 0) >= len(seeds) for seeds in planned),
        process_model=plan.process_model,
        results_version=plan.results_version,
        format=manifest.format if manifest else FORMAT,
        counts=manifest.counts if manifest else {},
        size=size,
        damaged=damaged or [],
        notices=versions.notices_for(plan),
        rebuild_command=versions.rebuild_command(plan, storage) if versions.outdated_rules(plan) else None,
    )


def stored_lengths(names: Iterable[str]) -> dict[int, int]:
    """Return, for each seed at which a stored part starts, the number of episodes in the longest such part."""
    found = filter(None, map(parts.part_seeds, names))
    return {seeds.start: len(seeds) for seeds in sorted(found, key=len)}


def damaged_files(
    storage: Storage,
    manifest: Manifest,
    quick: bool = False,
    progress: Progress | None = None,
    runner: Runner | None = None,
) -> list[str]:
    """Return the manifest's files that are missing or changed. A copy without any part is not damaged.

    Threads of this process read the files, unless they are on S3 and `runner` has more workers than that.
    """
    folders = {name.partition("/")[0] for name in manifest.files}
    sizes = {name: size for folder in folders for name, size in storage.sizes(folder).items()}
    has_parts = any(map(parts.part_seeds, sizes))
    expected = {name: record for name, record in manifest.files.items() if has_parts or not parts.part_seeds(name)}
    damaged = {name for name, record in expected.items() if sizes.get(name) != record.size}
    unread = {} if quick else {name: record for name, record in expected.items() if name not in damaged}
    threads = ThreadPoolExecutor(READING_THREADS)
    each = runner.map if runner and is_s3(storage.location) and runner.workers > READING_THREADS else threads.map
    try:
        with (progress or Progress(False)).stage("Verifying", len(unread), "file") as advance:
            for records in each(partial(read_records, storage), in_batches(unread)):
                damaged |= {name for name, record in records.items() if record != expected[name]}
                advance(len(records))
    finally:
        threads.shutdown(cancel_futures=True)
    if damaged:
        manifest.require_current(storage)
    return sorted(damaged)


def read_records(storage: Storage, names: list[str]) -> dict[str, FileRecord | None]:
    """Read the named files, and return the size and checksum of each, or None for a missing one."""
    contents = ((name, storage.read_if_present(name)) for name in names)
    return {name: None if data is None else FileRecord.of(data) for name, data in contents}


def in_batches(files: Mapping[str, FileRecord]) -> Iterator[list[str]]:
    """Yield the files' names in batches that are each worth one task."""
    batch: list[str] = []
    size = 0
    for name, record in files.items():
        batch.append(name)
        size += record.size
        if size >= BATCH_BYTES or len(batch) >= BATCH_FILES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
