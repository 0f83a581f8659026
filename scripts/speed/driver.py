"""At how many workers a build of a million stress episodes stops scaling on Ray.

    python scripts/speed/driver.py [FOLDER or s3://BUCKET/PREFIX] [--ray ADDRESS]

A small real build gives a worker's time for an episode, and real messages. Ray then carries those messages with no
work behind them, the driver's own steps run on the summaries repeated to full size, and single requests to the
storage are timed. The build stops scaling where the time that more workers cannot shorten equals the time they can.
"""

import argparse
import dataclasses
import math
import pickle
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import psutil

import tegva
from tegva.dataset.split_rule import split_codes
from tegva.dataset.writing.jobs import Job, plan_jobs
from tegva.pipeline import tasks
from tegva.pipeline.receipts import Receipt
from tegva.pipeline.tasks import AssemblyOrder, BuildContext, PartOrder, PartSummary
from tegva.recipe import load_recipe
from tegva.store import s3
from tegva.store.manifest import FOLDERS, FileRecord, Manifest, Plan, content_hash, finished_manifest
from tegva.store.parts import part_name
from tegva.store.sealed import seal
from tegva.store.storage import Storage, open_storage
from tegva.work.runners import open_runner
from tegva.work.runners.ray_tasks import RayRunner, batch_size

SAMPLE, FULL, WORKERS = 96, 1_000_000, 2000
PAGE = 1000  # files in one answer of a listing


class Cost(NamedTuple):
    """The seconds that something took, by the clock and of this process's CPU."""

    wall: float
    cpu: float

    @classmethod
    def of(cls, work: Callable[[], object], repeats: int = 1) -> "Cost":
        walls, cpu = [], time.process_time()
        for _ in range(repeats):
            started = time.perf_counter()
            work()
            walls.append(time.perf_counter() - started)
        return cls(median(walls), (time.process_time() - cpu) / repeats)

    def __str__(self) -> str:
        return f"{self.wall * 1e3:.1f} ms ({self.cpu * 1e3:.1f} ms of CPU)"


class LargeCluster(RayRunner):
    """Keeps as many tasks in flight as a large cluster would."""

    live_workers = WORKERS


def driver_seconds(order: object, reply: object, items: int, items_in_a_task: int = 1) -> float:
    """Return the driver's CPU time for each Ray task that carries so many of these orders and replies."""
    answer = partial(next, iter([reply]))  # each call unpickles its own copy
    with patch("tegva.work.runners.ray_tasks.batch_size", lambda *_: items_in_a_task):
        return Cost.of(lambda: list(LargeCluster().map(answer, [order] * items))).cpu * items_in_a_task / items


def ray_tasks_for(items: int) -> int:
    count = 0
    while items:
        items, count = items - batch_size(WORKERS, items), count + 1
    return count


def lay_out(context: BuildContext, plan: Plan, summaries: list[PartSummary]) -> tuple[list[Job], list[str], int]:
    """Do the steps that the driver does alone. Return the jobs, the names of all files and the manifest's size."""
    index = np.concatenate([summary.episode_index for summary in summaries])
    index["seed"], index["split"] = plan.seeds, split_codes(np.array(plan.seeds))
    jobs = plan_jobs(index, context.recipe)
    names = [*map(part_name, plan.parts()), *(name for job in jobs for name in job.files)]
    digests = (digest for summary in summaries for digest in summary.episode_digests)
    files = dict.fromkeys(names, summaries[0].record)
    manifest = Manifest(plan, content_hash(digests, plan.recipe["costs"]), {}, {}, files)
    seal(Receipt.of(manifest)._asdict(), large=True)  # a build stores this in pieces
    return jobs, names, len(manifest.to_bytes())


def requests(storage: Storage, part: bytes) -> dict[str, Cost]:
    """Time single requests to the storage, and delete what they wrote."""
    names = [f"page/{number}" for number in range(PAGE)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda name: storage.write(name, b"."), names))
        costs = {
            "write a part": Cost.of(lambda: storage.write("part", part), 30),
            "read a part": Cost.of(lambda: storage.read("part"), 30),
            "write a chunk": Cost.of(lambda: storage.write("chunk", part[:10_000]), 30),
            "list a page": Cost.of(lambda: storage.sizes("page"), 9),
            "write 10 MB": Cost.of(lambda: storage.write("large", bytes(10_000_000)), 3),
        }
        list(threads.map(storage.delete, [*names, "part", "chunk", "large"]))
    return costs


