"""The layout of lanes in memory.

A *lane* is one of the several simulations that a vector instruction advances at once. A *block* is a NumPy record whose
fields end in an axis of lanes. `block.level[lane]` is one lane's number, in Python and in compiled code. In compiled
code, `simd(block).level` is the vector of all lanes.
"""

from typing import Any, TypeAlias

import numpy as np

from tegva.jit.lanes import VECTORS, WIDTH, LanesType, value_of, vectors_of
from tegva.jit.numba_internals import (
    CHECKS_BOUNDS,
    AttributeTemplate,
    array_value,
    cgutils,
    infer_getattr,
    intrinsic,
    ir,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    types,
)

Block: TypeAlias = Any  # what `simd` returns

CACHE_LINE = 64


def floats(*rows: int) -> tuple[str, tuple[int, ...]]:
    """Declare a field that holds one float for each lane, in each of its rows."""
    return "f8", (*rows, WIDTH)


def words(*rows: int) -> tuple[str, tuple[int, ...]]:
    """Declare a field that holds one unsigned 64-bit integer for each lane, in each of its rows."""
    return "u8", (*rows, WIDTH)


def record(**fields: Any) -> np.dtype:
    """Return a structured dtype with these fields, laid out as a C struct."""
    return np.dtype(list(fields.items()), align=True)


def one_lane(dtype: np.dtype) -> np.dtype:
    """Return the dtype that holds a single lane of a block: the same fields, with a last axis of length 1."""
    fields = {}
    for name in dtype.names or ():
        kind, shape = dtype[name].base, dtype[name].shape
        fields[name] = (one_lane(kind), shape) if kind.names else (kind, (*shape[:-1], 1))
    return record(**fields)


def allocate(dtype: np.dtype, count: int = 1) -> np.ndarray:
    """Return zeroed records, aligned so that no vector straddles two cache lines."""
    memory = np.zeros(dtype.itemsize * count + CACHE_LINE, np.uint8)
    return np.ndarray(count, dtype, memory, -memory.ctypes.data % CACHE_LINE)


def duplicate(records: np.ndarray, count: int | None = None) -> np.ndarray:
    """Return a copy of some records, padded with zeroed ones up to `count`.

    It copies the bytes, because NumPy copies a structured array field by field, which is slow.
    """
    copy = allocate(records.dtype, len(records) if count is None else count)
    copy[: len(records)].view(np.uint8)[:] = records.view(np.uint8)
    return copy


def _width(kind: Any) -> int:
    first = kind[0].base
    return _width(first) if first.names else kind[0].shape[-1]


