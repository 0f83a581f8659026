"""After an export that withholds the test labels, no file in its folder holds them."""

import shutil

import numpy as np
import pytest

import tegva
from tegva.dataset.schema import table_dtypes
from tegva.dataset.split_rule import split_of
from tegva.errors import InputError
from tegva.store.parts import TABLES, encode_part

# The file that holds the test labels in each format.
LABELS = {"npz": "test.npz", "hdf5": "dataset.h5", "parquet": "candidates/test.parquet"}


@pytest.fixture(scope="module")
def labelled(small_build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    for format in LABELS:
        tegva.export(small_build, folder / format, format)
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("later", [*LABELS, "splits"])
@pytest.mark.parametrize("earlier", LABELS)
def test_an_earlier_export_is_replaced_or_refused(small_build, labelled, tmp_path, earlier, later):
    dest = shutil.copytree(labelled / earlier, tmp_path / "dest")
    before = contents(dest)
    with pytest.raises(InputError, match="exists" if later == earlier else LABELS[earlier]):
        tegva.export(small_build, dest, later, withhold_test_labels=True)
    if later == earlier:
        tegva.export(small_build, dest, later, withhold_test_labels=True, overwrite=True)
        assert "y_J" not in tegva.open(dest, test_labels=True).test.names
        tegva.export(small_build, dest, "splits", withhold_test_labels=True)  # which looks through the folder again
    else:
        with pytest.raises(InputError, match=LABELS[earlier]):
            tegva.export(small_build, dest, later, withhold_test_labels=True, overwrite=True)
        assert contents(dest) == before


@pytest.mark.parametrize(
    ("source", "copy"),
    [
        ("npz/test.npz", "old/held_out.npz"),
        ("hdf5/dataset.h5", "backup.HDF5"),
        ("parquet/rollouts/test.parquet", "a/b/c.parquet"),
        ("npz/test.npz", "held_out.npz.bak"),
        ("hdf5/dataset.h5", "dataset.h5~"),
        ("parquet/candidates/test.parquet", "candidates.pq"),
    ],
)
def test_a_renamed_or_nested_copy_is_found(small_build, labelled, tmp_path, source, copy):
    (tmp_path / copy).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(labelled / source, tmp_path / copy)
    with pytest.raises(InputError, match=copy):
        tegva.export(small_build, tmp_path, "splits", withhold_test_labels=True)


def test_a_build_and_the_remains_of_a_killed_export_are_found(small_build, labelled, tmp_path):
    (shutil.copytree(small_build, tmp_path / "out") / "episodes").mkdir()
    (tmp_path / ".killed").mkdir()
    (tmp_path / ".killed/test.npz").write_bytes((labelled / "npz/test.npz").read_bytes()[:-100])
    with pytest.raises(InputError, match=r"in \.killed/test\.npz, out\."):
        tegva.export(small_build, tmp_path, "splits", withhold_test_labels=True)


def test_formats_without_the_labels_share_a_folder_with_other_files(small_build, labelled, tmp_path):
    np.savez(tmp_path / "test_weights.npz", weights=[1.0])
    (tmp_path / "notes.parquet").write_text("not a table")
    shutil.copy(labelled / "npz/train.npz", tmp_path / "mine.npz")
    for format in (*LABELS, "splits"):
        assert all(path.exists() for path in tegva.export(small_build, tmp_path, format, withhold_test_labels=True))


@pytest.mark.parametrize(("withheld", "added"), [("npz", "hdf5"), ("hdf5", "parquet"), ("parquet", "npz")])
def test_labels_are_not_added_beside_an_export_without_them(small_build, tmp_path, withheld, added):
    tegva.export(small_build, tmp_path, withheld, withhold_test_labels=True)
    with pytest.raises(InputError, match="Add --withhold-test-labels"):
        tegva.export(small_build, tmp_path, added, overwrite=True)
    tegva.export(small_build, tmp_path, withheld, overwrite=True)
    assert "y_J" in tegva.open(tmp_path, test_labels=True).test.names


def test_a_loose_part_of_a_build_is_found(small_build, tmp_path):
    for split in ("train", "test"):
        seed = next(seed for seed in range(100) if split_of(seed) == split)
        tables = {name: np.zeros(1, table_dtypes(1, 1)[name]) for name in TABLES}
        tables["episodes"]["seed"] = seed
        (tmp_path / f"{split}.h5").write_bytes(encode_part(tables, range(seed, seed + 1), ""))
    with pytest.raises(InputError, match=r"in test\.h5\."):
        tegva.export(small_build, tmp_path, "splits", withhold_test_labels=True)
