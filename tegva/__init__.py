"""Generate and read the TE-GvA dataset of gather-or-act decisions."""

from types import ModuleType
from typing import TYPE_CHECKING

from wrapt import when_imported

from tegva.support.lazy import lazy_names

if TYPE_CHECKING:
    from tegva.dataset.reading.reader import Dataset as Dataset
    from tegva.dataset.reading.reader import open_dataset as open  # noqa: F401
    from tegva.dataset.reading.split import Split as Split
    from tegva.learning.running import learn as learn
    from tegva.pipeline.build import build as build
    from tegva.pipeline.checks.running import check as check
    from tegva.pipeline.estimate import estimate as estimate
    from tegva.pipeline.status import status as status
    from tegva.playing.review.running import review as review
    from tegva.release.datasheet import datasheet as datasheet
    from tegva.release.exports import export as export
    from tegva.report.explain.choosing import explain as explain
    from tegva.report.trajectories import replay as replay
    from tegva.report.trajectories import simulate as simulate
    from tegva.simulation.live import Simulation as Simulation
    from tegva.statistics.all_figures import stats as stats
    from tegva.statistics.comparison import compare as compare
    from tegva.sweeps.running import sweep as sweep

__version__ = "0.1.0"


# This runs once both packages are imported, so a program that only reads a dataset never loads Gymnasium.
@when_imported("gymnasium")
def _register_environment(gymnasium: ModuleType) -> None:
    if (name := "tegva/IncidentResponse-v1") not in gymnasium.registry:
        single, vector = "tegva.environment.flat:FlatIncidentResponseEnv", "tegva.environment.vector:make_vector"
        gymnasium.register(name, single, vector_entry_point=vector)


# These are imported on first use, so that `tegva --help` starts at once.
_PUBLIC = {
    "open": "tegva.dataset.reading.reader:open_dataset",
    "export": "tegva.release.exports",
    "Dataset": "tegva.dataset.reading.reader",
    "Split": "tegva.dataset.reading.split",
    "Simulation": "tegva.simulation.live",
    "build": "tegva.pipeline.build",
    "check": "tegva.pipeline.checks.running",
    "estimate": "tegva.pipeline.estimate",
    "status": "tegva.pipeline.status",
    "stats": "tegva.statistics.all_figures",
    "compare": "tegva.statistics.comparison",
    "sweep": "tegva.sweeps.running",
    "learn": "tegva.learning.running",
    "explain": "tegva.report.explain.choosing",
    "review": "tegva.playing.review.running",
    "simulate": "tegva.report.trajectories",
    "replay": "tegva.report.trajectories",
    "datasheet": "tegva.release.datasheet",
    **{module: f"tegva.{module}:" for module in ("behaviour", "benchmark", "errors", "kernel", "recipe", "vocabulary")},
}
__getattr__, __dir__ = lazy_names(__name__, _PUBLIC)
