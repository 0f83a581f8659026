"""numba's cache of machine code, in a folder that the caller chooses, and shared safely between processes."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from numba.core import caching
from numba.core.runtime import rtsys

from tegva.errors import InputError
from tegva.support.cache import is_read_only, machine_lock


class SharedCache(caching.FunctionCache):
    """The cache of one function. A process that misses the code holds the function's lock until it has stored it.

    So each function is compiled once on a machine, and different functions can be compiled at the same time. Locks
    nest only in the order in which functions call each other, which rules out a deadlock.
    """

    _held: ExitStack
    _is_locked = False

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Wrap numba's loading or compiling of the function. A lock that was taken meanwhile is freed at the end."""
        with ExitStack() as self._held:
            yield

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._is_locked = False
        if (found := self._load(signature, context)) is not None or is_read_only(Path(self.cache_path)):
            return found
        with suppress(InputError):  # scoring works without a cache. The simulator reports the error when it starts
            self._held.enter_context(machine_lock(Path(self.cache_path, self._impl.filename_base)))
            self._is_locked = True
        return self._load(signature, context)  # another process may have stored it while this one waited

    def _load(self, signature: Any, context: Any) -> Any:
        """Load the code. numba would first import all of its compiler, which takes longer than the loading."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._is_locked:
            with suppress(OSError):
                super().save_overload(signature, result)


def cache_in(folder: Path, function: Callable[..., Any]) -> SharedCache:
    """Return a function's cache in a chosen folder. numba takes that choice only in the form of classes."""

    class Locator(caching._CacheLocator):
        _py_file = inspect.getfile(function)

        @classmethod
        def from_function(cls, *_: Any) -> "Locator":
            return cls()

        def get_cache_path(self) -> str:
            return str(folder)

        def get_source_stamp(self) -> str:
            return ""  # the folder's name already stands for the source

        def get_disambiguator(self) -> str:
            return "0"  # numba would take the line number, which changes with the comments above it

    class Implementation(caching.CompileResultCacheImpl):
        _locator_classes = (Locator,)

    class Cache(SharedCache):
        _impl_class = Implementation

    return Cache(function)
