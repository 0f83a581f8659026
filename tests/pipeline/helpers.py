"""Start real builds, watch them, and compare what they leave."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import tegva
from tegva.store.manifest import MANIFEST, read_manifest
from tegva.store.storage import open_storage

REPOSITORY = Path(__file__).parents[2]
QUICK = {"episodes": 20, "replicates": 1, "horizon": 1800, "decisions.per_episode": 2}
LONGER = QUICK | {"episodes": 48}  # long enough to be disturbed after its first part
QUICK_OPTIONS, LONGER_OPTIONS = (
    ("--recipe", "stress", *(f"--set={key}={value}" for key, value in overrides.items()))
    for overrides in (QUICK, LONGER)
)
PATIENCE = 300  # seconds; the first build on a machine compiles

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def build(path, recipe=None, **options):
    return tegva.build(path, recipe, **{"workers": 1, "progress": False, **options})


def environment():
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")]))}


def heed_ctrl_c():
    # A shell starts background jobs with SIGINT ignored, and their children inherit that.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def running(*arguments, launcher=(sys.executable, "-m", "tegva"), **options):
    """The command, in a process group of its own, as a terminal would start it."""
    with subprocess.Popen(
        [*launcher, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=environment(),
        start_new_session=True,
        preexec_fn=heed_ctrl_c if os.name == "posix" else None,
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def ending(process):
    out, err = process.communicate(timeout=PATIENCE)
    assert "Traceback" not in err, err
    return process.returncode, out, err


def run(*arguments, **options):
    with running(*arguments, **options) as process:
        return ending(process)


def wait_for(condition, process=None, seconds=PATIENCE, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert process is None or process.poll() is None, f"the build ended too soon: {process.communicate()}"
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return value


def stored_parts(path):
    return sorted(open_storage(path).sizes("episodes"))


def descendants(pid, word=""):
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            if word in " ".join(child.cmdline()):
                found.append(child)
    return found


def assert_all_end(processes):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    assert processes
    wait_for(lambda: not any(map(alive, processes)), seconds=30)


def assert_same_build(path, reference):
    """Byte for byte, with nothing left over."""
    storage, expected = open_storage(path), open_storage(reference)
    assert tegva.status(path).content_hash == read_manifest(expected).content_hash
    assert storage.read(MANIFEST) == expected.read(MANIFEST)  # which holds every other file's checksum
    assert storage.sizes().keys() == expected.sizes().keys()
    if isinstance(path, Path):
        assert not list(path.rglob("*.tmp"))


def assert_not_finished(path):
    with pytest.raises(tegva.errors.TegvaError):
        tegva.open(path)
    with suppress(tegva.errors.InputError):  # nothing at all was written
        assert tegva.status(path).content_hash is None


def snapshot(path):
    """Differs after any file is written, even with the same bytes."""
    stats = {file.relative_to(path).as_posix(): file.stat() for file in path.rglob("*") if file.is_file()}
    return {name: (stat.st_ino, stat.st_mtime_ns, stat.st_size) for name, stat in stats.items()}


def rewritten(path, before):
    return {name for name, stamp in snapshot(path).items() if before.get(name) != stamp}


@contextmanager
def reserved_port():
    """A loopback port that is ours, and on which nothing listens yet."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder
