"""End every command with a message and an exit code, and without a traceback."""

import _thread
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from cyclopts import CycloptsError

from tegva.errors import InputError, TegvaError

INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports them


@contextmanager
def clean_ending(after_ctrl_c: str = "") -> Iterator[None]:
    """Turn the errors of a `with` block into a message and an exit code. `after_ctrl_c` says how to go on."""
    try:
        with _reliable_ctrl_c():
            try:
                yield
            finally:
                print(end="", flush=True)  # a full disk or a closed pipe shows only now
    except KeyboardInterrupt:
        _end(INTERRUPTED, f"\nInterrupted. {after_ctrl_c}".rstrip())
    except CycloptsError:  # already printed
        _end(InputError.exit_code)
    except TegvaError as error:
        _end(error.exit_code, f"tegva: {error}")
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        _end(PIPE_CLOSED)
    except OSError as error:
        if hasattr(error, "__notes__"):  # it comes from a user's policy, not from the disk, so show its traceback
            raise
        missing = isinstance(error, FileNotFoundError)  # such as the weights that a user's model opens
        advice = "Check that path and the working folder." if missing else "Check the free space and the permissions."
        _end(TegvaError.exit_code, f"tegva: {error}. {advice}")


def _end(code: int, message: str = "") -> NoReturn:
    with suppress(OSError):
        print(message, file=sys.stderr, end="\n" if message else "")
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would flush it again as it exits, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(code)


@contextmanager
def _reliable_ctrl_c() -> Iterator[None]:
    """Make sure that Ctrl-C ends the block with a KeyboardInterrupt.

    Python drops that exception if it is raised in a compiler's callback, and some libraries turn it into other errors.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed, usual_hook = False, sys.unraisablehook

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    def press_again() -> None:
        if sys.unraisablehook is on_dropped:
            _thread.interrupt_main()

    def on_dropped(dropped: Any) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, press_again).start()
        else:
            usual_hook(dropped)

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = on_dropped
    try:
        yield
    finally:
        sys.unraisablehook = usual_hook
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed:
            raise KeyboardInterrupt
