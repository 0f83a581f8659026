"""What every kind of storage does. Names are relative and use `/`. A `Storage` can be pickled and sent to a worker."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from tegva.errors import TegvaError


class StorageError(TegvaError):
    """The disk or the server failed. A missing file is a `FileNotFoundError` instead."""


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
        """Clear what interrupted writes left at the top and under these folders. Safe while others write."""

    def __str__(self) -> str:
        return self.location
