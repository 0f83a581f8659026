"""Gets costs from a user's own model, which is a function from a batch to its candidates' costs."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tegva.benchmark.sample import Sample
from tegva.benchmark.scoring.cost_tables import candidate_keys, describe, listed
from tegva.dataset.fields import ARRAYS
from tegva.dataset.reading.reader import Dataset, Location, open_dataset
from tegva.dataset.scaler import Scaler
from tegva.errors import InputError

Model = Callable[[Mapping[str, np.ndarray]], Any]
BATCH = 64


class Scaling(NamedTuple):
    """The scaler that is applied to the payloads for a user's models, which do not carry one of their own."""

    scaler: Scaler
    owner: str  # the set that it comes from, in words
    chosen: bool  # whether the user named it

    def notice(self, models: Iterable[str]) -> str:
        advice = "" if self.chosen else " For a model that was trained on another build, name that with --scaler."
        return f"Payloads for {', '.join(models)} were scaled by the scaler of {self.owner}.{advice}"


def scaling_of(data: Dataset | None, scaler: Scaler | Dataset | Location | None, models: Collection[str]) -> Scaling:
    """Return the scaling for these models: that of `scaler` if it is given, and otherwise that of `data`."""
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
    return Scaling(owner.scaler, owner.title, chosen=scaler is not None)


def costs_of_model(name: str, model: Model, sample: Sample, scaler: Scaler | None = None) -> np.ndarray:
    """Return the model's cost for each candidate of the sample.

    The model gets the batches of `Split.batches`, with only the arrays that are inputs.
    """
    data = sample.data.reopen(scaled=True, scaler=scaler or sample.scaler, hidden=False, test_labels=False)
    pieces = []
    for split in (data[each] for each in sample.split_names):
        for batch in split.batches(BATCH, names=[each for each in split.names if ARRAYS[each].role == "input"]):
            offered = batch["cand_mask"].copy()  # the model may write in its input
            pieces.append(offered_costs(name, model(batch), offered))
    costs = np.concatenate(pieces)
    if len(bad := np.flatnonzero(~np.isfinite(costs))):
        keys = candidate_keys(sample.data, sample.split)
        faults = listed("without a finite cost", [describe(keys[row]) for row in bad])
        raise InputError(f"The model {name} must give each candidate a finite cost.\n{faults}".rstrip())
    return costs


def offered_costs(name: str, returned: Any, offered: np.ndarray) -> np.ndarray:
    """Check what a model returned, and flatten it to one cost for each candidate that `offered` marks."""
    shapes = f"{offered.shape} like batch['cand_mask'], or ({offered.sum()},) without the padding"
    try:
        # A tensor's `tolist` works on any device, and with gradients on.
        costs = np.array(returned.tolist() if hasattr(returned, "tolist") else returned, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The model {name} must return numbers of the shape {shapes}: {error}") from error
    if costs.shape not in (offered.shape, (offered.sum(),)):
        raise InputError(f"The model {name} returned costs of the shape {costs.shape}. It must be {shapes}.")
    return costs[offered] if costs.ndim == 2 else costs