@intrinsic
def lane_rows(typing: Any, block: Any) -> Any:
    """Return the memory of a block, or of a single lane, as an array of words indexed by row and lane."""
    width, result = _width(block.dtype), types.Array(types.uint64, 2, "C")

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array, size = context.make_array(result)(context, builder), cgutils.intp_t
        shape, strides = [size(block.size // (8 * width)), size(width)], [size(8 * width), size(8)]
        data = builder.bitcast(arguments[0], array.data.type)
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size(8), meminfo=None)
        return array_value(array)

    return result(block), emit


class BlockType(types.Type):
    """numba's type for what `simd` returns: a pointer to a block, whose fields are vectors."""

    def __init__(self, layout: Any, unchanging: bool = False) -> None:
        self.layout, self.unchanging = layout, unchanging
        super().__init__(f"Block({', '.join(layout.fields)}; {layout.size}; {unchanging})")

    def field(self, name: str) -> Any:
        kind = self.layout.typeof(name)
        if isinstance(kind, types.Record):
            return BlockType(kind, self.unchanging)
        return LanesType(kind.dtype, *kind.shape[:-1])


register_model(BlockType)(lambda manager, kind: models.PrimitiveModel(manager, kind, cgutils.voidptr_t))


@infer_getattr
class _Fields(AttributeTemplate):
    key = BlockType

    def generic_resolve(self, block: BlockType, name: str) -> Any:
        return block.field(name) if name in block.layout.fields else None


def _row_pointers(builder: Any, start: Any, kind: LanesType) -> list[Any]:
    first = builder.bitcast(start, VECTORS[kind.element].as_pointer())
    return [cgutils.gep_inbounds(builder, first, row) for row in range(kind.length or 1)]


def _read(builder: Any, start: Any, kind: LanesType, unchanging: bool = False) -> Any:
    vectors = [builder.load(row, align=8) for row in _row_pointers(builder, start, kind)]
    for vector in vectors if unchanging else ():
        vector.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value_of(builder, vectors, kind)


def _write(context: Any, builder: Any, start: Any, kind: LanesType, value: Any, given: Any) -> None:
    vectors = vectors_of(context, builder, value, given, kind.element)
    rows = _row_pointers(builder, start, kind)
    for row, vector in zip(rows, vectors * len(rows) if len(vectors) == 1 else vectors, strict=True):
        builder.store(vector, row, align=8)


@lower_getattr_generic(BlockType)
def _get_field(context: Any, builder: Any, block: BlockType, pointer: Any, name: str) -> Any:
    start = cgutils.gep_inbounds(builder, pointer, block.layout.offset(name))
    kind = block.field(name)
    return start if isinstance(kind, BlockType) else _read(builder, start, kind, block.unchanging)


@lower_setattr_generic(BlockType)
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    block, given = signature.args
    start = cgutils.gep_inbounds(builder, arguments[0], block.layout.offset(name))
    _write(context, builder, start, block.field(name), arguments[1], given)


@intrinsic
def simd(typing: Any, layout: Any) -> Any:
    """Return a view of a block in which each field is read and written as a vector, or as a pack of vectors."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Otherwise vectors spilled to the stack straddle cache lines, which is slow.
        builder.function.attributes.alignstack = CACHE_LINE
        builder.function.attributes.add("nounwind")  # llvmlite writes the alignment only beside another attribute
        return builder.bitcast(arguments[0], cgutils.voidptr_t)

    return BlockType(layout)(layout), emit


@intrinsic
def unchanging(typing: Any, block: Any) -> Any:
    """Return a view of a block for the fields that nothing writes while their values are in use.

    Where registers run short, such a field is read again, and not saved on the stack.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # To LLVM, the empty assembly gives a new pointer each time, so the promise does not reach back before it.
        same = ir.InlineAsm(ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t]), "", "=r,0,~{memory}", True)
        call = builder.call(same, arguments)
        # LLVM reads memory again only if it knows the size. llvmlite writes this text before the type of the result.
        call.cconv = f"dereferenceable({block.layout.size}) align 8"
        return call

    return BlockType(block.layout, unchanging=True)(block), emit


def _row_start(context: Any, builder: Any, kind: Any, rows: Any, row: Any) -> Any:
    array = context.make_array(kind)(context, builder, rows)
    if CHECKS_BOUNDS:
        cgutils.do_boundscheck(context, builder, row, builder.extract_value(array.shape, 0))
    return builder.gep(array.data, [builder.mul(row, row.type(WIDTH))], inbounds=True)


def _each_row(context: Any, builder: Any, kind: Any, chosen: Any) -> list[Any]:
    """Return the row, or each of a tuple of rows, as a 64-bit integer."""
    rows = zip(cgutils.unpack_tuple(builder, chosen), kind, strict=True) if _is_tuple(kind) else [(chosen, kind)]
    return [context.cast(builder, row, own_kind, types.int64) for row, own_kind in rows]


def _is_tuple(kind: Any) -> bool:
    return isinstance(kind, types.BaseTuple)


@intrinsic
def load(typing: Any, rows: Any, chosen: Any) -> Any:
    """Return one row of a block's field as a vector, or a tuple of rows as a pack. They may be chosen at run time."""
    result = LanesType(rows.dtype, len(chosen) if _is_tuple(chosen) else None)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        each = _each_row(context, builder, chosen, arguments[1])
        starts = [_row_start(context, builder, rows, arguments[0], row) for row in each]
        return value_of(builder, [_read(builder, start, LanesType(rows.dtype)) for start in starts], result)

    return result(rows, chosen), emit


@intrinsic
def store(typing: Any, rows: Any, chosen: Any, value: Any) -> Any:
    """Write a vector to one row of a block's field. A pack fills a tuple of rows, or the rows from one on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = vectors_of(context, builder, arguments[2], value, rows.dtype)
        each = _each_row(context, builder, chosen, arguments[1])
        if not _is_tuple(chosen):
            each = [builder.add(each[0], each[0].type(later)) for later in range(len(vectors))]
        for row, vector in zip(each, vectors, strict=True):
            start = _row_start(context, builder, rows, arguments[0], row)
            builder.store(vector, builder.bitcast(start, vector.type.as_pointer()), align=8)
        return context.get_dummy_value()

    return types.none(rows, chosen, value), emit
