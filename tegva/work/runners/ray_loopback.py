"""Keep a local Ray instance on loopback. This is the only module that uses private parts of Ray.

Ray has no public setting for these things. pyproject.toml bounds Ray's version for that reason, and
tests/pipeline/test_ray.py shows whether a newer one still stays on loopback.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def use_loopback_address() -> None:
    """Make Ray take 127.0.0.1 as this machine's address. Otherwise it finds one by connecting to a public server."""
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # for the processes that Ray starts
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read that variable when it was first imported, perhaps by the user


@contextmanager
def without_dashboard() -> Iterator[None]:
    """Keep Ray from starting its dashboard process, which asks three clouds' metadata services even when it is off."""
    from ray._private.node import Node

    node_class: Any = Node
    start_dashboard = node_class.start_api_server
    node_class.start_api_server = lambda *_, **__: None
    try:
        yield
    finally:
        node_class.start_api_server = start_dashboard


def init_on_loopback(**options: Any) -> None:
    """Start a Ray instance that neither listens nor connects beyond this machine. `options` go to `ray.init`."""
    import ray

    use_loopback_address()
    with without_dashboard():
        ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1", **options)
