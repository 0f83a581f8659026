"""The keys under which compiled code is cached: one for the machine, and one for the source code.

numba builds the functions and constants of other modules into a function's machine code, but does not notice when
they change. So a module's key covers every module of tegva that it imports, directly or not. Comments and docstrings
do not count.
"""

import ast
import hashlib
import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tegva.jit.numba_internals import CHECKS_BOUNDS, COMPILER_VERSIONS, CPU, WIDTH
from tegva.support.cache import cache_folder

PACKAGE = Path(__file__).parents[1]


def digest(content: bytes) -> str:
    """Return a hash that is short enough for a file name."""
    return hashlib.sha256(content).hexdigest()[:20]


MACHINE_KEY = digest(repr((sys.version_info[:2], COMPILER_VERSIONS, CPU, WIDTH, CHECKS_BOUNDS)).encode())


@cache
def module_files() -> dict[str, Path]:
    """Return the file of each of tegva's modules, by the module's name."""
    return {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }


@cache
def source_key(*modules: str) -> str:
    """Return a hash of the code of these modules of tegva, and of all that they import from tegva."""
    return digest(repr([(name, _summary(name).code_hash) for name in sorted(with_imports(modules))]).encode())


def with_imports(modules: Iterable[str]) -> set[str]:
    """Return these modules of tegva together with all that they import from tegva, directly or not."""
    found, waiting = set(), set(modules)
    while waiting:
        found.add(module := waiting.pop())
        waiting |= _imported_by(module) - found
    return found


@cache
def _imported_by(module: str) -> set[str]:
    # In `from a import b`, b is either a module or a name that the module a defines.
    names = {name if name in module_files() else name.rpartition(".")[0] for name in _summary(module).imports}
    return names & module_files().keys()


class _Summary(NamedTuple):
    code_hash: str  # of the syntax tree, without docstrings
    imports: list[str]  # the dotted name of everything that it imports


@cache
def _summary(module: str) -> _Summary:
    """Return a module's summary. It is kept on disk, since parsing the simulator would slow down every start."""
    source = module_files()[module].read_bytes()
    kept = cache_folder() / "compiled" / MACHINE_KEY / "sources" / f"{digest(source)}.json"
    with suppress(OSError, ValueError):  # it is missing, or another process has written only a part of it so far
        return _Summary(*json.loads(kept.read_bytes()))
    summary = _summarise(source)
    with suppress(OSError):  # the cache may be read-only
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(summary), encoding="utf-8")
    return summary


def _summarise(source: bytes) -> _Summary:
    tree, imports = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return _Summary(digest(ast.dump(tree).encode()), imports)
