"""Importing each of a package's public names only when it is first used."""

import sys
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any


def lazy_names(package: str, places: Mapping[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the functions `__getattr__` and `__dir__` for a package with lazily imported names.

    `places` maps each public name to the module that defines it, or to `module:name` if it has another name there.
    """

    def attribute(name: str) -> Any:
        if name not in places:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve_name(places[name] if ":" in places[name] else f"{places[name]}:{name}")

    return attribute, lambda: [*vars(sys.modules[package]), *places]
