"""An export opens as the build that it was made from."""

import shutil

import h5py
import numpy as np
import pandas as pd
import pytest

import tegva
from tegva.benchmark import evaluate, write_template
from tegva.cli import main
from tegva.errors import InputError

EVERYTHING = {"hidden": True, "look_ahead": True, "test_labels": True}
FORMATS = ["parquet", "hdf5"]


@pytest.fixture(scope="module")
def exports(stress_build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    for format in FORMATS:
        tegva.export(stress_build, folder / format, format)
    return folder


@pytest.mark.parametrize("format", FORMATS)
def test_it_has_the_builds_arrays_and_decisions(stress_build, exports, format):
    for options in ({}, EVERYTHING):
        own, expected = (tegva.open(path, **options).test for path in (exports / format, stress_build))
        assert set(expected.names) - set(own.names) == {"item_serial"}
        names = set(own.names) - {"item_id"}  # which an export numbers as published
        np.testing.assert_equal(own.arrays(names), expected.arrays(names))
        assert [item.identifier for item in own[-1].evidence] == [item.identifier for item in expected[-1].evidence]


@pytest.mark.parametrize("fitted", [False, pytest.param(True, marks=pytest.mark.long)])
@pytest.mark.parametrize("path", ["parquet", "hdf5/dataset.h5"])
def test_it_scores_as_the_build(stress_build, exports, results, saved_rules, path, fitted):
    options = {} if fitted else {"load": saved_rules}
    own, expected = evaluate(exports / path, **options), results if fitted else evaluate(stress_build, **options)
    assert own.keys() == expected.keys() and "gbm_belief_trained" in own["regret"]
    unknown = set() if path == "parquet" else {"noise"}  # which takes the rollouts to estimate
    assert {key for key in own if own[key] != expected[key]} == {"dataset", "content_hash", *unknown}


def test_parquet_has_the_builds_statistics_and_subsets(stress_build, exports):
    own, expected = (
        tegva.stats(tegva.open(path).where("group!=reactor", refit_scaler=False))
        for path in (exports / "parquet", stress_build)
    )
    assert own == pytest.approx(dict(expected), nan_ok=True)
    with pytest.raises(InputError, match="Parquet export"):
        tegva.open(exports / "hdf5", where="group=reactor")


@pytest.mark.parametrize(("format", "file"), [("parquet", "candidates/val.parquet"), ("hdf5", "dataset.h5")])
def test_a_file_that_was_cut_short_is_named(exports, tmp_path, format, file):
    copy = shutil.copytree(exports / format, tmp_path / "copy")
    (copy / file).write_bytes((copy / file).read_bytes()[:5000])
    with pytest.raises(InputError, match=f"{file} in .* Copy the file again"):
        tegva.open(copy).val.array("y_J")


def stored_labels(folder, format, split):
    """As a stranger finds them."""
    if format == "npz":
        with np.load(folder / f"{split}.npz") as file:
            return {name for name in file if name.startswith("y_")}
    if format == "hdf5":
        with h5py.File(folder / "dataset.h5") as file:
            return {name for name in file[split] if name.startswith("y_")}
    candidates, rollouts = (pd.read_parquet(folder / name / f"{split}.parquet") for name in ("candidates", "rollouts"))
    assert rollouts.empty == (split == "test") and "cost" in rollouts and "y_J" in candidates
    return set(candidates.filter(regex="^y_").dropna(axis=1, how="all"))


@pytest.mark.parametrize("format", ["npz", "parquet", pytest.param("hdf5", marks=pytest.mark.long)])
def test_a_subset_without_its_test_labels_has_all_else(stress_build, tmp_path, format):
    options = ["--withhold-test-labels", "--where=backup=no", "--set=costs.trip=500"]
    main(["export", str(stress_build), str(folder := tmp_path / "release"), f"--format={format}", *options])
    assert not stored_labels(folder, format, "test") and len(stored_labels(folder, format, "val")) == 20
    own = tegva.open(folder, test_labels=True)
    expected = tegva.open(stress_build, where="backup=no").relabel(costs={"trip": 500})
    for split in ("val", "test"):
        assert 0 < len(own[split]) < len(tegva.open(stress_build)[split])
        names = set(expected[split].names) - {"item_id", "item_serial"}
        np.testing.assert_equal(own[split].arrays(names), expected[split].arrays(names))
    with pytest.raises(InputError, match="exported without the labels"):
        evaluate(folder, split="test")
    assert write_template(folder, tmp_path / "costs.csv", "test") == expected.test.counts["candidates"]
    tegva.export(folder, tmp_path / "again", "splits")
    assert '"test_labels_withheld": true' in (tmp_path / "again/splits.json").read_text("utf-8")


def test_a_folder_with_npz_and_parquet_opens_as_npz(stress_build, exports, tmp_path):
    folder = shutil.copytree(exports / "parquet", tmp_path / "both")
    data = tegva.open(stress_build, where="seed=500012")
    tegva.export(data, folder, "npz")
    assert len(tegva.open(folder).train) == len(data.train)
