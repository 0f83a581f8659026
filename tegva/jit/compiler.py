"""The decorators that mark compiled functions, and the folders in which their code is cached.

Fast-math and fused multiply-adds stay off, so results are the same on every CPU.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from tegva.errors import InputError
from tegva.jit.cache_key import MACHINE_KEY, digest, module_files, source_key
from tegva.jit.numba_internals import entry_dispatcher, helper_dispatcher
from tegva.support.cache import cache_folder

Record: TypeAlias = Any  # one element of a structured array; compiled code passes it by reference

WRITTEN_IN_VECTORS = ("tegva.jit.", "tegva.plant.", "tegva.world.", "tegva.labelling.")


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


def entry_point(
    function: Callable[..., Any], *, counts_references: bool = False, for_c: bool = False, **options: Any
) -> Any:
    """Mark a function that Python calls. It is compiled on first use, and kept in the machine's cache.

    Set `counts_references` if it takes a NumPy `Generator`, and `for_c` if it is called as a C function. Other options
    are passed on to numba.
    """
    try:
        folder = _folder_of(function)
    except InputError:  # scoring works without a cache. The simulator reports the error when it starts
        folder = None
    has_plain_loops = not function.__module__.startswith(WRITTEN_IN_VECTORS)
    return entry_dispatcher(
        function, folder, vectorises_loops=has_plain_loops, counts_references=counts_references, for_c=for_c, **options
    )


def compiled_folder(module: str) -> Path:
    """Return the folder in which this machine caches the compiled code of a module.

    A module from outside tegva, such as a user's follow-up, may build in anything of the world.
    """
    if module in module_files():
        key = source_key(module)
    else:
        key = source_key(*(name for name in module_files() if name.startswith("tegva.world.")))
    return cache_folder() / "compiled" / MACHINE_KEY / key


def _folder_of(function: Callable[..., Any]) -> Path:
    """Return the folder for a function's code. Outside tegva, it also depends on the function's own file and line."""
    folder = compiled_folder(function.__module__)
    if function.__module__ in module_files():
        return folder
    source = Path(inspect.getfile(function)).read_bytes()
    return folder.with_name(f"{folder.name}-{digest(source)}-{function.__code__.co_firstlineno}")
