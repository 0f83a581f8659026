"""NumPy columns to and from Arrow, through buffers: `pyarrow.array` and `to_numpy` import pandas, which is slow."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from tegva.dataset.files.spans import offsets


def from_numpy(values: np.ndarray, known: np.ndarray | None = None) -> pa.Array:
    """One entry per row: a list if `values` has more axes. Entries that are not `known` are null."""
    if values.ndim > 1:
        flat = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
        return lists(from_numpy(flat), np.full(len(values), values.shape[1]))
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.array(values))
    validity = None if known is None else _bits(known)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def lists(values: pa.Array, lengths: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(from_numpy(offsets(lengths).astype(np.int32)), values)


def named(codes: np.ndarray, names: tuple[str, ...]) -> pa.Array:
    """The name of each code; null for -1."""
    codes = codes.astype(np.int16)
    return pa.DictionaryArray.from_arrays(from_numpy(np.maximum(codes, 0), codes >= 0), _vocabulary(names))


def strings(names: Sequence[str]) -> pa.Array:
    encoded = [name.encode() for name in names]
    starts = offsets([len(name) for name in encoded]).astype(np.int32)
    return pa.Array.from_buffers(pa.string(), len(names), [None, pa.py_buffer(starts), pa.py_buffer(b"".join(encoded))])


_vocabulary = cache(strings)


def to_numpy(column: pa.Array) -> np.ndarray:
    """A column of numbers or flags without nulls. Lists come flattened."""
    if pa.types.is_list(column.type):
        return to_numpy(column.flatten())
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8())).view(bool)
    return np.from_dlpack(column)


def codes_of(column: pa.Array, codes: dict[str, int]) -> np.ndarray:
    """The code of each name; -1 for null."""
    encoded = column.dictionary_encode(null_encoding="encode")
    table = np.array([-1 if name is None else codes[name] for name in encoded.dictionary.to_pylist()], np.int16)
    return table[to_numpy(encoded.indices)]
