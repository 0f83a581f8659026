import json
import math
import pickle
import shutil

import numpy as np
import pytest

import tegva
from tegva import vocabulary as v
from tegva.dataset.fields import EVIDENCE_ARRAYS, arrays_of
from tegva.dataset.schema import is_valid
from tegva.errors import InputError, TegvaError
from tegva.recipe import load_recipe
from tests.dataset.random_tables import random_tables, write_build

HIDDEN = {"onset", "kind", "oracle_tts", "family", "posterior", "twin_ok", "belief_fallback"}


@pytest.fixture(params=["random_build", "npz_folder"])
def path(request):
    return request.getfixturevalue(request.param)


def test_by_default_a_row_holds_its_valid_items_and_nothing_else(path):
    safe, full = tegva.open(path).val.arrays(), tegva.open(path, look_ahead=True).val.arrays()
    valid = is_valid(full, full["decision_time"][:, None])
    assert 0 < valid.sum() < full["present"].sum()
    np.testing.assert_array_equal(safe["present"], np.arange(256) < valid.sum(axis=1)[:, None])
    for name in safe.keys() & EVIDENCE_ARRAYS:
        np.testing.assert_array_equal(safe[name][safe["present"]], full[name][valid], name)
    assert not safe["payload"][~safe["present"]].any()
    assert not full["payload"][~full["present"]].any()


def test_hidden_fields_take_a_request(path):
    data = tegva.open(path)
    assert set(data.reopen(hidden=True).train.names) - set(data.train.names) == {f"dec_{name}" for name in HIDDEN}
    assert data.train[0].hidden == {}
    assert tegva.open(path, hidden=True).train[0].hidden.keys() == HIDDEN
    for read in (data.train.arrays, data.train.blocks, lambda names: data.train.batches(names=names)):
        with pytest.raises(InputError, match="hidden=True"):
            read(["dec_posterior"])


def test_the_test_splits_labels_take_a_request(path):
    test = tegva.open(path, hidden=True).test
    assert not [name for name in [*test.arrays(), *test.batches()[0]] if name.startswith("y_")]
    assert test[0].candidates[0].labels == {}
    with pytest.raises(InputError, match="test_labels=True"):
        test.array("y_J_belief")
    assert len(tegva.open(path, test_labels=True).test.array("y_J_belief")) == test.counts["candidates"]


@pytest.mark.parametrize("changes", [{}, {"horizon": 3600}])
def test_tables_withhold_the_same(random_build, changes):
    data = tegva.open(random_build)
    data = data.relabel(**changes) if changes else data
    assert data.train.table("episodes").column_names == ["split", "seed", "backup_available"]
    assert data.train.records("episodes").dtype.names == ("seed", "backup_available")
    assert not {"posterior", "deadline_steps", "onset_applied"} & set(data.train.table("decisions").column_names)
    assert "y_J" in data.val.table("candidates").column_names
    assert not [name for name in data.test.table("candidates").column_names if name.startswith("y_")]
    for split, table, option in [("train", "worlds", "hidden"), ("test", "rollouts", "test_labels")]:
        for read in (data[split].table, data[split].records):
            with pytest.raises(InputError, match=f"{option}=True"):
                read(table)


def test_any_slice_or_block_agrees_with_the_whole(path):
    train = tegva.open(path).train
    whole = train.arrays()
    blocks = list(train.blocks(size=50))
    for name in whole.keys() - {"payload_dim"}:
        np.testing.assert_array_equal(np.concatenate([block[name] for block in blocks]), whole[name], strict=True)
    for rows in (slice(60, 70), slice(-3, None), slice(5, 5), slice(9, 2), slice(64, 128), slice(100, 10**6)):
        chosen = np.arange(len(train))[rows]
        np.testing.assert_array_equal(train.array("payload", rows), whole["payload"][rows])
        np.testing.assert_array_equal(train.array("y_J", rows), whole["y_J"][np.isin(whole["cand_decision"], chosen)])
        flat = train.evidence(rows)
        np.testing.assert_array_equal(flat["payload"], whole["payload"][rows][whole["present"][rows]])
        np.testing.assert_array_equal(flat["row"], np.repeat(chosen, whole["present"][rows].sum(axis=1)))


