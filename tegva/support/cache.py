"""The cache that keeps compiled code and downloads between runs, outside the installed package."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout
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
    """Return whether a folder of the cache can be neither written nor made, as in a container's image."""
    existing = next(filter(Path.is_dir, (folder, *folder.parents)))
    return not os.access(existing, os.W_OK)


@contextmanager
def machine_lock(name: str | Path, *, waits: bool = True) -> Iterator[bool]:
    """Let one process at a time fill the part of the cache called `name`. A killed holder frees the lock.

    Yield whether this process holds the lock. That is false only if another does and `waits` is off.
    """
    path, timeout = cache_folder() / f"{name}.lock", -1 if waits else 0
    with ExitStack() as held:
        holds = False
        with suppress(Timeout):
            held.enter_context(_acquired(path, timeout))
            holds = True
        yield holds


def _acquired(path: Path, timeout: int) -> AbstractContextManager[object]:
    """Take the lock at a path, or a lease where the file system has no locks. Return what frees it at its exit."""
    try:
        with notice_if_slow(f"Waiting for another process to finish compiling. It holds {path}."):
            return FileLock(path, fallback_to_soft=False).acquire(timeout)
    except Timeout:
        raise
    except (NotImplementedError, OSError):  # a network file system that has no locks
        lease = path.with_suffix(".lease")
    try:
        with notice_if_slow(
            f"Waiting for the process that holds {lease}. If it is gone, that takes {LEASE_SECONDS} s."
        ):
            return SoftFileLease(lease, lease_duration=LEASE_SECONDS).acquire(timeout)
    except Timeout:
        raise
    except OSError as error:
        raise _unusable(path.parent, error) from None


def _unusable(folder: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write to the cache {folder} ({error.strerror}). Set TEGVA_CACHE to a folder of yours.")
