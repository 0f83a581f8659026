"""The cache that keeps compiled code and downloads between runs, outside the installed package."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLease
from platformdirs import user_cache_path

from tegva.errors import InputError
from tegva.support.waiting import notice_if_slow

LEASE_SECONDS = 30


def cache_folder() -> Path:
    """Return the folder named by TEGVA_CACHE, or else the user's cache folder for tegva. It is created if need be."""
    folder = Path(os.environ.get("TEGVA_CACHE") or user_cache_path("tegva")).expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unusable(folder, error) from None
    return folder


def is_read_only(folder: Path) -> bool:
    """Return whether a folder of the cache, or its parent if it is missing, is read-only, as in a container's image."""
    existing = folder if folder.is_dir() else folder.parent
    return existing.is_dir() and not os.access(existing, os.W_OK)


@contextmanager
def machine_lock(name: str) -> Iterator[None]:
    """Let one process at a time fill the part of the cache called `name`. A killed holder frees the lock."""
    path = cache_folder() / f"{name}.lock"
    with ExitStack() as held:
        try:
            with notice_if_slow(f"Waiting for another process to finish compiling. It holds {path}."):
                held.enter_context(FileLock(path, fallback_to_soft=False))
        except (NotImplementedError, OSError):  # a network file system that has no locks
            lease = path.with_suffix(".lease")
            notice = f"Waiting for the process that holds {lease}. If it is gone, that takes {LEASE_SECONDS} s."
            try:
                with notice_if_slow(notice):
                    held.enter_context(SoftFileLease(lease, lease_duration=LEASE_SECONDS))
            except OSError as error:
                raise _unusable(path.parent, error) from None
        yield


def _unusable(folder: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write to the cache {folder} ({error.strerror}). Set TEGVA_CACHE to a folder of yours.")
