"""A package's public names, each imported when it is first used."""

import sys
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any


def lazy_names(package: str, places: Mapping[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The package's `__getattr__` and `__dir__`. A place is a module, or `module:name` for another name there."""

    def attribute(name: str) -> Any:
        if name not in places:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve_name(places[name] if ":" in places[name] else f"{places[name]}:{name}")

    return attribute, lambda: [*vars(sys.modules[package]), *places]
