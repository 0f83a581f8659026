"""Models that predict an agent's next action from a log of its earlier ones. They need no simulator."""

from typing import TYPE_CHECKING

from tegva.support.lazy import lazy_names

if TYPE_CHECKING:
    from tegva.behaviour.chains import MarkovChain as MarkovChain
    from tegva.behaviour.chains import MixtureTransition as MixtureTransition
    from tegva.behaviour.chains import Uniform as Uniform
    from tegva.behaviour.comparing import compare_models as compare_models
    from tegva.behaviour.hmpm import HMPM as HMPM
    from tegva.behaviour.loading import load_model as load_model
    from tegva.behaviour.log import Log as Log
    from tegva.behaviour.logged_costs import estimate_from_log as estimate_from_log
    from tegva.behaviour.mmc import MaxMarkovChain as MaxMarkovChain
    from tegva.behaviour.off_policy import estimate_off_policy as estimate_off_policy
    from tegva.behaviour.reading import read_log as read_log
    from tegva.behaviour.showing import show_model as show_model
    from tegva.behaviour.tree import ActionTree as ActionTree
    from tegva.behaviour.two_stage import CategoricalHMM as CategoricalHMM
    from tegva.behaviour.two_stage import TwoStage as TwoStage

# Imported on first use, so that `tegva --help` loads no scikit-learn.
_PUBLIC = {
    "MarkovChain": "tegva.behaviour.chains",
    "MixtureTransition": "tegva.behaviour.chains",
    "Uniform": "tegva.behaviour.chains",
    "compare_models": "tegva.behaviour.comparing",
    "HMPM": "tegva.behaviour.hmpm",
    "Log": "tegva.behaviour.log",
    "MaxMarkovChain": "tegva.behaviour.mmc",
    "estimate_off_policy": "tegva.behaviour.off_policy",
    "estimate_from_log": "tegva.behaviour.logged_costs",
    "show_model": "tegva.behaviour.showing",
    "read_log": "tegva.behaviour.reading",
    "load_model": "tegva.behaviour.loading",
    "ActionTree": "tegva.behaviour.tree",
    "CategoricalHMM": "tegva.behaviour.two_stage",
    "TwoStage": "tegva.behaviour.two_stage",
}
__all__ = list(_PUBLIC)
__getattr__, __dir__ = lazy_names(__name__, _PUBLIC)
