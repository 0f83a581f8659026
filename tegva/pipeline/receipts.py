"""While a build has no manifest, receipts hold the checksums of its finished derived files, so assembly resumes."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self, TypeAlias

from tegva.dataset.manifest import FileRecord, Plan, seal, unseal
from tegva.dataset.storage import Storage

Records: TypeAlias = dict[str, FileRecord]

FOLDER = "progress"


class Receipt(NamedTuple):
    settings_digest: str
    first_seed: int
    episodes: int
    files: Records

    @classmethod
    def of(cls, plan: Plan, files: Records) -> Self:
        return cls(plan.settings_digest, plan.seeds.start, len(plan.seeds), files)

    def leads_to(self, plan: Plan) -> bool:
        """It is of this plan, or of the same one before it grew."""
        same = (self.settings_digest, self.first_seed) == (plan.settings_digest, plan.seeds.start)
        return same and self.episodes <= len(plan.seeds)


def write(storage: Storage, plan: Plan, files: Records) -> None:
    storage.write(f"{FOLDER}/{uuid.uuid4().hex}.json", seal(Receipt.of(plan, files)._asdict()))


def read_all(storage: Storage) -> list[Receipt]:
    with ThreadPoolExecutor() as threads:
        contents = list(threads.map(storage.read_if_present, _names(storage)))
    return [
        Receipt(
            fields["settings_digest"],
            fields["first_seed"],
            fields["episodes"],
            {name: FileRecord(*record) for name, record in fields["files"].items()},
        )
        for fields in filter(None, map(unseal, contents))
    ]


def clear(storage: Storage) -> None:
    for name in _names(storage):
        storage.delete(name)


def _names(storage: Storage) -> list[str]:
    return [name for name in storage.sizes(FOLDER) if re.fullmatch(rf"{FOLDER}/[0-9a-f]{{32}}\.json", name)]
