"""The stored files, as read by libraries other than ours."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray
import zarr

import tegva
from tegva import vocabulary as v
from tegva.dataset.columns import COLUMNS
from tegva.dataset.evidence import evidence_rows
from tegva.dataset.fields import ARRAYS, arrays_of
from tegva.dataset.files import zarr_chunks
from tegva.dataset.labels import candidate_arrays, decision_arrays, label_arrays
from tegva.dataset.split_rule import SPLITS, rows_of_split
from tegva.dataset.writing import jobs
from tegva.recipe import load_recipe
from tests.dataset.random_tables import derived_files, random_tables, write_build


def assert_zarr_holds(path, raw, recipe):
    """The arrays that come from each split's tables in one go."""
    store = zarr.open_group(path / "dataset.zarr", mode="r")
    for split in SPLITS:
        own = rows_of_split(raw, split, recipe.seeds)
        expected = evidence_rows(own["items"], own["decisions"]) | decision_arrays(own)
        expected |= candidate_arrays(own, recipe) | label_arrays(own, recipe)
        assert expected.keys() == arrays_of(recipe.vocabulary).keys() - {"payload_dim"}
        for name, values in expected.items():
            group = store[split]["hidden"] if ARRAYS[name].role == "hidden" else store[split]
            np.testing.assert_array_equal(group[name][:], values, name, strict=True)


def test_zarr_reads_the_arrays(random_build, raw, random_recipe):
    assert_zarr_holds(random_build, raw, random_recipe)


