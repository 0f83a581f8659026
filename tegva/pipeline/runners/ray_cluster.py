"""Run tasks on Ray: an instance of our own on loopback, or a cluster that is already up."""

import ipaddress
import logging
import os
import pickle
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from tegva import __version__
from tegva.dataset.storage import LocalStorage, Storage
from tegva.errors import InputError, TegvaError
from tegva.pipeline.runners import ATTEMPTS, Item, Result, Runner, WorkerLostError, usable_cores

CONNECT_SECONDS = 4
OBJECT_STORE_BYTES = 200 << 20  # tasks pass little data; Ray's default is 30 % of the memory
# What an HTTP/2 client says first. Ray's head answers with a frame of settings.
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
_SETTINGS_FRAME = b"\4"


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
        from tegva.pipeline.runners.relay import RelayedStorage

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


@contextmanager
def ray_runner(address: str, workers: int | None) -> Iterator[Runner]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")  # else workers under `uv run` rebuild the environment
    try:
        import ray
    except ImportError:
        raise InputError(
            "--ray needs Ray: pip install 'tegva[ray]'. Without it, --workers uses this machine."
        ) from None
    if ray.is_initialized():  # the caller's own session, which is theirs to end
        yield RayRunner(workers)
        return
    try:
        if address.lower() == "local":
            _start_local(workers or usable_cores())
            yield RayRunner(one_machine=True)
        else:
            _connect(address)
            yield RayRunner(workers)
    finally:
        ray.shutdown()


def stay_on_loopback() -> None:
    """Otherwise Ray learns its own address by connecting to a public name server."""
    from ray._private import ray_constants

    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # for the processes that Ray starts
    ray_constants.ENABLE_RAY_CLUSTER = False


def without_dashboard() -> Any:
    """Even when it is turned off, the dashboard's process asks three clouds' metadata services where it runs."""
    return mock.patch("ray._private.node.Node.start_api_server")


def _start_local(workers: int) -> None:
    import ray

    stay_on_loopback()
    with without_dashboard():
        ray.init(
            address="local",
            num_cpus=workers,
            num_gpus=0,
            object_store_memory=OBJECT_STORE_BYTES,
            include_dashboard=False,
            logging_level=logging.ERROR,
            _node_ip_address="127.0.0.1",
        )


def _connect(address: str) -> None:
    import ray
    from ray._private.services import get_ray_address_from_environment

    try:
        if address.lower() == "auto":
            address = get_ray_address_from_environment("auto", None)
        host, port = _host_and_port(address)
        if _is_loopback(host):
            stay_on_loopback()
        _knock(host, port)
        ray.init(address=address, logging_level=logging.ERROR)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot use the Ray cluster at {address}: {getattr(error, 'strerror', None) or error}. Give the address "
            "that `ray start --head` printed, from a machine of that cluster; or use --ray local."
        ) from None


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if "://" not in address and parts.hostname and parts.port:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(
        f"--ray takes local, auto or the head's HOST:PORT, not {address!r}. From outside a cluster, submit the "
        "build as a job: ray job submit -- tegva build OUT --ray auto"
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _knock(host: str, port: int) -> None:
    """`ray.init` would try a dead address, or a port of something else, for minutes."""
    with socket.create_connection((host, port), CONNECT_SECONDS) as connection:
        if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
            return
        connection.sendall(_GREETING)
        with connection.makefile("rb") as answer:
            if answer.read(4)[3:] != _SETTINGS_FRAME:
                raise ConnectionError("what listens there is not a Ray head (its port is usually 6379)")
