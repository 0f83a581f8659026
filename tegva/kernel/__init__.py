"""Finds, checks, compiles and calls the kernel, `temexd_mod.c`: the authors' C model of the process.

tegva does not ship the kernel, since no licence allows it.
"""

from tegva.kernel.fetching import fetch_kernel
from tegva.kernel.source import Kernel, load_kernel

__all__ = ["Kernel", "fetch_kernel", "load_kernel"]
