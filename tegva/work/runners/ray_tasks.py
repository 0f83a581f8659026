"""Run tasks in a Ray session, a bounded number at a time."""

import socket
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from tegva import __version__
from tegva.errors import InputError, TegvaError
from tegva.store.storage import LocalStorage, Storage
from tegva.work.runners import ATTEMPTS, Item, Result, Runner, WorkerLostError
from tegva.work.runners.messages import pack, unpack_reply

RECOUNT_SECONDS = 5


class RayRunner(Runner):
    """Runs tasks in the current Ray session.

    limit: the most tasks to run at once. None means as many as the cluster has CPUs.
    one_machine: whether every worker is known to see the driver's disk.
    """

    def __init__(self, limit: int | None = None, one_machine: bool = False) -> None:
        import ray

        self._limit = limit
        self._one_machine = one_machine
        self._cpus = 1
        self._counted_at = -float("inf")
        own_folders = [folder for folder in map(str, sys.path) if not folder.startswith((sys.prefix, sys.base_prefix))]
        self._remote = ray.remote(num_cpus=1, max_retries=ATTEMPTS - 1)(
            _version_checking_call(__version__, own_folders)
        )

    @property
    def workers(self) -> int:  # type: ignore[override]
        """Return how many tasks run at once. The CPUs are counted now and then, since a cluster grows and shrinks."""
        import ray

        if time.monotonic() - self._counted_at > RECOUNT_SECONDS:
            self._cpus = max(1, int(ray.cluster_resources().get("CPU", 0)))
            self._counted_at = time.monotonic()
        return min(self._limit or self._cpus, self._cpus)

    def completed(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Result]]:
        import ray

        shared_task = ray.put(pack(task))
        waiting = iter(items)
        running: dict[Any, Item] = {}
        while True:
            room = max(0, (self._limit or 2 * self.workers) - len(running))
            for item in islice(waiting, room):
                running[self._remote.remote(shared_task, pack(item))] = item
            if not running:
                return
            ray.wait(list(running), timeout=1)
            for reference in ray.wait(list(running), num_returns=len(running), timeout=0)[0]:
                item = running.pop(reference)
                yield item, _result(reference, item)

    def share(self, storage: Storage) -> Storage:
        from tegva.work.runners.relay import RelayedStorage

        if isinstance(storage, LocalStorage) and not self._one_machine:
            return RelayedStorage(storage)
        return storage


def _version_checking_call(version: str, folders: list[str]) -> Callable[[bytes, bytes], tuple[str | None, bytes]]:
    """Return the function that Ray's workers run. It gives (None, reply), or (why the worker is unfit, b"").

    It is nested so that Ray sends it by value: it must run even where tegva is missing or of another version.
    `folders` are added to the worker's import path, so that a user's code finds its neighbours on a shared disk.
    """

    def tegva_task(task: bytes, item: bytes) -> tuple[str | None, bytes]:
        try:
            import tegva
        except ImportError:
            return f"{socket.gethostname()} has no tegva", b""
        if tegva.__version__ != version:
            return f"{socket.gethostname()} has tegva {tegva.__version__}", b""
        from tegva.work.runners.messages import run_packed

        sys.path += [folder for folder in folders if folder not in sys.path]
        return None, run_packed(task, item)

    return tegva_task


def _result(reference: Any, item: Any) -> Any:
    """Return the result of a finished task, or raise what went wrong with it."""
    import ray
    from ray.exceptions import RayError, WorkerCrashedError

    try:
        refusal, reply = ray.get(reference)
    except WorkerCrashedError:
        raise WorkerLostError(item) from None
    except RayError as error:
        raise TegvaError(f"Ray lost a task: {str(error).splitlines()[0]}") from None
    if refusal:
        raise InputError(f"The Ray worker on {refusal}. Install tegva {__version__} on every machine of the cluster.")
    return unpack_reply(reply)
