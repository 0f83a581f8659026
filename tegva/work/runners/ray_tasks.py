"""Run tasks in a Ray session, a bounded number at a time."""

import pickle
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from tegva import __version__
from tegva.errors import InputError, TegvaError
from tegva.store.storage import LocalStorage, Storage
from tegva.work.runners import ATTEMPTS, Item, Result, Runner, WorkerLostError


class RayRunner(Runner):
    def __init__(self, limit: int | None = None, one_machine: bool = False) -> None:
        import ray

        self._limit = limit
        self._one_machine = one_machine
        self._counted = (-float("inf"), 1)
        self._remote = ray.remote(num_cpus=1, max_retries=ATTEMPTS - 1)(_guarded_call(__version__))

    @property
    def workers(self) -> int:  # type: ignore[override]
        """Counted again now and then, since a cluster grows and shrinks."""
        import ray

        if time.monotonic() - self._counted[0] > 5:
            self._counted = (time.monotonic(), max(1, int(ray.cluster_resources().get("CPU", 0))))
        return min(self._limit or self._counted[1], self._counted[1])

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        import ray

        shared_task = ray.put(pickle.dumps(task))
        waiting = iter(items)
        running: dict[Any, Item] = {}
        while True:
            room = max(0, (self._limit or 2 * self.workers) - len(running))
            running |= {self._remote.remote(shared_task, pickle.dumps(item)): item for item in islice(waiting, room)}
            if not running:
                return
            ray.wait(list(running), timeout=1)
            for reference in ray.wait(list(running), num_returns=len(running), timeout=0)[0]:
                yield _result(reference, running.pop(reference))

    def share(self, storage: Storage) -> Storage:
        from tegva.work.runners.relay import RelayedStorage

        return RelayedStorage(storage) if isinstance(storage, LocalStorage) and not self._one_machine else storage


def _guarded_call(version: str) -> Callable[[bytes, bytes], tuple[str | None, bytes]]:
    """A nested function travels by value, so it runs even where tegva is missing or of another version."""

    def tegva_task(task: bytes, item: bytes) -> tuple[str | None, bytes]:
        try:
            import tegva
        except ImportError:
            return f"{socket.gethostname()} has no tegva", b""
        if tegva.__version__ != version:
            return f"{socket.gethostname()} has tegva {tegva.__version__}", b""
        return None, pickle.dumps(pickle.loads(task)(pickle.loads(item)))

    return tegva_task


def _result(reference: Any, item: Any) -> Any:
    import ray
    from ray.exceptions import RayError, RayTaskError, WorkerCrashedError

    try:
        refusal, result = ray.get(reference)
    except RayTaskError as error:
        if isinstance(error.cause, TegvaError):
            raise error.cause from None
        raise
    except WorkerCrashedError:
        raise WorkerLostError(item) from None
    except RayError as error:
        raise TegvaError(f"Ray lost a task: {str(error).splitlines()[0]}") from None
    if refusal:
        raise InputError(f"The Ray worker on {refusal}. Install tegva {__version__} on every machine of the cluster.")
    return pickle.loads(result)
