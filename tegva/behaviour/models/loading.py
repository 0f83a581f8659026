"""Load the models that `Model.save` writes."""

from os import PathLike
from typing import Any

import numpy as np

from tegva.behaviour.logs.action_tree import ActionTree
from tegva.behaviour.models.base import FORMAT, Model
from tegva.behaviour.models.markov_chains import MarkovChain, MixtureTransition, Uniform
from tegva.behaviour.models.max_markov_chain import MaxMarkovChain
from tegva.behaviour.models.preference_model import HMPM
from tegva.behaviour.models.two_stage import CategoricalHMM, TwoStage
from tegva.store.archives import read_archive

CLASSES: dict[str, type[Model]] = {
    kind.__name__: kind
    for kind in (Uniform, MarkovChain, MixtureTransition, MaxMarkovChain, HMPM, CategoricalHMM, TwoStage)
}


def load_model(path: str | PathLike[str]) -> Model:
    """Return the fitted model in a file that `Model.save` or `tegva behaviour fit` wrote."""
    return load_with_source(path)[0]


def load_with_source(path: str | PathLike[str]) -> tuple[Model, dict[str, Any] | None]:
    """Return a saved model, and the record of how its log was read. That is None if it was saved without one."""
    with read_archive(path, FORMAT, "a model", "Make one with `tegva behaviour fit`.") as (header, arrays):
        tree = ActionTree(header["actions"], {tuple(node): rows for node, rows in header["descriptors"]})
        return _restore(header["model"], "", arrays, tree), header["source"]


def _restore(description: dict[str, Any], prefix: str, arrays: dict[str, np.ndarray], tree: ActionTree) -> Model:
    model = CLASSES[description["class"]](**description["settings"])
    model.tree_ = tree
    for name in description["arrays"]:
        setattr(model, name, arrays[prefix + name][()])
    for name, part in description["parts"].items():
        setattr(model, name, _restore(part, f"{prefix}{name}.", arrays, tree))
    return model
