"""Models that predict an agent's next action from a log of its earlier ones. They need no simulator.

`logs/` reads logs, `models/` holds the models, `reports/` presents their results, and `off_policy/` estimates what
another rule would have cost. docs/guides/behaviour.md is the guide.
"""

from typing import TYPE_CHECKING

from tegva.support.lazy import lazy_names

if TYPE_CHECKING:
    from tegva.behaviour.logs.action_tree import ActionTree as ActionTree
    from tegva.behaviour.logs.log import Log as Log
    from tegva.behaviour.logs.reading import read_log as read_log
    from tegva.behaviour.models.loading import load_model as load_model
    from tegva.behaviour.models.markov_chains import MarkovChain as MarkovChain
    from tegva.behaviour.models.markov_chains import MixtureTransition as MixtureTransition
    from tegva.behaviour.models.markov_chains import Uniform as Uniform
    from tegva.behaviour.models.max_markov_chain import MaxMarkovChain as MaxMarkovChain
    from tegva.behaviour.models.preference_model import HMPM as HMPM
    from tegva.behaviour.models.two_stage import CategoricalHMM as CategoricalHMM
    from tegva.behaviour.models.two_stage import TwoStage as TwoStage
    from tegva.behaviour.off_policy.from_build import estimate_off_policy as estimate_off_policy
    from tegva.behaviour.off_policy.from_table import estimate_from_log as estimate_from_log
    from tegva.behaviour.reports.comparison import compare_models as compare_models
    from tegva.behaviour.reports.model_summary import show_model as show_model

# Each name is imported on first use, so that `tegva --help` loads no scikit-learn.
_PUBLIC = {
    "MarkovChain": "tegva.behaviour.models.markov_chains",
    "MixtureTransition": "tegva.behaviour.models.markov_chains",
    "Uniform": "tegva.behaviour.models.markov_chains",
    "compare_models": "tegva.behaviour.reports.comparison",
    "HMPM": "tegva.behaviour.models.preference_model",
    "Log": "tegva.behaviour.logs.log",
    "MaxMarkovChain": "tegva.behaviour.models.max_markov_chain",
    "estimate_off_policy": "tegva.behaviour.off_policy.from_build",
    "estimate_from_log": "tegva.behaviour.off_policy.from_table",
    "show_model": "tegva.behaviour.reports.model_summary",
    "read_log": "tegva.behaviour.logs.reading",
    "load_model": "tegva.behaviour.models.loading",
    "ActionTree": "tegva.behaviour.logs.action_tree",
    "CategoricalHMM": "tegva.behaviour.models.two_stage",
    "TwoStage": "tegva.behaviour.models.two_stage",
}
__all__ = list(_PUBLIC)
__getattr__, __dir__ = lazy_names(__name__, _PUBLIC)
