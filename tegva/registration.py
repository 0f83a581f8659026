"""Registers the environment with Gymnasium, whichever is imported first.

Importing Gymnasium takes longer than all the rest of `tegva --help`, so `import tegva` never does it.
"""

import sys
from types import ModuleType
from typing import Any

ENVIRONMENT_ID = "tegva/IncidentResponse-v0"


def register_environment() -> None:
    if (gymnasium := sys.modules.get("gymnasium")) is not None:
        _register(gymnasium)
    else:
        sys.meta_path.insert(0, _WhenImported())


def _register(gymnasium: ModuleType) -> None:
    if ENVIRONMENT_ID not in gymnasium.registry:
        gymnasium.register(ENVIRONMENT_ID, "tegva.environment.incident_response:IncidentResponseEnv")


class _WhenImported:
    """A finder that lets the others find Gymnasium, and acts once their loader has run it."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "gymnasium":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _RegisteringLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _RegisteringLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)
