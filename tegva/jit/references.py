"""Named tuples passed by address. numba passes each array in one as seven numbers, which is slow to compile and run."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, models, register_model


class ReferenceType(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target.name})")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return f"Reference{self.target.instance_class.__name__}", (self._code,)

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
    """It reads like the named tuple, and lasts until the calling function returns or comes here again."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return ReferenceType(members)(members), emit
