"""An export opens as the build that it was made from."""

import shutil

import numpy as np
import pytest

import tegva
from tegva.benchmark import evaluate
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
    assert {key for key in own if own[key] != expected[key]} == {"dataset", "content_hash"}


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
