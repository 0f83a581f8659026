"""Converting columns between NumPy and Arrow.

This works on raw buffers, because `pyarrow.array` and `to_numpy` import pandas, which is slow.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from tegva.dataset.files.spans import offsets


def from_numpy(values: np.ndarray, known: np.ndarray | None = None) -> pa.Array:
    """Return an Arrow array with one entry per row, which is a list if `values` has further axes.

    Entries are null where the mask `known` is False.
    """
    if values.ndim > 1:
        flat = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
        return lists(from_numpy(flat), np.full(len(values), values.shape[1]))
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.array(values))
    validity = None if known is None else _bits(known)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def lists(values: pa.Array, lengths: np.ndarray) -> pa.Array:
    """Cut `values` into consecutive lists of these lengths."""
    return pa.ListArray.from_arrays(from_numpy(offsets(lengths).astype(np.int32)), values)


def named(codes: np.ndarray, names: tuple[str, ...]) -> pa.Array:
    """Return the name of each code as a dictionary array, with null for the code -1."""
    codes = codes.astype(np.int16)
    return pa.DictionaryArray.from_arrays(from_numpy(np.maximum(codes, 0), codes >= 0), _cached_strings(names))


def strings(names: Sequence[str]) -> pa.Array:
    """Return an Arrow array of these strings."""
    encoded = [name.encode() for name in names]
    starts = offsets([len(name) for name in encoded]).astype(np.int32)
    return pa.Array.from_buffers(pa.string(), len(names), [None, pa.py_buffer(starts), pa.py_buffer(b"".join(encoded))])


_cached_strings = cache(strings)


def to_numpy(column: pa.Array) -> np.ndarray:
    """Return a column of numbers or flags, which has no nulls, as a NumPy array. Lists are flattened."""
    if pa.types.is_list(column.type):
        return to_numpy(column.flatten())
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8())).view(bool)
    return np.from_dlpack(column)


def codes_of(column: pa.Array, codes: dict[str, int]) -> np.ndarray:
    """Return the code of each name in a column, with -1 for null."""
    names, places = _dictionary(column)
    return np.array([*map(codes.__getitem__, names), -1], np.int16).take(places)


def names_of(column: pa.Array) -> np.ndarray:
    """Return a column of names as a NumPy array of objects, with None for null."""
    names, places = _dictionary(column)
    return np.array([*names, None], object).take(places)


def _dictionary(column: pa.Array) -> tuple[list[str], np.ndarray]:
    """Return a column's distinct names, and each entry's place among them, which is -1 for null."""
    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    indices = encoded.indices
    places = to_numpy(
        pa.Array.from_buffers(indices.type, len(indices), [None, indices.buffers()[1]], 0, indices.offset)
    )
    if indices.null_count:
        places = np.where(to_numpy(indices.is_valid()), places, -1)
    return encoded.dictionary.to_pylist(), places
