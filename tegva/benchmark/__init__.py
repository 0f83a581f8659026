"""The paper's benchmark: it scores decision rules, and your own models, on a dataset's labelled decisions.

`evaluation.py` runs the whole of it. `sample.py` holds the labelled decisions, and `decisions.py` the part of them that
a rule may see. `features/` turns that into numbers, `rules/` holds the rules, and `scoring/` scores their choices.
"""

from typing import TYPE_CHECKING

from tegva.support.lazy import lazy_names

if TYPE_CHECKING:
    from tegva.benchmark.decisions import Decisions as Decisions
    from tegva.benchmark.evaluation import evaluate as evaluate
    from tegva.benchmark.features.paper_summary import SUMMARY_COLUMNS as SUMMARY_COLUMNS
    from tegva.benchmark.rules.base import Rule as Rule
    from tegva.benchmark.rules.saving import load_rule as load_rule
    from tegva.benchmark.scoring.cost_tables import write_template as write_template
    from tegva.benchmark.scoring.plot import plot_results as plot_results

# Imported on first use, since they load scikit-learn, matplotlib and more.
_PUBLIC = {
    "evaluate": "tegva.benchmark.evaluation",
    "play": "tegva.playing.play",
    "planner": "tegva.simulation.planner",
    "load_policy": "tegva.learning.policy",
    "write_template": "tegva.benchmark.scoring.cost_tables",
    "plot_results": "tegva.benchmark.scoring.plot",
    "load_rule": "tegva.benchmark.rules.saving",
    "Rule": "tegva.benchmark.rules.base",
    "Decisions": "tegva.benchmark.decisions",
    "SUMMARY_COLUMNS": "tegva.benchmark.features.paper_summary",
}
__getattr__, __dir__ = lazy_names(__name__, _PUBLIC)
