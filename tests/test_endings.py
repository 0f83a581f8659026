"""No way for a command to end shows a traceback."""

import ctypes
import os
import signal
import subprocess
import sys
import time

import pytest

from tegva.cli import COMMAND_GROUPS, COMMANDS
from tegva.cli.endings import clean_ending
from tests.pipeline.helpers import environment

ON_A_BUILD = ["build", "status", "stats", "explain", "evaluate"]


def run_into(output, *arguments, errors=subprocess.PIPE):
    command = [sys.executable, "-m", "tegva", *map(str, arguments)]
    result = subprocess.run(command, stdout=output, stderr=errors, env=environment(), text=True)
    return result.returncode, result.stderr


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.skipif(os.name != "posix", reason="Windows reports a closed pipe as an invalid argument")
def test_a_closed_pipe_ends_a_command_quietly(closed_pipe):
    assert run_into(closed_pipe, "recipe") == (141, "")


@pytest.mark.long
def test_no_command_minds_a_closed_pipe(closed_pipe, stress_build):
    helps = [[name, "--help"] for name in COMMANDS | COMMAND_GROUPS]
    for arguments in [*helps, *([name, stress_build] for name in ON_A_BUILD)]:
        code, err = run_into(closed_pipe, *arguments)
        assert code in (1, 141) and "Error" not in err, arguments
    assert run_into(closed_pipe, "status", "nowhere", errors=closed_pipe)[0] == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_to_a_full_disk_is_a_failure():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        code, err = run_into(full, "recipe")
    assert code == 1 and "No space left" in err and err.count("\n") == 1


def press():
    signal.raise_signal(signal.SIGINT)


def dropped_in_a_callback():
    ctypes.CFUNCTYPE(None)(press)()  # as LLVM calls numba
    for _ in range(6000):
        time.sleep(0.01)
    print("Ctrl-C was lost", file=sys.stderr)


def turned_into_an_error():
    try:
        press()
    except KeyboardInterrupt:
        raise RuntimeError("no compiled object yet") from None


@pytest.mark.parametrize("work", [press, dropped_in_a_callback, turned_into_an_error])
def test_ctrl_c_arrives_wherever_it_lands(work, capsys, request):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    with pytest.raises(SystemExit, match="130"), clean_ending("Go on."):
        work()
    assert capsys.readouterr().err == "\nInterrupted. Go on.\n"


def test_a_missing_file_is_not_blamed_on_the_disk(tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"), clean_ending():
        (tmp_path / "weights.pt").read_bytes()
    assert capsys.readouterr().err.endswith("weights.pt'. Check that path and the working folder.\n")
