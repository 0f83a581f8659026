"""Which library code a user's policy may call and still have an identity.

A library that is not listed here is an obstacle. Within the listed ones, the functions that read from outside are
known by their names, so one with an unusual name can go unnoticed.
"""

import re
import sys
from pathlib import Path

# These libraries compute from their arguments alone, except in the functions that the patterns below match.
SELF_CONTAINED = frozenset(
    {"tegva", "numpy", "scipy", "pandas", "sklearn", "torch", "jax", "numba", "xgboost", "lightgbm", "pydantic"}
    | {"pyarrow"}  # pandas keeps its text in PyArrow's arrays.
    | {"abc", "argparse", "bisect", "builtins", "cmath", "collections", "copy", "copyreg", "dataclasses", "decimal"}
    | {"enum", "fractions", "functools", "hashlib", "heapq", "itertools", "json", "logging", "math", "numbers"}
    | {"operator", "pathlib", "random", "re", "statistics", "string", "textwrap", "types", "typing", "warnings"}
)
# A library's function or method of such a name reads a file or the clock, or draws from PyTorch's global generator.
_READS = (
    r"open|load(_model|_weights|_policy|_rule|txt|mat)?|read(_\w+|lines?)?|from_?file|fromregex|genfromtxt|memmap"
    r"|exists|is_file|is_dir|iterdir|r?glob|stat|parse_args|utcnow|today|r?sample|multinomial|bernoulli"
)
READING_METHOD = re.compile(_READS)
_READING_FUNCTION = re.compile(rf"{_READS}|(open|load|fetch)_\w+|input|eval|exec|globals|__import__")
_TORCH_DRAW = re.compile(r"rand\w*|normal|dropout|gumbel_softmax")


class Obstacle(Exception):
    """The code has no identity. The message completes the sentence "The code ..."."""

    @classmethod
    def of_use(cls, name: str) -> "Obstacle":
        return cls(f"uses `{name}`, which may depend on something outside it")


def is_library(module: str) -> bool:
    """Return whether a module comes with Python or was installed, as against being the user's own."""
    folders = Path(getattr(sys.modules.get(module), "__file__", None) or "").parts
    installed = "site-packages" in folders or "dist-packages" in folders
    return installed or _package_of(module) in SELF_CONTAINED or module.partition(".")[0] in sys.stdlib_module_names


def library_name(module: str, name: str = "") -> str:
    """Return the name of something that a self-contained library offers. Anything else is an obstacle."""
    package = _package_of(module)
    draws = package == "torch" and _TORCH_DRAW.fullmatch(name)
    if package not in SELF_CONTAINED or _READING_FUNCTION.fullmatch(name) or draws:
        raise Obstacle.of_use(f"{module}.{name}".rstrip("."))
    return f"{package}:{name}"


def _package_of(module: str) -> str:
    return module.partition(".")[0].lstrip("_")  # Many modules have their compiled part under a name such as _heapq.
