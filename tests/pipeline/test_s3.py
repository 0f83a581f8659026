"""Builds at s3:// addresses. Every test has explicit keys and a loopback endpoint."""

import os
import shutil
import uuid
from datetime import timedelta

import numpy as np
import pytest

import tegva
from tegva.benchmark import load_policy, play
from tegva.store.storage import StorageError, open_storage
from tests.pipeline.helpers import (
    LONGER_OPTIONS,
    QUICK,
    REPOSITORY,
    assert_same_build,
    build,
    ending,
    reserved_port,
    run,
    running,
    stored_parts,
    wait_for,
)
from tests.pipeline.s3_server import BUCKET, KEYS, S3Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if (program := shutil.which("weed")) is None:
        refuse = pytest.fail if os.environ.get("TEGVA_REQUIRE_S3") else pytest.skip
        refuse("the S3 tests need SeaweedFS's `weed` on PATH; `make test` installs it with micromamba or conda")
    server = S3Server(program, tmp_path_factory.mktemp("s3"))
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture(autouse=True)
def address(server, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{uuid.uuid4().hex}/données d'été"


def assert_no_keys(*texts):
    assert not any(key in text for key in KEYS.values() for text in texts)


def test_a_large_folder_is_listed_by_its_subfolders(address, monkeypatch):
    storage = open_storage(address)
    sizes = {"top": 1, "a/one": 2, "a/b/c.0": 3, "a/b/c.1": 4, "a/b/d/é 100%": 5, "a.b/two": 6, "ab/three": 7}
    for name, size in sizes.items():
        storage.write(name, bytes(size))
    monkeypatch.setattr("tegva.store.s3.FEW_FILES", 2)
    for folder in ("", "a", "a/b", "none"):
        assert storage.sizes(folder) == dict(storage.walk(folder))
    assert storage.sizes() == sizes


def test_build_grow_mend_and_read(address, quick_build, cli, tmp_path):
    build(address, "stress", overrides=QUICK | {"episodes": 11})
    assert build(address + "/", episodes=20).episodes_simulated == 9
    storage = open_storage(address)
    storage.delete(stored_parts(address)[-1])
    storage.write("dataset.zarr/train/y_J/c.0", b"torn")
    assert len(tegva.status(address).damaged) == 2
    mended = build(address)
    assert (mended.episodes_simulated, mended.files_written) == (4, 1)
    assert_same_build(address, quick_build)
    for name in ("payload", "y_J"):
        np.testing.assert_array_equal(tegva.open(address).train.array(name), tegva.open(quick_build).train.array(name))
    assert_no_keys(storage.read("plan.json").decode(), storage.read("manifest.json").decode())
    for command in (
        ["status", address],
        ["check", address],
        ["stats", address],
        ["export", address, tmp_path, "--format", "npz"],
    ):
        assert cli(*command)[0] == 0


@pytest.mark.long
def test_the_server_restarts_in_mid_build(address, server, longer_build):
    with running("build", address, *LONGER_OPTIONS, "--workers", 1) as driver:
        wait_for(lambda: stored_parts(address), driver)
        server.kill()
        assert driver.poll() is None
        server.start()
        code, out, err = ending(driver)
    assert code == 0, err
    assert_no_keys(out, err)
    assert_same_build(address, longer_build)


def test_only_the_first_creation_wins(address):
    storage = open_storage(address)
    assert [storage.create("a", data) for data in (b"first", b"second")] == [True, False]
    assert storage.read("a") == b"first"


def test_a_forked_process_is_refused_rather_than_left_to_hang(address, monkeypatch):
    storage = open_storage(address)
    storage.write("a", b"whole")
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="spawn"):
        patch.setattr(os, "getpid", lambda: -1)
        storage.read("a")


def test_a_prefix_with_other_files_is_never_written_to(address, cli):
    open_storage(address).write("thesis.tex", b"mine")
    code, _, err = cli("build", address, "--episodes", 1)
    assert (code, open_storage(address).sizes()) == (2, {"thesis.tex": 4})
    assert "thesis.tex" in err


@pytest.mark.parametrize("command", ["build", "status"])
@pytest.mark.parametrize("key", KEYS)
def test_a_wrong_key_is_explained_and_not_shown(address, cli, monkeypatch, key, command):
    monkeypatch.setenv(key, "a-wrong-value")
    code, _, err = cli(command, address)
    assert code == 2 and key in err and "a-wrong-value" not in err
    assert_no_keys(err)


def test_a_dead_endpoint_is_explained(address, cli, monkeypatch):
    monkeypatch.setattr("tegva.store.s3.PATIENCE", timedelta(seconds=0.2))
    with reserved_port() as holder:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{holder.getsockname()[1]}")
        code, _, err = cli("build", address)
    assert code == 2 and "AWS_ENDPOINT_URL" in err


@pytest.mark.long
def test_ray_workers_write_to_s3(address, longer_build):
    pytest.importorskip("ray")
    code, out, err = run("build", address, *LONGER_OPTIONS, "--ray", "local", "--workers", 2)
    assert code == 0, err
    assert_no_keys(out, err)
    assert_same_build(address, longer_build)


@pytest.mark.long
def test_attacks_and_a_users_behaviour_travel_to_ray_and_s3(address, tmp_path):
    pytest.importorskip("ray")
    (tmp_path / "mine.py").write_text("def ask(view):\n    return {view.playbook('frugal'): 0.8, 'nothing': 0.2}\n")
    options = ["--recipe=attack", "--episodes=10", "--replicates=1", "--set=horizon=1800"]
    options.append(f"--set=behaviour={tmp_path.as_posix()}/mine.py:ask")
    for place, where in ((address, "--ray=local"), (tmp_path / "local", "--workers=1")):
        code, _, err = run("build", place, *options, where)
        assert code == 0, err
    assert tegva.open(address).manifest.content_hash == tegva.open(tmp_path / "local").manifest.content_hash


@pytest.mark.long
def test_a_sweep_resumes_and_exports_open_there(address, quick_build, tmp_path):
    options = {"workers": 1, "progress": False}
    swept = tegva.sweep(address, "stress", vary={"costs.trip": [100, 300]}, overrides=QUICK, **options)
    built = tegva.open(quick_build)
    assert swept.cells[0].content_hash == built.manifest.content_hash
    assert tegva.sweep(address, **options).episodes_simulated == 0
    assert open_storage(address).read("sweep.csv").decode() == swept.long_table().csv()
    for format in ("parquet", "hdf5"):
        storage = open_storage(f"{address}/{format}")
        for file in tegva.export(built, tmp_path / format, format):
            storage.write(file.relative_to(tmp_path / format).as_posix(), file.read_bytes())
        names = ["payload", "y_J"]
        np.testing.assert_equal(tegva.open(storage.location).val.arrays(names), built.val.arrays(names))


def test_a_learned_policy_and_saved_rules_are_loaded_from_s3(address, tmp_path):
    shutil.unpack_archive(REPOSITORY / "tests" / "fixtures" / "stored-by-d226fb8.zip", tmp_path)
    storage = open_storage(address)
    storage.write("learned/policy.json", (tmp_path / "full_policy.json").read_bytes())
    storage.write("rules/action_prior.rule.npz", (tmp_path / "rules" / "action_prior.rule.npz").read_bytes())
    expected = load_policy(tmp_path / "full_policy.json")
    for name in ("learned", "learned/", "learned/policy.json"):
        assert load_policy(f"{address}/{name}") == expected
    played = play("stress", load=[f"{address}/learned", f"{address}/rules"], episodes=1)
    assert {"learned", "action_prior"} <= played["scores"].keys()
