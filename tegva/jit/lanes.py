"""A SIMD value for numba, so that a model reads as plain arithmetic and runs on several lanes at once.

A value is one vector, or a *pack* of several (the eight species of a mixture, say). Arithmetic on a pack works
entry by entry, as on a NumPy array; numbers, tuples of numbers and single vectors are broadcast. Nothing here mixes
lanes except `permute`, `any_lane` and `first_lane`.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from tegva.jit.numba_internals import (
    CPU_FEATURES,
    WIDTH,
    AbstractTemplate,
    cgutils,
    infer_global,
    intrinsic,
    ir,
    lower_builtin,
    models,
    register_model,
    types,
)

Lanes: TypeAlias = Any  # one value for each lane
Pack: TypeAlias = Any  # several values for each lane

FLOAT, WORD, MASK = types.float64, types.uint64, types.boolean
INDEX = ir.IntType(32)
VECTORS = {
    FLOAT: ir.VectorType(ir.DoubleType(), WIDTH),
    WORD: ir.VectorType(ir.IntType(64), WIDTH),
    MASK: ir.VectorType(ir.IntType(1), WIDTH),
}


class LanesType(types.Type):
    """numba's type for one vector of floats, words or booleans, or for a pack of `length` such vectors."""

    def __init__(self, element: Any, length: int | None = None) -> None:
        self.element = element
        self.length = length
        super().__init__(f"Lanes({element}, {length})")


@register_model(LanesType)
def _model(manager: Any, kind: LanesType) -> Any:
    vector = VECTORS[kind.element]
    return models.PrimitiveModel(manager, kind, ir.ArrayType(vector, kind.length) if kind.length else vector)


def _length(kind: Any) -> int | None:
    return len(kind) if isinstance(kind, types.BaseTuple) else getattr(kind, "length", None)


def vectors_of(context: Any, builder: Any, value: Any, kind: Any, element: Any) -> list[Any]:
    """Return the LLVM vectors that make up a vector, a pack, a number or a tuple of those. A number is broadcast."""
    if isinstance(kind, LanesType):
        return [builder.extract_value(value, index) for index in range(kind.length)] if kind.length else [value]
    if isinstance(kind, types.BaseTuple):
        entries = zip(cgutils.unpack_tuple(builder, value, len(kind)), kind, strict=True)
        return [vector for entry in entries for vector in vectors_of(context, builder, *entry, element)]
    blank = VECTORS[element](ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, kind, element), INDEX(0))
    return [builder.shuffle_vector(first, blank, ir.VectorType(INDEX, WIDTH)([0] * WIDTH))]


def value_of(builder: Any, vectors: list[Any], kind: LanesType) -> Any:
    """Return the LLVM value of a vector or a pack, given the vectors that make it up."""
    return cgutils.pack_array(builder, vectors) if kind.length else vectors[0]


