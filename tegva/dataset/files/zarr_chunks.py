"""The files of dataset.zarr: Zarr 3 arrays cut along their first axis into checksummed Zstandard chunks.

This module encodes and decodes the chunks itself, because the zarr package reads a missing chunk as fill values and is
slow to import.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from tegva.dataset.fields import ARRAYS, EVIDENCE_ARRAYS, array_shape, arrays_of
from tegva.dataset.split_rule import SPLITS
from tegva.vocabulary import PAYLOAD_WIDTH, Vocabulary

STORE = "dataset.zarr"
ROOT_METADATA = f"{STORE}/zarr.json"
EVIDENCE_CHUNK_ROWS = 64
_LEVEL = 1
_UTF8 = {"name": "vlen-utf8", "configuration": {}}
# The arrays of names that xarray attaches to each split, with their dimensions. The oldest builds lack them.
COORDINATES = {
    "source_name": ("source_code",),
    "payload_column_name": ("source_code", "payload_column"),
    "action_column_name": ("action_column",),
}


def array_path(split: str, name: str) -> str:
    """Return an array's path within the store. Hidden arrays lie in a subgroup."""
    return f"{split}/hidden/{name}" if ARRAYS[name].role == "hidden" else f"{split}/{name}"


def chunk_file(split: str, name: str, chunk: int) -> str:
    """Return the name of an array's chunk number `chunk`, relative to the build."""
    return f"{STORE}/{array_path(split, name)}/c.{chunk}" + ".0" * (len(ARRAYS[name].dims) - 1)


def chunk_rows(name: str, replicates: int) -> int:
    """Return the number of rows in each of an array's chunks.

    Evidence has short chunks, so that it can be shuffled. The other arrays' chunks shrink with many replicates, to
    bound memory.
    """
    if name in EVIDENCE_ARRAYS:
        return EVIDENCE_CHUNK_ROWS
    decisions = 16384 // max(replicates, 16)
    return decisions if ARRAYS[name].dims[0] == "decision" else 16 * decisions


def encode_chunk(name: str, pieces: list[np.ndarray], rows: int) -> bytes:
    """Join consecutive pieces of an array, pad them with zeros to `rows` rows, and return the chunk's bytes."""
    from numcodecs import Zstd

    padding = np.zeros((rows - sum(map(len, pieces)), *pieces[0].shape[1:]), pieces[0].dtype)
    chunk = np.concatenate([*pieces, padding], dtype=_stored_dtype(name), casting="equiv")
    return bytes(Zstd(level=_LEVEL, checksum=True).encode(chunk))


def decode_chunk(name: str, data: bytes, shape: list[int]) -> np.ndarray:
    """Return the whole chunk, with its padding, that `encode_chunk` wrote."""
    from numcodecs import Zstd

    chunk = np.empty(shape, _stored_dtype(name))
    Zstd().decode(data, chunk)
    return chunk


def _stored_dtype(name: str) -> np.dtype:
    return np.dtype(ARRAYS[name].dtype).newbyteorder("<")


def coordinate_files() -> list[str]:
    """Return the names of the files that hold the `COORDINATES`."""
    return [
        file
        for split in SPLITS
        for name in COORDINATES
        for file in (_coordinate_chunk(split, name), f"{STORE}/{split}/{name}/zarr.json")
    ]


def _coordinate_chunk(split: str, name: str) -> str:
    return f"{STORE}/{split}/{name}/c" + ".0" * len(COORDINATES[name])


def _coordinates(vocabulary: Vocabulary) -> dict[str, np.ndarray]:
    payloads = [(*columns, *[""] * (PAYLOAD_WIDTH - len(columns))) for columns in vocabulary.payload_columns]
    names = vocabulary.sources, payloads, vocabulary.action_columns
    return {name: np.array(each, object) for name, each in zip(COORDINATES, names, strict=True)}


def metadata_files(vocabulary: Vocabulary) -> list[str]:
    """Return the names of the zarr.json files, apart from those of the coordinates."""
    names = arrays_of(vocabulary)
    paths = [path for split in SPLITS for path in (split, f"{split}/hidden", *(array_path(split, n) for n in names))]
    return [*(f"{STORE}/{path}/zarr.json" for path in paths), ROOT_METADATA]


def metadata(attributes: dict[str, Any], replicates: int) -> Iterator[tuple[str, bytes]]:
    """Yield the name and bytes of every zarr.json and of the coordinates. `attributes` are those of the root group."""
    from numcodecs import VLenUTF8

    nodes: dict[str, dict[str, Any]] = {}
    vocabulary = Vocabulary.stored(attributes["vocab"])
    for split, counts in attributes["splits"].items():
        nodes[split], nodes[f"{split}/hidden"] = _group({"coordinates": " ".join(COORDINATES)}), _group({})
        for name, texts in _coordinates(vocabulary).items():
            nodes[f"{split}/{name}"] = _node(texts.shape, len(texts), COORDINATES[name], "string", "", [_UTF8], {})
            yield _coordinate_chunk(split, name), bytes(VLenUTF8().encode(texts.ravel()))
        for name in arrays_of(vocabulary):
            shape = array_shape(name, counts["decisions"], counts["candidates"], replicates, vocabulary)
            rows = shape[0] if name == "payload_dim" else chunk_rows(name, replicates)
            nodes[array_path(split, name)] = _array(name, shape, rows)
    for path, node in nodes.items():
        yield f"{STORE}/{path}/zarr.json", _json(_consolidated(node, f"{path}/", nodes))
    yield ROOT_METADATA, _json(_consolidated(_group(attributes), "", nodes))


def _group(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def _consolidated(node: dict[str, Any], prefix: str, nodes: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Return a node with a copy of its members' metadata, so that one request opens a whole group."""
    members = {path.removeprefix(prefix): member for path, member in nodes.items() if path.startswith(prefix)}
    if not members:
        return node
    return {**node, "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": members}}


def _array(name: str, shape: tuple[int, ...], rows: int) -> dict[str, Any]:
    field = ARRAYS[name]
    # Every chunk is stored, so other readers see the fill value only where a file was lost. Zeros would look real.
    fill = {"f": "NaN", "i": -1, "b": False}[np.dtype(field.dtype).kind]
    codecs = [
        {"name": "bytes", "configuration": {"endian": "little"}},
        {"name": "zstd", "configuration": {"level": _LEVEL, "checksum": True}},
    ]
    attributes = {"long_name": field.meaning, "unit": field.unit, "role": field.role}
    return _node(shape, rows, field.dims, field.dtype, fill, codecs, attributes)


def _node(
    shape: tuple[int, ...],
    rows: int,
    dims: tuple[str, ...],
    dtype: str,
    fill: Any,
    codecs: list[Any],
    attributes: dict[str, str],
) -> dict[str, Any]:
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype,
        "dimension_names": dims,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [rows, *shape[1:]]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": fill,
        "codecs": codecs,
        "attributes": attributes,
    }


def _json(node: dict[str, Any]) -> bytes:
    return json.dumps(node, allow_nan=False).encode()
