"""Sets of links, groups, channels and targets are bit masks."""

from typing import Any

import numpy as np

from tegva.jit.compiler import inlined
from tegva.jit.numba_internals import intrinsic, types

as_set: Any = np.int64  # of a word in a lane, which has no sign


@inlined
def has(members: int, member: int) -> bool:
    return members >> member & 1 != 0


@intrinsic
def lowest(typing: Any, members: Any) -> Any:
    """The lowest member of a set that is not empty."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), emit


@inlined
def without_lowest(members: int) -> int:
    return members & (members - 1)


@intrinsic
def size(typing: Any, members: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, arguments: builder.ctpop(arguments[0])
