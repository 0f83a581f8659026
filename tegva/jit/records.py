"""Functions that copy records, put them on the stack, and find out whether compiled code has changed one.

numba treats a whole record as one value of many bytes, which LLVM takes apart byte by byte. These functions move the
memory in one piece instead.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tegva.jit.blocks import CACHE_LINE
from tegva.jit.numba_internals import (
    cgutils,
    emit_value_error,
    from_dtype,
    intrinsic,
    ir,
    types,
)


def _room_on_stack(context: Any, builder: Any, record: Any) -> Any:
    words = cgutils.alloca_once(builder, cgutils.intp_t, -(-record.size // 8))
    words.align = CACHE_LINE
    return builder.bitcast(words, context.get_value_type(record))


@intrinsic
def overwrite(typing: Any, target: Any, source: Any) -> Any:
    """Copy the content of one record into another. The two may be the same record."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        cgutils.raw_memmove(builder, *arguments, cgutils.intp_t(target.size), 1)
        return context.get_dummy_value()

    return types.none(target, target), emit


@intrinsic
def copy_array(typing: Any, target: Any, source: Any) -> Any:
    """Copy a record's array field into a contiguous array of the same size and type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = (
            context.make_array(kind)(context, builder, each)
            for kind, each in zip(signature.args, arguments, strict=True)
        )
        size = context.get_abi_sizeof(context.get_data_type(source.dtype))
        cgutils.raw_memcpy(builder, *(each.data for each in arrays), cgutils.intp_t(source.nitems), size)
        return context.get_dummy_value()

    return types.none(target, source), emit


@intrinsic
def erase(typing: Any, record: Any) -> Any:
    """Set every byte of a record to zero."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        cgutils.memset(builder, arguments[0], cgutils.intp_t(record.size), 0)
        return context.get_dummy_value()

    return types.none(record), emit


@intrinsic
def prefetch(typing: Any, record: Any) -> Any:
    """Ask the CPU to bring a record into its cache, and go on without waiting for it."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        number = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in (*range(0, record.size, CACHE_LINE), record.size - 1):
            place = cgutils.pointer_add(builder, arguments[0], offset, cgutils.voidptr_t)
            builder.call(fetch, [place, number(0), number(3), number(1)])  # for reading, into every level, as data
        return context.get_dummy_value()

    return types.none(record), emit


@intrinsic
def copy_on_stack(typing: Any, record: Any) -> Any:
    """Return a copy of a record that lasts until the calling function returns."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        copy = _room_on_stack(context, builder, record)
        cgutils.raw_memcpy(builder, copy, arguments[0], cgutils.intp_t(record.size), 1)
        return copy

    return record(record), emit


def room_on_stack(dtype: np.dtype) -> Any:
    """Return a compiled function like that of `zeros_on_stack`, which leaves the record's content undefined."""
    kind = from_dtype(dtype)
    return intrinsic(lambda typing: (kind(), lambda context, builder, *_: _room_on_stack(context, builder, kind)))


def zeros_on_stack(dtype: np.dtype) -> Any:
    """Return a compiled function that makes a zeroed record. The record lasts until that function's caller returns."""
    kind = from_dtype(dtype)

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        record = _room_on_stack(context, builder, kind)
        cgutils.memset(builder, record, cgutils.intp_t(kind.size), 0)
        return record

    @intrinsic
    def zeros(typing: Any) -> Any:
        return kind(), emit

    return zeros


def change_detector(message: str, free: str) -> Any:
    """Return a compiled function `detect(before, after)` that raises a ValueError if two records differ.

    The field called `free` may differ. `{}` in the message stands for the name of the field that does.
    """

    @intrinsic
    def detect(typing: Any, before: Any, after: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            kind = ir.FunctionType(cgutils.int32_t, [cgutils.voidptr_t, cgutils.voidptr_t, cgutils.intp_t])
            memcmp = cgutils.get_or_insert_function(builder.module, kind, "memcmp")
            for name, offset, size in _fields(before.dtype):
                if name != free:
                    places = [cgutils.pointer_add(builder, each, offset, cgutils.voidptr_t) for each in arguments]
                    differs = cgutils.is_not_null(builder, builder.call(memcmp, [*places, cgutils.intp_t(size)]))
                    with builder.if_then(differs, likely=False):
                        emit_value_error(context, builder, message.format(name))
            return context.get_dummy_value()

        return types.none(before, after), emit

    return detect


def _fields(dtype: Any, prefix: str = "", start: int = 0) -> Iterator[tuple[str, int, int]]:
    """Yield the dotted name, the offset and the size of each field, descending into nested records."""
    for name, (kind, offset) in dtype.fields.items():
        if kind.fields:
            yield from _fields(kind, f"{prefix}{name}.", start + offset)
        else:
            yield prefix + name, start + offset, kind.itemsize
