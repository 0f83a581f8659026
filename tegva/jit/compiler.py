"""The decorators that mark compiled functions, and the locking that lets processes share one cache of them.

Fast-math and fused multiply-adds stay off, so results are the same on every CPU.
"""

import gc
import hashlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from tegva.errors import InputError
from tegva.jit.numba_internals import CHECKS_BOUNDS, COMPILER_VERSIONS, CPU, WIDTH, entry_dispatcher, helper_dispatcher
from tegva.support.cache import cache_folder, is_read_only, machine_lock

Record: TypeAlias = Any  # one element of a structured array; compiled code passes it by reference

PACKAGE = Path(__file__).parent.parent
COMPILED_LAYERS = ("jit", "plant", "world", "labelling")


def compiled(function: Callable[..., Any]) -> Any:
    """Mark a function that only compiled code calls."""
    return helper_dispatcher(function, forceinline=False)  # it would otherwise inherit the option from a caller


def checked(function: Callable[..., Any]) -> Any:
    """Mark a helper function of a user's follow-up policy, so that the policy can call it.

    It is compiled with bounds checking, and it may print.
    """
    return helper_dispatcher(function, in_full=True, boundscheck=True)


def inlined(function: Callable[..., Any]) -> Any:
    """Mark a function that only compiled code calls, and that is always merged into its caller."""
    return helper_dispatcher(function, forceinline=True)


def expanded(function: Callable[..., Any]) -> Any:
    """Mark a function that is pasted into its caller before numba types it. That is slow to compile.

    Only such a function may return a tuple of records or the result of `by_reference`, since those lie on the stack.
    """
    return helper_dispatcher(function, inline="always")


def entry_point(function: Callable[..., Any], *, counts_references: bool = False, **options: Any) -> Any:
    """Mark a function that Python calls. It is compiled on first use, and kept in the machine's cache.

    Set `counts_references` if it takes a NumPy `Generator`. Other options are passed on to numba.
    """
    try:
        folder = compiled_folder(function.__module__)
    except InputError:  # scoring works without a cache. The simulator reports the error when it starts
        folder = None
    has_plain_loops = _layer_of(function.__module__) not in COMPILED_LAYERS
    return entry_dispatcher(
        function, folder, vectorises_loops=has_plain_loops, counts_references=counts_references, **options
    )


_held = threading.local()


@contextmanager
def compiling_once(module: str, part: str) -> Iterator[None]:
    """Wrap the first use of some compiled code, so that only one process at a time compiles.

    Processes that fill the cache together can corrupt it. `part` names the code within `module`. Once that part has
    been compiled, a marker file says so, and no lock is taken.
    """
    marker = compiled_folder(module) / f"{part}.complete"
    if marker.exists() or is_read_only(marker.parent):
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
    machine = (sys.version_info[:2], COMPILER_VERSIONS, CPU, WIDTH, CHECKS_BOUNDS)
    digest = hashlib.sha256(repr(machine).encode())
    for path in sources:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]
