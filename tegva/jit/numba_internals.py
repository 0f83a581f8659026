"""The way to numba and llvmlite. Only this module, `numba_cache` and `numba_shortcuts` import them.

Most of what the three use is outside numba's public interface, so pyproject.toml pins numba's minor version. To move to
a newer numba, start here. This module passes on the names that the SIMD types are defined with.

numba optimises each function and makes machine code of it, and then does both again in every caller. Here a helper
stops at LLVM's intermediate form, and an entry point is optimised once with all that it calls. That halves the time of
the first compilation.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import ir
from llvmlite.binding import Linkage, parse_assembly
from numba import from_dtype, typeof, types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import intrinsic, models, register_model

from tegva.jit.constants import with_table_of_constants
from tegva.jit.numba_cache import SharedCache, cache_in
from tegva.jit.numba_shortcuts import quicker_typing, short_pipeline, without_collections

__all__ = [
    "AbstractTemplate",
    "AttributeTemplate",
    "NumbaError",
    "cgutils",
    "from_dtype",
    "infer_getattr",
    "infer_global",
    "intrinsic",
    "ir",
    "lower_builtin",
    "lower_getattr_generic",
    "lower_setattr_generic",
    "models",
    "register_model",
    "typeof",
    "types",
]

COMPILER_VERSIONS = (numba.__version__, llvmlite.__version__, np.__version__)  # NumPy works out many constants
CHECKS_BOUNDS = bool(numba.config.BOUNDSCHECK)  # NUMBA_BOUNDSCHECK=1 turns it on for all code
CPU = cpu_target.target_context.codegen().magic_tuple()  # the target triple, the CPU's name and its features
CPU_FEATURES = CPU[2].split(",")
# The number of lanes in a vector. Wider vectors than the CPU's registers would be slow. No result depends on it.
WIDTH = {"4": 4, "8": 8}.get(os.environ.get("TEGVA_LANES", ""), 8 if "+avx512f" in CPU_FEATURES else 4)


def size_of(kind: Any) -> int:
    """Return the number of bytes that a value of a numba type takes."""
    context = cpu_target.target_context
    return context.get_abi_sizeof(context.get_value_type(kind))


def array_value(array: Any) -> Any:
    """Return the LLVM value of an array that an intrinsic has filled in."""
    return array._getvalue()


def function_address(function: Any, parameters: tuple[Any, ...], *, for_c: bool) -> int:
    """Compile or load an entry point that returns nothing, and return its address.

    The code at that address has C's calling convention if `for_c` is set, and otherwise numba's own.
    """
    function.compile(types.none(*parameters))
    result = function.overloads[parameters]
    assert not (for_c and function.targetoptions["no_cfunc_wrapper"]), "the entry point needs the option `for_c`"
    name = result.fndesc.llvm_cfunc_wrapper_name if for_c else result.fndesc.llvm_func_name
    return result.library.get_pointer_to_function(name)


def emit_call(context: Any, builder: Any, address: Any, parameters: tuple[Any, ...], values: list[Any]) -> None:
    """Emit a call, in numba's convention, to the function at an address. Its exceptions pass on to the caller."""
    convention = context.call_conv
    function = builder.inttoptr(address, convention.get_function_type(types.none, parameters).as_pointer())
    status, _ = convention.call_function(builder, function, types.none, parameters, values)
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)


def emit_value_error(context: Any, builder: Any, message: str) -> None:
    """Emit code that raises a ValueError."""
    context.call_conv.return_user_exc(builder, ValueError, (message,))


def helper_dispatcher(function: Callable[..., Any], *, in_full: bool = False, **options: Any) -> Any:
    """Wrap a function that only compiled code calls. Unless `in_full` is set, it gets no machine code of its own."""
    options = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True} | options
    if in_full:
        return _Dispatcher(function, {}, options)
    return _HelperDispatcher(function, {}, options, pipeline_class=_HelperCompiler)


def entry_dispatcher(
    function: Callable[..., Any],
    folder: Path | None,
    *,
    vectorises_loops: bool,
    counts_references: bool,
    for_c: bool,
    **options: Any,
) -> Any:
    """Wrap a function that Python calls. Its code is cached in `folder`, if there is one."""
    compiler = _VectorisingCompiler if vectorises_loops else _EntryCompiler
    options = _OPTIONS | {"_nrt": counts_references, "no_cfunc_wrapper": not for_c} | options
    dispatcher = _Dispatcher(function, {}, options, pipeline_class=compiler)
    if folder is not None:
        dispatcher._cache = cache_in(folder, function)
    return dispatcher


