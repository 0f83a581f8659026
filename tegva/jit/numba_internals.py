"""The parts of numba that are not in its public interface."""

from numba.core.errors import NumbaError

__all__ = ["NumbaError"]
