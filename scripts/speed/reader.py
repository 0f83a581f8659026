"""Time one shuffled epoch over a build's training split: through `tegva.open`, and from the npz export with NumPy.

    python scripts/speed/reader.py OUT [--npz FOLDER]

Each way runs in a fresh process, whose CPU time and peak memory are its own.
"""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
from cyclopts import run

import tegva
from tegva.dataset.reading.reader import open_dataset  # here, so that importing is not timed

BATCH = 64
EVIDENCE = ("payload", "source", "kind", "event_time", "arrival_time", "valid_until", "retracted_at")
CANDIDATES = ("cand_features", "y_J_belief")


def reader_epoch(out: str) -> int:
    batches = open_dataset(out).train.batches(BATCH, shuffle=True, names=(*EVIDENCE, *CANDIDATES))
    return sum(int(batch["present"].sum()) for batch in batches)


def npz_epoch(folder: str) -> int:
    """What a user of the published files does: load the arrays, then index each batch and mask it by validity."""
    with np.load(Path(folder, "train.npz")) as file:
        arrays = {name: file[name] for name in (*EVIDENCE, *CANDIDATES, "decision_time", "dec_n_candidates")}
    counts = arrays["dec_n_candidates"]
    first, order, items = np.cumsum(counts) - counts, np.random.default_rng(0).permutation(len(counts)), 0
    for rows in np.split(order, range(BATCH, len(order), BATCH)):
        batch = {name: arrays[name][rows] for name in EVIDENCE}
        candidates = first[rows, None] + np.arange(counts[rows].max()) % counts[rows, None]
        batch |= {name: arrays[name][candidates] for name in CANDIDATES}
        now = arrays["decision_time"][rows, None]
        items += int(
            ((batch["arrival_time"] <= now) & (now < batch["valid_until"]) & (now < batch["retracted_at"])).sum()
        )
    return items


def timed(epoch: Callable[[str], int], path: str) -> tuple[int, float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    return epoch(path), time.perf_counter() - wall, time.process_time() - cpu


def measured(label: str, epoch: Callable[[str], int], path: str) -> tuple[int, float]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        worker = psutil.Process(multiprocessing.active_children()[0].pid)
        result, peak = pool.apply_async(timed, (epoch, path)), 0
        while not result.ready():
            peak = max(peak, worker.memory_info().rss)
            result.wait(0.01)
        items, wall, cpu = result.get()
    print(f"{label:12} {wall:7.2f} s  {cpu:7.2f} CPU s  {peak / 1e6:7.0f} MB at most")
    return items, cpu


def main(out: str, npz: str | None = None) -> None:
    """Give --npz an export of OUT to save making one."""
    print(tegva.open(out).train)
    with tempfile.TemporaryDirectory() as scratch:
        folder = npz or str(tegva.export(out, scratch, "npz")[0].parent)
        (ours, our_time), (theirs, their_time) = (
            measured("tegva.open", reader_epoch, out),
            measured("np.load", npz_epoch, folder),
        )
    if ours != theirs:
        raise SystemExit(f"The two epochs differ: {ours:,} and {theirs:,} valid items.")
    print(f"Both saw {ours:,} valid items. np.load takes {their_time / our_time:.1f} times the CPU time of tegva.open.")


if __name__ == "__main__":
    run(main)
