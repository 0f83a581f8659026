"""numba's decorators as this project uses them, and a cache that is safe to share.

Fast-math and fused multiply-adds stay off, so results are the same on every CPU.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numba
from numba.core import caching
from numba.core.registry import cpu_target

from tegva.cache import cache_folder
from tegva.jit.helpers import HelperCompiler

Record: TypeAlias = Any  # one element of a structured array; compiled code passes it by reference

PACKAGE = Path(__file__).parent.parent
COMPILED_LAYERS = ("jit", "plant", "world", "labelling")

# Compiled code allocates nothing, so reference counting would only slow it.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_UNWRAPPED = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_INTERNAL = {**_UNWRAPPED, "pipeline_class": HelperCompiler}


def compiled(function: Callable[..., Any]) -> Any:
    """A function that only compiled code calls."""
    return numba.njit(**_INTERNAL)(function)


def checked(function: Callable[..., Any]) -> Any:
    """Like `compiled`, for users' code: with bounds checking, and compiled in full so that it may print or recurse."""
    return numba.njit(**_UNWRAPPED, boundscheck=True)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Like `compiled`, and always merged into its caller."""
    return numba.njit(**_INTERNAL, forceinline=True)(function)


def expanded(function: Callable[..., Any]) -> Any:
    """Pasted into its caller before typing, which is slow to compile.

    Only such a function may return a tuple of records, or what `by_reference` gives, which lies on the stack.
    """
    return numba.njit(**_INTERNAL, inline="always")(function)


def entry_point(function: Callable[..., Any], **options: Any) -> Any:
    """A function that Python calls. It is compiled on first use and kept in the machine's cache."""
    dispatcher = numba.njit(**{**_OPTIONS, **options})(function)
    dispatcher._cache = _Cache(function)
    return dispatcher


def compiled_folder(module: str) -> Path:
    """Where the code of one module is cached.

    numba notices neither a changed callee in another file nor bounds checking, so the folder's name covers both.
    """
    layer = module.split(".")[1] if module.startswith("tegva.") else ""
    depth = COMPILED_LAYERS.index(layer) + 1 if layer in COMPILED_LAYERS else len(COMPILED_LAYERS)
    return cache_folder() / "compiled" / _fingerprint(depth)


@cache
def _fingerprint(depth: int) -> str:
    sources = [PACKAGE / "clock.py", PACKAGE / "dataset" / "schema.py", PACKAGE / "dataset" / "layouts.py"]
    sources += sorted(
        path for layer in ("vocabulary", *COMPILED_LAYERS[:depth]) for path in (PACKAGE / layer).rglob("*.py")
    )
    cpu = cpu_target.target_context.codegen().magic_tuple()
    machine = (sys.version_info[:2], numba.__version__, cpu, bool(numba.config.BOUNDSCHECK))
    digest = hashlib.sha256(repr(machine).encode())
    for path in sources:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


class _Locator(caching._CacheLocator):
    """Finds cached code by content, so every install of one version on a machine shares it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._py_file = inspect.getfile(function)

    @classmethod
    def from_function(cls, function: Callable[..., Any], _: str) -> "_Locator":
        return cls(function)

    def get_cache_path(self) -> str:
        return str(compiled_folder(self._function.__module__))

    def get_source_stamp(self) -> str:
        return hashlib.sha256(Path(self._py_file).read_bytes()).hexdigest()

    def get_disambiguator(self) -> str:
        return str(self._function.__code__.co_firstlineno)


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):
    _impl_class = _CacheImpl
