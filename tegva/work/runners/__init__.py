"""Runners call a task on many items: in this process, in a pool of processes, or on Ray.

A task whose worker dies is run again, so every task must be safe to repeat. Workers end when their driver does.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral
from typing import Any, TypeVar

from tegva.errors import InputError, TegvaError
from tegva.store.storage import Storage

Item = TypeVar("Item")
Result = TypeVar("Result")

ATTEMPTS = 8  # how often a task is tried when its worker keeps dying
MAX_LOCAL_WORKERS = 1024
MAX_CLUSTER_WORKERS = 10_000


class WorkerLostError(TegvaError):
    """Every worker that tried the task on `item` died."""

    def __init__(self, item: Any) -> None:
        super().__init__(f"A worker died {ATTEMPTS} times on one task. Is memory short? Try fewer --workers.")
        self.item = item


class Runner:
    """Runs tasks one by one in this process. `Pool` and `RayRunner` run them in other processes.

    A task may be a lambda, a closure or a function from a notebook. An exception that it raises in a worker is
    raised again in the driver, with its notes.
    """

    workers = 1  # how many tasks run at once
    retries = 0  # how often a task has been run again because its worker was lost

    @property
    def live_workers(self) -> int:
        """Return how many workers there were at the last count, which may be none. Any thread may ask."""
        return self.workers

    def completed(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Result]]:
        """Yield each item with its result, in the order in which they finish. Items are taken only as needed."""
        return ((item, task(item)) for item in items)

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield the results alone, in the order in which they finish."""
        return (result for _, result in self.completed(task, items))

    def share(self, storage: Storage) -> Storage:
        """Return a storage through which this runner's workers reach the same files."""
        return storage


def usable_cores() -> int:
    """Return the number of cores that this process may use, within its CPU affinity and a container's quota."""
    import joblib

    return int(joblib.cpu_count())


def check_workers(workers: int | None, ray: str | None) -> None:
    """Refuse a number of workers that no runner can have."""
    most = MAX_LOCAL_WORKERS if ray is None or ray.lower() == "local" else MAX_CLUSTER_WORKERS
    if workers is not None and not (isinstance(workers, Integral) and 1 <= workers <= most):
        raise InputError(f"--workers takes a whole number from 1 to {most:,}, not {workers!r}.")


def open_runner(workers: int | None, ray: str | None, *, users_code: bool = False) -> AbstractContextManager[Runner]:
    """Return the runner that `--workers` and `--ray` ask for, to use in a `with` block.

    workers: how many tasks may run at once. None means every core of this machine, or of the Ray cluster.
    ray: None for no Ray; "local" to start Ray on this machine; "auto" or HOST:PORT to join a cluster.
    users_code: use another process even for one worker. Ctrl-C could not stop a user's compiled code in this one.
    """
    check_workers(workers, ray)
    if ray is not None:
        from tegva.work.runners.ray_cluster import ray_runner

        return ray_runner(ray, workers)
    workers = int(workers or usable_cores())
    if workers == 1 and not users_code:
        return nullcontext(Runner())
    from tegva.work.runners.pool import Pool

    return Pool(workers)
