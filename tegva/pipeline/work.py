"""What the phases of a build share in the driver."""

from dataclasses import dataclass

from tegva.dataset.storage import Storage
from tegva.pipeline.progress import Progress
from tegva.pipeline.runners import Runner
from tegva.pipeline.tasks import Site, Stopwatch


@dataclass(frozen=True)
class Work:
    storage: Storage  # as the driver reaches it; `site` has it as the workers do
    site: Site
    runner: Runner
    progress: Progress
    watch: Stopwatch
