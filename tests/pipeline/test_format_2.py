"""A build of format 2 opens whole. Every later release must pass this with the fixture as it is.

It has stratified sampling, and its decisions have unequal numbers of replicates.
"""

import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr

import tegva
from tegva.dataset.files.zarr_chunks import COORDINATES
from tests.pipeline.helpers import REPOSITORY, build, snapshot


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-2")
    shutil.unpack_archive(REPOSITORY / "tests" / "fixtures" / "format-2.zip", folder)
    return folder


def test_every_array_and_table_reads_as_stored(stored):
    replicates = set()
    for name, split in tegva.open(stored, hidden=True, look_ahead=True, test_labels=True, scaled=False).items():
        group = zarr.open_group(stored / "dataset.zarr", mode="r")[name]
        arrays = dict(group.arrays()) | dict(group["hidden"].arrays())
        for array in arrays.keys() - COORDINATES.keys():
            np.testing.assert_array_equal(split.array(array), arrays[array][:], err_msg=array, strict=True)
        replicates |= set(arrays["dec_replicates"][:].tolist())
        for file in stored.glob(f"tables/*/{name}-*.parquet"):
            table = pq.read_table(file)
            assert split.table(file.parent.name).select(table.column_names).to_pandas().equals(table.to_pandas())
    assert len(replicates) > 1


def test_it_is_reproduced_and_left_alone(stored):
    before = snapshot(stored)
    states = {each.name: each.state for each in tegva.check(stored).results}
    assert states["reproduction"] == states["labels"] == "passed" and "failed" not in states.values()
    assert build(stored).files_written == 0 and snapshot(stored) == before
