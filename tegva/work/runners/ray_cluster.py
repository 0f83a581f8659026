"""Get a Ray session: an instance of our own on loopback, or a cluster that is already up."""

import ipaddress
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from tegva.errors import InputError, TegvaError
from tegva.work.runners import Runner, usable_cores
from tegva.work.runners.process_guard import ProcessGuard
from tegva.work.runners.ray_tasks import RayRunner

CONNECT_SECONDS = 4
OBJECT_STORE_BYTES = 200 << 20  # tasks pass little data; Ray's default is 30 % of the memory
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
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")  # else workers under `uv run` rebuild the environment
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray: pip install ray. Without it, --workers uses this machine.") from None
    if ray.is_initialized():  # the caller's own session, which is theirs to end
        yield RayRunner(workers)
        return
    try:
        if address.lower() == "local":
            _start_local(workers or usable_cores())
            with _agents_tied_to_driver():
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
        try:
            ray.init(
                address="local",
                num_cpus=workers,
                num_gpus=0,
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=False,
                logging_level=logging.ERROR,
                _node_ip_address="127.0.0.1",
            )
        except Exception as error:  # on a busy machine Ray raises a bare Exception when its start times out
            raise TegvaError(
                f"Ray did not start: {error} Try again, or leave out --ray to use a process pool."
            ) from None


@contextmanager
def _agents_tied_to_driver() -> Iterator[None]:
    """When the driver is killed, Ray's workers end with it, but its agents go on calling the dead head for a minute."""
    import psutil  # Ray brings its own
    from ray._private.worker import _global_node

    assert _global_node is not None
    raylet = psutil.Process(_global_node.all_processes["raylet"][0].process.pid)
    with closing(ProcessGuard()) as guard:
        for child in raylet.children():
            with suppress(psutil.Error):
                if "agent" in " ".join(child.cmdline()[:3]).lower():
                    guard.watch(child.pid)
        yield


def _connect(address: str) -> None:
    import ray
    from ray._private.services import get_ray_address_from_environment

    try:
        if address.lower() == "auto":
            address = get_ray_address_from_environment("auto", None)
        host, port = _host_and_port(address)
        if _is_loopback(host):
            stay_on_loopback()
        _require_ray_head(host, port)
        ray.init(address=address, logging_level=logging.ERROR)
    except (OSError, RuntimeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(". To connect")[0].rstrip(".")
        advice = _TOKEN_ADVICE if "token" in cause.lower() else _ADDRESS_ADVICE
        raise InputError(f"Cannot use the Ray cluster at {address}: {cause}. {advice}") from None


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


def _require_ray_head(host: str, port: int) -> None:
    """`ray.init` would try a dead address, or a port of something else, for minutes."""
    with socket.create_connection((host, port), CONNECT_SECONDS) as connection:
        if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
            return
        connection.sendall(_GREETING)
        with connection.makefile("rb") as answer:
            if answer.read(4)[3:] != _SETTINGS_FRAME:
                raise ConnectionError("what listens there is not a Ray head (its port is usually 6379)")
