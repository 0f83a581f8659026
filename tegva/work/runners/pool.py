"""A pool of worker processes, each with its own pipe and served by its own thread of the driver.

The pools of the standard library and of joblib share one queue among their workers. There, a killed worker takes the
other workers' tasks with it, or hangs the pool if it dies in mid-reply; and the workers outlive a killed driver.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import islice
from typing import Any, Self

from tegva.errors import TegvaError
from tegva.work.runners import ATTEMPTS, Item, Result, Runner, WorkerLostError
from tegva.work.runners.messages import pack, run_packed, unpack_reply
from tegva.work.runners.process_guard import ProcessGuard

# Ctrl-C reaches the whole process group; only the driver should answer it.
_WORKER_PROGRAM = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[1:]; "
    f"from {__name__} import serve; serve()"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Pool(Runner):
    """Runs tasks in other processes of this machine. A worker starts when first needed, and is replaced if it dies."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._threads = ThreadPoolExecutor(workers)
        self._processes: dict[int, subprocess.Popen[bytes]] = {}  # by the id of the thread that serves each
        self._guard = ProcessGuard()
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes.values():
                process.kill()
        self._threads.shutdown(cancel_futures=True)
        self._guard.close()
        for process in self._processes.values():
            _kill_and_wait(process)

    def completed(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Result]]:
        packed_task = pack(task)
        waiting = iter(items)
        running: dict[Future[Result], Item] = {}
        while True:
            for item in islice(waiting, 2 * self.workers - len(running)):
                running[self._threads.submit(self._call, packed_task, item)] = item
            if not running:
                return
            done, _ = wait(running, 0.5, FIRST_COMPLETED)  # Windows sees Ctrl-C only between waits
            for future in done:
                yield running.pop(future), future.result()

    def _call(self, packed_task: bytes, item: Any) -> Any:
        """Send one item to this thread's worker and wait for the reply. If the worker dies, try a new one."""
        request = pickle.dumps((packed_task, pack(item)))
        for attempt in range(ATTEMPTS):
            if attempt:
                with self._lock:
                    self.retries += 1
            process = self._worker_of_this_thread()
            assert process.stdin and process.stdout
            try:
                process.stdin.write(request)
                process.stdin.flush()
                reply = pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                self._guard.forget(process.pid)
                _kill_and_wait(process)
            else:
                return unpack_reply(reply)
        raise WorkerLostError(item)

    def _worker_of_this_thread(self) -> subprocess.Popen[bytes]:
        """Return the worker that the calling thread serves. Start one if it has none that is alive."""
        thread = threading.get_ident()
        with self._lock:
            if self._closed:
                raise TegvaError("The pool has been closed.")
            if thread not in self._processes or self._processes[thread].returncode is not None:
                self._processes[thread] = subprocess.Popen(
                    [sys.executable, "-P", "-c", _WORKER_PROGRAM, *map(str, sys.path)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | _ONE_THREAD,
                )
                self._guard.watch(self._processes[thread].pid)
            return self._processes[thread]


def _kill_and_wait(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:  # closes its pipes and waits
        process.kill()


def serve() -> None:
    """Answer the driver's requests until the pipes close. This is the main function of a worker."""
    requests = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # A user's code may print or ask for input, which must not disturb those two pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with suppress(OSError, EOFError, pickle.UnpicklingError), requests, replies:
        while True:
            reply = run_packed(*pickle.load(requests))
            sys.stdout.flush()  # the worker is killed when the work ends, which would lose what it has printed
            pickle.dump(reply, replies)
            replies.flush()
