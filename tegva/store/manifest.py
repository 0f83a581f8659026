"""A build's two records: the plan, which is written first, and the manifest, which is written last."""

import dataclasses
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from tegva.errors import InputError, TegvaError
from tegva.recipe.loading import BEFORE_THEIR_KEYS
from tegva.store.sealed import FORMAT, seal, unseal
from tegva.store.storage import Storage, checksum

PLAN = "plan.json"
MANIFEST = "manifest.json"
FOLDERS = ("episodes", "dataset.zarr", "tables", "progress")  # all the rest of a build is in these
HASHED_WEIGHTS = ("trip", "near_limit", "lost_production", "backup", "effort")  # `open_fault` joins them unless it is 0


class UnfinishedError(TegvaError):
    """The build is not finished, or has been damaged since."""


class ChangedError(UnfinishedError):
    """The build has grown or been built again while it was being read."""


class FileRecord(NamedTuple):
    """A file's size in bytes, and its checksum."""

    size: int
    sha256: str

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls(len(data), checksum(data))


@dataclass(frozen=True)
class Plan:
    """Everything that the content of a build depends on. It is stored as plan.json."""

    recipe: dict[str, Any]  # resolved, as `Recipe.model_dump(mode="json")` gives it, in its order
    results_version: int
    kernel_sha256: str | None  # None for the built-in process model
    follow_up_sha256: str | None  # of a user's follow-up file
    settings_digest: str  # a hash of all that a part depends on besides its seeds. Each part carries it
    canary: str  # the hash of one fixed episode, which every worker must reproduce
    part_size: int  # episodes in a part
    # The next two only let a build resume without its options being given again. The manifest leaves them out.
    kernel_path: str | None = dataclasses.field(default=None, compare=False)
    source_digest: str | None = dataclasses.field(default=None, compare=False)  # of the recipe before its overrides
    behaviour_sha256: str | None = None  # of a user's behaviour file. It is stored only if there is one
    # This identifies what the user's follow-up and behaviour hold. It is stored only if known, and not in the manifest.
    code_identity: str | None = dataclasses.field(default=None, compare=False)

    @property
    def process_model(self) -> str:
        return "kernel" if self.kernel_sha256 else "built-in"

    @property
    def seeds(self) -> range:
        return range(self.recipe["first_seed"], self.recipe["first_seed"] + self.recipe["episodes"])

    def parts(self, covering: range | None = None) -> list[range]:
        """Return the seeds of each part. With `covering`, return only the parts that hold any of those seeds."""
        seeds = self.seeds
        wanted = seeds if covering is None else range(max(covering.start, seeds.start), min(covering.stop, seeds.stop))
        first = wanted.start - (wanted.start - seeds.start) % self.part_size
        starts = range(first, wanted.stop, self.part_size) if wanted else ()
        return [range(start, min(start + self.part_size, seeds.stop)) for start in starts]

    def content_fields(self) -> dict[str, Any]:
        """Return the fields that the manifest copies: all but those that only help to resume."""
        compared = {field.name for field in dataclasses.fields(self) if field.compare}
        return {name: value for name, value in self._stored_fields().items() if name in compared}

    def to_bytes(self) -> bytes:
        return seal(self._stored_fields())

    def _stored_fields(self) -> dict[str, Any]:
        optional = ("behaviour_sha256", "code_identity")
        return {name: value for name, value in dataclasses.asdict(self).items() if value or name not in optional}

    @property
    def code_hashes(self) -> dict[str, str | None]:
        """Return the hashes of the user's follow-up and behaviour files, by field name."""
        return {"follow_up_sha256": self.follow_up_sha256, "behaviour_sha256": self.behaviour_sha256}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        """Return the plan of a stored record. Its recipe names its numerics, even if the record does not."""
        numerics = fields["recipe"].get("numerics", BEFORE_THEIR_KEYS["numerics"])
        fields = {**fields, "recipe": fields["recipe"] | {"numerics": numerics}}
        return cls(**{field.name: fields[field.name] for field in dataclasses.fields(cls) if field.name in fields})


