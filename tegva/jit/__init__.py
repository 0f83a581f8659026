"""The tools that compiled code is written with: numba's decorators, an on-disk cache, and a SIMD value type."""

from tegva.jit.compiler import Record, compiled, entry_point, expanded, inlined
from tegva.jit.numba_internals import NumbaError
from tegva.jit.references import by_reference

__all__ = ["NumbaError", "Record", "by_reference", "compiled", "entry_point", "expanded", "inlined"]
