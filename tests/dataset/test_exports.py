"""Each export, read by the library that a stranger would use, against the npz files; and those against the build."""

import hashlib
import json
import os
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import yaml

import tegva
from tegva import vocabulary as v
from tegva.cli import main
from tegva.dataset.schema import is_valid
from tegva.dataset.split_rule import SPLITS
from tegva.errors import InputError, TegvaError
from tegva.recipe import load_recipe
from tegva.release.exports import npz as npz_format
from tegva.release.exports.parquet_contents import release_columns
from tegva.vocabulary import PUBLISHED
from tests.dataset.random_tables import random_tables, write_build

PUBLISHED_TYPES = {
    "float32": "payload cand_features",
    "bool": "present y_observe dec_explored dec_backup_available dec_onset dec_family dec_twin_ok dec_belief_fallback",
    "int64": "segment item_id source kind payload_dim cand_decision dec_segment dec_episode_seed dec_n_candidates "
    "dec_baseline_act_first dec_baseline_investigate_first dec_kind",
    "float64": "decision_time event_start event_time arrival_time valid_until retracted_at y_J y_J_std y_regret "
    "y_p_trip y_trip_event y_trip_time y_horizon y_p_resolved y_p_mitigated y_first_censored y_duration_censored "
    "y_p_success y_duration y_duration_time y_voi y_voi_belief y_J_belief y_p_trip_belief dec_tau dec_oracle_tts "
    "dec_posterior",
}
AWKWARD_TEXT = 'a: "b" <i>[c](d)\n---\n# é `e`'

RELEASE_COLUMNS = release_columns(PUBLISHED)


@pytest.fixture(scope="module")
def published(npz_folder):
    arrays = {}
    for split in SPLITS:
        with np.load(npz_folder / f"{split}.npz") as file:
            arrays[split] = dict(file)
    return arrays


def keys_of(folder, split):
    return json.loads((folder / f"{split}_item_ids.json").read_bytes())["keys"]


@pytest.fixture(scope="module")
def parquet_folder(random_build):
    folder = random_build.parent / "parquet"
    tegva.export(random_build, folder, "parquet", license=AWKWARD_TEXT, authors=[AWKWARD_TEXT])
    return folder


def test_npz_has_the_published_arrays_and_the_builds_values(published, everything):
    types = {name: dtype for dtype, names in PUBLISHED_TYPES.items() for name in names.split()}
    types |= {"dec_replicates": "int64", "y_J_belief_error": "float64"}  # the error bars are tegva's own
    for split, arrays in published.items():
        assert {name: values.dtype.name for name, values in arrays.items()} == types
        for name in types.keys() - {"item_id"}:
            np.testing.assert_array_equal(arrays[name], everything[split].array(name), name, strict=True)


def test_npz_numbers_items_by_first_appearance(published, npz_folder, everything, raw):
    arrays, own = published["train"], everything.train.arrays(["item_id", "dec_episode_seed"])
    numbers, keys = {}, keys_of(npz_folder, "train")
    for row, slot in np.argwhere(arrays["present"]):
        item = (own["dec_episode_seed"][row], own["item_id"][row, slot])
        assert arrays["item_id"][row, slot] == numbers.setdefault(item, len(numbers))
        assert keys[numbers[item]][0] == arrays["segment"][row]
    assert (arrays["item_id"][~arrays["present"]] == -1).all()
    assert len(keys) == len(numbers) == len({tuple(key) for key in keys})
    assert {identifier.partition(":")[0] for _, identifier in keys} == {"win", "link", "alert", "tool", "receipt"}


def test_meta_has_the_published_keys(npz_folder, published):
    meta = json.loads((npz_folder / "meta.json").read_bytes())
    assert " ".join(meta) == (
        "root provenance fractions vocab scaler splits label_format label_keys belief_label_keys belief_decision_keys "
        "error_bar_keys"
    )
    assert " ".join(meta["label_keys"]) == (
        "J J_std regret p_trip trip_event trip_time horizon p_resolved p_mitigated p_success first_censored duration "
        "duration_time duration_censored voi observe"
    )
    assert meta["belief_label_keys"] == ["J_belief", "p_trip_belief", "voi_belief"]
    for split, arrays in published.items():
        counts = meta["splits"][split]
        assert np.array(counts["seeds"])[arrays["segment"]].tolist() == arrays["dec_episode_seed"].tolist()
        assert (counts["episodes"], counts["candidates"]) == (arrays["segment"][-1] + 1, len(arrays["y_J"]))
        for counter, flag in {
            "family": "family",
            "twin_labelled": "twin_ok",
            "belief_fallback": "belief_fallback",
        }.items():
            assert counts[f"{counter}_decisions"] == arrays[f"dec_{flag}"].sum()