@dataclass(frozen=True)
class Manifest:
    """The record of a finished build, with a checksum for every file. It is stored as manifest.json."""

    plan: Plan
    content_hash: str
    counts: dict[str, int]  # rows of each raw table
    versions: dict[str, str]  # of tegva and the libraries that wrote the files
    files: dict[str, FileRecord]  # every part and derived file
    format: int = FORMAT  # the layout of the derived files

    def to_bytes(self) -> bytes:
        return seal(
            {
                "format": self.format,
                "content_hash": self.content_hash,
                "counts": self.counts,
                "versions": self.versions,
                "plan": self.plan.content_fields(),
                "files": {
                    name: {"size": size, "sha256": sha256} for name, (size, sha256) in sorted(self.files.items())
                },
            },
            large=True,
        )

    def excerpt(self, names: Iterable[str]) -> Self:
        """Return a copy that lists only these files, for a worker that reads no others."""
        return dataclasses.replace(self, files={name: self.files[name] for name in names if name in self.files})

    def read_file(self, storage: Storage, name: str) -> bytes:
        """Return the content of a listed file. Raise `UnfinishedError` if it is missing or damaged."""
        data = storage.read_if_present(name)
        if data is None or FileRecord.of(data) != self.files.get(name):
            self.require_current(storage)
            fault = "is missing" if data is None else "is damaged"
            raise UnfinishedError(f"{name} in {storage} {fault}. Run `tegva build` on it to mend it.")
        return data

    def require_current(self, storage: Storage) -> None:
        """Raise `ChangedError` if the stored build is no longer the one that this manifest describes."""
        plan, manifest = read_plan(storage), read_manifest(storage)
        if (plan and plan != self.plan) or (manifest and not self.files.items() <= manifest.files.items()):
            raise ChangedError(
                f"The build in {storage} has grown or been built again since it was opened. Nothing is damaged: "
                "open it again once `tegva build` has finished."
            )


def content_hash(episode_digests: Iterable[bytes], cost_weights: dict[str, float]) -> str:
    """Return a build's content hash: of each episode's raw rows in seed order, and of the cost weights."""
    names = (*HASHED_WEIGHTS, "open_fault") if cost_weights.get("open_fault") else HASHED_WEIGHTS
    digest = hashlib.sha256(" ".join(float(cost_weights[name]).hex() for name in names).encode())
    for episode in episode_digests:
        digest.update(episode)
    return digest.hexdigest()


def read_plan(storage: Storage) -> Plan | None:
    """Return the stored plan, or None if it is missing or damaged."""
    record = unseal(storage.read_if_present(PLAN))
    return Plan.from_fields(record) if record else None


def read_manifest(storage: Storage) -> Manifest | None:
    """Return the stored manifest, or None if it is missing or damaged. It may be that of an earlier plan."""
    record = unseal(storage.read_if_present(MANIFEST))
    if record is None:
        return None
    files = {name: FileRecord(file["size"], file["sha256"]) for name, file in record["files"].items()}
    plan = Plan.from_fields(record["plan"])
    return Manifest(plan, record["content_hash"], record["counts"], record["versions"], files, record["format"])


def finished_manifest(storage: Storage) -> Manifest:
    """Return the manifest of a finished build, and refuse any other. The files that it lists are not read."""
    plan, manifest = read_plan(storage), read_manifest(storage)
    if manifest is not None and manifest.plan == plan:
        return manifest
    if plan is None and manifest is None and storage.read_if_present(PLAN) is None:
        raise InputError(f"{storage} holds no build: it has no {PLAN}. Check the path, or make one with `tegva build`.")
    back = f" To go back to what it had, add --episodes {len(manifest.plan.seeds)}." if plan and manifest else ""
    raise UnfinishedError(
        f"The build in {storage} is unfinished or damaged. Run `tegva build` on it to finish it.{back}"
    )
