"""Functions that take packs apart and put them together. A pack is a short row of vectors; see `lanes`."""

import operator
from functools import reduce
from itertools import accumulate
from typing import Any

from tegva.jit.lanes import FLOAT, VECTORS, LanesType, value_of, vectors_of
from tegva.jit.numba_internals import (
    AbstractTemplate,
    cgutils,
    infer_global,
    intrinsic,
    lower_builtin,
    types,
)


@infer_global(operator.getitem)
class _Indexing(AbstractTemplate):
    """Types the indexing of a pack: `pack[constant]` is one entry, and `pack[tuple of constants]` a smaller pack."""

    def generic(self, arguments: Any, keywords: Any) -> Any:
        pack, index = arguments
        if isinstance(pack, LanesType) and pack.length:
            return LanesType(pack.element, len(index) if isinstance(index, types.BaseTuple) else None)(pack, index)
        return None


@lower_builtin(operator.getitem, LanesType, types.Any)
def _pick(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pack, index = arguments
    result = signature.return_type
    positions = cgutils.unpack_tuple(builder, index, result.length) if result.length else [index]
    # LLVM removes the copy once it sees that the positions are constant.
    copy = cgutils.alloca_once_value(builder, pack)
    entries = [builder.load(cgutils.gep_inbounds(builder, copy, 0, position)) for position in positions]
    return value_of(builder, entries, result)


@intrinsic
def join(typing: Any, *parts: Any) -> Any:
    """Return one pack that holds the given vectors, numbers and packs in order."""
    result = LanesType(FLOAT, sum(getattr(part, "length", None) or 1 for part in parts))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return value_of(builder, vectors_of(context, builder, arguments[0], signature.args[0], FLOAT), result)

    return result(types.StarArgTuple.from_types(parts)), emit


@intrinsic
def entries(typing: Any, pack: Any) -> Any:
    """Return a pack's entries as a tuple, so that they can be unpacked into names."""
    return types.UniTuple(LanesType(pack.element), pack.length)(pack), lambda *call: call[-1][0]


def _add_in_pairs(builder: Any, terms: list[Any]) -> Any:
    half = len(terms) // 2
    return (
        builder.fadd(_add_in_pairs(builder, terms[:half]), _add_in_pairs(builder, terms[half:])) if half else terms[0]
    )


@intrinsic
def total(typing: Any, pack: Any) -> Any:
    """Return the sum of a pack's entries. They are added in pairs, so that the CPU can overlap the additions."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _add_in_pairs(builder, vectors_of(context, builder, arguments[0], pack, FLOAT))

    return LanesType(FLOAT)(pack), emit


@intrinsic
def weighted_total(typing: Any, pack: Any, weights: Any) -> Any:
    """Return `total(pack * weights)` for constant weights. A term whose weight is zero costs nothing."""

    def term(builder: Any, entry: Any, weight: Any) -> Any:
        counts = builder.fcmp_ordered("!=", weight, weight.type(0.0))
        return builder.select(counts, builder.fmul(entry, weight), weight.type(-0.0))  # LLVM drops an addition of -0

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = (vectors_of(context, builder, *given, FLOAT) for given in zip(arguments, signature.args, strict=True))
        return _add_in_pairs(builder, [term(builder, *pair) for pair in zip(*vectors, strict=True)])

    return LanesType(FLOAT)(pack, weights), emit


@intrinsic
def any_entry(typing: Any, conditions: Any) -> Any:
    """Return in each lane whether at least one of a pack of conditions holds there. Sets of bits are united."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return reduce(builder.or_, vectors_of(context, builder, arguments[0], conditions, conditions.element))

    return LanesType(conditions.element)(conditions), emit


@intrinsic
def reciprocals(typing: Any, pack: Any) -> Any:
    """Return one over each entry of a pack. It takes a single division, which costs about thirty multiplications."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = vectors_of(context, builder, arguments[0], pack, FLOAT)
        before = [None, *accumulate(values, builder.fmul)]
        after = [*reversed(list(accumulate(reversed(values[1:]), builder.fmul))), None]
        inverse = builder.fdiv(VECTORS[FLOAT](1.0), before.pop())
        others = [builder.fmul(x, y) if x and y else x or y for x, y in zip(before, after, strict=True)]
        return value_of(builder, [builder.fmul(product, inverse) for product in others], pack)

    return pack(pack), emit
