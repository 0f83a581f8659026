"""Compiles the kernel with the code in kernel_bindings/, once on each machine, and loads the result."""

import functools
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

from tegva.errors import InputError
from tegva.kernel.identity import HEADER, SOURCE, checked
from tegva.support.cache import cache_folder, machine_lock

MODULE = "_tegva_kernel"
DECLARATIONS = (
    "void tegva_initialise(void); void tegva_evaluate(double *block); void tegva_evaluate_four(double *block);"
)
EVALUATORS = {8: "tegva_evaluate", 4: "tegva_evaluate_four"}  # the C function for each number of lanes
# No fused or reordered arithmetic, so that results depend on neither the processor nor the user's CFLAGS.
FLAGS = (
    ["/O2", "/fp:strict"]
    if sys.platform == "win32"
    else ["-O3", "-fno-fast-math", "-ffp-contract=off", "-fvisibility=hidden"]
)
# cffi changes the working folder and the environment while it compiles, so it gets a process of its own.
BUILD_SCRIPT = f"""
import cffi
builder = cffi.FFI()
builder.cdef({DECLARATIONS!r})
builder.set_source({MODULE!r}, {DECLARATIONS!r}, sources=["evaluate.c"], extra_compile_args={FLAGS!r})
builder.compile(target="library")
"""
NO_COMPILER_NEEDED = "The built-in model gives the same labels and needs no C compiler: leave out --kernel."


@functools.cache
def evaluate_address(source: bytes, header: bytes, lanes: int) -> int:
    """Check, compile and load the kernel. Return the address of the function that evaluates a block of lanes."""
    files = {
        SOURCE.name: checked(source, SOURCE, "The kernel's source"),
        HEADER.name: checked(header, HEADER, "The kernel's header"),
        **{file.name: file.read_bytes() for file in _bindings_folder().iterdir()},
    }
    module = _import(_cached_library(files))
    module.lib.tegva_initialise()
    return int(module.ffi.cast("uintptr_t", module.ffi.addressof(module.lib, EVALUATORS[lanes])))


def _bindings_folder() -> Path:
    """Return the folder kernel_bindings/. It is inside the package in a wheel, and beside the package in a clone."""
    package = Path(__file__).parents[1]
    return package / "kernel_bindings" if (package / "kernel_bindings").is_dir() else package.parent / "kernel_bindings"


def _cached_library(files: dict[str, bytes]) -> Path:
    """Return the path of the library built from these files, and compile it if the cache lacks it."""
    suffix = sysconfig.get_config_var("EXT_SUFFIX")  # names the interpreter and the processor
    inputs = repr((sorted(files.items()), BUILD_SCRIPT, metadata.version("cffi"), suffix))
    folder = cache_folder() / "kernel" / hashlib.sha256(inputs.encode()).hexdigest()[:16]
    if library := _intact_library(folder, suffix):
        return library
    with machine_lock("kernel"):
        return _intact_library(folder, suffix) or _compile(files, folder, suffix)


def _library_name(content: bytes, suffix: str) -> str:
    """Name a library by its hash, so that damage can be seen. Loading a damaged library would crash the process."""
    return hashlib.sha256(content).hexdigest()[:16] + suffix


def _intact_library(folder: Path, suffix: str) -> Path | None:
    libraries = folder.glob(f"*{suffix}")
    return next((path for path in libraries if path.name == _library_name(path.read_bytes(), suffix)), None)


def _compile(files: dict[str, bytes], folder: Path, suffix: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        command = [sys.executable, "-c", BUILD_SCRIPT]
        run = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
        if run.returncode:
            raise InputError(f"{_why_it_failed(run.stderr)}\n{NO_COMPILER_NEEDED}")
        built = Path(scratch, "library")
        return built.replace(folder / _library_name(built.read_bytes(), suffix))


def _why_it_failed(output: str) -> str:
    """Return a message for the user from the output of a failed compilation."""
    compiler = (os.environ.get("CC") or sysconfig.get_config_var("CC") or "").split()
    if compiler and not shutil.which(compiler[0]):
        return f"The kernel needs a C compiler, and {compiler[0]} was not found. Install one, or name it in CC."
    errors = [line.strip() for line in output.splitlines() if "error" in line.lower() and not line.startswith(" ")]
    detail = "".join(f"\n  {line}" for line in errors[:1] + errors[1:][-1:])
    return f"The kernel could not be compiled. It needs a working C compiler and Python's headers.{detail}"


def _import(library: Path) -> Any:
    spec = importlib.util.spec_from_file_location(MODULE, library)
    assert spec is not None
    return importlib.util.module_from_spec(spec)  # an extension module is loaded here, and is never unloaded
