"""Writing an export into a hidden folder first, so that a failed or killed one leaves nothing that looks finished."""

import os
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tegva.errors import InputError
from tegva.store.manifest import FOLDERS, PLAN
from tegva.store.storage import LocalStorage, StorageError, open_storage

Guard = Callable[[Path, Collection[Path]], None]

_BUILD_FOLDERS = ((), *((name,) for name in FOLDERS))


@contextmanager
def staged(
    dest: str | os.PathLike[str], format: str, files: Sequence[str], overwrite: bool, guard: Guard | None = None
) -> Iterator[Path]:
    """Yield a hidden folder to write `files` into, and move them to `dest` if the block ends without an error.

    The last of `files` is moved last, so its presence marks a finished export. `guard` is called before and after the
    block, with the destination and the paths in it that this export replaces or removes. It raises to refuse the
    destination.
    """
    target = _folder(dest)
    try:
        _check_free(target, files, overwrite)
        prefix = f".{target.name}.{format}.partial-"
        # For a new folder the stage lies beside it, and is renamed whole. For an existing one it lies inside, since
        # that folder's parent may be on another disk.
        stage = (target if target.is_dir() else target.parent) / f"{prefix}{uuid.uuid4().hex}"
        stage.parent.mkdir(parents=True, exist_ok=True)
        _clear_killed_exports((target, target.parent), prefix)
        replaced = {stage, *(target / name for name in files)}
        if guard:
            guard(target, replaced)
        stage.mkdir()
        try:
            yield stage
            _check_free(target, files, overwrite)
            if guard:
                guard(target, replaced)
            _publish(stage, target, files)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    except OSError as error:
        raise StorageError(f"Cannot export to {dest}: {error}. Check the free space and the permissions.") from error


def _folder(dest: str | os.PathLike[str]) -> Path:
    """Return `dest` as an absolute path. Refuse a file, an S3 address, and the folders of a build."""
    if Path(dest).expanduser().is_file():
        raise InputError(f"{dest} is a file. An export needs a folder.")
    storage = open_storage(dest)
    if not isinstance(storage, LocalStorage):
        raise InputError(f"An export needs a local folder, not {storage}. Export to one, then upload it.")
    target = storage.root.resolve()
    for folder in (target, *target.parents):
        if (folder / PLAN).is_file() and target.relative_to(folder).parts[:1] in _BUILD_FOLDERS:
            raise InputError(f"{dest} is where a build keeps its own files. Export to a folder of its own.")
    return target


def _check_free(target: Path, files: Sequence[str], overwrite: bool) -> None:
    for path in (target / name for name in reversed(files)):
        if path.is_dir() or path.parent.is_file():
            raise InputError(f"{path if path.is_dir() else path.parent} is in the way. Export to another folder.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Export to another folder, or replace the files with --overwrite.")


def _clear_killed_exports(folders: Sequence[Path], prefix: str) -> None:
    """Delete the hidden folders that earlier exports of this format left behind."""
    for folder in folders:
        with suppress(OSError):
            for stale in [path for path in folder.iterdir() if path.name.startswith(prefix)]:
                # Rename it first, so that an export which is still running fails rather than publish what is left.
                shutil.rmtree(stale.rename(folder / f"{prefix}{uuid.uuid4().hex}"))


def _publish(stage: Path, target: Path, files: Sequence[str]) -> None:
    if not target.exists():
        stage.rename(target)
        return
    for name in reversed(files):  # the marker first, so that old and new files never pass for one export
        (target / name).unlink(missing_ok=True)
    for name in files:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).replace(target / name)