def test_an_npz_folder_exports_as_itself(npz_folder, tmp_path):
    for file in tegva.export(npz_folder, tmp_path / "again"):
        assert file.read_bytes() == (npz_folder / file.name).read_bytes(), file.name


def test_hdf5_agrees_with_npz(random_build, npz_folder, published, tmp_path):
    (path,) = tegva.export(random_build, tmp_path, "hdf5")
    with h5py.File(path) as file:
        assert json.loads(file.attrs["meta"]) == json.loads((npz_folder / "meta.json").read_bytes())
        for split, arrays in published.items():
            assert set(file[split]) == {*arrays, "item_keys"}
            for name, values in arrays.items():
                np.testing.assert_array_equal(file[split][name][()], values, name, strict=True)
            keys = [[segment, name.decode()] for segment, name in file[split]["item_keys"][()].tolist()]
            assert keys == keys_of(npz_folder, split)


def test_parquet_holds_every_published_array(parquet_folder, published, npz_folder):
    arrays = published["train"]
    frames = {name: pd.read_parquet(parquet_folder / name / "train.parquet") for name in RELEASE_COLUMNS}
    assert {name: list(frame) for name, frame in frames.items()} == {n: list(c) for n, c in RELEASE_COLUMNS.items()}
    renamed = {"dec_episode_seed": "seed", "dec_onset": "onset_applied", "dec_tau": "time", "decision_time": "time"}
    for name, values in arrays.items():
        if name.startswith(("y_", "cand_")):
            np.testing.assert_array_equal(frames["candidates"][name].tolist(), values, name)
        elif name.startswith(("dec", "segment")):
            column = name if name in frames["decisions"] else renamed.get(name, name.removeprefix("dec_"))
            np.testing.assert_array_equal(frames["decisions"][column], values, name)
    valid, keys = is_valid(arrays, arrays["decision_time"][:, None]), keys_of(npz_folder, "train")
    for table, mask in {"evidence": valid, "look_ahead": arrays["present"] & ~valid}.items():
        frame, (rows, slots) = frames[table], np.nonzero(mask)
        np.testing.assert_array_equal(frame[["seed", "step"]], frames["decisions"][["seed", "step"]].iloc[rows])
        np.testing.assert_array_equal(frame.slot, slots)
        for name in ("item_id", "event_start", "event_time", "arrival_time", "valid_until", "retracted_at"):
            np.testing.assert_array_equal(frame[name], arrays[name][mask], name)
        assert list(frame.source) == [v.SOURCES[code] for code in arrays["source"][mask]]
        assert list(frame.kind) == [v.KINDS[code] for code in arrays["kind"][mask]]
        assert list(frame.identifier) == [keys[number][1] for number in frame.item_id]
        within = np.arange(95) < arrays["payload_dim"][arrays["source"][mask]][:, None]
        np.testing.assert_array_equal(np.concatenate(frame.payload), arrays["payload"][mask][within])


def test_mlcroissant_validates_and_loads_it(parquet_folder, published):
    mlcroissant = pytest.importorskip("mlcroissant")
    dataset = mlcroissant.Dataset(parquet_folder / "croissant.json")
    assert dataset.metadata.issues.errors == set()
    assert [creator.name for creator in dataset.metadata.creators] == [AWKWARD_TEXT]
    for table, columns in RELEASE_COLUMNS.items():
        assert list(next(iter(dataset.records(table)))) == [f"{table}/{name}" for name in columns]
    loaded = [row for row in dataset.records("candidates") if row["candidates/split"] == b"val"]
    for name in ("y_J_belief", "y_voi", "y_duration_time", "cand_features"):
        np.testing.assert_array_equal(
            np.array([row[f"candidates/{name}"] for row in loaded], float), published["val"][name]
        )
    for file in dataset.metadata.file_objects:
        assert hashlib.sha256((parquet_folder / file.content_url).read_bytes()).hexdigest() == file.sha256


def test_hugging_face_datasets_loads_it_offline(parquet_folder, published, tmp_path):
    script = """
import json, sys, datasets
sizes = {name: datasets.load_dataset(sys.argv[1], name).num_rows for name in sys.argv[2:]}
print(json.dumps([sizes, list(datasets.load_dataset(sys.argv[1], split="val")["y_J"])]))
"""
    offline = dict.fromkeys(("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"), "1")
    command = [sys.executable, "-c", script, parquet_folder, *RELEASE_COLUMNS]
    sizes, costs = json.loads(subprocess.check_output(command, env={**os.environ, **offline, "HF_HOME": str(tmp_path)}))
    assert costs == published["val"]["y_J"].tolist()
    assert sizes["decisions"] == {split: len(arrays["segment"]) for split, arrays in published.items()}
    assert sizes["evidence"]["test"] + sizes["look_ahead"]["test"] == published["test"]["present"].sum()


