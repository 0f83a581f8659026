"""Receipts let assembly resume. Until there is a manifest, they hold the checksums of the finished derived files."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self, TypeAlias

from tegva.store.manifest import FileRecord, Manifest
from tegva.store.sealed import FORMAT, seal, unseal
from tegva.store.storage import Storage

Records: TypeAlias = dict[str, FileRecord]

FOLDER = "progress"


class Receipt(NamedTuple):
    """A record that `files` were derived from the first `episodes` episodes of a build, which have `content_hash`."""

    settings_digest: str
    episodes: int
    content_hash: str
    files: Records
    format: int = FORMAT  # the layout that the files have

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        plan = manifest.plan
        return cls(plan.settings_digest, len(plan.seeds), manifest.content_hash, manifest.files, manifest.format)


def write(storage: Storage, receipt: Receipt) -> None:
    storage.write(f"{FOLDER}/{uuid.uuid4().hex}.json", seal(receipt._asdict(), large=True))


def read_all(storage: Storage) -> list[Receipt]:
    """Return the stored receipts, leaving out any that is damaged."""
    with ThreadPoolExecutor() as threads:
        contents = list(threads.map(storage.read_if_present, _names(storage)))
    return [
        Receipt(
            fields["settings_digest"],
            fields["episodes"],
            fields["content_hash"],
            {name: FileRecord(*record) for name, record in fields["files"].items()},
            fields["format"],
        )
        for fields in filter(None, map(unseal, contents))
    ]


def clear(storage: Storage) -> None:
    for name in _names(storage):
        storage.delete(name)


def _names(storage: Storage) -> list[str]:
    return [name for name in storage.sizes(FOLDER) if re.fullmatch(rf"{FOLDER}/[0-9a-f]{{32}}\.json", name)]
