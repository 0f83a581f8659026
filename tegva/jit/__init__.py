"""What compiled code is written with: decorators, an on-disk cache, and a SIMD value type."""

from tegva.jit.compiler import Record, compiled, entry_point, expanded, inlined
from tegva.jit.references import by_reference

__all__ = ["Record", "by_reference", "compiled", "entry_point", "expanded", "inlined"]