def _define(function: Any, elements: tuple[Any, ...], result: Any, emit: Callable[..., Any]) -> None:
    """Teach numba a function that works entry by entry.

    `elements` are the element types of its arguments, and `emit` writes the LLVM code for one vector of each. A
    function can be defined several times, for different element types.
    """

    class Typing(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            given = [getattr(argument, "element", None) for argument in arguments]
            lengths = {_length(argument) for argument in arguments} - {None}
            if len(given) != len(elements) or len(lengths) > 1 or not any(given):
                return None
            if all(actual in (None, wanted) for actual, wanted in zip(given, elements, strict=True)):
                return LanesType(result, *lengths)(*arguments)
            return None

    infer_global(function, types.Function(Typing))
    _DEFINITIONS.setdefault(function, []).append((elements, emit))
    if len(_DEFINITIONS[function]) == 1:
        for operands in _OPERANDS.get(len(elements), [(types.VarArg(types.Any),)]):
            lower_builtin(function, *operands)(lambda *arguments: _lower(function, *arguments))


_DEFINITIONS: dict[Any, list[tuple[tuple[Any, ...], Callable[..., Any]]]] = {}
_OPERANDS: dict[int, list[tuple[Any, ...]]] = {
    1: [(LanesType,)],
    2: [(LanesType, LanesType)]
    + [pair for other in (types.Number, types.BaseTuple) for pair in ((LanesType, other), (other, LanesType))],
}


def _lower(function: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a call of a function from `_define`, once for each entry of the result."""
    elements, emit = next(
        (elements, emit)
        for elements, emit in _DEFINITIONS[function]
        if all(getattr(kind, "element", each) == each for kind, each in zip(signature.args, elements, strict=True))
    )
    length = signature.return_type.length or 1
    operands = [vectors_of(context, builder, *given) for given in zip(arguments, signature.args, elements, strict=True)]
    results = [emit(builder, *(vectors[index % len(vectors)] for vectors in operands)) for index in range(length)]
    return value_of(builder, results, signature.return_type)


def _lanewise(elements: tuple[Any, ...], result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that makes an emitter of LLVM code callable from compiled code, without its `builder`."""

    def define(emit: Callable[..., Any]) -> Any:
        _define(emit, elements, result, emit)
        return emit

    return define


def _llvm_function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, x: Any) -> Any:
        kind = ir.FunctionType(x.type, [x.type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), [x])

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.fcmp_ordered(symbol, x, y)


def _define_operators() -> None:
    build = ir.IRBuilder
    arithmetic = {
        FLOAT: {"add": build.fadd, "sub": build.fsub, "mul": build.fmul, "truediv": build.fdiv},
        WORD: {"add": build.add, "sub": build.sub, "mul": build.mul, "xor": build.xor, "and_": build.and_}
        | {"or_": build.or_, "lshift": build.shl, "rshift": build.lshr},
        MASK: {"and_": build.and_, "or_": build.or_},
    }
    for element, emitters in arithmetic.items():
        for name, emit in emitters.items():
            _define(getattr(operator, name), (element, element), element, emit)
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        _define(getattr(operator, name), (FLOAT, FLOAT), MASK, _comparison(symbol))
    _define(operator.ne, (WORD, WORD), MASK, lambda builder, x, y: builder.icmp_unsigned("!=", x, y))
    _define(operator.neg, (FLOAT,), FLOAT, build.fneg)
    _define(abs, (FLOAT,), FLOAT, _llvm_function("fabs"))


_define_operators()
sqrt = _lanewise((FLOAT,), FLOAT)(_llvm_function("sqrt"))
ceil = _lanewise((FLOAT,), FLOAT)(_llvm_function("ceil"))


@_lanewise((MASK, WORD, WORD), WORD)
@_lanewise((MASK, FLOAT, FLOAT), FLOAT)
def where(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between two values in each lane, as `np.where` does."""
    chosen = builder.select(condition, if_true, if_false)
    if WIDTH == 4 and chosen.type == VECTORS[FLOAT]:  # the fence prevents masked stores, which are slow on AMD's CPUs
        return _llvm_function("arithmetic.fence")(builder, chosen)
    return chosen


@_lanewise((FLOAT, FLOAT), FLOAT)
def minimum(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", x, y), x, y)


@_lanewise((FLOAT, FLOAT), FLOAT)
def maximum(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


@_lanewise((FLOAT,), WORD)
def bits_of(builder: Any, x: Any) -> Any:
    """Reinterpret the bits of floats as words."""
    return builder.bitcast(x, VECTORS[WORD])


@_lanewise((WORD,), FLOAT)
def from_bits(builder: Any, word: Any) -> Any:
    """Reinterpret the bits of words as floats."""
    return builder.bitcast(word, VECTORS[FLOAT])


@_lanewise((FLOAT,), WORD)
def as_word(builder: Any, whole_number: Any) -> Any:
    """Convert floats that hold whole numbers to words."""
    return builder.fptoui(whole_number, VECTORS[WORD])


def _shuffle(builder: Any, name: str, kind: Any, values: Any, sources: Any) -> Any:
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind, kind]), f"llvm.x86.{name}")
    shuffled = builder.call(function, [builder.bitcast(values, kind), builder.bitcast(sources, kind)])
    return builder.bitcast(shuffled, values.type)


@_lanewise((WORD, WORD), WORD)
@_lanewise((FLOAT, WORD), FLOAT)
def permute(builder: Any, values: Any, source_lanes: Any) -> Any:
    """Give each lane the value of the lane that `source_lanes` names for it."""
    if WIDTH == 8 and "+avx512f" in CPU_FEATURES:  # LLVM does not find these instructions by itself
        return _shuffle(builder, "avx512.permvar.di.512", VECTORS[WORD], values, source_lanes)
    if WIDTH == 4 and "+avx2" in CPU_FEATURES:  # this instruction moves 32 bits at a time, so name both halves
        words = VECTORS[WORD]
        halves = builder.or_(builder.shl(source_lanes, words(1)), builder.shl(source_lanes, words(33)))
        return _shuffle(builder, "avx2.permd", ir.VectorType(INDEX, 8), values, builder.or_(halves, words(1 << 32)))
    result = values.type(ir.Undefined)
    for lane in range(WIDTH):
        source = builder.extract_element(source_lanes, INDEX(lane))
        result = builder.insert_element(result, builder.extract_element(values, source), INDEX(lane))
    return result


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    """Return whether a condition holds in at least one lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.icmp_unsigned("!=", builder.bitcast(arguments[0], ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))

    return types.boolean(mask), emit


@intrinsic
def first_lane(typing: Any, value: Any) -> Any:
    """Return the value in lane 0 as a plain number."""
    return value.element(value), lambda context, builder, _, arguments: builder.extract_element(arguments[0], INDEX(0))


@intrinsic
def broadcast(typing: Any, number: Any) -> Any:
    """Return a vector that has the same number in every lane."""
    element = FLOAT if isinstance(number, types.Float) else WORD

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return vectors_of(context, builder, arguments[0], number, element)[0]

    return LanesType(element)(number), emit
