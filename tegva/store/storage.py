"""The files of a build, in a local folder or under an s3:// prefix. Each is written whole and atomically.

Names are relative and use `/`. A `Storage` can be pickled and sent to a worker.
"""

from __future__ import annotations

import hashlib
import os
import re
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tegva.errors import InputError, TegvaError

if TYPE_CHECKING:
    from obstore.store import S3Store

TEMPORARY = re.compile(r"\.[0-9a-f]{32}\.tmp")
S3_PATIENCE = timedelta(seconds=60)  # long enough for a server to restart
S3_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
S3_SETTINGS = (*S3_KEYS, "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")


class StorageError(TegvaError):
    """The disk or the server failed. A missing file is a `FileNotFoundError` instead."""


def checksum(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


class Storage(ABC):
    location: str  # as the user gave it, for messages

    @abstractmethod
    def read(self, name: str) -> bytes:
        """The whole file. Raises `FileNotFoundError`."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Readers see the old file or the new one, never a piece."""

    @abstractmethod
    def create(self, name: str, data: bytes) -> bool:
        """Write only if there is no such file, and say whether it was written."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """A missing file is no error."""

    @abstractmethod
    def walk(self, folder: str = "") -> Iterator[tuple[str, int]]:
        """The name and size of each file under a folder, without temporary ones."""

    def sizes(self, folder: str = "") -> dict[str, int]:
        return dict(self.walk(folder))

    def read_if_present(self, name: str) -> bytes | None:
        try:
            return self.read(name)
        except FileNotFoundError:
            return None

    def tidy(self, *folders: str) -> None:  # noqa: B027
        """Clear what interrupted writes left at the top and under these folders. Safe while others write."""

    def __str__(self) -> str:
        return self.location


def open_storage(location: str | os.PathLike[str] | Storage) -> Storage:
    """Nothing is created until something is written."""
    if isinstance(location, Storage):
        return location
    text = os.fspath(location)
    if text.lower().startswith("s3://"):
        return S3Storage(text)
    if re.match(r"(?i)s3:/|[a-z][a-z0-9+]+://", text):  # pathlib turns s3://bucket into s3:/bucket
        raise InputError(f"{text} is neither a folder nor an address like s3://BUCKET/PREFIX (in Python, as a string).")
    if not text:
        raise InputError("The path is empty. Name a folder or an s3:// address.")
    return LocalStorage(text)


class LocalStorage(Storage):
    def __init__(self, location: str) -> None:
        self.location = location
        self.root = Path(location).expanduser().absolute()  # a worker may have another working folder
        if any(path.is_file() for path in (self.root, *self.root.parents)):
            raise InputError(f"{location} is a file, or lies inside one. Name the folder of a build.")

    def read(self, name: str) -> bytes:
        with self._explained("read", name):
            return (self.root / name).read_bytes()

    def write(self, name: str, data: bytes) -> None:
        self._put(name, data, exclusive=False)

    def create(self, name: str, data: bytes) -> bool:
        return self._put(name, data, exclusive=True)

    def _put(self, name: str, data: bytes, exclusive: bool) -> bool:
        path = self.root / name
        with self._explained("write", name):
            for _ in range(5):
                # Another build tidied our temporary file or its folder away, or, on Windows, has the file open.
                with suppress(FileNotFoundError, FileExistsError, PermissionError):
                    return _put_through_temporary(path, data, exclusive)
                time.sleep(0.05)
            return _put_through_temporary(path, data, exclusive)

    def delete(self, name: str) -> None:
        with self._explained("delete", name):
            (self.root / name).unlink(missing_ok=True)

    def walk(self, folder: str = "") -> Iterator[tuple[str, int]]:
        for name, entry in self._entries(f"{folder}/" if folder else ""):
            if entry.is_file() and not TEMPORARY.fullmatch(entry.name):
                with suppress(FileNotFoundError):
                    yield name, entry.stat().st_size

    def tidy(self, *folders: str) -> None:
        for folder in folders:
            for _, entry in self._entries(f"{folder}/"):
                _remove_if_litter(Path(entry), entry.is_dir())
            _remove_if_litter(self.root / folder, is_folder=True)
        for path in self.root.glob(".*.tmp"):
            _remove_if_litter(path, is_folder=False)

    def _entries(self, prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Each folder follows its contents."""
        try:
            with self._explained("list", prefix):
                entries = list(os.scandir(self.root / prefix))
        except FileNotFoundError:
            return
        for entry in entries:
            if entry.is_dir() and entry.name != "lost+found":  # at the top of a fresh volume, and unreadable
                yield from self._entries(f"{prefix}{entry.name}/")
            yield prefix + entry.name, entry

    @contextmanager
    def _explained(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, FileNotFoundError) and verb != "write":
                raise
            raise StorageError(f"Cannot {verb} {self.root / name}: {error.strerror}.") from error


def _remove_if_litter(path: Path, is_folder: bool) -> None:
    with suppress(OSError):
        if is_folder:
            path.rmdir()  # only if it is empty
        elif TEMPORARY.fullmatch(path.name):
            path.unlink()


def _put_through_temporary(path: Path, data: bytes, exclusive: bool) -> bool:
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as file:
            file.write(data)
            if exclusive:  # other files have checksums and can be made again after a power cut
                file.flush()
                os.fsync(file.fileno())
        if exclusive:
            return _link(temporary, path)
        temporary.replace(path)
        return True
    finally:
        temporary.unlink(missing_ok=True)


def _link(temporary: Path, path: Path) -> bool:
    try:
        path.hardlink_to(temporary)
    except OSError:
        if path.exists():
            return False
        temporary.replace(path)  # exFAT and some network shares have no hard links
    return True


class S3Storage(Storage):
    def __init__(self, location: str) -> None:
        self.location = "s3://" + location[len("s3://") :].rstrip("/")
        self._bucket, _, self._prefix = self.location.removeprefix("s3://").partition("/")
        if not re.fullmatch(r"[\w.-]+", self._bucket, re.ASCII):
            raise InputError("An S3 address looks like s3://BUCKET/PREFIX. Keys and endpoint go in the AWS_ variables.")
        self._answered = False
        # Pickled with the object, so that a cluster's workers reach the same server with the same keys.
        self._settings = {name: os.environ[name] for name in S3_SETTINGS if os.environ.get(name)}

    def read(self, name: str) -> bytes:
        with self._client("read", name) as store:
            return store.get(name).bytes().to_bytes()

    def write(self, name: str, data: bytes) -> None:
        with self._client("write", name, missing_is_error=True) as store:
            store.put(name, data, use_multipart=False)  # a killed multipart upload would linger unseen

    def create(self, name: str, data: bytes) -> bool:
        from obstore.exceptions import AlreadyExistsError, PreconditionError

        with self._client("write", name, missing_is_error=True) as store:
            try:
                store.put(name, data, mode="create")
            except (AlreadyExistsError, PreconditionError):
                return False
        return True

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._client("delete", name) as store:
            store.delete(name)

    def walk(self, folder: str = "") -> Iterator[tuple[str, int]]:
        with self._client("list", folder, missing_is_error=True) as store:
            for batch in store.list(folder or None, chunk_size=1000):
                yield from ((entry["path"], entry["size"]) for entry in batch if entry["path"])

    @contextmanager
    def _client(self, verb: str, name: str, missing_is_error: bool = False) -> Iterator[S3Store]:
        from obstore.exceptions import BaseError, NotFoundError

        if _first_s3_process() != os.getpid():
            raise StorageError(
                f"{self.location} cannot be used in a forked process. Start workers with spawn, as in "
                'DataLoader(..., multiprocessing_context="spawn").'
            )
        try:
            yield _s3_store(self._bucket, self._prefix, tuple(self._settings.items()))
            self._answered = True
        except (BaseError, OSError, ValueError) as error:
            if isinstance(error, NotFoundError | FileNotFoundError) and not missing_is_error:
                raise FileNotFoundError(f"{self.location}/{name}") from None
            # Until the server has answered once, a failure is the user's to put right, not a mishap.
            raise (StorageError if self._answered else InputError)(
                f"Cannot {verb} {self.location}/{name}: {self._without_keys(error)}. Check that the bucket exists, "
                "and AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            ) from None  # the cause may quote a key

    def _without_keys(self, error: Exception) -> str:
        text = " ".join(str(error).partition("Debug source:")[0].split())
        for name in S3_KEYS:
            if key := self._settings.get(name) or os.environ.get(name):
                text = text.replace(key, f"${name}")
        return re.sub(r"(?<=://)[^/ ]*@", "", text)


@cache
def _first_s3_process() -> int:
    """The client's threads do not survive a fork, so a child would wait on them for ever."""
    return os.getpid()


@cache
def _s3_store(bucket: str, prefix: str, settings: tuple[tuple[str, str], ...]) -> S3Store:
    """One client a process, which keeps its connections. It reads any other AWS_ variable by itself."""
    from obstore.store import S3Store

    given = dict(settings)
    config: dict[str, Any] = {name.lower(): given[name] for name in S3_KEYS if name in given}
    if region := given.get("AWS_REGION") or given.get("AWS_DEFAULT_REGION"):
        config["aws_region"] = region
    endpoint = given.get("AWS_ENDPOINT_URL_S3") or given.get("AWS_ENDPOINT_URL") or given.get("AWS_ENDPOINT", "")
    if endpoint:
        config["aws_endpoint"] = endpoint
    return S3Store(
        bucket,
        prefix=prefix or None,
        client_options={"allow_http": endpoint.startswith("http://")},
        retry_config={
            "max_retries": 100,
            "retry_timeout": S3_PATIENCE,
            "backoff": {"max_backoff": timedelta(seconds=3)},
        },
        **config,
    )
