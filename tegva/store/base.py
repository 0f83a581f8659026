"""The interface that local folders, S3 and Ray's relay all implement."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from tegva.errors import TegvaError


class StorageError(TegvaError):
    """The disk or the server failed. A missing file is a `FileNotFoundError` instead."""


class Storage(ABC):
    """The files under one location. Their names are relative and use `/`. A storage can be sent to a worker."""

    location: str  # as the user gave it, for messages

    @abstractmethod
    def read(self, name: str) -> bytes:
        """Return a file's content. Raise `FileNotFoundError` if there is no such file."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Write a file atomically: readers see the old file or the new one, never a piece."""

    @abstractmethod
    def create(self, name: str, data: bytes) -> bool:
        """Write a file only if it does not exist. Return whether it was written."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Delete a file, if it exists."""

    @abstractmethod
    def walk(self, folder: str = "") -> Iterator[tuple[str, int]]:
        """Yield the name and size of each file under a folder, at any depth. Temporary files are left out."""

    def sizes(self, folder: str = "") -> dict[str, int]:
        """Return the size of each file under a folder, by name."""
        return dict(self.walk(folder))

    def holds(self, name: str) -> bool:
        """Return whether there is such a file."""
        return name in self.sizes(name.rpartition("/")[0])

    @property
    def missing_file_caveat(self) -> str:
        """Return a sentence to add to a message about a missing file, if it may only be unreadable."""
        return ""

    def read_if_present(self, name: str) -> bytes | None:
        try:
            return self.read(name)
        except FileNotFoundError:
            return None

    def tidy(self, *folders: str) -> None:  # noqa: B027
        """Remove what interrupted writes left, at the top and under these folders. It is safe while others write."""

    def __str__(self) -> str:
        return self.location
