"""The `splits` export: the seeds and decision ids of each split, with the rule that made them and their checksums."""

import csv
import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from tegva.dataset.reading.split import Split
from tegva.dataset.split_rule import FRACTIONS, RULE, SPLITS
from tegva.release.exports.contents import Release, file_checksum

_LISTS = tuple(f"{split}_{kind}.csv" for split in SPLITS for kind in ("seeds", "decisions"))
FILES = (*_LISTS, "splits.json")


def write(release: Release, folder: Path) -> None:
    counts = {}
    for name, split in release.data.items():
        release.notify(name)
        seeds, steps = (split.array(array).tolist() for array in ("dec_episode_seed", "dec_step"))
        decisions = Counter(seeds)
        episodes = _every_seed(split) if release.data.recipe else list(decisions)
        _write_csv(folder / f"{name}_seeds.csv", ("seed", "decisions"), ((seed, decisions[seed]) for seed in episodes))
        _write_csv(folder / f"{name}_decisions.csv", ("seed", "step"), zip(seeds, steps, strict=True))
        counts[name] = {"seeds": len(episodes), "seeds_with_decisions": len(decisions), "decisions": len(seeds)}
    record = {
        "rule": RULE,
        "fractions": FRACTIONS,
        "splits": counts,
        "sha256": {name: file_checksum(folder / name) for name in _LISTS},
        "provenance": release.provenance,
    }
    (folder / FILES[-1]).write_bytes(json.dumps(record, indent=1).encode() + b"\n")


def _every_seed(split: Split) -> list[int]:
    return split.records("episodes")["seed"].tolist()


def _write_csv(path: Path, header: tuple[str, ...], rows: Iterable[tuple[int, int]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
