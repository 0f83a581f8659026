"""Read and write single files that a user names. Models and rules are .npz archives with one JSON header."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tegva.errors import InputError
from tegva.store.storage import StorageError, is_s3, open_file, open_storage


def write_file(path: str | PathLike[str], data: bytes, *, replace: bool = True) -> None:
    """Write a local file atomically. With `replace` false, refuse to overwrite one."""
    path = Path(path).expanduser()
    if path.is_dir() or any(parent.is_file() for parent in path.parents):
        raise InputError(f"Cannot write {path}: it is a folder, or lies inside a file. Name a file.")
    folder = open_storage(path.parent)
    try:
        if replace:
            folder.write(path.name, data)
        elif not folder.create(path.name, data):
            raise InputError(f"{path} exists, and is never overwritten. Choose another name.")
    except StorageError as error:
        raise InputError(f"{error} Nothing was written. Mend that, or choose another place.") from error


def write_archive(path: str | PathLike[str], header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write arrays and a JSON header as one .npz file, without pickle."""
    content, text = io.BytesIO(), json.dumps(header, default=lambda array: array.tolist())
    np.savez_compressed(content, allow_pickle=False, header=np.array(text), **arrays)
    write_file(path, content.getvalue())


@contextmanager
def read_archive(
    path: str | PathLike[str], version: str | int, what: str, advice: str
) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """Give an archive's header and arrays to a `with` block. No code in the file runs.

    A key that the block cannot find, or a value that it cannot use, is reported as damage to the file.

    version: the header's expected "format".
    what, advice: for messages, what the file should be, and how to get one.
    """
    try:
        with _opened(path) as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        header = json.loads(arrays["header"].item())
        if type(header["format"]) is not type(version):  # a rule in place of a model, or the reverse
            raise ValueError(f"its format is {header['format']!r}")
        if header["format"] != version:
            raise InputError(f"{path} has the format {header['format']!r}, and this tegva reads {version}. Upgrade it.")
        yield header, arrays
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or 'there is no such file'}. {advice}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not {what} ({error}). {advice}") from error


def files_in(path: str | PathLike[str], suffix: str) -> list[str] | list[Path]:
    """Return the files with this suffix directly in a folder, on disk or on S3. For a file, return that file."""
    if not is_s3(path):
        path = Path(path).expanduser()
        return sorted(path.glob(f"*{suffix}")) if path.is_dir() else [path]
    if fspath(path).endswith(suffix):
        return [fspath(path)]
    storage = open_storage(path)
    return [f"{storage}/{name}" for name in sorted(storage.sizes()) if name.endswith(suffix) and "/" not in name]


def _opened(path: str | PathLike[str]) -> BinaryIO:
    if is_s3(path):
        storage, name = open_file(path)
        return io.BytesIO(storage.read(name))
    return Path(path).expanduser().open("rb")