# Compiled code allocates nothing, so counting references (`_nrt`) would only slow it down.
_OPTIONS = {"nopython": True, "error_model": "numpy", "_nrt": False}


class _Library(JITCodeLibrary):
    """The code of an entry point, optimised once together with all the helpers that it calls."""

    _final_module: Any
    vectorises_loops = False  # the simulator is written in vectors, so LLVM need not look for more

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        options = {"opt": 2, "loop_vectorize": self.vectorises_loops, "slp_vectorize": False}
        passes, builder = self._codegen._module_pass_manager(**options)
        passes.run(self._final_module, builder)
        # The names of helpers are unique only within one process, and the cache joins the code of several.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        if "+avx2" in CPU_FEATURES:  # the table suits x86, whose arithmetic can take an operand from memory
            name, text = self._final_module.name, with_table_of_constants(str(self._final_module), WIDTH)
            self._final_module = parse_assembly(text)
            self._final_module.name = name


class _VectorisingLibrary(_Library):
    vectorises_loops = True


class _HelperLibrary(_Library):
    """The code of a helper, which stays in LLVM's intermediate form until an entry point takes it in."""

    @property
    def codegen(self) -> Any:
        """Return a stand-in that drops the function's Python environment. That is why a helper cannot print."""
        return SimpleNamespace(set_env=lambda name, environment: None)

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Return the helper's module joined with all that it calls. Only a function compiled in full asks for it."""
        libraries = [self]
        for library in libraries:
            called = library._linking_libraries if isinstance(library, _HelperLibrary) else ()
            libraries += [each for each in dict.fromkeys(called) if each not in libraries]
        module = self._final_module.clone()
        for library in sorted(libraries[1:], key=lambda each: not isinstance(each, _HelperLibrary)):
            own = isinstance(library, _HelperLibrary)
            module.link_in(library._final_module if own else library._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr  # another helper may bring it too
        return module


class _Flags(Flags):
    """Compiler flags that compare quickly. numba compares them at each call, and looks up every option by name."""

    _defaults = Flags().values()

    def values(self) -> dict[str, Any]:
        return self._defaults | self._values


class _Arguments(tuple[Any, ...]):
    """Argument types that print briefly. numba prints every nested record before each pass, for an unused log."""

    def __str__(self) -> str:
        return f"{len(self)} arguments"


class _EntryCompiler(Compiler):
    library_class: Any = _Library

    def compile_extra(self, function: Any) -> Any:
        self.state.flags, self.state.args = _Flags(self.state.flags), _Arguments(self.state.args)
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with self.shortcuts():
            return super().compile_extra(function)

    @contextmanager
    def shortcuts(self) -> Iterator[None]:
        with without_collections(), quicker_typing():
            yield

    def define_pipelines(self) -> list[Any]:
        flags, is_own = self.state.flags, self.state.func_id.modname.startswith("tegva.")
        is_plain = is_own and not (flags.nrt or flags.debuginfo)
        return [short_pipeline(self.state)] if is_plain else super().define_pipelines()


class _VectorisingCompiler(_EntryCompiler):
    """A compiler that turns plain loops into vector code. LLVM reorders no sum, so the bits stay the same."""

    library_class = _VectorisingLibrary


class _HelperCompiler(_EntryCompiler):
    library_class = _HelperLibrary
    shortcuts: Any = nullcontext  # those of its entry point are in force


class _Dispatcher(CPUDispatcher):
    def compile(self, signature: Any) -> Any:
        """Compile even under NUMBA_DISABLE_JIT=1. Vectors and calls by address have no meaning in plain Python."""
        with global_compiler_lock, self._cache.in_use() if isinstance(self._cache, SharedCache) else nullcontext():
            disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
            try:
                return super().compile(signature)
            finally:
                numba.config.DISABLE_JIT = disabled  # the user's own functions stay uncompiled


class _HelperDispatcher(_Dispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Type a call without its constants' values. Otherwise numba compiles the helper once for each constant."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)
