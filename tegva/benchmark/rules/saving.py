"""Saves and loads fitted rules. Each is an npz file of plain arrays and a JSON header, so loading runs no code."""

import os
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

import numpy as np

from tegva.benchmark.rules.base import FittedRule
from tegva.benchmark.rules.network import INSTALL_ADVICE, torch_is_installed
from tegva.dataset.scaler import Scaler
from tegva.errors import InputError
from tegva.store.archives import files_in, read_archive, write_archive
from tegva.vocabulary import PAYLOAD_WIDTH, PUBLISHED

File = str | os.PathLike[str]
FORMAT = "tegva-rule/1"
SUFFIX = ".rule.npz"
MODULE_OF = {
    "BoostedRule": "tegva.benchmark.rules.boosted",
    "DepartingRule": "tegva.benchmark.rules.departing",
    "ThresholdRule": "tegva.benchmark.rules.threshold",
    "NetworkRule": "tegva.benchmark.rules.network.rule",
}


class NeedsTorchError(InputError):
    """A saved rule is a network, and PyTorch is not installed."""

    pass


def save_rule(rule: FittedRule, folder: File) -> None:
    """Write the rule to NAME.rule.npz in the folder, replacing any file of that name."""
    header = {"format": FORMAT, "class": type(rule).__name__, "name": rule.name}
    write_archive(
        Path(folder, rule.name + SUFFIX),
        header | {"settings": rule.settings, "scaler": rule.scaler.to_json()},
        {"trained_on": rule.trained_on, "tuned_on": rule.tuned_on, **rule.arrays()},
    )


def load_rule(path: File) -> FittedRule:
    """Return the rule in a NAME.rule.npz file that `tegva evaluate --save` wrote.

    Its `costs(decisions)` gives a cost for each candidate, and its `choose(decisions)` an action for each decision.
    """
    with read_archive(path, FORMAT, "a whole saved rule", "Make one with `tegva evaluate --save`.") as (header, arrays):
        if header["class"] == "NetworkRule" and not torch_is_installed():
            raise NeedsTorchError(f"{path} is a network, and {INSTALL_ADVICE}.")
        scaler = Scaler.from_json(header["scaler"])
        sources = len(PUBLISHED.sources)
        scaler.apply(np.arange(sources), np.zeros((sources, PAYLOAD_WIDTH)))  # a malformed scaler fails here
        seeds = {name: arrays[name].astype(np.int64).ravel() for name in ("trained_on", "tuned_on")}
        kind = getattr(import_module(MODULE_OF[header["class"]]), header["class"])
        return kind.restore(arrays, name=str(header["name"]), scaler=scaler, settings=header["settings"], **seeds)


def rule_files(paths: File | Iterable[File]) -> list[File]:
    """Return the files that these paths name. A folder stands for all the saved rules in it."""
    found: list[File] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        files = files_in(path, SUFFIX)
        if not files:
            raise InputError(
                f"{path} holds no saved rule (*{SUFFIX}). Make some with: tegva evaluate OUT --save FOLDER"
            )
        found += files
    return found