def test_changing_a_result_does_not_change_the_next(path):
    train = tegva.open(path).train
    first = train.arrays(rows=slice(0, 3))
    kept = {name: values.copy() for name, values in first.items()}
    for values in first.values():
        values[:] = 0
    np.testing.assert_equal(train.arrays(rows=slice(0, 3)), kept)


def test_a_decision_has_readable_names(path, raw):
    data = tegva.open(path, hidden=True)
    decision = data.decision(1000, 1)
    stored = raw["decisions"][1]
    assert (decision.split, decision.row, decision.seed, decision.step) == ("train", 1, 1000, stored["step"])
    assert decision.hidden["kind"] in v.CAUSES
    assert decision.baselines == {"act_first": decision.candidates[0].action, "investigate_first": None}
    offered = raw["candidates"][(raw["candidates"]["seed"] == 1000) & (raw["candidates"]["step"] == stored["step"])]
    assert [candidate.action for candidate in decision.candidates] == [v.ACTION_NAMES[a] for a in offered["action"]]
    assert [candidate.labels["J"] for candidate in decision.candidates] == data.train.array("y_J", slice(1, 2)).tolist()
    receipt = next(item for item in decision.evidence if item.kind == "receipt")
    logged = raw["items"][int(receipt.identifier.removeprefix("receipt:"))]
    tool, status, subject = np.flatnonzero(logged["payload"]) - [0, 11, 19]
    assert receipt.values == {"tool": v.TOOLS[tool], "status": v.RECEIPT_STATUSES[status]}
    assert (receipt.subject, receipt.arrival_time) == (v.TARGETS[subject], logged["arrival_time"])
    assert data.train[-1].row == len(data.train) - 1


def test_another_builds_scaler(tmp_path, random_build):
    recipe = load_recipe("stress", {"episodes": 5})
    other = write_build(tmp_path, random_tables(recipe), recipe)
    unscaled = tegva.open(random_build, scaled=False).val.evidence()
    expected = tegva.open(other).scaler.apply(unscaled["source"], unscaled["payload"])
    assert not np.array_equal(tegva.open(random_build).val.evidence()["payload"], expected)
    for owner in (other, tegva.open(other), tegva.open(other).scaler):
        np.testing.assert_array_equal(tegva.open(random_build, scaler=owner).val.evidence()["payload"], expected)


def test_splits_without_rows(tmp_path):
    recipe = load_recipe("natural", {"episodes": 1})
    data = tegva.open(write_build(tmp_path / "build", random_tables(recipe), recipe))
    assert data.val.array("payload").shape == (0, 256, 95)
    assert data.relabel(horizon=1800).val.array("y_trip_time").shape == (0, 4)
    assert list(data.val) == list(data.val.batches(shuffle=True)) == list(data.val.blocks()) == []
    assert len(data.val.table("candidates")) == len(data.val.records("wakeups")) == 0
    for kind in ("npz", "hdf5", "parquet", "splits"):
        tegva.export(data, tmp_path / "copy", kind)
    assert tegva.open(tmp_path / "copy").val.arrays()["y_trip_time"].shape == (0, 4)


@pytest.mark.parametrize("fault", ["missing", "damaged"])
@pytest.mark.parametrize("pattern", ["dataset.zarr/train/payload/c.1.*", "tables/decisions/train-*"])
def test_a_lost_or_damaged_file_is_an_error_only_for_what_needs_it(tmp_path, random_build, pattern, fault):
    (file,) = shutil.copytree(random_build, tmp_path / "copy").glob(pattern)
    file.unlink() if fault == "missing" else file.write_bytes(file.read_bytes()[:-1] + b"?")
    train = tegva.open(tmp_path / "copy").train
    assert train[0].evidence
    with pytest.raises(TegvaError, match=f"{file.name} .* is {fault}"):
        train.arrays(), train.table("decisions")


