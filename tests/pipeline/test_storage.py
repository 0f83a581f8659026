"""Parts and records find any damage by themselves."""

import io
import json

import h5py
import numpy as np
import pytest

from tegva.errors import InputError
from tegva.recipe import load_recipe
from tegva.store import parts
from tegva.store.manifest import Plan
from tegva.store.sealed import seal, unseal
from tegva.store.storage import open_storage
from tests.dataset.random_tables import random_tables

RECIPE = load_recipe("stress", {"episodes": 5})


@pytest.fixture(scope="module")
def tables():
    return random_tables(RECIPE, items=20)


def test_a_part_is_a_plain_hdf5_file_with_repeatable_bytes(tables):
    data = parts.encode_part(tables, RECIPE.seeds, "settings")
    assert data == parts.encode_part(tables, RECIPE.seeds, "settings")
    assert parts.part_header(data) == (RECIPE.seeds, "settings")
    with h5py.File(io.BytesIO(data)) as file:
        assert {name: file[name][()].tobytes() for name in file} == {name: t.tobytes() for name, t in tables.items()}


@pytest.mark.parametrize("chunk_bytes", [500, 7000, 1 << 20])
def test_a_part_is_read_back_whatever_its_chunks(tables, monkeypatch, chunk_bytes):
    monkeypatch.setattr(parts, "_CHUNK_BYTES", chunk_bytes)
    written = tables | {"submissions": tables["submissions"][:0], "episodes": tables["episodes"][:1]}
    read = parts.decode_part(parts.encode_part(written, RECIPE.seeds, "settings"))
    for name, table in written.items():
        assert (read[name].dtype, read[name].tobytes()) == (table.dtype, table.tobytes())


def test_a_parts_bytes_do_not_depend_on_what_the_process_encoded_before():
    """A worker that was cut off may store its part after the one that replaced it. Both must write the same file."""
    random = np.random.default_rng(0)
    own = random.integers(16, size=20_000, dtype=np.uint8)

    def encode(items):
        return parts.encode_part(dict.fromkeys(parts.TABLES, own[:0]) | {"items": items}, range(1), "digest")

    files = set()
    for _ in range(30):
        similar = own.copy()
        similar[random.integers(len(own), size=400)] = 99
        encode(similar)
        files.add(encode(own))
    assert len(files) == 1


def test_any_flipped_bit_or_cut_in_a_part_is_found(tables):
    data = parts.encode_part(tables, RECIPE.seeds, "settings")
    random = np.random.default_rng(0)
    for position in [*range(0, 600, 3), *random.integers(len(data), size=200)]:
        flipped = bytearray(data)
        flipped[position] ^= 1 << random.integers(8)
        assert parts.part_header(bytes(flipped)) is None
        assert parts.part_header(data[:position]) is None


def test_an_episodes_digest_covers_each_of_its_tables_and_no_other_episode(tables):
    digests = parts.episode_digests(tables)
    for name in tables:
        changed = tables[name].copy()
        changed.view(np.uint8)[-1] ^= 1
        differs = [a != b for a, b in zip(digests, parts.episode_digests(tables | {name: changed}), strict=True)]
        assert differs == [seed == changed["seed"][-1] for seed in RECIPE.seeds]


def test_a_record_survives_other_line_ends_but_no_edit():
    data = seal({"episodes": 10, "weight": 0.1})
    assert unseal(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")) == {"format": 2, "episodes": 10, "weight": 0.1}
    assert [unseal(other) for other in (data.replace(b": 10", b": 11"), data[:-5], b"[]", b"\xff", None)] == [None] * 5


def test_a_large_record_is_sealed_like_any_other():
    fields = {"plan": {"name": 'é}, "', "empty": {}}, "files": {"a": {"size": 1}, "b": [2, 0.5]}}
    assert json.loads(seal(fields, large=True)) == json.loads(seal(fields))
    assert unseal(seal(fields, large=True)) == unseal(seal(fields)) is not None


def test_a_later_format_asks_for_a_later_release():
    data = seal({"format": 3})
    assert json.loads(data)["format"] == 3
    with pytest.raises(InputError, match="Upgrade"):
        unseal(data)


def test_the_parts_that_cover_some_seeds():
    random = np.random.default_rng(1)
    for first, count, size, start, length in random.integers([0, 1, 1, 0, 0], 30, (300, 5)).tolist():
        plan = Plan({"first_seed": first, "episodes": count}, 1, None, None, "", "", size)
        wanted = range(start, start + length)
        assert [seed for part in plan.parts() for seed in part] == list(plan.seeds)
        assert plan.parts(wanted) == [part for part in plan.parts() if set(part) & set(wanted)]
        assert [parts.part_seeds(parts.part_name(part)) for part in plan.parts()] == plan.parts()


@pytest.mark.parametrize("hard_links", [True, False])
def test_only_the_first_creation_wins(out, monkeypatch, hard_links):
    def unsupported(*_):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr("pathlib.Path.hardlink_to", unsupported)
    storage = open_storage(out)
    assert [storage.create("a", data) for data in (b"first", b"second")] == [True, False]
    assert [(path.name, path.read_bytes()) for path in out.iterdir()] == [("a", b"first")]


def test_a_write_survives_another_build_tidying_up(out, monkeypatch):
    storage, replace, tidied = open_storage(out), type(out).replace, []

    def tidy_first(temporary, path):
        if not tidied:
            tidied.append(storage.tidy("tables"))
        return replace(temporary, path)

    monkeypatch.setattr(type(out), "replace", tidy_first)
    storage.write("tables/a/b", b"whole")
    assert tidied and storage.read("tables/a/b") == b"whole"
