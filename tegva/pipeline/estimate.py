"""`tegva build --dry-run`: estimate a build's time and disk from a few episodes that are made in memory."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from tegva import simulation
from tegva.dataset.replicates import replicate_counts
from tegva.dataset.writing.index import index_episodes
from tegva.dataset.writing.jobs import plan_jobs
from tegva.pipeline import planning
from tegva.pipeline.build import parse_shard, with_flags
from tegva.pipeline.canary import identify
from tegva.pipeline.status import stored_lengths
from tegva.recipe import load_recipe
from tegva.recipe.loading import RecipeSource
from tegva.simulation.settings import Settings
from tegva.store import parts
from tegva.store.storage import Storage, open_storage
from tegva.store.versions import notices_for
from tegva.work.runners import check_workers, open_runner, usable_cores

SAMPLE_PARTS = 3
PRECISE_SAMPLE_PARTS = 6  # with a precision, one episode can take ten times as long as the next


@dataclass(frozen=True)
class Estimate:
    """What `tegva.estimate` returns: the plan of a build, and what it would take."""

    path: str
    recipe: dict[str, Any]
    process_model: str
    results_version: int
    episodes: int
    first_seed: int
    parts: int
    episodes_to_simulate: int  # leaves out those that are stored, and those of other shards
    sample_episodes: int
    mean_replicates: float  # of a decision in the sample
    workers: int
    cpu_seconds: float
    wall_seconds: float
    size: int  # bytes, of the whole finished build
    notices: list[str]  # what the build would warn of


def estimate(
    path: str | os.PathLike[str],
    recipe: RecipeSource | None = None,
    *,
    episodes: int | None = None,
    first_seed: int | None = None,
    replicates: int | None = None,
    precision: float | str | None = None,
    overrides: Mapping[str, Any] | None = None,
    kernel: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    shard: str | tuple[int, int] | None = None,
) -> Estimate:
    """Return what `tegva.build` would take with the same arguments, on cores like this machine's.

    A few episodes are simulated in memory, and their time and size are scaled up. Nothing is written in `path`.
    """
    storage = open_storage(path)
    share = parse_shard(shard)
    check_workers(workers, ray)
    overrides = with_flags(
        overrides, episodes=episodes, first_seed=first_seed, replicates=replicates, precision=precision
    )
    request = planning.resolve(storage, recipe, overrides, kernel)
    sample_parts = PRECISE_SAMPLE_PARTS if request.recipe.labels.wanted_error else SAMPLE_PARTS
    return estimate_request(
        storage, request, request.plan.seeds[: sample_parts * request.plan.part_size], workers, share
    )


def estimate_request(
    storage: Storage, request: planning.Request, sample: range, workers: int | None, share: slice | None = None
) -> Estimate:
    """Estimate a resolved request by simulating the seeds in `sample`."""
    plan = request.plan
    superseded = request.stored and request.stored.settings_digest != plan.settings_digest
    stored = {} if superseded else stored_lengths(storage.sizes(parts.FOLDER))
    own_parts = plan.parts()[share or slice(None)]
    to_simulate = sum(max(0, len(seeds) - stored.get(seeds.start, 0)) for seeds in own_parts)
    with open_runner(1, None, users_code=request.runs_users_code) as runner:
        ((simulating, assembling, size, replicates),) = runner.map(partial(_measure, request.settings()), [sample])
    workers = workers or usable_cores()
    cpu_seconds = simulating * to_simulate + (0 if share else assembling * len(plan.seeds))
    return Estimate(
        path=storage.location,
        recipe=plan.recipe,
        process_model=plan.process_model,
        results_version=plan.results_version,
        episodes=len(plan.seeds),
        first_seed=plan.seeds.start,
        parts=len(plan.parts()),
        episodes_to_simulate=to_simulate,
        sample_episodes=len(sample),
        mean_replicates=replicates,
        workers=workers,
        cpu_seconds=cpu_seconds,
        wall_seconds=cpu_seconds / min(workers, max(1, len(own_parts))),
        size=round(size * len(plan.seeds)),
        notices=notices_for(plan),
    )


def _measure(settings: Settings, seeds: range) -> tuple[float, float, float, float]:
    """Return an episode's mean CPU seconds to make and to assemble, its bytes, and a decision's mean replicates."""
    identify(settings)
    started = time.process_time()
    tables = simulation.raw_tables(settings, seeds)
    size = len(parts.encode_part(tables, seeds, ""))
    simulating = time.process_time() - started
    recipe = load_recipe(settings.recipe, {"episodes": len(seeds)})
    jobs = [job for job in plan_jobs(index_episodes(tables), recipe) if job.seeds]
    for _ in range(2):  # the first round loads libraries
        started = time.process_time()
        derived = sum(
            len(data) for job in jobs for _, data in job.render(iter([parts.select_seeds(tables, job.seeds)]), recipe)
        )
    assembling, counts = time.process_time() - started, replicate_counts(tables["decisions"], tables["rollouts"])
    replicates = float(counts.mean()) if len(counts) else recipe.replicates
    return simulating / len(seeds), assembling / len(seeds), (size + derived) / len(seeds), replicates