def test_a_users_text_stays_text_in_the_card(parquet_folder):
    _, header, body = f"\n{(parquet_folder / 'README.md').read_text('utf-8')}".split("\n---\n")
    assert [yaml.safe_load(header)[key] for key in ("license", "license_name")] == ["other", "a-b-i-c-d-e"]
    mentions = [line for line in body.splitlines() if "<i>" in line]
    assert len(mentions) == 2
    assert all(line.startswith("    ") for line in mentions)


def test_splits_list_every_seed_and_decision(random_build, random_recipe, published, tmp_path):
    tegva.export(random_build, tmp_path, "splits")
    record = json.loads((tmp_path / "splits.json").read_bytes())
    assert "2654435761" in record["rule"]
    assert record["sha256"] == {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in tmp_path.glob("*.csv")}
    seeds = {split: pd.read_csv(tmp_path / f"{split}_seeds.csv") for split in SPLITS}
    assert sorted(pd.concat(seeds.values()).seed) == list(random_recipe.seeds)
    for split, arrays in published.items():
        decisions = pd.read_csv(tmp_path / f"{split}_decisions.csv")
        assert decisions.seed.tolist() == arrays["dec_episode_seed"].tolist()
        assert np.repeat(seeds[split].seed, seeds[split].decisions).tolist() == decisions.seed.tolist()
        np.testing.assert_allclose(decisions.step * 1.8, arrays["decision_time"])


@pytest.fixture
def small_build(tmp_path):
    recipe = load_recipe("natural", {"episodes": 5})
    return write_build(tmp_path / "build", random_tables(recipe, items=50), recipe)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("exists", [False, True])
def test_a_failed_export_changes_nothing(small_build, tmp_path, exists):
    if exists:
        tegva.export(small_build, tmp_path / "dest")
    (small_build / "dataset.zarr/test/y_J/c.0").unlink()
    before = snapshot(tmp_path)
    with pytest.raises(TegvaError, match="is missing"):
        tegva.export(small_build, tmp_path / "dest", overwrite=True)
    assert snapshot(tmp_path) == before


def test_a_killed_export_leaves_no_folder_and_the_next_one_tidies(small_build, tmp_path):
    script = "import os, sys, tegva; tegva.export(*sys.argv[1:], notify=lambda name: 'val' in name and os._exit(9))"
    assert subprocess.run([sys.executable, "-c", script, small_build, tmp_path / "dest"], check=False).returncode == 9
    assert not (tmp_path / "dest").exists()
    assert len(list(tmp_path.iterdir())) == 2
    tegva.export(small_build, tmp_path / "dest")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["build", "dest"]


def test_files_are_replaced_only_on_request_and_others_are_kept(small_build, tmp_path):
    (dest := tmp_path / "dest").mkdir()
    for name in ("notes.txt", "val.npz"):
        (dest / name).write_text("mine")
    with pytest.raises(InputError, match=r"val\.npz exists"):
        tegva.export(small_build, dest)
    assert (dest / "val.npz").read_text() == "mine"
    tegva.export(small_build, dest, overwrite=True)
    assert {path.name for path in dest.iterdir()} == {"notes.txt", "CITATION.cff", *npz_format.FILES}
    assert len(tegva.open(dest).val) == len(tegva.open(small_build).val)


def test_the_command_relabels_and_records_it(small_build, tmp_path, capsys):
    dest = tmp_path / "[red] copy"
    main(
        [
            "export",
            str(small_build),
            str(dest),
            "--set",
            "costs.trip=7",
            "--set",
            "horizon=3600",
            "--temperature",
            "inf",
        ]
    )
    assert capsys.readouterr().out == f"{dest}\n"
    expected = tegva.open(small_build).relabel(costs={"trip": 7}, horizon=3600, temperature=np.inf)
    np.testing.assert_array_equal(tegva.open(dest).train.array("y_J_belief"), expected.train.array("y_J_belief"))
    assert tegva.open(dest).provenance["relabelled"]["temperature"] == "inf"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dest", "--format", "csv"], "npz"),
        (["dest", "--set", "replicates=2"], "build again"),
        (["dest", "--set", "costs=3"], "weights by name"),
        (["dest", "--unscaled"], "hdf5 or parquet"),
        (["dest", "--scaler", "elsewhere"], "holds no build"),
        (["build"], "a folder of its own"),
        (["build/tables/more"], "a folder of its own"),
        (["build/plan.json"], "is a file"),
        (["s3://bucket/dest"], "local folder"),
    ],
)
def test_the_command_refuses_bad_input(small_build, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(SystemExit) as stopped:
        main(["export", "build", *arguments])
    assert stopped.value.code == 2
    assert message in capsys.readouterr().err
    assert snapshot(tmp_path) == before