def pages_in_a_row(names: list[str]) -> int:
    """Return how many requests the listings at the end of a build make one after another."""
    pages = {folder: math.ceil(count / PAGE) for folder, count in Counter(n.rpartition("/")[0] for n in names).items()}
    tops = [[count for folder, count in pages.items() if folder.startswith(top)] or [1] for top in FOLDERS]
    return s3.FEW_FILES // PAGE + max(max(own) + (sum(own) - max(own)) // s3.LISTINGS_AT_ONCE for own in tops)


def main(place: str, ray: str, folder: str) -> None:
    build = partial(tegva.build, recipe="stress", workers=1, progress=False)
    build(f"{folder}/warm", episodes=1)
    per_episode = Cost.of(lambda: build(f"{folder}/sample", episodes=SAMPLE)).cpu / SAMPLE
    storage = open_storage(f"{folder}/sample")
    small = finished_manifest(storage).plan
    context = BuildContext(storage, small, load_recipe(small.recipe))
    sample = [tasks.summarise_part(context, seeds) for seeds in small.parts()]
    small_scaler = plan_jobs(np.concatenate([summary.episode_index for summary in sample]), context.recipe)[0]
    scaler_per_episode = Cost.of(lambda: tasks.assemble(context, AssemblyOrder(small_scaler, {}))).cpu / SAMPLE

    plan = dataclasses.replace(small, recipe=small.recipe | {"episodes": FULL})
    parts, packed = len(plan.parts()), [pickle.dumps(summary) for summary in sample]
    summaries = [pickle.loads(packed[number % len(packed)]) for number in range(parts)]
    started = time.process_time()
    jobs, names, manifest_bytes = lay_out(context, plan, summaries)
    alone, memory = time.process_time() - started, psutil.Process().memory_info().rss
    reads = sum(len(plan.parts(job.seeds)) for job in jobs)
    print(f"{FULL:,} episodes: {parts:,} parts, {len(jobs):,} blocks, {len(names):,} files, {reads:,} reads of a part")
    print(f"A worker: {per_episode * plan.part_size:.2f} s of CPU for a part and its share of assembly")
    print(f"The driver alone: {alone:.1f} s, then {memory / 1e9:.1f} GB; the manifest: {manifest_bytes / 1e6:.0f} MB")

    order, job = PartOrder(sample[0].seeds, None), jobs[len(jobs) // 2]
    assembled = tasks.Assembled({name: FileRecord.of(name.encode()) for name in job.files}, 0, {})
    most = batch_size(WORKERS, parts)
    with open_runner(2, ray):
        driver_seconds(order, sample[0], 20)
        single = driver_seconds(order, sample[0], 3 * WORKERS)
        per_part = (driver_seconds(order, sample[0], 3 * WORKERS, most) - single) / (most - 1)
        per_block = driver_seconds(AssemblyOrder(job, {}), assembled, WORKERS)
    print(f"The driver: {single * 1e3:.2f} ms for a Ray task with one part, {per_part * 1e3:.2f} ms for each further")
    print(f"part, and {per_block * 1e3:.2f} ms for a block. The parts go in {ray_tasks_for(parts):,} tasks")
    feeding = ray_tasks_for(parts) * (single - per_part) + parts * per_part + len(jobs) * per_block

    part = storage.read(part_name(sample[0].seeds))
    costs = requests(open_storage(f"{place}/{uuid.uuid4().hex}"), part)
    print(*(f"To {what}: {cost}" for what, cost in costs.items()), f"A part has {len(part) / 1e3:.0f} kB", sep="\n")
    for delay in (0, 0.02, 0.1):
        write, read, chunk, page, large = (cost.wall + delay for cost in costs.values())
        shared = per_episode * FULL + parts * write + reads * read + (len(names) - parts) * chunk
        scaler = len(jobs[0].seeds) * (scaler_per_episode + read / plan.part_size) + len(jobs[0].files) * chunk
        listing = pages_in_a_row(names) * page + len(names) / PAGE * costs["list a page"].cpu
        serial = {"tasks": feeding, "alone": alone, "scaler": scaler, "listing": listing}
        serial["manifest"] = delay + (large - delay) * manifest_bytes / 1e7
        steps = ", ".join(f"{step} {seconds:.0f} s" for step, seconds in serial.items())
        print(
            f"With {delay * 1e3:.0f} ms more for each request, the workers share {shared:,.0f} s. Not shared: {steps}"
        )
        print(f"    It stops scaling at {shared / sum(serial.values()):,.0f} workers")
        print(f"    The driver could keep {shared / feeding:,.0f} busy")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("place", nargs="?", help="where to time the requests; by default a temporary folder")
    parser.add_argument("--ray", default="local")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(arguments.place or temporary, arguments.ray, temporary)
