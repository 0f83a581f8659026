"""Finding the object behind a user's callable, which may be a method, a partial or a decorated function."""

import inspect
from functools import partial
from typing import Any


def attribute_of(function: Any, name: str) -> Any:
    """Return an attribute of a callable or, failing that, of the nearest object behind it. Otherwise return None."""
    while function is not None:
        if (value := getattr(function, name, None)) is not None:
            return value
        function = _behind(function)
    return None


def _behind(function: Any) -> Any:
    if inspect.ismethod(function):
        return function.__self__
    if isinstance(function, partial):
        name = getattr(function.func, "__name__", "")
        binds_self = function.args and getattr(type(function.args[0]), name, None) is function.func
        return function.args[0] if binds_self else function.func
    return getattr(function, "__wrapped__", None)
