"""Models that predict an agent's next action from a log of its earlier ones. They need no simulator."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tegva.behaviour.chains import MarkovChain as MarkovChain
    from tegva.behaviour.chains import MixtureTransition as MixtureTransition
    from tegva.behaviour.chains import Uniform as Uniform
    from tegva.behaviour.comparing import compare_models as compare_models
    from tegva.behaviour.hmpm import HMPM as HMPM
    from tegva.behaviour.log import Log as Log
    from tegva.behaviour.mmc import MaxMarkovChain as MaxMarkovChain
    from tegva.behaviour.off_policy import estimate_off_policy as estimate_off_policy
    from tegva.behaviour.reading import read_log as read_log
    from tegva.behaviour.saving import load_model as load_model
    from tegva.behaviour.tree import ActionTree as ActionTree
    from tegva.behaviour.two_stage import CategoricalHMM as CategoricalHMM
    from tegva.behaviour.two_stage import TwoStage as TwoStage

# Imported on first use, so that `tegva --help` loads no scikit-learn.
_EXPORTS = {
    "chains": ("MarkovChain", "MixtureTransition", "Uniform"),
    "comparing": ("compare_models",),
    "hmpm": ("HMPM",),
    "log": ("Log",),
    "mmc": ("MaxMarkovChain",),
    "off_policy": ("estimate_off_policy",),
    "reading": ("read_log",),
    "saving": ("load_model",),
    "tree": ("ActionTree",),
    "two_stage": ("CategoricalHMM", "TwoStage"),
}
__all__ = [name for names in _EXPORTS.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
