"""Ends processes when the driver ends, however it ends.

A worker cannot watch for that itself: while it loops in compiled code, none of its threads run.
"""

import subprocess
import sys
from contextlib import suppress

# The pipe closes with the driver. An id that comes a second time is struck off.
_PROGRAM = """
import contextlib, os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
watched = set()
for line in sys.stdin:
    watched ^= {int(line)}
for pid in watched:
    with contextlib.suppress(OSError):
        os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
"""


class Undertaker:
    def __init__(self) -> None:
        self._process = subprocess.Popen([sys.executable, "-I", "-S", "-c", _PROGRAM], stdin=subprocess.PIPE, bufsize=0)

    def toggle(self, pid: int) -> None:
        """Start to watch a process, or stop: once it has ended, its id may go to another."""
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.write(b"%d\n" % pid)

    def close(self) -> None:
        with self._process:
            self._process.kill()
