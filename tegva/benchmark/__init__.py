"""The paper's benchmark: decision rules, their scores, and your own model beside them."""

from typing import TYPE_CHECKING

from tegva.support.lazy import lazy_names

if TYPE_CHECKING:
    from tegva.benchmark.cost_tables import write_template as write_template
    from tegva.benchmark.decisions import Decisions as Decisions
    from tegva.benchmark.plot import plot_results as plot_results
    from tegva.benchmark.protocol import evaluate as evaluate
    from tegva.benchmark.rules import Rule as Rule
    from tegva.benchmark.saving import load_rule as load_rule
    from tegva.benchmark.summary import SUMMARY_COLUMNS as SUMMARY_COLUMNS

# Imported on first use, since they load scikit-learn, matplotlib and more.
_PUBLIC = {
    "evaluate": "tegva.benchmark.protocol",
    "play": "tegva.environment.scoring",
    "load_policy": "tegva.learning.policy",
    "write_template": "tegva.benchmark.cost_tables",
    "plot_results": "tegva.benchmark.plot",
    "load_rule": "tegva.benchmark.saving",
    "Rule": "tegva.benchmark.rules",
    "Decisions": "tegva.benchmark.decisions",
    "SUMMARY_COLUMNS": "tegva.benchmark.summary",
}
__getattr__, __dir__ = lazy_names(__name__, _PUBLIC)
