"""A pool of worker processes, each behind its own pipe and served by its own thread.

The pools of the standard library and of joblib share one queue among their workers. One that is killed takes the
others' tasks with it, or in mid-reply hangs the pool for ever; and all of them outlive a killed driver.
"""

import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import islice
from typing import Any, Self

from tegva.errors import TegvaError
from tegva.work.runners import ATTEMPTS, QUIET_WORKER, Item, Result, Runner, WorkerLostError
from tegva.work.runners.undertaker import Undertaker

# Ctrl-C reaches the whole process group; only the driver should answer it.
_WORKER_PROGRAM = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[1:]; "
    f"from {__name__} import serve; serve()"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Pool(Runner):
    """Workers start when first needed, and one that dies is replaced."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._threads = ThreadPoolExecutor(workers)
        self._processes: dict[int, subprocess.Popen[bytes]] = {}  # by the thread that serves each
        self._undertaker = Undertaker()
        self._starting = threading.Lock()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._starting:
            self._closed = True
            for process in self._processes.values():
                process.kill()
        self._threads.shutdown(cancel_futures=True)
        self._undertaker.close()
        for process in self._processes.values():
            _reap(process)

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        waiting = iter(items)
        running: set[Future[Result]] = set()
        while True:
            room = 2 * self.workers - len(running)
            running |= {self._threads.submit(self._call, task, item) for item in islice(waiting, room)}
            if not running:
                return
            done, running = wait(running, 0.5, FIRST_COMPLETED)  # Windows sees Ctrl-C only between waits
            yield from (future.result() for future in done)

    def _call(self, task: Callable[[Any], Any], item: Any) -> Any:
        request = pickle.dumps(pickle.dumps((task, item)))  # the outer layer can be read without importing anything
        for _ in range(ATTEMPTS):
            process = self._own_process()
            assert process.stdin and process.stdout
            try:
                process.stdin.write(request)
                process.stdin.flush()
                result, error = pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                self._undertaker.toggle(process.pid)
                _reap(process)
                continue
            if error is not None:
                raise error
            return result
        raise WorkerLostError(item)

    def _own_process(self) -> subprocess.Popen[bytes]:
        thread = threading.get_ident()
        with self._starting:
            if self._closed:
                raise TegvaError("The pool has been closed.")
            if thread not in self._processes or self._processes[thread].returncode is not None:
                self._processes[thread] = subprocess.Popen(
                    [sys.executable, "-P", "-c", _WORKER_PROGRAM, *map(str, sys.path)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | _ONE_THREAD | {QUIET_WORKER: "1" if self._processes else ""},
                )
                self._undertaker.toggle(self._processes[thread].pid)
            return self._processes[thread]


def _reap(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:  # closes its pipes and waits
        process.kill()


def serve() -> None:
    """A worker's life. It ends when its pipes close."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that a print in a user's follow-up cannot garble a reply
    with suppress(OSError, EOFError, pickle.UnpicklingError), replies:
        while True:
            replies.write(_answer(pickle.load(sys.stdin.buffer)))
            replies.flush()


def _answer(request: bytes) -> bytes:
    try:
        task, item = pickle.loads(request)
        return pickle.dumps((task(item), None))
    except TegvaError as error:
        return pickle.dumps((None, error))
    except Exception:  # it may not survive pickling
        return pickle.dumps((None, RuntimeError(f"A worker failed:\n{traceback.format_exc()}")))
