import ctypes
import errno
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from tep_studio.simulation.native import NativeTEPKernel

from tegva.cli import main
from tegva.jit import compiler
from tegva.jit.elementary import portable_exp
from tegva.kernel import fetch_kernel
from tegva.support import cache

STATES, TEMPERATURES, DISTURBED, LIVE = slice(0, 50), slice(50, 54), slice(54, 74), 74
RATES, READINGS, TRIP = slice(75, 113), slice(113, 154), 154
UNDISTURBED = [0.485, 0.005, 45, 45, 35, 40, 1, 1, 0, 0, 0, 0, 45, 45, 100, 400, 400, 1500, 1000, 1200]
A_FEED_SUPPLY = DISTURBED.start + 14


@pytest.fixture
def block():
    """Eight live lanes, each with another state near the base case."""
    block = np.zeros((155, 8))
    block[STATES] = NativeTEPKernel().reset()[:, None] * np.random.default_rng(0).uniform(0.98, 1.02, (50, 8))
    block[TEMPERATURES] = [[120.0], [80.0], [65.0], [86.0]]
    block[DISTURBED] = np.array(UNDISTURBED)[:, None]
    block[LIVE] = 1.0
    return block


def evaluated(kernel, block):
    block = block.copy()
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(kernel.address(block.shape[1]))(block.ctypes.data)
    return block


def test_each_lane_agrees_with_tep_studios_build_of_the_kernel(kernel, block):
    block[A_FEED_SUPPLY, 3] = 0.0  # IDV 6
    block[18:27, 5] *= 2.5  # an overfull stripper
    result = evaluated(kernel, block)
    for lane in range(8):
        state, peer = block[STATES, lane].copy(), NativeTEPKernel()
        peer.reset(initial_state=state)
        peer.set_inputs(state[38:].copy(), (np.arange(28) == 5) * float(lane == 3))
        np.testing.assert_allclose(result[READINGS, lane], peer.outputs(0.0, state)["measurements"], rtol=1e-10)
        np.testing.assert_allclose(result[RATES, lane], peer.derivatives(0.0, state)[:38], rtol=1e-8, atol=1e-8)
        assert result[TRIP, lane] == peer.shutdown_status()[0]
    assert result[TRIP, 5] == 7
    assert np.array_equal(result[TEMPERATURES.start], result[READINGS.start + 8])


def test_a_lane_depends_on_no_other_and_an_idle_one_is_left_alone(kernel, block):
    expected = evaluated(kernel, block)
    assert np.array_equal(evaluated(kernel, block[:, ::-1])[:, ::-1], expected)
    assert np.array_equal(evaluated(kernel, block[:, 4:]), expected[:, 4:])
    block[STATES, 0] = np.nan
    block[LIVE, 2] = 0.0
    result = evaluated(kernel, block)
    assert np.array_equal(result[:, 2], block[:, 2])
    assert np.array_equal(result[:, [1, 3, 7]], expected[:, [1, 3, 7]])


def compile_in_a_new_process(kernel_path, **variables):
    script = "import sys; from tegva.kernel import load_kernel; load_kernel(sys.argv[1]).address()"
    return subprocess.run([sys.executable, "-c", script, kernel_path], env=os.environ | variables).returncode


@pytest.mark.skipif(sys.platform == "win32", reason="CC does not choose the compiler on Windows")
def test_it_is_compiled_once_and_again_only_if_damaged(kernel_path, tmp_path):
    folder = tmp_path / "my câche"
    assert compile_in_a_new_process(kernel_path, TEGVA_CACHE=str(folder)) == 0
    assert compile_in_a_new_process(kernel_path, TEGVA_CACHE=str(folder), CC="no-such-compiler") == 0
    (library,) = folder.glob("kernel/*/*")
    library.write_bytes(library.read_bytes()[:5000])
    assert compile_in_a_new_process(kernel_path, TEGVA_CACHE=str(folder)) == 0


@pytest.mark.skipif(sys.platform == "win32", reason="CC does not choose the compiler on Windows")
def test_without_a_compiler_the_built_in_model_is_suggested(kernel_path, tmp_path):
    run = subprocess.run(
        [sys.executable, "-m", "tegva", "kernel", "verify", kernel_path],
        env=os.environ | {"TEGVA_CACHE": str(tmp_path), "CC": "no-such-compiler"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 2
    assert "no-such-compiler was not found" in run.stderr
    assert "built-in model" in run.stderr and "Traceback" not in run.stderr


@pytest.fixture(params=[errno.ENOLCK, errno.ENOSYS], ids=errno.errorcode.get)
def without_locks(request, tmp_path, monkeypatch):
    """A cache on a file system whose `flock` fails."""

    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    monkeypatch.setenv("TEGVA_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "LEASE_SECONDS", 0.2)
    return tmp_path / "test.lease"


def test_without_file_locks_a_holder_is_waited_for_and_one_lost_on_another_node_is_not(without_locks, capsys):
    with cache.machine_lock("test"):
        record = without_locks.read_text()
        with cache.machine_lock("test", waits=False) as holds:
            assert not holds
        with pytest.raises(TimeoutError):
            cache.SoftFileLease(without_locks, lease_duration=0.2).acquire(timeout=0)
    assert socket.gethostname() in record
    without_locks.write_text(record.replace(socket.gethostname(), "another-node"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tegva.support.waiting.SILENT_SECONDS", 0)
        with cache.machine_lock("test"):
            assert "another-node" not in without_locks.read_text()
    assert str(without_locks) in capsys.readouterr().err


@pytest.mark.parametrize("below", ["code", "another-cpu/code"])
def test_a_read_only_cache_is_neither_locked_nor_written(tmp_path, monkeypatch, below):
    monkeypatch.setattr(compiler, "compiled_folder", lambda module: tmp_path / below)
    monkeypatch.setattr(cache.os, "access", lambda *_: False)  # root may write whatever the mode
    monkeypatch.setattr(cache, "FileLock", None)
    assert compiler.entry_point(lambda number: number + 1)(1) == 2
    assert not list(tmp_path.iterdir())


def test_a_filled_cache_takes_no_lock(kernel_path, monkeypatch):
    assert portable_exp(0.0) == 1.0
    monkeypatch.setattr(cache, "FileLock", None)
    assert compiler.entry_point(portable_exp.py_func)(0.0) == 1.0
    assert fetch_kernel() == kernel_path


def test_verify_fails_when_the_models_differ(kernel_path, monkeypatch, capsys):
    found = {"states": 3, "rates": 2e-9, "readings": 0.0, "trips_agree": True}
    monkeypatch.setattr("tegva.plant.agreement.model_agreement", lambda kernel: found)
    with pytest.raises(SystemExit, match="1"):
        main(["kernel", "verify", str(kernel_path)])
    assert "2.0e-09" in capsys.readouterr().out
