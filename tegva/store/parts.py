"""Parts: each holds the raw tables of a block of consecutive seeds, as one HDF5 file that never changes.

The file's user block starts with the SHA-256 of all that follows, so damage is found before HDF5 parses a byte.
"""

import hashlib
import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tegva.errors import TegvaError
from tegva.store.storage import Storage, checksum

Tables: TypeAlias = dict[str, np.ndarray]  # structured arrays by name

FOLDER = "episodes"
# What `content_hash` covers. It is frozen: a table added later must not change the hash of a build.
TABLES = ("episodes", "items", "wakeups", "arrivals", "submissions", "decisions", "candidates", "worlds", "rollouts")

_HEADER_BYTES = 512
_DIGEST_BYTES = 64
_CHUNK_BYTES = 1 << 18  # a chunk stays in the CPU's cache while it is shuffled and compressed
_dtypes: dict[bytes, np.dtype] = {}  # by the encoding of an HDF5 type


class DamagedPartError(TegvaError):
    """A part is missing, or is not as it was written."""


class PartHeader(NamedTuple):
    """What a part says of itself: its seeds, and the settings digest of its build."""

    seeds: range
    settings_digest: str


def part_name(seeds: range) -> str:
    return f"{FOLDER}/{seeds[0]:09d}-{seeds[-1]:09d}.h5"


def part_seeds(name: str) -> range | None:
    """Return the seeds of the part with this file name, or None if the name is not a part's."""
    match = re.fullmatch(rf"{FOLDER}/([0-9]{{9,}})-([0-9]{{9,}})\.h5", name)
    return range(int(match[1]), int(match[2]) + 1) if match else None


def stored_parts(storage: Storage) -> list[range]:
    """Return the seeds of each part that the storage holds, going by the files' names."""
    return [seeds for name in storage.sizes(FOLDER) if (seeds := part_seeds(name))]


def encode_part(tables: Tables, seeds: range, settings_digest: str) -> bytes:
    """Return the content of a part's file."""
    import h5py

    buffer = io.BytesIO()  # in memory, so HDF5 takes no file lock
    with h5py.File(buffer, "w", userblock_size=_HEADER_BYTES) as file:
        for name in TABLES:
            file.create_dataset(name, data=tables[name], track_times=False, **_compression(name, tables[name]))
    header = json.dumps({"first_seed": seeds[0], "last_seed": seeds[-1], "settings_digest": settings_digest})
    body = f"\n{header}\n".encode().ljust(_HEADER_BYTES - _DIGEST_BYTES) + buffer.getbuffer()[_HEADER_BYTES:]
    return checksum(body).encode() + body


def _compression(name: str, table: np.ndarray) -> dict[str, object]:
    if not len(table):
        return {}
    rows = math.ceil(len(table) / math.ceil(table.nbytes / _CHUNK_BYTES))  # equal chunks, since HDF5 pads the last
    # h5py's LZF will not do: its bytes depend on what the process compressed before, and a part may be written twice.
    # Shuffling would break up the payloads' runs of zeros.
    return {"chunks": (rows,), "compression": "gzip", "compression_opts": 1, "shuffle": name != "items"}


def part_header(data: bytes) -> PartHeader | None:
    """Return a part's header, or None if the part is damaged."""
    if data[:_DIGEST_BYTES] != checksum(memoryview(data)[_DIGEST_BYTES:]).encode():
        return None
    header = json.loads(data[_DIGEST_BYTES:_HEADER_BYTES])
    return PartHeader(range(header["first_seed"], header["last_seed"] + 1), header["settings_digest"])


def decode_part(data: bytes, names: Iterable[str] = TABLES) -> Tables:
    """Return the named tables of a part that `part_header` has accepted."""
    import h5py

    with h5py.File(io.BytesIO(data), "r") as file:
        return {name: _read_table(h5py.h5d.open(file.id, name.encode())) for name in names}


def _read_table(dataset: Any) -> np.ndarray:
    """Return `dataset[()]`, but translate each record type only once. That costs more than reading a small table."""
    from h5py import h5s

    stored_type = dataset.get_type()
    if (key := stored_type.encode()) not in _dtypes:
        _dtypes[key] = stored_type.dtype
    rows = np.empty(dataset.shape, _dtypes[key])
    dataset.read(h5s.ALL, h5s.ALL, rows, stored_type)
    return rows


def read_part(storage: Storage, seeds: range, settings_digest: str, names: Iterable[str] = TABLES) -> Tables:
    """Return the named tables of a stored part, after checking that it is intact and belongs to the build."""
    data = storage.read_if_present(part_name(seeds))
    if data is None or part_header(data) != (seeds, settings_digest):
        if data is None and any(name.startswith(f"{FOLDER}/{seeds[0]:09d}-") for name in storage.sizes(FOLDER)):
            raise TegvaError(f"The build in {storage} has grown meanwhile. Try again once `tegva build` has finished.")
        fault = "is missing" if data is None else "is damaged"
        raise DamagedPartError(f"{part_name(seeds)} in {storage} {fault}. Run `tegva build` on it to make it again.")
    return decode_part(data, names)


def select_seeds(tables: Tables, seeds: range) -> Tables:
    """Return views of the rows that have these consecutive seeds."""
    return {
        name: table[slice(*np.searchsorted(table["seed"], [seeds.start, seeds.stop]))] for name, table in tables.items()
    }


def join_tables(blocks: Sequence[Tables]) -> Tables:
    """Concatenate several blocks of tables, table by table."""
    # They are joined as bytes, since NumPy copies records field by field, which is several times slower.
    return {
        name: np.concatenate([np.ascontiguousarray(block[name]).view(np.uint8) for block in blocks]).view(table.dtype)
        for name, table in blocks[0].items()
    }


def episode_digests(tables: Tables) -> list[bytes]:
    """Return a SHA-256 of each episode's rows. It does not depend on which part holds the episode."""
    seeds = tables["episodes"]["seed"]
    digests = [hashlib.sha256() for _ in seeds]
    for name in TABLES:
        table = np.ascontiguousarray(tables[name])
        starts, stops = (np.searchsorted(table["seed"], seeds, side) for side in ("left", "right"))
        for digest, start, stop in zip(digests, starts, stops, strict=True):
            digest.update(f"{name} {stop - start}\n".encode())
            digest.update(table[start:stop].view(np.uint8).data)
    return [digest.digest() for digest in digests]
