"""Finding the object behind a user's callable, which may be a method, a partial or a decorated function."""

import inspect
from functools import partial
from typing import Any


def attribute_of(function: Any, name: str) -> Any:
    """Return an attribute of a callable or, failing that, of the nearest object behind it. Otherwise return None."""
    if (value := getattr(function, name, None)) is not None:
        return value
    return next((value for each in _behind(function) if (value := attribute_of(each, name)) is not None), None)


def is_async(function: Any) -> bool:
    """Return whether a callable was written with `async def`, or is a partial or decorator of one that was."""
    if isinstance(function, partial):
        return is_async(function.func)
    if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        return True
    return hasattr(function, "__wrapped__") and is_async(function.__wrapped__)


def _behind(function: Any) -> list[Any]:
    if inspect.ismethod(function):
        return [function.__self__]
    if isinstance(function, partial):
        return [function.func, *function.args, *function.keywords.values()]
    return [function.__wrapped__] if hasattr(function, "__wrapped__") else []
