"""The identity of a user's policy or model: a hash of all that its answers depend on.

That is its code, and every value that the code can reach: the globals that it names, its closure and defaults, and
the state of its objects. Weights that it has loaded are among those values.

Code that may read a file, the network or the clock while it answers has no identity, and neither has code that holds
what cannot be inspected. Stored results are never reused for it, unless its author names a version.
"""

import dis
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from tegva.user_code.wrappers import attribute_of

VERSION_ATTRIBUTE = "policy_version"
# These libraries compute from their arguments alone, except in the functions that READS matches.
SELF_CONTAINED = frozenset(
    {"tegva", "numpy", "scipy", "pandas", "sklearn", "torch", "jax", "numba", "xgboost", "lightgbm", "pydantic"}
    | {"abc", "bisect", "builtins", "cmath", "collections", "copy", "copyreg", "dataclasses", "decimal", "enum"}
    | {"fractions", "functools", "hashlib", "heapq", "itertools", "json", "math", "numbers", "operator", "random"}
    | {"re", "statistics", "string", "textwrap", "types", "typing", "warnings"}
)
READS = re.compile(
    r"open(_\w+)?|input|load(_\w+|txt|mat)?|read(_\w+|lines?)?|from_?file|genfromtxt|memmap|hub|datasets"
    r"|eval|exec|globals|__import__"
)
_PLAIN_TYPES = (type(None), type(...), bool, int, float, complex, bytes, range, slice)
_IMPORTS = dis.opmap["IMPORT_NAME"]


class Identity(NamedTuple):
    """A hash, or else the reason why there is none."""

    digest: str | None
    obstacle: str = ""  # It completes the sentence "The code ...".

    def advice(self, name: str) -> str:
        """Return what to tell the user when there is no hash."""
        return (
            f"{name} {self.obstacle}, so tegva cannot tell whether it has changed, and trusts none of its stored work. "
            f'To vouch for it, give it the attribute {VERSION_ATTRIBUTE} = "1", and change that whenever it changes.'
        )


class _Obstacle(Exception):
    """The code has no identity."""


def identify(code: Any, hashed_module: str | None = None) -> Identity:
    """Return the identity of a callable or of another object.

    hashed_module: a module whose text the caller has hashed already. Its bytecode is left out, which keeps the
        identity the same under every version of Python.
    """
    hasher = _Hasher(hashed_module)
    version = attribute_of(code, VERSION_ATTRIBUTE)
    try:
        hasher.add(code if version is None else (VERSION_ATTRIBUTE, repr(version)))
    except _Obstacle as obstacle:
        return Identity(None, str(obstacle))
    except RecursionError:
        return Identity(None, "holds values that are nested too deeply")
    return Identity(hasher.digest.hexdigest())


class _Hasher:
    """Feeds a value, and all that can be reached from it, into one hash."""

    def __init__(self, hashed_module: str | None) -> None:
        self.digest = hashlib.sha256()
        self._hashed_module = hashed_module
        self._seen: dict[int, tuple[int, Any]] = {}  # It keeps the values alive, so that no id is used twice.

    def add(self, value: Any) -> None:
        kind = type(value)
        if kind in _PLAIN_TYPES:
            self._write(repr(value))
        elif kind is str:
            self._write(repr(value))
            self._add_named_file(value)
        elif kind is tuple:
            self._add_all("tuple", value)
        elif kind in (set, frozenset):
            self._add_all("set", sorted(map(self._digest_of, value)))
        elif id(value) in self._seen:
            self._write(f"value {self._seen[id(value)][0]} again")
        else:
            self._seen[id(value)] = len(self._seen), value
            self._add_all("object", self._parts(value))

    def _write(self, text: str) -> None:
        self.digest.update(f"{len(text)}:{text}".encode(errors="backslashreplace"))

    def _add_all(self, label: str, values: Any) -> None:
        self._write(label)
        for value in values:
            self.add(value)
        self._write("end")

    def _digest_of(self, value: Any) -> bytes:
        hasher = _Hasher(self._hashed_module)
        hasher._seen = dict(self._seen)
        hasher.add(value)
        return hasher.digest.digest()

    def _add_named_file(self, text: str) -> None:
        """Add the content of the file that a string names, if there is one. A library may be asked to read it."""
        try:
            if "." in text and Path(text).is_file():
                with Path(text).open("rb") as file:
                    self._write(hashlib.file_digest(file, "sha256").hexdigest())
        except OSError:  # The text is too long for a name, or the file cannot be read by the code either.
            pass

    def _parts(self, value: Any) -> Any:
        """Return the values that make up an object."""
        if type(value) is list:
            return ["list", *value]
        if type(value) is dict:
            return ["dict", *value.items()]
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return ["array", value.dtype.descr, value.shape, hashlib.sha256(value.tobytes()).digest()]
        if isinstance(value, ModuleType):
            return [_library_name(value.__name__, "")]
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, BuiltinFunctionType):
            owner = None if isinstance(value.__self__, ModuleType) else value.__self__
            return [_library_name(value.__module__ or "builtins", value.__name__), owner]
        if isinstance(value, type):
            return _class_parts(value)
        return _instance_parts(value)

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        module = function.__globals__.get("__name__", "__main__")
        yield from (cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell))
        if _is_library(module):
            yield _library_name(module, function.__name__)
            return
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        codes = list(_nested(function.__code__))
        if module == self._hashed_module:
            yield function.__code__.co_firstlineno
            yield {each for code in codes for each in code.co_consts if isinstance(each, str) and Path(each).suffix}
        else:
            yield from map(_bytecode_parts, codes)
        names = sorted({name for code in codes for name in code.co_names})
        if reading := next(filter(READS.fullmatch, names), None):
            raise _Obstacle(f"uses `{reading}`, which may read something from outside")
        yield from (_library_name(name, "") for code in codes for name in _imported(code))
        yield _named_values(function.__globals__, names, set())


