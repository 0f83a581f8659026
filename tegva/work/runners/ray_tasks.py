"""Run tasks in a Ray session, a bounded number at a time."""

import socket
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from operator import length_hint
from typing import Any, TypeAlias

from tegva import __version__
from tegva.errors import InputError, TegvaError
from tegva.store.storage import LocalStorage, Storage
from tegva.work.runners import ATTEMPTS, Item, Result, Runner, WorkerLostError
from tegva.work.runners.messages import pack, unpack_reply

Answer: TypeAlias = tuple[str | None, list[bytes]]

RECOUNT_SECONDS = 5
WORKERS_FOR_EACH_ITEM = 100  # 2,000 workers get batches of up to 20 items, and fewer than 200 get single items


class RayRunner(Runner):
    """Runs tasks in the current Ray session.

    limit: the most tasks to run at once. None means as many as the cluster has CPUs.
    one_machine: whether every worker is known to see the driver's disk.
    """

    def __init__(self, limit: int | None = None, one_machine: bool = False) -> None:
        import ray

        self._limit = limit
        self._one_machine = one_machine
        self._cpus = 0
        self._counted_at = -float("inf")
        own_folders = [folder for folder in map(str, sys.path) if not folder.startswith((sys.prefix, sys.base_prefix))]
        # Ray does not tell the driver of its own retries, so `completed` makes them.
        self._remote = ray.remote(num_cpus=1, max_retries=0)(_version_checking_call(__version__, own_folders))
        self._count_cpus()

    @property
    def workers(self) -> int:  # type: ignore[override]
        """Return how many tasks run at once. In an empty cluster one waits, which tells an autoscaler of the demand."""
        self._count_cpus()
        return max(1, self.live_workers)

    @property
    def live_workers(self) -> int:
        return min(self._limit or self._cpus, self._cpus)

    def _count_cpus(self) -> None:
        """Count the cluster's CPUs again if the last count is old, since a cluster grows and shrinks."""
        import ray

        if time.monotonic() - self._counted_at > RECOUNT_SECONDS:
            self._cpus = int(ray.cluster_resources().get("CPU", 0))
            self._counted_at = time.monotonic()

    def completed(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Result]]:
        import ray

        shared_task = ray.put(pack(task))
        waiting = iter(items)
        running: dict[Any, tuple[list[Item], int]] = {}  # each Ray task's items, and the number of this attempt

        def submit(batch: list[Item], attempt: int) -> None:
            running[self._remote.remote(shared_task, [pack(item) for item in batch])] = batch, attempt

        while True:
            workers = self.workers
            while len(running) < (self._limit or 2 * workers):
                if not (batch := list(islice(waiting, batch_size(workers, length_hint(waiting))))):
                    break
                submit(batch, 1)
            if not running:
                return
            # A wait costs time for every running task, so among many it waits for several.
            finished, _ = ray.wait(list(running), num_returns=1 + len(running) // 32, timeout=1)
            for reference in finished:
                batch, attempt = running.pop(reference)
                if (replies := _replies(reference)) is not None:
                    yield from zip(batch, map(unpack_reply, replies), strict=True)
                elif attempt == ATTEMPTS:
                    raise WorkerLostError(batch[0])
                else:
                    self.retries += 1
                    for item in batch:  # one by one, so that an item which kills its worker can be named
                        submit([item], attempt + 1)

    def share(self, storage: Storage) -> Storage:
        from tegva.work.runners.relay import RelayedStorage

        if isinstance(storage, LocalStorage) and not self._one_machine:
            return RelayedStorage(storage)
        return storage


def batch_size(workers: int, waiting: int) -> int:
    """Return how many of the waiting items to send as one Ray task.

    Each Ray task costs the driver time, so batches grow with the cluster. They shrink again toward the end, so that
    the workers finish together. Items of unknown number, such as a generator's, go one by one.
    """
    return max(1, min(workers // WORKERS_FOR_EACH_ITEM, waiting // (2 * workers)))


def _version_checking_call(version: str, folders: list[str]) -> Callable[[bytes, list[bytes]], Answer]:
    """Return the function that Ray's workers run. It gives (None, replies), or (why the worker is unfit, []).

    It is nested so that Ray sends it by value: it must run even where tegva is missing or of another version.
    `folders` are added to the worker's import path, so that a user's code finds its neighbours on a shared disk.
    """

    def tegva_task(task: bytes, items: list[bytes]) -> Answer:
        try:
            import tegva
        except ImportError:
            return f"{socket.gethostname()} has no tegva", []
        if tegva.__version__ != version:
            return f"{socket.gethostname()} has tegva {tegva.__version__}", []
        from tegva.work.runners.messages import run_packed

        sys.path += [folder for folder in folders if folder not in sys.path]
        return None, [run_packed(task, item) for item in items]

    return tegva_task


def _replies(reference: Any) -> list[bytes] | None:
    """Return the replies of a finished Ray task, or None if its worker or its node was lost. Raise any other fault."""
    import ray
    from ray.exceptions import NodeDiedError, ObjectLostError, OutOfMemoryError, RayError, WorkerCrashedError

    try:
        refusal, replies = ray.get(reference)
    except (WorkerCrashedError, NodeDiedError, OutOfMemoryError, ObjectLostError):
        return None
    except RayError as error:
        raise TegvaError(f"Ray lost a task: {str(error).splitlines()[0]}") from None
    if refusal:
        raise InputError(f"The Ray worker on {refusal}. Install tegva {__version__} on every machine of the cluster.")
    return replies
