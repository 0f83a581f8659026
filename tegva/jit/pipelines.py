"""numba's compiler with less repeated work, which halves the time of the first compilation.

numba would optimise each function and make machine code of it, and then do both again in every caller, all the way
up. Here a helper stops at LLVM's intermediate form, and an entry point is optimised once with all that it calls.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage, parse_assembly
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.registry import CPUDispatcher

from tegva.jit.constants import with_table_of_constants
from tegva.jit.lanes import CPU_FEATURES, WIDTH


class _Library(JITCodeLibrary):
    _final_module: Any
    vectorises_loops = False  # the simulator is written in vectors, so LLVM need not look for more

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        options = {"opt": 2, "loop_vectorize": self.vectorises_loops, "slp_vectorize": False}
        passes, builder = self._codegen._module_pass_manager(**options)
        passes.run(self._final_module, builder)
        if WIDTH == 4 and "+avx2" in CPU_FEATURES:  # the one kind of CPU on which it is known to gain
            name, text = self._final_module.name, with_table_of_constants(str(self._final_module), WIDTH)
            self._final_module = parse_assembly(text)
            self._final_module.name = name


class _Vectorising(_Library):
    vectorises_loops = True


class _Unfinished(_Library):
    @property
    def codegen(self) -> Any:
        """Without machine code there is nowhere to put the function's Python environment, so it cannot print."""
        return SimpleNamespace(set_env=lambda name, environment: None)

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """With all that it calls. Only a function that is compiled in full asks for that."""
        libraries = [self]
        for library in libraries:
            called = library._linking_libraries if isinstance(library, _Unfinished) else ()
            libraries += [each for each in dict.fromkeys(called) if each not in libraries]
        module = self._final_module.clone()
        for library in sorted(libraries[1:], key=lambda each: not isinstance(each, _Unfinished)):
            own = isinstance(library, _Unfinished)
            module.link_in(library._final_module if own else library._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr  # another helper may bring it too
        return module


class _Flags(Flags):
    """numba compares them at each call that it types, and would look up every option by name to do so."""

    _defaults = Flags().values()

    def values(self) -> dict[str, Any]:
        return self._defaults | self._values


class _Arguments(tuple[Any, ...]):
    def __str__(self) -> str:
        """numba would write out each nested record before each of its passes, for a log that nobody keeps."""
        return f"{len(self)} arguments"


class EntryCompiler(Compiler):
    library_class: Any = _Library

    def compile_extra(self, function: Any) -> Any:
        self.state.flags, self.state.args = _Flags(self.state.flags), _Arguments(self.state.args)
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class VectorisingCompiler(EntryCompiler):
    """For code with plain loops. LLVM reorders no sum, so the bits stay the same."""

    library_class = _Vectorising


class HelperCompiler(EntryCompiler):
    library_class = _Unfinished


class Helper(CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """numba would compile it again for each constant that it is called with."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)
