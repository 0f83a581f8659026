"""The state that the phases of one run of `build` share in the driver process."""

from dataclasses import dataclass

from tegva.pipeline.tasks import BuildContext, Stopwatch
from tegva.store.storage import Storage
from tegva.work.progress import Progress
from tegva.work.runners import Runner


@dataclass(frozen=True)
class BuildRun:
    """One run of `build`: where it writes, where its tasks run, and how it reports."""

    storage: Storage  # as the driver reaches it. `context.storage` is the same files as the workers reach them
    context: BuildContext
    runner: Runner
    progress: Progress
    watch: Stopwatch
