"""A user's own model: a Python callable, or a table of predicted costs keyed by seed, step and action."""

import os
import runpy
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tegva.benchmark.sample import Sample
from tegva.dataset.fields import ARRAYS
from tegva.dataset.reader import Dataset, Location, open_dataset
from tegva.dataset.scaler import Scaler
from tegva.dataset.split_rule import split_of
from tegva.errors import InputError
from tegva.importer.user_tables import UserTable, read_table
from tegva.vocabulary import ACTION_NAMES

Model = Callable[[Mapping[str, np.ndarray]], Any]
Key = tuple[int, int, str]
COLUMNS = ("seed", "step", "action", "cost")
BATCH = 64
MOST_NAMED = 5
_ACTION_NAMED = {name.casefold(): name for name in ACTION_NAMES}


def write_template(data: Dataset | Location, path: str | os.PathLike[str], split: str = "val") -> int:
    """Write a row for each candidate, with an empty `cost`, as CSV or (if so named) Parquet. Returns the rows."""
    import pyarrow as pa
    from pyarrow import csv, parquet

    seeds, steps, actions = zip(*_keys(Sample(data, split)), strict=True)
    table = pa.table([pa.array(seeds), pa.array(steps), pa.array(actions), pa.nulls(len(seeds), pa.float64())], COLUMNS)
    path = Path(path).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            (parquet.write_table if path.suffix.lower() == ".parquet" else csv.write_csv)(table, file)
    except OSError as error:
        raise InputError(f"Cannot write the template {path}: {error.strerror}. Choose another name.") from error
    return len(table)


def costs_in_file(path: str | os.PathLike[str], sample: Sample) -> np.ndarray:
    """The file's cost of each of the sample's candidates."""
    table = read_table(Path(path).expanduser(), expect=COLUMNS)
    actions = [_ACTION_NAMED.get(text.casefold().replace(" ", "")) or text for text in table.text("action")]
    given = list(zip(table.integers("seed").tolist(), table.integers("step").tolist(), actions, strict=True))
    costs, wanted = table.numbers("cost", allow_missing=True), _keys(sample)
    rows: dict[Key, list[int]] = {}
    for row, key in enumerate(given):
        rows.setdefault(key, []).append(row)

    def at(key: Key, places: Sequence[int]) -> str:
        return f"{_describe(key)} ({_places(table, places)})"

    unknown = rows.keys() - set(wanted)
    faults = {
        "unknown": [at(key, rows[key]) + _hint(key, sample) for key in rows if key in unknown],
        "duplicated": [at(key, places) for key, places in rows.items() if len(places) > 1],
        "missing": [_describe(key) for key in wanted if key not in rows],
        "without a finite cost": [at(given[row], [row]) for row in np.flatnonzero(np.isnan(costs)).tolist()],
    }
    if any(faults.values()):
        raise InputError(
            f"{path} must give one cost for each of the {len(wanted):,} candidates of the {sample.split} split.\n"
            + "".join(_listed(fault, found) for fault, found in faults.items() if found)
            + f"For the rows that it needs, use: --split {sample.split} --template FILE"
        )
    return costs[[rows[key][0] for key in wanted]]


def _keys(sample: Sample) -> list[Key]:
    row = sample.menus.decision
    actions = [ACTION_NAMES[action] for action in sample.action]
    return list(zip(sample.seed[row].tolist(), sample.step[row].tolist(), actions, strict=True))


def _describe(key: Key) -> str:
    return "seed {}, step {}, action {!r}".format(*key)


def _places(table: UserTable, rows: Sequence[int]) -> str:
    return ", ".join(f"{table.unit} {table.lines[row]}" for row in rows[:MOST_NAMED])


def _hint(key: Key, sample: Sample) -> str:
    seed, _, action = key
    if action.casefold() not in _ACTION_NAMED:
        return ": no action has this name"
    if seed >= 0 and split_of(seed) not in sample.split_names:
        return f": this seed belongs to the {split_of(seed)} split"
    return ""


def _listed(fault: str, found: list[str]) -> str:
    more = [f"and {len(found) - MOST_NAMED:,} more"] if len(found) > MOST_NAMED else []
    return f"  Rows {fault}: {len(found):,}\n" + "".join(f"    {line}\n" for line in found[:MOST_NAMED] + more)


