"""Awaiting what a user's async function returns, from code that is not async.

It runs on one event loop in a thread of its own. So the caller may be a notebook, whose own loop is running, and a
plain function may call `asyncio.run`. The loop lasts as long as the process, since a client that has used one loop
cannot move to another.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cache
from inspect import isawaitable
from typing import Any

MOST_IN_FLIGHT = 1024


def begin(awaitable: Awaitable[Any]) -> Future[Any]:
    """Start to await something, and return at once. Cancelling the future cancels the work."""
    return asyncio.run_coroutine_threadsafe(_awaited(awaitable), _event_loop(os.getpid()))


def first_done(futures: Collection[Future[Any]]) -> set[Future[Any]]:
    """Wait until one of the futures is done, and return all that are."""
    while not (done := wait(futures, 0.5, FIRST_COMPLETED).done):  # Windows sees Ctrl-C only between waits.
        pass
    return done


def result_of(returned: Any) -> Any:
    """Return what a user's function has returned, after awaiting it if the function is async."""
    if not isawaitable(returned):
        return returned
    future = begin(returned)
    try:
        return first_done([future]).pop().result()
    finally:
        future.cancel()


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    try:
        return await awaitable
    except (SystemExit, KeyboardInterrupt) as error:  # These would stop the loop, and the caller would wait for ever.
        raise RuntimeError(f"The async function raised {error!r}.") from error


@cache
def _event_loop(process_id: int) -> asyncio.AbstractEventLoop:
    """Return this process's loop. A forked process needs its own, since it inherits no threads."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(MOST_IN_FLIGHT))  # `asyncio.to_thread` would get only a few threads.
    threading.Thread(target=loop.run_forever, name="tegva-async", daemon=True).start()
    return loop
