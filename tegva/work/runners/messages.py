"""How a task travels to a worker, and how its result or its exception comes back. The pool and Ray both use this."""

import pickle
import traceback
from typing import Any

import cloudpickle

from tegva.errors import InputError


class WorkerTraceback(Exception):
    """The text of a worker's traceback. It is shown as the cause of the exception that the worker raised."""


def pack(value: object) -> bytes:
    """Serialise a task or its argument. Lambdas, closures and functions from a notebook are sent by value."""
    try:
        return cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f"The work cannot be sent to other processes: {error}. Let your code open its files, locks and "
            "connections when it is first called; or use --workers 1 without --ray."
        ) from error


def run_packed(task: bytes, item: bytes) -> bytes:
    """Run a packed task on a packed item, in the worker. Return the reply that `unpack_reply` reads."""
    try:
        return cloudpickle.dumps((pickle.loads(task)(pickle.loads(item)), None, ""))
    except (Exception, SystemExit) as error:
        return cloudpickle.dumps((None, _sendable(error), traceback.format_exc()))


def unpack_reply(reply: bytes) -> Any:
    """Return the task's result, or raise its exception with its type and its notes."""
    result, error, traceback_text = pickle.loads(reply)
    if error is not None:
        raise error from WorkerTraceback(f"\n{traceback_text}")
    return result


def _sendable(error: BaseException) -> BaseException:
    """Return a copy of the exception. If its class cannot be pickled, return a RuntimeError that names it."""
    try:
        copy = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    if hasattr(error, "__notes__"):  # a class with its own `__reduce__` drops them
        copy.__notes__ = error.__notes__
    return copy
