"""A small helper process that kills the workers when the driver ends, even if the driver was killed.

A worker cannot watch for that itself: while it loops in compiled code, none of its threads run.
"""

import subprocess
import sys
from contextlib import suppress

# The helper reads lines such as "watch 123" until its pipe closes, which happens when the driver ends.
_PROGRAM = """
import contextlib, os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
watched = set()
for line in sys.stdin:
    command, pid = line.split()
    if command == "watch":
        watched.add(int(pid))
    else:
        watched.discard(int(pid))
for pid in watched:
    with contextlib.suppress(OSError):
        os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
"""


class ProcessGuard:
    """Kills the processes that it watches if this process ends without calling `close`."""

    def __init__(self) -> None:
        self._helper = subprocess.Popen([sys.executable, "-I", "-S", "-c", _PROGRAM], stdin=subprocess.PIPE, bufsize=0)

    def watch(self, pid: int) -> None:
        self._send(f"watch {pid}")

    def forget(self, pid: int) -> None:
        """Stop watching a process that has ended, since its id may go to another process."""
        self._send(f"forget {pid}")

    def close(self) -> None:
        """End the helper, and leave the watched processes as they are."""
        with self._helper:
            self._helper.kill()

    def _send(self, line: str) -> None:
        assert self._helper.stdin
        with suppress(OSError):
            self._helper.stdin.write(f"{line}\n".encode())
