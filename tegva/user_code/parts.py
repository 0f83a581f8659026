"""Taking a user's functions, classes and objects apart into the values that their behaviour depends on."""

import copyreg
import dis
import hashlib
import inspect
import logging
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from tegva.user_code.libraries import READING_METHOD, Obstacle, is_library, library_name

# These methods have done their work by the time that an object exists, or serve only to print or pickle it.
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")
_IGNORED_MEMBERS = ("__repr__", "__getstate__", "__setstate__", "_abc_impl")
_WAYS_TO_CONSTRUCT = {"__init__", "__class__", "type", "replace"}


class _ClassOfInstance(NamedTuple):
    """A class that is reached only through an object that exists already."""

    cls: type


class Inspector:
    """Gives the parts of any value but a plain one or a plain container. It raises `Obstacle` if it cannot."""

    def __init__(self, hashed_module: str | None) -> None:
        self._hashed_module = hashed_module
        self.may_construct = False  # Some code that it has seen might run the constructor of an existing object.
        self._classes: dict[type, _ClassOfInstance] = {}

    def parts_of(self, value: Any) -> Iterable[Any]:
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return [value.dtype.descr, value.shape, hashlib.sha256(value.tobytes()).digest()]
        if isinstance(value, ModuleType):
            return _module_parts(value)
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if inspect.ismethod(value):
            return [value.__func__, value.__self__]
        if isinstance(value, _ClassOfInstance):
            return self._class_parts(value.cls, self.may_construct)
        if isinstance(value, type):
            return self._class_parts(value, with_constructors=True)
        if (wrapped := _wrapped_by(value)) is not None:
            return [wrapped]
        if inspect.isroutine(value) or isinstance(value, np.ufunc):
            return _compiled_function_parts(value)
        return self._instance_parts(value)

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        module = function.__globals__.get("__name__", "__main__")
        yield from _closure_of(function)
        if is_library(module):
            yield library_name(module, function.__name__)
            return
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        codes = list(_nested(function.__code__))
        if module == self._hashed_module:
            texts = {each for code in codes for each in code.co_consts if isinstance(each, str)}
            yield function.__code__.co_firstlineno, {text for text in texts if PurePath(text).suffix}
        else:
            yield from map(_bytecode_parts, codes)
        self.may_construct |= any(_WAYS_TO_CONSTRUCT.intersection(code.co_names) for code in codes)
        named = {name: value for code in codes for name, value in _named_values(code, function)}
        yield tuple(sorted(named.items()))

    def _class_parts(self, cls: type, with_constructors: bool) -> Iterator[Any]:
        if is_library(cls.__module__):
            yield library_name(cls.__module__, cls.__qualname__)
            return
        yield cls.__bases__ if with_constructors else tuple(map(self._class_of_instance, cls.__bases__))
        skipped = _IGNORED_MEMBERS if with_constructors else (*_IGNORED_MEMBERS, *_CONSTRUCTORS)
        for name, member in sorted(vars(cls).items()):
            is_bookkeeping = name.startswith("__") and not callable(member)
            if not (is_bookkeeping or name in skipped or inspect.ismemberdescriptor(member)):
                yield name, member

    def _class_of_instance(self, cls: type) -> _ClassOfInstance:
        return self._classes.setdefault(cls, _ClassOfInstance(cls))

    def _instance_parts(self, value: Any) -> list[Any]:
        """Return an object's class and what pickle would store of it."""
        kind = type(value)
        if isinstance(value, logging.Logger) or kind.__module__.startswith("numba.core.types"):
            return [value.name]
        if hasattr(kind, "detach") and hasattr(kind, "numpy"):  # A tensor's pickle holds memory addresses.
            return [str(value.dtype), value.detach().cpu().double().numpy()]
        try:
            reducer = copyreg.dispatch_table.get(kind)
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            reduced = None
        if reduced is None or kind.__module__.startswith("numba"):
            raise Obstacle(f"holds a {kind.__qualname__}, which cannot be inspected")
        parts: list[Any] = [self._class_of_instance(kind)]
        if isinstance(reduced, str):
            return [*parts, reduced]
        _, arguments, *contents = reduced
        parts += [each for each in arguments if each is not kind]
        parts += [list(each) if isinstance(each, Iterator) else each for each in contents]
        # A user's class may keep attributes out of its pickle.
        return parts if is_library(kind.__module__) else [*parts, object.__getstate__(value)]


def _wrapped_by(value: Any) -> Any:
    """Return the Python function inside a property, a cache or one of numba's compiled functions, or else None."""
    if isinstance(value, property):
        return value.fget
    if isinstance(value, cached_property):
        return value.func
    if hasattr(type(value), "cache_info") and value.cache_info().currsize:
        raise Obstacle(f"holds the cached results of {value.__name__}, which cannot be inspected")
    is_numba = any(each.__module__.startswith("numba") for each in type(value).__mro__)
    if is_numba or isinstance(value, staticmethod | classmethod) or hasattr(type(value), "cache_info"):
        return getattr(value, "__wrapped__", None)
    return None


def _module_parts(module: ModuleType) -> list[Any]:
    """Return all that a user's module holds, since code that is handed the module could read any of it."""
    if is_library(module.__name__):
        return [library_name(module.__name__)]
    members = [(name, value) for name, value in sorted(vars(module).items()) if not name.startswith("__")]
    return [each for each in members if not (isinstance(each[1], ModuleType) and is_library(each[1].__name__))]


def _compiled_function_parts(function: Any) -> list[Any]:
    """Return the name of a function that is written in C, and the object that it is bound to."""
    owner = getattr(function, "__self__", None)
    defined_in = getattr(function, "__objclass__", type(function))
    module = getattr(function, "__module__", None) or defined_in.__module__
    return [library_name(module, function.__name__), None if isinstance(owner, ModuleType) else owner]


def _closure_of(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The variable has no value yet.
            yield None


def _nested(code: CodeType) -> Iterator[CodeType]:
    """Yield a function's code and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _bytecode_parts(code: CodeType) -> tuple[Any, ...]:
    constants = tuple(None if isinstance(each, CodeType) else each for each in code.co_consts)
    arguments = (code.co_argcount, code.co_kwonlyargcount, code.co_varnames)
    return code.co_code, code.co_exceptiontable, code.co_names, constants, arguments


def _named_values(code: CodeType, function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Yield each global that the code reads, by name. For `module.attribute`, yield the attribute alone."""
    namespace = function.__builtins__ | function.__globals__
    name, value = "", None
    for instruction in dis.get_instructions(code):
        operation, argument = instruction.opname, instruction.argval
        reads_attribute = operation in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
        if operation == "EXTENDED_ARG":
            continue
        if reads_attribute and argument == "now" and isinstance(value, type):  # `defender.now` is no clock.
            raise Obstacle.of_use(f"{name}.now")
        if reads_attribute and name and isinstance(value, ModuleType):
            if is_library(value.__name__):
                library_name(value.__name__, argument)
            name, value = f"{name}.{argument}", getattr(value, argument, None)
            continue
        if name:
            yield name, value
        name, value = "", None
        if operation in ("LOAD_GLOBAL", "LOAD_NAME") and argument in namespace:
            name, value = argument, namespace[argument]
        elif operation == "IMPORT_NAME":
            yield f"import {argument}", library_name(argument)
        elif reads_attribute and READING_METHOD.fullmatch(argument):
            raise Obstacle.of_use(argument)
