"""Generate and read the TE-GvA dataset of gather-or-act decisions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tegva.registration import register_environment

if TYPE_CHECKING:
    from tegva.dataset.exports import export as export
    from tegva.dataset.reader import Dataset as Dataset
    from tegva.dataset.reader import open_dataset as open  # noqa: F401
    from tegva.dataset.split import Split as Split
    from tegva.dataset.statistics.figures import stats as stats
    from tegva.pipeline.build import build as build
    from tegva.pipeline.checks.running import check as check
    from tegva.pipeline.estimate import estimate as estimate
    from tegva.pipeline.status import status as status
    from tegva.report.comparison import compare as compare
    from tegva.report.datasheet import datasheet as datasheet
    from tegva.report.explain.story import explain as explain
    from tegva.report.trajectories import replay as replay
    from tegva.report.trajectories import simulate as simulate

__version__ = "0.1.0"

register_environment()

# Imported on first use, so that `tegva --help` starts at once.
_PUBLIC = {
    "open": "tegva.dataset.reader:open_dataset",
    "export": "tegva.dataset.exports:export",
    "Dataset": "tegva.dataset.reader:Dataset",
    "Split": "tegva.dataset.split:Split",
    "build": "tegva.pipeline.build:build",
    "check": "tegva.pipeline.checks.running:check",
    "estimate": "tegva.pipeline.estimate:estimate",
    "status": "tegva.pipeline.status:status",
    "stats": "tegva.dataset.statistics.figures:stats",
    "compare": "tegva.report.comparison:compare",
    "explain": "tegva.report.explain.story:explain",
    "simulate": "tegva.report.trajectories:simulate",
    "replay": "tegva.report.trajectories:replay",
    "datasheet": "tegva.report.datasheet:datasheet",
}


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'tegva' has no attribute {name!r}")
    module, _, attribute = _PUBLIC[name].partition(":")
    return getattr(import_module(module), attribute)


def __dir__() -> list[str]:
    return [*globals(), *_PUBLIC]
