"""What compiled code is written with: decorators, an on-disk cache, and a SIMD value type."""

from tegva.jit.compiler import Record, compiled, entry_point, expanded, inlined

__all__ = ["Record", "compiled", "entry_point", "expanded", "inlined"]
