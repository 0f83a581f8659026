"""Named tuples that compiled code passes by address.

numba passes each array of a named tuple as seven numbers, which is slow to compile and to run.
"""

import math
from typing import Any

import numpy as np

from tegva.jit.numba_internals import (
    AttributeTemplate,
    cgutils,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    size_of,
    typeof,
    types,
)


class ReferenceType(types.Type):
    """numba's type for a pointer to a named tuple."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target.name})")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return f"{self.target.instance_class.__name__}Reference", ()

    def member(self, name: str) -> Any:
        kind = self.target[self.target.fields.index(name)]
        return ReferenceType(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(ReferenceType)
def _model(manager: Any, kind: ReferenceType) -> Any:
    return models.PrimitiveModel(manager, kind, manager[kind.target].get_value_type().as_pointer())


@infer_getattr
class _Members(AttributeTemplate):
    key = ReferenceType

    def generic_resolve(self, reference: ReferenceType, name: str) -> Any:
        return reference.member(name) if name in reference.target.fields else None


@lower_getattr_generic(ReferenceType)
def _get_member(context: Any, builder: Any, reference: ReferenceType, pointer: Any, name: str) -> Any:
    place = cgutils.gep_inbounds(builder, pointer, 0, reference.target.fields.index(name))
    return place if isinstance(reference.member(name), ReferenceType) else builder.load(place)


@intrinsic
def by_reference(typing: Any, members: Any) -> Any:
    """Return a reference that reads like the given named tuple.

    The reference is valid until the calling function returns, or reaches this call again.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return ReferenceType(members)(members), emit


class Pinning:
    """Keeps named tuples of one type in memory, where compiled code finds them by an integer address.

    Python reserves memory with `new_place()`. Compiled code fills it with `pin(address, members)`, and `at(address)`
    then returns a reference to the tuple. The caller must keep both the memory and the members alive.
    """

    def __init__(self, example: tuple[Any, ...]) -> None:
        kind = typeof(example)
        reference = ReferenceType(kind)
        self._words = math.ceil(size_of(kind) / 8)

        def pointer(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(reference))

        def store(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            builder.store(arguments[1], pointer(context, builder, _, arguments))
            return context.get_dummy_value()

        self.at = intrinsic(lambda typing, address: (reference(types.int64), pointer))
        self.pin = intrinsic(lambda typing, address, members: (types.none(types.int64, kind), store))

    def new_place(self) -> np.ndarray:
        """Return an array whose memory can hold one pinned tuple."""
        return np.zeros(self._words, np.int64)
