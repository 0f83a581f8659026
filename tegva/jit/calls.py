"""Calls to compiled functions by their address.

They let compiled code take a function as a plain integer, and let several callers share one compilation of a large
function.
"""

from typing import Any

import numpy as np

from tegva.jit.numba_internals import emit_call, from_dtype, function_address, intrinsic, ir, types


def type_of(parameter: Any) -> Any:
    """Return the numba type for a record's dtype, or for `int`."""
    return from_dtype(parameter) if isinstance(parameter, np.dtype) else {int: types.int64}[parameter]


class Signature:
    """The parameter types of a family of functions that return nothing.

    Python gets such a function's address from `address`, and compiled code runs it with `call(address, *arguments)`.
    """

    def __init__(self, *parameters: Any) -> None:
        self.types = tuple(map(type_of, parameters))
        self.call = _caller(self.types)

    def address(self, function: Any) -> int:
        """Compile an entry point, or load it from the cache, and return the address that `call` takes."""
        return function_address(function, self.types, for_c=False)

    def c_address(self, function: Any) -> int:
        """Compile an entry point, or load it from the cache, and return the address that `call_c` takes."""
        return function_address(function, self.types, for_c=True)


def _caller(parameters: tuple[Any, ...]) -> Any:
    @intrinsic
    def call(typing: Any, address: Any, *given: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            values = [
                context.cast(builder, builder.extract_value(arguments[1], index), given[index], parameter)
                for index, parameter in enumerate(parameters)
            ]
            emit_call(context, builder, arguments[0], parameters, values)
            return context.get_dummy_value()

        return types.none(types.int64, types.StarArgTuple.from_types(given)), emit

    return call


@intrinsic
def call_c(typing: Any, address: Any, record: Any) -> Any:
    """Call the C function `void function(void *record)` at an address."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [arguments[1].type])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [arguments[1]])
        return context.get_dummy_value()

    return types.none(types.int64, record), emit
