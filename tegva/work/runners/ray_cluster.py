"""Open a Ray session: start an instance on this machine, or join a cluster that is already running."""

import ipaddress
import logging
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from tegva.errors import InputError, TegvaError
from tegva.work.runners import Runner, usable_cores
from tegva.work.runners.process_guard import ProcessGuard
from tegva.work.runners.ray_loopback import init_on_loopback, use_loopback_address
from tegva.work.runners.ray_tasks import RayRunner

CONNECT_SECONDS = 4
OBJECT_STORE_BYTES = 200 << 20  # tasks pass little data; Ray's default is 30 % of the memory
RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else workers under `uv run` rebuild the environment
    # The driver gives up a task on a silent host only when its own ping fails, even if the head has long found the
    # host dead. Ray's defaults make that up to seven minutes.
    "RAY_grpc_client_keepalive_time_ms": "60000",
    "RAY_grpc_client_keepalive_timeout_ms": "30000",
}
# What an HTTP/2 client says first. Ray's head answers with a frame of settings.
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
_SETTINGS_FRAME = b"\4"
_ADDRESS_ADVICE = "Give the address that `ray start --head` printed, from a machine of that cluster; or --ray local."
_TOKEN_ADVICE = (
    "Put what `ray get-auth-token` prints on the head in ~/.ray/auth_token or RAY_AUTH_TOKEN. "
    "For a cluster without tokens, set RAY_AUTH_MODE=disabled."
)


@contextmanager
def ray_runner(address: str, workers: int | None) -> Iterator[Runner]:
    """Give a runner on Ray for the length of a `with` block. `address` is "local", "auto" or HOST:PORT."""
    for name, value in RAY_SETTINGS.items():
        os.environ.setdefault(name, value)
    try:
        import ray
    except ImportError:
        raise InputError(
            '--ray needs Ray: pip install "ray[default]". Without it, --workers uses this machine.'
        ) from None
    if ray.is_initialized():  # the caller's own session, which is theirs to end
        yield RayRunner(workers)
        return
    try:
        if address.lower() == "local":
            with _local_instance(int(workers or usable_cores())):
                yield RayRunner(one_machine=True)
        else:
            _connect(address)
            yield RayRunner(workers)
    finally:
        ray.shutdown()


@contextmanager
def _local_instance(workers: int) -> Iterator[None]:
    """Start Ray on this machine, and see that all its processes end with this one.

    When the driver is killed, Ray ends its workers itself, but its agents go on calling the dead head for a minute.
    """
    import psutil

    earlier = set(psutil.Process().children(recursive=True))
    try:
        init_on_loopback(
            num_cpus=workers, num_gpus=0, object_store_memory=OBJECT_STORE_BYTES, logging_level=logging.ERROR
        )
    except Exception as error:  # on a busy machine Ray raises a bare Exception when its start times out
        raise TegvaError(f"Ray did not start: {error} Try again, or leave out --ray to use a process pool.") from None
    with closing(ProcessGuard()) as guard:
        for child in set(psutil.Process().children(recursive=True)) - earlier:
            with suppress(psutil.Error):
                if "agent" in " ".join(child.cmdline()[:3]).lower():
                    guard.watch(child.pid)
        yield


def _connect(address: str) -> None:
    """Join a running cluster, or refuse within seconds."""
    import ray

    try:
        if address.lower() == "auto":
            address = _address_of_current_cluster()
        host, port = _host_and_port(address)
        if _is_loopback(host):
            use_loopback_address()
        _require_ray_head(host, port)
        ray.init(address=address, logging_level=logging.ERROR)
    except (OSError, RuntimeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(". To connect")[0].rstrip(".")
        advice = _TOKEN_ADVICE if "token" in cause.lower() else _ADDRESS_ADVICE
        raise InputError(f"Cannot use the Ray cluster at {address}: {cause}. {advice}") from None


def _address_of_current_cluster() -> str:
    """Return the address that "auto" stands for, from the two places that the documentation of `ray.init` names."""
    address = os.environ.get("RAY_ADDRESS") or "auto"
    if address != "auto":
        return address
    for folder in filter(None, (os.environ.get("RAY_TMPDIR"), tempfile.gettempdir(), "/tmp")):
        if (file := Path(folder, "ray", "ray_current_cluster")).is_file():
            return file.read_text(encoding="utf-8").strip()
    raise ConnectionError("RAY_ADDRESS is not set, and `ray start` has started no cluster on this machine")


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if "://" not in address and parts.hostname and parts.port:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(
        f"--ray takes local, auto or the head's HOST:PORT, not {address!r}. From outside a cluster, submit the "
        "command as a job: ray job submit -- tegva build OUT --ray auto"
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _require_ray_head(host: str, port: int) -> None:
    """Raise an OSError unless a Ray head answers there. `ray.init` would keep trying for minutes."""
    with socket.create_connection((host, port), CONNECT_SECONDS) as connection:
        if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
            return
        connection.sendall(_GREETING)
        with connection.makefile("rb") as answer:
            if answer.read(4)[3:] != _SETTINGS_FRAME:
                raise ConnectionError("what listens there is not a Ray head (its port is usually 6379)")
