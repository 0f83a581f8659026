"""numba's decorators as this project uses them, and a cache that is safe to share.

Fast-math and fused multiply-adds stay off, so results are the same on every CPU.
"""

import gc
import hashlib
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numba
from numba.core import caching
from numba.core.registry import cpu_target

from tegva.errors import InputError
from tegva.jit.lanes import WIDTH
from tegva.jit.pipelines import EntryCompiler, Helper, HelperCompiler, VectorisingCompiler
from tegva.support.cache import cache_folder, machine_lock

Record: TypeAlias = Any  # one element of a structured array; compiled code passes it by reference

PACKAGE = Path(__file__).parent.parent
COMPILED_LAYERS = ("jit", "plant", "world", "labelling")

# Compiled code allocates nothing, so reference counting would only slow it.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_UNWRAPPED = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def _helper(function: Callable[..., Any], **options: Any) -> Any:
    return Helper(function, {}, {**_UNWRAPPED, "nopython": True, **options}, pipeline_class=HelperCompiler)


def compiled(function: Callable[..., Any]) -> Any:
    """A function that only compiled code calls."""
    return _helper(function, forceinline=False)  # or it would inherit that from its first caller


def checked(function: Callable[..., Any]) -> Any:
    """Like `compiled`, for users' code: with bounds checking, and compiled in full so that it may print or recurse."""
    return numba.njit(**_UNWRAPPED, boundscheck=True)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Like `compiled`, and always merged into its caller."""
    return _helper(function, forceinline=True)


def expanded(function: Callable[..., Any]) -> Any:
    """Pasted into its caller before typing, which is slow to compile.

    Only such a function may return a tuple of records, or what `by_reference` gives, which lies on the stack.
    """
    return _helper(function, inline="always")


def entry_point(function: Callable[..., Any], **options: Any) -> Any:
    """A function that Python calls. It is compiled on first use and kept in the machine's cache."""
    compiler = EntryCompiler if _layer_of(function.__module__) in COMPILED_LAYERS else VectorisingCompiler
    dispatcher = numba.njit(**{**_OPTIONS, **options}, pipeline_class=compiler)(function)
    with suppress(InputError):  # scoring needs no cache. The simulator says what is wrong with it
        dispatcher._cache = _Cache(function)
    return dispatcher


_held = threading.local()


@contextmanager
def compiling_once(module: str, part: str) -> Iterator[None]:
    """Around the first use of a part of a module's compiled code. Processes that fill the cache together can spoil it.

    A part that not everybody needs is compiled when it is first used.
    """
    marker = compiled_folder(module) / f"{part}.complete"
    if marker.exists() or _is_read_only(marker.parent):
        yield
        return
    outermost = not getattr(_held, "lock", False)
    with machine_lock("compile") if outermost else nullcontext():
        _held.lock, collects = True, gc.isenabled()
        gc.disable()  # numba makes millions of objects, and keeps most of them
        try:
            yield
        finally:
            _held.lock = not outermost
            if collects:
                gc.enable()
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def _is_read_only(folder: Path) -> bool:
    """As in a container's image. What such a cache lacks, each process compiles for itself."""
    return folder.is_dir() and not os.access(folder, os.W_OK)


def compiled_folder(module: str) -> Path:
    """Where the code of one module is cached.

    numba notices neither a changed callee in another file nor bounds checking, so the folder's name covers both.
    """
    layer = _layer_of(module)
    depth = COMPILED_LAYERS.index(layer) + 1 if layer in COMPILED_LAYERS else len(COMPILED_LAYERS)
    return cache_folder() / "compiled" / _fingerprint(depth)


def _layer_of(module: str) -> str:
    return module.split(".")[1] if module.startswith("tegva.") else ""


@cache
def _fingerprint(depth: int) -> str:
    sources = [PACKAGE / "dataset" / "schema.py", PACKAGE / "dataset" / "lookups.py"]
    sources += sorted(
        path for layer in ("vocabulary", *COMPILED_LAYERS[:depth]) for path in (PACKAGE / layer).rglob("*.py")
    )
    cpu = cpu_target.target_context.codegen().magic_tuple()
    machine = (sys.version_info[:2], numba.__version__, cpu, WIDTH, bool(numba.config.BOUNDSCHECK))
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

    def save_overload(self, signature: Any, result: Any) -> None:
        if not _is_read_only(Path(self.cache_path)):
            with suppress(OSError, InputError), machine_lock("index"):  # numba reads, extends and rewrites its index
                super().save_overload(signature, result)
