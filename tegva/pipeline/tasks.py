"""The tasks that a build's workers run. Each gives the same bytes however often it runs, so it is safe to repeat."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tegva import simulation
from tegva.dataset.writing.index import index_episodes
from tegva.dataset.writing.jobs import Job
from tegva.pipeline.canary import identify
from tegva.pipeline.checks.blocks import check_block
from tegva.recipe import Recipe
from tegva.simulation.settings import EpisodeError, Settings
from tegva.store import parts, versions
from tegva.store.manifest import FileRecord, Plan
from tegva.store.parts import Tables
from tegva.store.storage import Storage


class Stopwatch:
    """Adds up the seconds spent in each stage. Time in a nested stage does not count toward the outer one."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter() - sum(self.seconds.values())
        yield
        self.add({name: time.perf_counter() - sum(self.seconds.values()) - started})

    def add(self, seconds: Mapping[str, float]) -> None:
        for name, spent in seconds.items():
            self.seconds[name] = self.seconds.get(name, 0.0) + spent


@dataclass(frozen=True)
class BuildContext:
    """What a worker needs to know of the build."""

    storage: Storage
    plan: Plan
    recipe: Recipe
    drivers_results_version: int = field(default_factory=lambda: versions.RESULTS_VERSION)


class PartSummary(NamedTuple):
    """What the driver needs to know of a part, so that it never reads one itself."""

    seeds: range
    record: FileRecord
    episode_digests: list[bytes]
    episode_index: np.ndarray  # a row for each episode, from which the derived files are laid out
    counts: Counter[str]  # rows of each raw table
    simulated: int  # how many of its episodes this run simulated
    seconds: dict[str, float]


class PartOrder(NamedTuple):
    """A part to simulate."""

    seeds: range
    shorter: range | None  # a stored part that holds the first of these seeds, from before the build grew


class Failure(NamedTuple):
    """An episode that could not be simulated."""

    seeds: range  # of the part
    seed: int
    message: str


class AssemblyOrder(NamedTuple):
    """A block of derived files to make."""

    job: Job
    intact: dict[str, FileRecord]  # those of its files that are stored, and so may need no writing


class Assembled(NamedTuple):
    """What an `AssemblyOrder` gave."""

    files: dict[str, FileRecord]
    written: int
    seconds: dict[str, float]


def summarise_part(context: BuildContext, seeds: range) -> PartSummary | None:
    """Read a stored part and return its summary. Return None if it is damaged or belongs to another build."""
    watch = Stopwatch()
    with watch.stage("reading"):
        data = intact_part(context, seeds)
        return None if data is None else _summary(seeds, data, parts.decode_part(data), 0, watch)


def make_part(context: BuildContext, settings: Settings, order: PartOrder) -> PartSummary | Failure:
    """Simulate a part and store it. Episodes that a shorter stored part already holds are copied from that."""
    watch = Stopwatch()
    with watch.stage("start_up"):
        identify(settings).require(context.drivers_results_version, context.plan.canary)
    with watch.stage("reading"):
        earlier = intact_part(context, order.shorter) if order.shorter else None
        blocks = [parts.decode_part(earlier)] if earlier else []
    new_seeds = order.seeds[len(blocks[0]["episodes"]) if blocks else 0 :]
    try:
        with watch.stage("simulate"):
            blocks.append(simulation.raw_tables(settings, new_seeds))
    except EpisodeError as error:
        return Failure(order.seeds, error.seed, error.cause)
    with watch.stage("writing"):
        tables = parts.join_tables(blocks) if earlier else blocks[0]
        data = parts.encode_part(tables, order.seeds, context.plan.settings_digest)
        context.storage.write(parts.part_name(order.seeds), data)
        return _summary(order.seeds, data, tables, len(new_seeds), watch)


def intact_part(context: BuildContext, seeds: range) -> bytes | None:
    data = context.storage.read_if_present(parts.part_name(seeds))
    return data if data and parts.part_header(data) == (seeds, context.plan.settings_digest) else None


def _summary(seeds: range, data: bytes, tables: Tables, simulated: int, watch: Stopwatch) -> PartSummary:
    counts = Counter({name: len(tables[name]) for name in parts.TABLES})
    index = index_episodes(tables)
    return PartSummary(
        seeds, FileRecord.of(data), parts.episode_digests(tables), index, counts, simulated, watch.seconds
    )


def assemble(context: BuildContext, order: AssemblyOrder) -> Assembled:
    """Derive a block of files from the parts, check its rows, and write the files that are not already intact."""
    watch = Stopwatch()
    files, written = {}, 0

    def inspect(tables: Tables, arrays: dict[str, np.ndarray]) -> None:
        with watch.stage("checks"):
            check_block(context.recipe, tables, arrays)

    with watch.stage("tensors"):
        for name, data in order.job.render(_job_parts(context, order.job, watch), context.recipe, inspect):
            with watch.stage("writing"):
                files[name] = FileRecord.of(data)
                if files[name] != order.intact.get(name):
                    context.storage.write(name, data)
                    written += 1
    assert files.keys() == set(order.job.files), "a job made other files than it announced"
    return Assembled(files, written, watch.seconds)


def _job_parts(context: BuildContext, job: Job, watch: Stopwatch) -> Iterator[Tables]:
    for seeds in context.plan.parts(job.seeds):
        with watch.stage("reading"):
            tables = parts.read_part(context.storage, seeds, context.plan.settings_digest, job.tables)
        yield parts.select_seeds(tables, job.seeds)
