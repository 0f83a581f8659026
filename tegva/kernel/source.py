"""Reads the user's copy of the kernel."""

import os
import zipfile
import zlib
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from tegva.errors import InputError
from tegva.kernel import compiling
from tegva.kernel.identity import HEADER, SOURCE, WHERE_TO_GET_IT, KnownFile, checked

MAX_FILE_BYTES = 10_000_000  # fifty times the kernel; what lies beyond is not read
SEARCH_DEPTH = 2  # unpacking the zip into a folder named after it puts the files two levels down


@dataclass(frozen=True)
class Kernel:
    """The kernel's source and header, as `load_kernel` has checked them.

    It can be pickled, so a worker needs no copy of the files.
    """

    source: bytes = field(repr=False)
    header: bytes = field(repr=False)

    @property
    def sha256(self) -> str:
        """Return the hash of `temexd_mod.c` as distributed, whatever line ends and encoding this copy had."""
        return SOURCE.sha256

    def address(self, lanes: int = 8) -> int:
        """Return the address of the C function that evaluates a block of 4 or 8 lanes.

        The first call on a machine compiles the kernel. kernel_bindings/evaluate.c describes the block.
        """
        return compiling.evaluate_address(self.source, self.header, lanes)


def load_kernel(path: str | os.PathLike[str]) -> Kernel:
    """Read and check a copy of the kernel, and return it as a `Kernel`.

    `path` is `temexd_mod.c` with `teprob_mod.h` beside it, a folder that holds the two, or the authors' zip archive.
    Raises `InputError` if a file is missing, or is not that of version 1.3.3.
    """
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    try:
        if path.is_dir():
            return _load_below(path, path)
        if path.suffix.lower() == ".zip" or zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                return _load_below(zipfile.Path(archive), path)
        return _load(path, path.parent)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read the kernel at {path}: {cause}.\n{WHERE_TO_GET_IT}") from None


def _load_below(root: Any, path: Path) -> Kernel:
    """Load the kernel from a folder or an opened zip archive, looking up to SEARCH_DEPTH levels down."""
    folders = [root]
    for _ in range(SEARCH_DEPTH + 1):
        for folder in folders:
            if source := _entry(folder, SOURCE):
                return _load(source, folder)
        folders = [entry for folder in folders for entry in sorted(folder.iterdir(), key=str) if entry.is_dir()]
    raise InputError(f"{path} holds no {SOURCE.name}.\n{WHERE_TO_GET_IT}")


def _load(source: Traversable, folder: Traversable) -> Kernel:
    source_text = _read(source, SOURCE)
    header = _entry(folder, HEADER)
    if header is None:
        raise InputError(f"The kernel needs its header {HEADER.name} beside {source}.\n{WHERE_TO_GET_IT}")
    return Kernel(source_text, _read(header, HEADER))


def _entry(folder: Traversable, known: KnownFile) -> Traversable | None:
    return next((entry for entry in folder.iterdir() if entry.name.lower() == known.name), None)


def _read(file: Traversable, known: KnownFile) -> bytes:
    with file.open("rb") as stream:
        return checked(stream.read(MAX_FILE_BYTES), known, str(file))
