"""Telling the user why a command is waiting."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SILENT_SECONDS = 5.0


@contextmanager
def notice_if_slow(text: str) -> Iterator[None]:
    """Print `text` to stderr if the block is still running after `SILENT_SECONDS`."""
    timer = threading.Timer(SILENT_SECONDS, print, [text], {"file": sys.stderr, "flush": True})
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
