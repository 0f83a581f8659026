"""Where tasks run: in this process, in a pool of processes, or on Ray. Every task is safe to repeat."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from tegva.errors import TegvaError
from tegva.store.storage import Storage

Item = TypeVar("Item")
Result = TypeVar("Result")

ATTEMPTS = 8  # of a task whose worker keeps dying
QUIET_WORKER = "TEGVA_QUIET_WORKER"  # set for all of a pool's workers but the first, so that a notice appears once


class WorkerLostError(TegvaError):
    def __init__(self, item: Any) -> None:
        super().__init__(f"A worker died {ATTEMPTS} times on one task. Is memory short? Try fewer --workers.")
        self.item = item


class Runner:
    """Runs tasks one by one in this process. The others override it."""

    workers = 1

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results as they come, in any order, with a bounded number of tasks in flight."""
        return map(task, items)

    def share(self, storage: Storage) -> Storage:
        """The same files as the workers can reach them."""
        return storage


def usable_cores() -> int:
    import joblib

    return int(joblib.cpu_count())  # within the CPU affinity and a container's quota


def open_runner(workers: int | None, ray: str | None, *, users_code: bool = False) -> AbstractContextManager[Runner]:
    """A user's compiled code never runs in this process, where Ctrl-C could not stop it if it looped."""
    if ray is not None:
        from tegva.work.runners.ray_cluster import ray_runner

        return ray_runner(ray, workers)
    workers = workers or usable_cores()
    if workers == 1 and not users_code:
        return nullcontext(Runner())
    from tegva.work.runners.pool import Pool

    return Pool(workers)
