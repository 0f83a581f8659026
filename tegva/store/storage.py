"""Open a local folder or an s3:// prefix as a `Storage`. The local kind is defined here."""

import hashlib
import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tegva.errors import InputError
from tegva.store.base import Storage, StorageError
from tegva.store.s3 import S3Storage

TEMPORARY = re.compile(r"\.[0-9a-f]{32}\.tmp")


def checksum(data: bytes | memoryview) -> str:
    """Return the SHA-256 of the data, in hex."""
    return hashlib.sha256(data).hexdigest()


def open_storage(location: str | os.PathLike[str] | Storage) -> Storage:
    """Return the storage for a folder or an s3:// address. Nothing is created until something is written."""
    if isinstance(location, Storage):
        return location
    text = os.fspath(location)
    if is_s3(text):
        return S3Storage(text)
    if re.match(r"(?i)s3:/|[a-z][a-z0-9+]+://", text):  # pathlib turns s3://bucket into s3:/bucket
        raise InputError(f"{text} is neither a folder nor an address like s3://BUCKET/PREFIX (in Python, as a string).")
    if not text:
        raise InputError("The path is empty. Name a folder or an s3:// address.")
    return LocalStorage(text)


def open_file(location: str | os.PathLike[str]) -> tuple[Storage, str]:
    """Return the storage that holds one file, on disk or at an s3:// address, and the file's name in it."""
    text = os.fspath(location)
    folder, name = text.rsplit("/", 1) if is_s3(text) else os.path.split(text)
    return open_storage(folder or "."), name


def is_s3(location: str | os.PathLike[str]) -> bool:
    return os.fspath(location).lower().startswith("s3://")


class LocalStorage(Storage):
    """The files in a local folder. Each is written under a temporary name and then renamed."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.root = Path(location).expanduser().absolute()  # a worker may have another working folder
        if any(path.is_file() for path in (self.root, *self.root.parents)):
            raise InputError(f"{location} is a file, or lies inside one. Name a folder.")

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
                # Try again if another process removed our temporary file or its folder, or (on Windows) has it open.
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

    def holds(self, name: str) -> bool:
        return (self.root / name).is_file()

    def tidy(self, *folders: str) -> None:
        for folder in folders:
            for _, entry in self._entries(f"{folder}/"):
                _remove_if_leftover(Path(entry), entry.is_dir())
            _remove_if_leftover(self.root / folder, is_folder=True)
        for path in self.root.glob(".*.tmp"):
            _remove_if_leftover(path, is_folder=False)

    def _entries(self, prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Yield every entry under a prefix with its name. A folder comes after its contents."""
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
        """Turn an error of the operating system into a `StorageError` that names the file."""
        try:
            yield
        except OSError as error:
            if isinstance(error, FileNotFoundError) and verb != "write":
                raise
            raise StorageError(f"Cannot {verb} {self.root / name}: {error.strerror}.") from error


def _remove_if_leftover(path: Path, is_folder: bool) -> None:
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
            if exclusive:  # only plans are synced: other files have checksums, and are made again after a power cut
                file.flush()
                os.fsync(file.fileno())
        if exclusive:
            return _link(temporary, path)
        temporary.replace(path)
        return True
    finally:
        temporary.unlink(missing_ok=True)


def _link(temporary: Path, path: Path) -> bool:
    """Give the temporary file its name unless that is taken. Return whether it got the name."""
    try:
        path.hardlink_to(temporary)
    except OSError:
        if path.exists():
            return False
        temporary.replace(path)  # exFAT and some network shares have no hard links
    return True
