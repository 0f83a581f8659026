"""How many workers the driver of a build can feed, and what it does alone, for 100,000 stress episodes.

A small real build gives a worker's time for a part, and real messages. The runners then carry those messages with no
work behind them, and the driver's own steps run on the summaries repeated to full size. All times are CPU seconds.
"""

import dataclasses
import pickle
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np

import tegva
from tegva.dataset.scaler import FITTED_EPISODES
from tegva.dataset.split_rule import split_codes
from tegva.dataset.writing.jobs import plan_jobs
from tegva.pipeline import tasks
from tegva.pipeline.tasks import AssemblyOrder, BuildContext, PartOrder, PartSummary
from tegva.recipe import load_recipe
from tegva.store.manifest import FileRecord, Manifest, content_hash, finished_manifest
from tegva.store.parts import part_name
from tegva.store.storage import open_storage
from tegva.work.runners import open_runner

SAMPLE, FULL, MESSAGES = 96, 100_000, 2000


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def driver_seconds_per_task(ray: str | None, summary: PartSummary) -> float:
    answer = partial(next, iter([summary]))  # each call unpickles its own copy
    orders = [PartOrder(summary.seeds, None)] * MESSAGES
    with open_runner(2, ray) as runner:
        list(runner.map(answer, orders[:20]))
        return cpu_seconds(lambda: list(runner.map(answer, orders))) / MESSAGES


def steps_of_the_driver_alone(context: BuildContext, sample: list[PartSummary]) -> Manifest:
    plan = dataclasses.replace(context.plan, recipe=context.plan.recipe | {"episodes": FULL})
    packed = [pickle.dumps(summary) for summary in sample]
    summaries = [pickle.loads(packed[number % len(packed)]) for number in range(len(plan.parts()))]
    index = np.concatenate([summary.episode_index for summary in summaries])
    index["seed"], index["split"] = plan.seeds, split_codes(np.array(plan.seeds))
    names = [*map(part_name, plan.parts()), *(name for job in plan_jobs(index, context.recipe) for name in job.files)]
    digests = (digest for summary in summaries for digest in summary.episode_digests)
    files = {name: FileRecord.of(name.encode()) for name in names}
    manifest = Manifest(plan, content_hash(digests, plan.recipe["costs"]), {}, {}, files)
    manifest.to_bytes()
    return manifest


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        build = partial(tegva.build, recipe="stress", workers=1, progress=False)
        build(f"{folder}/warm", episodes=1)
        per_episode = cpu_seconds(lambda: build(f"{folder}/sample", episodes=SAMPLE)) / SAMPLE
        storage = open_storage(f"{folder}/sample")
        plan = finished_manifest(storage).plan
        context = BuildContext(storage, plan, load_recipe(plan.recipe))
        sample = [tasks.summarise_part(context, seeds) for seeds in plan.parts()]
        index = np.concatenate([summary.episode_index for summary in sample])
        scaler_job = AssemblyOrder(plan_jobs(index, context.recipe)[0], {})
        scaler = (
            cpu_seconds(lambda: tasks.assemble(context, scaler_job)) * FITTED_EPISODES / np.sum(index["split"] == 0)
        )

    per_part = per_episode * plan.part_size
    print(
        f"A worker: {per_part:.2f} s for a part, assembly included; {per_episode * FULL:,.0f} s for {FULL:,} episodes"
    )
    for name, ray in (("the pool", None), ("Ray", "local")):
        per_task = driver_seconds_per_task(ray, sample[0])
        print(
            f"The driver on {name}: {per_task * 1e3:.2f} ms for a task, so it feeds {per_part / per_task:,.0f} workers"
        )
    alone = cpu_seconds(lambda: steps_of_the_driver_alone(context, sample))
    tracemalloc.start()
    files = len(steps_of_the_driver_alone(context, sample).files)
    print(f"The driver alone: {alone:.1f} s and {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB, for {files:,} files")
    print(f"The longest task, which fits the scaler: at most {scaler:.1f} s")


if __name__ == "__main__":
    main()
