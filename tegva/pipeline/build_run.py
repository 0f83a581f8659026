"""What the phases of a build share in the driver."""

from dataclasses import dataclass

from tegva.pipeline.tasks import BuildContext, Stopwatch
from tegva.store.storage import Storage
from tegva.work.progress import Progress
from tegva.work.runners import Runner


@dataclass(frozen=True)
class BuildRun:
    storage: Storage  # as the driver reaches it; `context` has it as the workers do
    context: BuildContext
    runner: Runner
    progress: Progress
    watch: Stopwatch
