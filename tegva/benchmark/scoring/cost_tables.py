"""Writes and reads a user's table of predicted costs, which has a row for each seed, step and action."""

import io
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from tegva.benchmark.sample import no_decisions
from tegva.dataset.reading.reader import Dataset, Location, open_dataset
from tegva.dataset.split_rule import SPLITS, split_of
from tegva.errors import InputError
from tegva.importer.options import UNSAID, Spelling
from tegva.store.archives import write_file
from tegva.vocabulary.candidates import CANDIDATE_NAMES

Key = tuple[int, int, str]
COLUMNS = ("seed", "step", "action", "cost")
SPLIT_GROUPS = {name: (name,) for name in SPLITS} | {"dev": ("train", "val"), "all": tuple(SPLITS)}
MOST_NAMED = 5
_ACTION_NAMED = {name.casefold(): name for name in CANDIDATE_NAMES.values()}


def write_template(data: Dataset | Location, path: str | os.PathLike[str], split: str = "val") -> int:
    """Write a table with a row for each candidate of a split and an empty `cost`. Return the number of rows.

    The file is Parquet if its name ends in .parquet, and CSV otherwise. An existing file is never replaced. `split` is
    train, val, test, dev (train and val) or all. Fill in the costs, and give the file to `evaluate` as a model.
    """
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods"):
        raise InputError(f"The template cannot be {path}. Name a .csv file, which a spreadsheet may save as {suffix}.")
    keys = candidate_keys(data if isinstance(data, Dataset) else open_dataset(data), split)
    table = pa.table([*map(pa.array, zip(*keys, strict=True)), pa.nulls(len(keys), pa.float64())], COLUMNS)
    content = io.BytesIO()
    (parquet.write_table if suffix == ".parquet" else csv.write_csv)(table, content)
    write_file(path, content.getvalue(), replace=False)
    return len(table)


class CostTable:
    """A file of predicted costs, with the columns seed, step, action and cost."""

    def __init__(self, path: str | os.PathLike[str], spelling: Spelling = UNSAID) -> None:
        from tegva.importer.user_tables import read_table  # slow to import

        self.table = table = read_table(path, COLUMNS, spelling)
        actions = [_ACTION_NAMED.get("".join(text.casefold().split())) or text for text in table.text("action")]
        self.keys = list(zip(table.integers("seed").tolist(), table.integers("step").tolist(), actions, strict=True))
        self.values = table.numbers("cost", allow_missing=True)

    @property
    def splits(self) -> set[str]:
        """The names of the splits that the table has rows for."""
        return {split_of(seed) for seed in {key[0] for key in self.keys} if seed >= 0}

    def costs(self, data: Dataset, split: str, spare_splits: bool = False, among: Dataset | None = None) -> np.ndarray:
        """Return the cost of each of the split's candidates, or raise an InputError that lists the faulty rows.

        With `spare_splits`, rows of other splits are ignored. If `data` is a subset of `among`, so are the rows of the
        episodes that the subset leaves out.
        """
        wanted = candidate_keys(data, split)
        spare = set() if among is None else set(candidate_keys(among, split)) - set(wanted)
        elsewhere = {seed: split_of(seed) for seed in {key[0] for key in self.keys} if seed >= 0}
        elsewhere = {seed: name for seed, name in elsewhere.items() if name not in SPLIT_GROUPS[split]}
        rows: dict[Key, list[int]] = {}
        for row, key in enumerate(self.keys):
            if not (spare_splits and key[0] in elsewhere) and key not in spare:
                rows.setdefault(key, []).append(row)

        def hint(key: Key) -> str:
            if key[2].casefold() not in _ACTION_NAMED:
                return ": no action has this name"
            return f": this seed belongs to the {elsewhere[key[0]]} split" if key[0] in elsewhere else ""

        unknown, empty = rows.keys() - set(wanted), np.isnan(self.values).tolist()
        faults = {
            "unknown": [self._at(key, rows[key]) + hint(key) for key in rows if key in unknown],
            "duplicated": [self._at(key, places) for key, places in rows.items() if len(places) > 1],
            "missing": [describe(key) for key in wanted if key not in rows],
            "without a finite cost": [self._at(key, [row]) for key in rows for row in rows[key] if empty[row]],
        }
        if any(faults.values()):
            raise InputError(
                f"{self.table.path} must give one cost for each of the {len(wanted):,} candidates of the {split} "
                "split.\n"
                + "".join(listed(fault, found) for fault, found in faults.items() if found)
                + f"For the rows that it needs, use: tegva evaluate OUT --split {split} --template FILE"
            )
        return self.values[[rows[key][0] for key in wanted]]

    def _at(self, key: Key, rows: Sequence[int]) -> str:
        """Describe a key and the places in the file that hold it."""
        places = ", ".join(f"{self.table.unit} {self.table.lines[row]}" for row in rows[:MOST_NAMED])
        return f"{describe(key)} ({places})"


def candidate_keys(data: Dataset, split: str) -> list[Key]:
    """Return the seed, step and action name of each candidate of a split, in the dataset's order."""
    if split not in SPLIT_GROUPS:
        raise InputError(f"There is no split {split!r}. Choose one of: {', '.join(SPLIT_GROUPS)}.")
    seeds, steps, sizes, actions = (
        np.concatenate([data[name].array(array) for name in SPLIT_GROUPS[split]])
        for array in ("dec_episode_seed", "dec_step", "dec_n_candidates", "cand_action")
    )
    if not len(seeds):
        raise InputError(no_decisions(data, split))
    names = [CANDIDATE_NAMES[action] for action in actions]
    return list(zip(seeds.repeat(sizes).tolist(), steps.repeat(sizes).tolist(), names, strict=True))


def describe(key: Key) -> str:
    return "seed {}, step {}, action {!r}".format(*key)


def listed(fault: str, found: list[str]) -> str:
    """Return the lines of an error message that count the rows with one fault and name the first few."""
    more = [f"and {len(found) - MOST_NAMED:,} more"] if len(found) > MOST_NAMED else []
    return f"  Rows {fault}: {len(found):,}\n" + "".join(f"    {line}\n" for line in found[:MOST_NAMED] + more)