class Scaling(NamedTuple):
    """How payloads are scaled for a user's models, which cannot say what they were trained on."""

    scaler: Scaler
    owner: str
    chosen: bool

    def notice(self, models: Iterable[str]) -> str:
        advice = "" if self.chosen else " For a model that was trained on another build, name that with --scaler."
        return f"Payloads for {', '.join(models)} were scaled by the scaler of {self.owner}.{advice}"


def scaling_of(data: Dataset | None, scaler: Scaler | Dataset | Location | None, models: Collection[str]) -> Scaling:
    """That of `scaler` if it is given, or else that of the data."""
    if not models:
        raise InputError("--scaler sets what a --model reads, and none is given. A saved rule has its own scaler.")
    owner = data if scaler is None else scaler
    if owner is None:
        raise InputError("A model reads scaled payloads. Name its build with --scaler, or in place of the recipe.")
    if isinstance(owner, Scaler):
        return Scaling(owner, "your own choice", chosen=True)
    owner = owner if isinstance(owner, Dataset) else open_dataset(owner)
    if not owner.provenance["own_scaler"]:
        return Scaling(owner.scaler, f"another set, with which {owner.path} was opened", chosen=True)
    return Scaling(owner.scaler, owner.path, chosen=scaler is not None)


def costs_of_model(name: str, model: Model, sample: Sample, scaler: Scaler | None = None) -> np.ndarray:
    """The model gets what `Split.batches` gives, less everything but the inputs, and returns [batch, candidates]."""
    data = sample.data.reopen(scaled=True, scaler=scaler or sample.scaler, hidden=False, test_labels=False)
    pieces = []
    for split in (data[each] for each in sample.split_names):
        for batch in split.batches(BATCH, names=[each for each in split.names if ARRAYS[each].role == "input"]):
            offered = batch["cand_mask"].copy()  # the model may write in its input
            pieces.append(offered_costs(name, model(batch), offered))
    costs = np.concatenate(pieces)
    if len(bad := np.flatnonzero(~np.isfinite(costs))):
        keys = _keys(sample)
        listed = _listed("without a finite cost", [_describe(keys[row]) for row in bad])
        raise InputError(f"The model {name} must give each candidate a finite cost.\n{listed}".rstrip())
    return costs


def offered_costs(name: str, returned: Any, offered: np.ndarray) -> np.ndarray:
    """What a model returned, as one flat cost for each candidate that `offered` marks."""
    shapes = f"{offered.shape} like batch['cand_mask'], or ({offered.sum()},) without the padding"
    try:
        # A tensor's `tolist` works on any device, and with gradients on.
        costs = np.array(returned.tolist() if hasattr(returned, "tolist") else returned, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The model {name} must return numbers of the shape {shapes}: {error}") from error
    if costs.shape not in (offered.shape, (offered.sum(),)):
        raise InputError(f"The model {name} returned costs of the shape {costs.shape}. It must be {shapes}.")
    return costs[offered] if costs.ndim == 2 else costs


def import_model(address: str) -> Model:
    """The callable at FILE.py:NAME or package.module:NAME. This runs the file, which may import its neighbours."""
    place, _, name = address.rpartition(":")
    if not place or not name.isidentifier():
        raise InputError(f"A model is given as FILE.py:FUNCTION or MODULE:FUNCTION, not {address!r}.")
    if place.lower().endswith(".py"):
        file = Path(place).expanduser()
        if not file.is_file():
            raise InputError(f"There is no file {place}. Give the model as FILE.py:FUNCTION.")
        sys.path.insert(0, str(file.resolve().parent))  # as Python does: a neighbour beats an installed package
        contents = runpy.run_path(str(file))
    else:
        sys.path.insert(0, str(Path.cwd()))
        try:
            contents = vars(import_module(place))
        except (ModuleNotFoundError, TypeError) as error:
            raise InputError(f"Cannot import {place}: {error}. Install it, or give FILE.py:FUNCTION.") from error
    if not callable(contents.get(name)):
        raise InputError(f"{place} has no function {name}. Name one that takes a batch and returns its costs.")
    return contents[name]
