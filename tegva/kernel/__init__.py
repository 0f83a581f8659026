"""The authors' C model of the process, `temexd_mod.c`: found, checked, compiled and called. It is never shipped."""

from tegva.kernel.fetching import fetch_kernel
from tegva.kernel.source import Kernel, load_kernel

__all__ = ["Kernel", "fetch_kernel", "load_kernel"]