def _nested(code: CodeType) -> Iterator[CodeType]:
    """Yield a function's code and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _bytecode_parts(code: CodeType) -> tuple[Any, ...]:
    constants = tuple(None if isinstance(each, CodeType) else each for each in code.co_consts)
    arguments = (code.co_argcount, code.co_kwonlyargcount, code.co_varnames)
    return code.co_code, code.co_exceptiontable, code.co_names, constants, arguments


def _imported(code: CodeType) -> Iterator[str]:
    return (each.argval for each in dis.get_instructions(code) if each.opcode == _IMPORTS)


def _is_filled(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True


def _named_values(namespace: dict[str, Any], names: list[str], visited: set[str]) -> list[tuple[str, Any]]:
    """Return the values in a namespace that have one of the names. Do the same inside a user's own module."""
    values = []
    for name in (each for each in names if each in namespace and not each.startswith("__")):
        value = namespace[name]
        if isinstance(value, ModuleType) and not _is_library(value.__name__) and not {"getattr", "vars"} & {*names}:
            inside = visited | {value.__name__}
            value = None if value.__name__ in visited else _named_values(vars(value), names, inside)
        values.append((name, value))
    return values


def _class_parts(cls: type) -> Iterator[Any]:
    if _is_library(cls.__module__):
        yield _library_name(cls.__module__, cls.__qualname__)
        return
    yield cls.__bases__
    for name, member in sorted(vars(cls).items()):
        is_bookkeeping = name.startswith("__") and not callable(member)
        if not (is_bookkeeping or name in ("__repr__", "_abc_impl") or inspect.ismemberdescriptor(member)):
            yield name, member


def _instance_parts(value: Any) -> Any:
    """Return what pickle would store of an object, or the code inside a wrapper that pickle does not take."""
    kind = type(value)
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, cached_property):
        return [value.func]
    if kind.__module__.startswith("numba") or hasattr(kind, "py_func") or kind.__module__.startswith("tegva.jit"):
        return [getattr(value, "py_func", None) or str(value)]
    if isinstance(value, staticmethod | classmethod) or hasattr(kind, "cache_info"):
        return [value.__wrapped__]
    if hasattr(kind, "detach") and hasattr(kind, "numpy"):  # A tensor's pickle holds memory addresses.
        return [str(value.dtype), value.detach().cpu().double().numpy()]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        raise _Obstacle(f"holds a {kind.__qualname__}, which cannot be inspected") from None
    if isinstance(reduced, str):
        return [kind, reduced]
    return [kind, *(list(part) if isinstance(part, Iterator) else part for part in reduced)]


def _is_library(module: str) -> bool:
    """Return whether a module comes with Python or was installed, as against being the user's own."""
    package = _package_of(module)
    folders = Path(getattr(sys.modules.get(module), "__file__", None) or "").parts
    installed = "site-packages" in folders or "dist-packages" in folders
    return installed or package in SELF_CONTAINED or module.partition(".")[0] in sys.stdlib_module_names


def _library_name(module: str, name: str) -> str:
    """Return the name of something that a self-contained library offers. Anything else is an obstacle."""
    if _package_of(module) not in SELF_CONTAINED or READS.fullmatch(name):
        raise _Obstacle(f"uses `{f'{module}.{name}'.rstrip('.')}`, which may read something from outside")
    return f"{_package_of(module)}:{name}"


def _package_of(module: str) -> str:
    return module.partition(".")[0].lstrip("_")  # Many modules have their compiled part under a name such as _heapq.
