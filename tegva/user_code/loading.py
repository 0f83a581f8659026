"""Loading the function that a user names as FILE.py:FUNCTION or MODULE:FUNCTION."""

import importlib.machinery
import importlib.util
import sys
import traceback
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle

from tegva.errors import InputError
from tegva.store.storage import checksum
from tegva.user_code.identity import VERSION_ATTRIBUTE, Identity, identify
from tegva.user_code.libraries import is_library


@dataclass(frozen=True)
class UserCode:
    """A function in a user's file. It holds the file's text, so a worker needs no access to the file.

    role: what the function is for, as messages call it, such as "behaviour".
    """

    role: str
    file: str = field(compare=False)
    name: str
    text: str = field(repr=False)
    # A process runs the text once for each time that the file was read, since what the text loads may have changed.
    reading: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False, repr=False)
    pinned_to: str | None = field(default=None, compare=False, repr=False)  # See `pinned`.

    @classmethod
    def read(cls, role: str, file: str, name: str) -> Self:
        """Read a file without running it."""
        path = Path(file).expanduser()
        try:
            return cls(role, str(path), name, importlib.util.decode_source(path.read_bytes()))
        except (OSError, SyntaxError, UnicodeError) as error:
            raise InputError(
                f"Cannot read the {role} {path}: {error}. Name a UTF-8 file, as FILE.py:FUNCTION."
            ) from None

    @property
    def sha256(self) -> str:
        """The hash of the file's text."""
        return checksum(self.text.encode())

    @property
    def module_name(self) -> str:
        return f"user_code_{self.sha256[:20]}"

    def load(self, copy_at: Path | None = None) -> Callable[..., Any]:
        """Run the text and return the function. With `copy_at`, the function's code names that file as its source."""
        function, identity = _loaded(self, self.reading, copy_at)
        if self.pinned_to not in (None, identity.portable_digest):
            raise InputError(
                f"The {self.role} {self.file}:{self.name} holds other values on a worker than where this run began. "
                "What it loads or imports must stay unchanged, and be the same on every machine. Seed whatever it "
                f"draws while loading. If the policy is the same anyway, give it the attribute {VERSION_ATTRIBUTE}."
            )
        return function

    def pinned(self) -> Self:
        """Return a copy that refuses to load in a process where it would hold other values than it does here."""
        return replace(self, pinned_to=self.identity().portable_digest)

    def identity(self) -> Identity:
        """Return the identity of the function as it is just after loading. This runs the text."""
        return _loaded(self, self.reading, None)[1]


def load_function(role: str, address: str) -> Callable[..., Any]:
    """Return the callable at FILE.py:NAME or package.module:NAME. This runs the file."""
    place, _, name = address.rpartition(":")
    if not place or not name.isidentifier():
        raise InputError(f"A {role} is given as FILE.py:FUNCTION or MODULE:FUNCTION, not {address!r}.")
    if place.lower().endswith(".py"):
        return _run(UserCode.read(role, place, name), None)
    _look_first_in(Path.cwd())
    try:
        module = importlib.import_module(place)
    except (ModuleNotFoundError, TypeError) as error:
        raise InputError(f"Cannot import {place}: {error}. Install it, or give FILE.py:FUNCTION.") from error
    return _function_in(module, place, name)


@lru_cache(maxsize=16)
def _loaded(code: UserCode, reading: str, copy_at: Path | None) -> tuple[Callable[..., Any], Identity]:
    """Return the function and its identity, which is taken before any call can change what the function holds."""
    function = _run(code, copy_at)
    return function, identify(function, hashed_module=code.module_name)


def _run(code: UserCode, copy_at: Path | None) -> Callable[..., Any]:
    module = sys.modules[code.module_name] = ModuleType(code.module_name)
    module.__file__ = code.file
    cloudpickle.register_pickle_by_value(module)  # A worker could not import it.
    _look_first_in(Path(code.file).resolve().parent)
    source_file = str(copy_at or code.file)
    try:
        exec(compile(code.text, source_file, "exec"), vars(module))
    except InputError as error:  # Its message has the next step, which may not lie in the file.
        raise InputError(f"Cannot load the {code.role} {code.file}:{code.name}. {error}") from error
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source_file]
        where = f" in line {lines[-1]}" if lines else ""
        step = "Install that module, or correct" if isinstance(error, ModuleNotFoundError) else "Correct"
        raise InputError(
            f"Cannot load the {code.role} {code.file}:{code.name}: {error!r}{where}. {step} the file."
        ) from error
    return _function_in(module, code.file, code.name)


def _function_in(module: ModuleType, place: str, name: str) -> Callable[..., Any]:
    if not callable(function := getattr(module, name, None)):
        raise InputError(f"{place} has no function {name}. Check the name after the colon.")
    return function


def _look_first_in(folder: Path) -> None:
    """Let a user's file import its neighbours ahead of installed packages, as Python does for a script."""
    if sys.path[:1] != [str(folder)]:
        sys.path.insert(0, str(folder))
    # Another folder's module of the same name may be loaded. Its users keep it, but it must not be imported again.
    for name, module in list(sys.modules.items()):
        file, package = getattr(module, "__dict__", {}).get("__file__"), name.partition(".")[0]
        if not isinstance(file, str) or package.startswith("__") or is_library(name):
            continue
        neighbour = importlib.machinery.PathFinder.find_spec(package, [str(folder)])
        if neighbour and neighbour.origin and not _is_from(Path(file), Path(neighbour.origin)):
            cloudpickle.register_pickle_by_value(module)
            del sys.modules[name]


def _is_from(file: Path, origin: Path) -> bool:
    """Return whether a file is the module `origin`, or lies in the package whose __init__.py that is."""
    file, origin = file.resolve(), origin.resolve()
    return file.is_relative_to(origin.parent) if origin.name == "__init__.py" else file == origin