def test_a_dataset_pickles_without_what_it_has_read(path):
    train = tegva.open(path).train
    payload = train.array("payload")
    assert len(pickle.dumps(train)) < 200_000
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(train)).array("payload"), payload)


def test_the_published_files_future_retractions_are_hidden(tmp_path, npz_folder):
    """As the published generator writes them: with `np.savez_compressed`, and with completion times."""
    folder = shutil.copytree(npz_folder, tmp_path / "published")
    with np.load(folder / "val.npz") as file:
        arrays = dict(file)
    arrays["retracted_at"] = np.minimum(arrays["retracted_at"], arrays["decision_time"][:, None] + 77)
    np.savez_compressed(folder / "val.npz", **arrays)
    assert (tegva.open(folder).val.evidence()["retracted_at"] == np.inf).all()
    np.testing.assert_array_equal(tegva.open(folder, look_ahead=True).val.array("retracted_at"), arrays["retracted_at"])


def test_damaged_published_files_are_named(tmp_path, npz_folder):
    folder = shutil.copytree(npz_folder, tmp_path / "published")
    shutil.copy(folder / "val.npz", folder / "train.npz")
    (folder / "val.npz").write_bytes((folder / "val.npz").read_bytes()[:1000])
    (folder / "test.npz").unlink()
    for split, message in {"train": "belong to one set", "val": "val.npz", "test": "test.npz"}.items():
        with pytest.raises(InputError, match=message):
            tegva.open(folder)[split].array("segment")
    (folder / "meta.json").write_text(json.dumps({"name": "something else"}))
    with pytest.raises(InputError, match="not that of a TE-GvA set"):
        tegva.open(folder)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda build, npz: tegva.open(build.parent / "nothing"), "holds no build"),
        (lambda build, npz: tegva.open(build).train.array("y_j"), "Did you mean 'y_J'"),
        (lambda build, npz: tegva.open(build).train.array("y_J", 3), "slice"),
        (lambda build, npz: tegva.open(build).train.table("rollout"), "The tables are"),
        (lambda build, npz: tegva.open(build).train.batches(0), "size of 1 or more"),
        (lambda build, npz: tegva.open(build).decision(7), "seeds are 1000 to 1089"),
        (lambda build, npz: tegva.open(npz).decision(10**30), "no decision with the seed"),
        (lambda build, npz: tegva.open(build).decision(1000, 9), "decisions 0 to 2"),
        (lambda build, npz: tegva.open(build).relabel(horizon=2000), "multiple of 1800"),
        (lambda build, npz: tegva.open(build).relabel(horizon=12600), "up to the built 10800"),
        (lambda build, npz: tegva.open(build).relabel(costs={"trips": 1}), "trip"),
        (lambda build, npz: tegva.open(build).relabel(costs={"trip": math.nan}), "costs.trip"),
        (lambda build, npz: tegva.open(build).relabel(temperature=-1), "temperature"),
        (lambda build, npz: tegva.open(build).relabel(shift=math.nan), "shift"),
        (lambda build, npz: tegva.open(npz).relabel(horizon=1800), "needs a build"),
        (lambda build, npz: tegva.open(npz).train.table("decisions"), "needs a build"),
        (lambda build, npz: tegva.open(npz, scaled=False), "already scaled"),
    ],
)
def test_misuse_is_explained(random_build, npz_folder, misuse, message):
    with pytest.raises(InputError, match=message):
        misuse(random_build, npz_folder)


def test_arrays_have_their_declared_types(everything):
    assert {name: (values.dtype, values.ndim) for name, values in everything.test.arrays().items()} == {
        name: (field.dtype, len(field.dims)) for name, field in arrays_of(everything.vocabulary).items()
    }
