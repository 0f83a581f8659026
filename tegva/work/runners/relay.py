"""Give Ray workers access to a folder on the driver's machine, when they share no disk with it."""

from collections.abc import Iterator
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tegva.errors import TegvaError
from tegva.store.storage import Storage


class _StorageActor:
    """Runs on the driver's node, and calls a storage's methods for workers on other nodes."""

    def call(self, storage: Storage, method: str, *arguments: Any) -> tuple[Any, Exception | None]:
        try:
            return getattr(storage, method)(*arguments), None
        except (FileNotFoundError, TegvaError) as error:
            return None, error


class RelayedStorage(Storage):
    """Workers on the driver's node use the folder itself; the others go through an actor on that node."""

    def __init__(self, storage: Storage) -> None:
        self.location = storage.location
        self._storage = storage
        self._node = ray.get_runtime_context().get_node_id()
        actor: Any = ray.remote(_StorageActor)
        self._actor = actor.options(
            num_cpus=0,
            max_concurrency=8,
            max_restarts=-1,
            max_task_retries=-1,
            scheduling_strategy=NodeAffinitySchedulingStrategy(self._node, soft=False),
        ).remote()

    def _call(self, method: str, *arguments: Any) -> Any:
        if ray.get_runtime_context().get_node_id() == self._node:
            return getattr(self._storage, method)(*arguments)
        result, error = ray.get(self._actor.call.remote(self._storage, method, *arguments))
        if error is not None:
            raise error
        return result

    def read(self, name: str) -> bytes:
        return self._call("read", name)

    def write(self, name: str, data: bytes) -> None:
        self._call("write", name, data)

    def create(self, name: str, data: bytes) -> bool:
        return self._call("create", name, data)

    def delete(self, name: str) -> None:
        self._call("delete", name)

    def walk(self, folder: str = "") -> Iterator[tuple[str, int]]:
        return iter(self._call("sizes", folder).items())
