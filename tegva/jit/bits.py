"""Operations on sets of links, groups, channels and targets, which compiled code holds as bit masks."""

from typing import Any

import numpy as np

from tegva.jit.compiler import inlined
from tegva.jit.numba_internals import intrinsic, types

as_set: Any = np.int64  # turns a lane's unsigned word into the signed integer that these functions take


@inlined
def has(members: int, member: int) -> bool:
    """Return whether a set, given as a bit mask, contains a member."""
    return members >> member & 1 != 0


@intrinsic
def lowest(typing: Any, members: Any) -> Any:
    """Return the lowest member of a set that is not empty."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), emit


@inlined
def without_lowest(members: int) -> int:
    """Return the set without its lowest member. With `lowest`, it lets a loop visit each member in turn."""
    return members & (members - 1)


@intrinsic
def size(typing: Any, members: Any) -> Any:
    """Return the number of members of a set."""
    return types.int64(types.int64), lambda context, builder, _, arguments: builder.ctpop(arguments[0])
