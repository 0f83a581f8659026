"""Models as NumPy archives: arrays, and one JSON text for the rest. Loading runs no code from the file."""

import io
import json
import zipfile
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tegva.behaviour.chains import MarkovChain, MixtureTransition, Uniform
from tegva.behaviour.hmpm import HMPM
from tegva.behaviour.mmc import MaxMarkovChain
from tegva.behaviour.model import Model
from tegva.behaviour.tree import ActionTree
from tegva.behaviour.two_stage import CategoricalHMM, TwoStage
from tegva.errors import InputError
from tegva.store.storage import open_storage

FORMAT = 1
CLASSES: dict[str, type[Model]] = {
    kind.__name__: kind
    for kind in (Uniform, MarkovChain, MixtureTransition, MaxMarkovChain, HMPM, CategoricalHMM, TwoStage)
}


def write_file(path: str | PathLike[str], data: bytes) -> None:
    """Whole or not at all."""
    path = Path(path)
    if path.is_dir() or any(parent.is_file() for parent in path.parents):
        raise InputError(f"Cannot write {path}: it is a folder, or lies inside a file. Name a file.")
    open_storage(path.parent).write(path.name, data)


def save_model(model: Model, path: str | PathLike[str], source: dict[str, Any] | None = None) -> None:
    """`source` tells the command line how to read further logs for this model."""
    check_is_fitted(model)
    arrays: dict[str, Any] = {}
    header = {
        "format": FORMAT,
        "actions": model.tree_.leaves,
        "descriptors": list(model.tree_.descriptors.items()),
        "model": _describe(model, "", arrays),
        "source": source,
    }
    buffer = io.BytesIO()
    text = json.dumps(header, default=lambda array: array.tolist())
    np.savez_compressed(buffer, allow_pickle=False, header=np.array(text), **arrays)
    write_file(path, buffer.getvalue())


def load_model(path: str | PathLike[str]) -> Model:
    return load_with_source(path)[0]


def load_with_source(path: str | PathLike[str]) -> tuple[Model, dict[str, Any] | None]:
    try:
        with Path(path).expanduser().open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        header = json.loads(arrays["header"].item())
        if header["format"] == FORMAT:
            tree = ActionTree(header["actions"], {tuple(node): rows for node, rows in header["descriptors"]})
            return _restore(header["model"], "", arrays, tree), header["source"]
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a model. Make one with `tegva behaviour fit`.") from error
    raise InputError(f"{path} is a model of format {header['format']}, which needs a newer tegva.")


def _describe(model: Model, prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    fitted = {name: value for name, value in vars(model).items() if name.endswith("_") and name != "tree_"}
    parts = {name: value for name, value in fitted.items() if isinstance(value, Model)}
    arrays.update({prefix + name: value for name, value in fitted.items() if name not in parts})
    return {
        "class": type(model).__name__,
        "settings": model.get_params(),
        "arrays": [name for name in fitted if name not in parts],
        "parts": {name: _describe(part, f"{prefix}{name}.", arrays) for name, part in parts.items()},
    }


def _restore(description: dict[str, Any], prefix: str, arrays: dict[str, Any], tree: ActionTree) -> Model:
    model = CLASSES[description["class"]](**description["settings"])
    model.tree_ = tree
    for name in description["arrays"]:
        setattr(model, name, arrays[prefix + name][()])
    for name, part in description["parts"].items():
        setattr(model, name, _restore(part, f"{prefix}{name}.", arrays, tree))
    return model
