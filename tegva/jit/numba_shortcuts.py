"""Work that numba need not do for tegva's own code. Leaving it out shortens a compilation, and changes no result."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import CodeType
from typing import Any

from numba.core import cgutils, lowering, typed_passes, types, untyped_passes
from numba.core.compiler import DefaultPassBuilder
from numba.core.compiler_machinery import register_pass


def short_pipeline(state: Any) -> Any:
    """Return numba's passes for a function that allocates nothing, less those that would find nothing to do.

    Such a function has no array expressions to fuse, and no variable to free after its last use.
    """
    needless = {untyped_passes.WithLifting, typed_passes.NopythonRewrites, typed_passes.IRLegalization}
    if not any(isinstance(constant, CodeType) for constant in state.func_id.code.co_consts):
        needless.add(untyped_passes.InlineClosureLikes)
    pipeline = DefaultPassBuilder.define_nopython_pipeline(state)
    pipeline.passes = [
        (_ShortLoweringPass if each is typed_passes.NativeLowering else each, description)
        for each, description in pipeline.passes
        if each not in needless
    ]
    return pipeline


class _ShortLowering(lowering.Lower):
    """Writes LLVM code without reading a variable's old value before each store, and without notes for debuggers."""

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._singly_assigned_vars:
            self._blk_local_varmap[name] = value
        else:
            self.builder.store(value, self.getvar(name))

    def alloca_lltype(self, name: str, lltype: Any, datamodel: Any = None) -> Any:
        return cgutils.alloca_once(self.builder, lltype, name=name)


@register_pass(mutates_CFG=True, analysis_only=False)
class _ShortLoweringPass(typed_passes.NativeLowering):
    _name = "tegva_short_lowering"
    lowering_class = _ShortLowering


@contextmanager
def quicker_typing() -> Iterator[None]:
    """Spare numba some repeated work during one compilation. The caller holds numba's lock, so no other sees this."""
    with ExitStack() as undo:
        for owner, name, replace in (
            (types.BaseFunction, "get_call_type", _remembering_operators),
            # numba spells out a nested record at each use of a field, for an error that it then catches.
            (types.Record, "__repr__", cache),
        ):
            original = vars(owner)[name]
            undo.callback(setattr, owner, name, original)
            setattr(owner, name, replace(original))
        yield


def _remembering_operators(get_call_type: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap the typing of calls. numba tries dozens of templates for each `+` or `[]`, though the same types recur."""
    known: dict[Any, Any] = {}

    def remembering(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or getattr(function.typing_key, "__module__", None) != "_operator":
            return get_call_type(function, context, arguments, keywords)
        if (key := (function, *arguments)) not in known:
            known[key] = get_call_type(function, context, arguments, keywords)
        return known[key]

    return remembering


@contextmanager
def without_collections() -> Iterator[None]:
    """Pause the garbage collector. numba makes millions of objects, and keeps most of them."""
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            if not gc.get_freeze_count():  # this makes the new objects old ones, which are seldom looked through
                gc.freeze()
                gc.unfreeze()
            gc.enable()
