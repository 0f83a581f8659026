"""`check` and the exports share a pass over a build among workers. Nothing that they give may depend on those."""

import io
import pickle
import random
import shutil
import zipfile
from contextlib import nullcontext
from itertools import count, islice, pairwise

import numpy as np
import pytest

import tegva
from tegva.dataset.writing import jobs
from tegva.pipeline.checks import running
from tegva.release import exports
from tegva.release.exports import minari, pieces
from tegva.release.exports.zip_members import deflated, write_member
from tegva.store.manifest import UnfinishedError
from tegva.store.storage import open_storage
from tegva.work.runners import Runner, ordered
from tegva.work.runners.messages import pack, run_packed, unpack_reply
from tests.checks.planting import group, set_values


class Shuffling(Runner):
    """Sends every task through pickle, as a pool does, and finishes them in a random order."""

    workers = 2

    def completed(self, task, items):
        items = list(items)
        random.Random(len(items)).shuffle(items)
        return ((item, unpack_reply(run_packed(pack(task), pack(item)))) for item in items)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """A build whose tables are cut into several blocks."""
    path = tmp_path_factory.mktemp("blocks") / "out"
    overrides = {"horizon": 1800, "incidents.duration": 1800}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jobs, "_TABLE_JOB_ROWS", 250)
        tegva.build(path, "stress", episodes=16, replicates=1, overrides=overrides, workers=1, progress=False)
    assert len(list(path.glob("tables/episodes/train-*"))) >= 3
    return path


def shuffle_tasks(monkeypatch, module):
    monkeypatch.setattr(module, "open_runner_for", lambda *_: nullcontext(Shuffling()))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_results_come_in_order_and_few_items_are_taken_ahead():
    items = count()
    assert list(islice(ordered.in_order(Shuffling(), str, items), 50)) == list(map(str, range(50)))
    assert next(items) <= 50 + ordered.TASKS_PER_WORKER * Shuffling.workers


@pytest.mark.parametrize(("decisions", "workers", "expected"), [(7000, None, 1), (10**6, None, 6), (10, 3, 3)])
def test_only_a_large_dataset_gets_every_core_by_default(monkeypatch, decisions, workers, expected):
    monkeypatch.setattr(ordered, "usable_cores", lambda: 6)
    with ordered.open_runner_for(decisions, workers, None) as runner:
        assert runner.workers == expected


def test_check_counts_every_row_once_in_any_order(build, monkeypatch):
    alone = tegva.check(build, sample=0)
    examined, counts = {each.name: each.examined for each in alone.results}, tegva.status(build).counts
    assert alone.ok and examined["labels"] == counts["decisions"] + counts["candidates"]
    shuffle_tasks(monkeypatch, running)
    assert tegva.check(build, sample=0) == alone


@pytest.mark.parametrize(("name", "row"), [("y_J", -1), ("dec_n_candidates", 0), ("dec_episode_seed", -1)])
def test_check_finds_a_fault_even_in_the_arrays_that_place_its_blocks(build, tmp_path, name, row):
    copy = shutil.copytree(build, tmp_path / "copy")
    set_values(copy, row, **{name: group(copy)[name][row] - 9})
    failed = {each.name: each.failures[0] for each in tegva.check(copy, sample=0).results if each.failed}
    assert "labels" in failed
    assert name == "dec_episode_seed" or failed["labels"].seed == group(copy)["dec_episode_seed"][row]


@pytest.mark.parametrize("format", ["npz", "hdf5", "parquet", "minari"])
def test_an_export_has_the_same_bytes_in_any_order(build, tmp_path, monkeypatch, format):
    monkeypatch.setattr(minari, "MOST_AT_ONCE", 2)
    monkeypatch.setattr(pieces, "_NUMBERED_ROWS", 16)
    data = tegva.open(build).where("seed!=500003", refit_scaler=False)
    tegva.export(data, tmp_path / "alone", format)
    shuffle_tasks(monkeypatch, exports)
    tegva.export(data, tmp_path / "shared", format)
    assert contents(tmp_path / "shared") == contents(tmp_path / "alone")


def test_a_worker_is_sent_only_the_checksums_that_it_needs_and_uses_them(stress_build, tmp_path):
    copy = shutil.copytree(stress_build, tmp_path / "copy")
    train = tegva.open(copy).train
    sent = pickle.dumps(train._excerpt(slice(64, 70), ["payload"], open_storage(copy)))
    assert b"payload/c.1.0.0" in sent and b"payload/c.0.0.0" not in sent and b"episodes/" not in sent
    np.testing.assert_array_equal(pickle.loads(sent).array("payload"), train.array("payload", slice(64, 70)))
    (copy / "dataset.zarr/train/payload/c.1.0.0").write_bytes(b"other")
    with pytest.raises(UnfinishedError, match="is damaged"):
        pickle.loads(sent).array("payload")


@pytest.mark.parametrize("seed", range(5))
def test_zipfile_reads_a_member_that_was_compressed_in_pieces(seed):
    draws, file = random.Random(seed), io.BytesIO()
    content = bytes(draws.choices(range(4), k=1000 * seed))
    cuts = sorted([0, *(draws.randint(0, len(content)) for _ in range(seed)), len(content)])
    with zipfile.ZipFile(file, "w") as archive:
        for name in "ab":
            write_member(archive, name, (deflated(content[start:stop]) for start, stop in pairwise(cuts)))
    with zipfile.ZipFile(file) as archive:  # reading verifies the CRC
        assert (archive.read("a"), archive.read("b")) == (content, content)


@pytest.mark.long
@pytest.mark.parametrize("options", [["--workers", 2], ["--workers", 2, "--ray", "local"]], ids=["pool", "ray"])
def test_real_workers_give_the_same(build, tmp_path, cli, options):
    if "--ray" in options:
        pytest.importorskip("ray")
    check = ("check", build, "--sample", 0, "--json")
    assert cli(*check, *options)[:2] == cli(*check)[:2]
    for format in ("minari", "npz"):
        for name, added in (("alone", []), ("shared", options)):
            assert cli("export", build, tmp_path / name, "--format", format, *added)[0] == 0
    assert contents(tmp_path / "shared") == contents(tmp_path / "alone")