def test_to_plain_zarr_a_damaged_chunk_is_an_error_and_a_lost_one_is_not_zeros(random_build, tmp_path):
    copy = shutil.copytree(random_build / "dataset.zarr/val/y_J", tmp_path / "y_J")
    damaged = bytearray((copy / "c.0").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    (copy / "c.0").write_bytes(damaged)
    with pytest.raises(RuntimeError, match="Zstd"):
        zarr.open_array(copy, mode="r")[:]
    (copy / "c.0").unlink()
    assert np.isnan(zarr.open_array(copy, mode="r")[:]).all()


@pytest.mark.filterwarnings("error")
def test_xarray_reads_named_dimensions(random_build, everything):
    train = xarray.open_zarr(random_build / "dataset.zarr", group="train")
    assert train.payload.dims == ("decision", "slot", "payload_column")
    assert "dec_posterior" not in train
    for name in ("y_trip_time", "dec_baseline_investigate_first", "dec_explored", "payload_dim", "arrival_time"):
        np.testing.assert_array_equal(train[name].values, everything.train.array(name), strict=True)
    tree = xarray.open_datatree(random_build / "dataset.zarr", engine="zarr")
    np.testing.assert_array_equal(tree["val/hidden"].dec_kind, everything.val.array("dec_kind"))
    assert tree.attrs["scaler"] == everything.scaler.to_json()


def test_xarray_names_sources_and_columns(random_build, everything):
    val, decision = xarray.open_zarr(random_build / "dataset.zarr", group="val"), everything.reopen(scaled=False).val[0]
    assert {"source_name", "payload_column_name", "action_column_name"} == set(val.coords)
    item, stored = decision.evidence[0], val.isel(decision=0, slot=0)
    own = stored.isel(source_code=int(stored.source))
    assert own.source_name == item.source
    named = dict(zip(own.payload.payload_column_name.values, own.payload.values, strict=True))
    assert item.source == "alert" and named[f"measurement={item.values['measurement']}"] == 1
    assert named["score"] == pytest.approx(item.values["score"])
    waits = val.cand_features.set_xindex("action_column_name").sel(action_column_name="tool:monitor")
    assert waits.values.tolist() == (everything.val.table("candidates").to_pandas().tool == "monitor").tolist()


def test_chunks_do_not_depend_on_where_jobs_and_parts_end(tmp_path, monkeypatch):
    recipe = load_recipe("natural", {"episodes": 40, "replicates": 2})
    raw = random_tables(recipe, items=30)
    monkeypatch.setattr(zarr_chunks, "chunk_rows", lambda name, _: 23 if name == "payload_dim" else 7)
    whole = derived_files(raw, recipe, part_size=40)
    for name, small in {"_EVIDENCE_JOB_DECISIONS": 5, "_LABEL_JOB_CHUNKS": 2, "_BLOCK_BYTES": 1}.items():
        monkeypatch.setattr(jobs, name, small)
    assert derived_files(raw, recipe, part_size=3) == whole
    assert_zarr_holds(write_build(tmp_path, raw, recipe), raw, recipe)


def test_tables_give_back_the_raw_rows_bit_for_bit(tmp_path, raw, random_recipe, monkeypatch):
    monkeypatch.setattr(jobs, "_TABLE_JOB_ROWS", 6000)
    data = tegva.open(write_build(tmp_path, raw, random_recipe), hidden=True, test_labels=True)
    assert len(list(data.val.record_blocks("episodes"))) > 2
    for name, split in data.items():
        expected = rows_of_split(raw, name, random_recipe.seeds)
        for table in COLUMNS:
            assert split.records(table).dtype == expected[table].dtype
            assert split.records(table).tobytes() == expected[table].tobytes(), table


def test_pandas_reads_each_table_with_readable_names(random_build, raw, everything):
    frames = {name: pd.read_parquet(random_build / "tables" / name) for name in COLUMNS}
    for name, frame in frames.items():
        assert list(frame) == list(COLUMNS[name])
        assert len(frame) == len(raw[name])
    assert list(frames["arrivals"].finding[:5]) == ["deviation", "loss", "healthy", "disturbance", "19 wrong"]
    assert frames["arrivals"].measurement[0] == "stripper_underflow_H_concentration"
    assert frames["arrivals"].measurement[1:6].isna().all()
    assert [list(names) for names in frames["wakeups"].inadmissible[:2]] == [[], list(v.PUBLISHED.actions)]
    assert "alert|tick" in set(frames["wakeups"].reasons)
    assert set(frames["rollouts"].trip_reason) == {"none", "high reactor pressure", "high stripper level"}
    candidates = frames["candidates"].query("split == 'val'")
    assert list(candidates.action) == [v.ACTION_NAMES[code] for code in everything.val.array("cand_action")]
    np.testing.assert_array_equal(candidates.y_J_belief, everything.val.array("y_J_belief"))
    sampled = frames["rollouts"].query("split == 'val' and world == 'sampled'")
    np.testing.assert_allclose(sampled.groupby(["seed", "step", "action"], sort=False).cost.mean(), candidates.y_J)


def test_writing_and_reading_load_no_heavy_library(tmp_path):
    script = """
import sys, tegva
from tegva.recipe import load_recipe
from tests.dataset.random_tables import random_tables, write_build
recipe = load_recipe("natural", {"episodes": 3})
train = tegva.open(write_build(sys.argv[1], random_tables(recipe), recipe)).train
train[0], train.records("rollouts"), list(train.batches())
print(*sorted({"pandas", "zarr", "numba", "torch", "ray", "scipy"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == ""


def test_the_bytes_do_not_depend_on_the_cpus_vector_instructions(raw, random_recipe):
    """NumPy picks its loops by the CPU, and can be told to use only its baseline ones."""
    script = """
import pickle, sys
from tests.dataset.random_tables import derived_files
sys.stdout.buffer.write(pickle.dumps(derived_files(*pickle.load(sys.stdin.buffer))))
"""
    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    plain = {**os.environ, "NPY_DISABLE_CPU_FEATURES": " ".join(found), "ARROW_USER_SIMD_LEVEL": "NONE"}
    made = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((raw, random_recipe)), env=plain)
    assert pickle.loads(made) == derived_files(raw, random_recipe)
