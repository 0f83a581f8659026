"""The pinned results hold on the newest Python too, whose built-in arithmetic may round differently."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
pytestmark = pytest.mark.long


def run(*command):
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.fixture
def newest_python(tmp_path):
    """The path of the newest Python that conda-forge has."""
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        pytest.skip("micromamba, mamba or conda is needed to install the newest Python")
    prefix, channel = tmp_path / "python", ("--override-channels", "--channel", "conda-forge")
    made = run(conda, "create", "--yes", "--quiet", "--prefix", prefix, *channel, "python", "pip")
    if made.returncode:
        pytest.skip(f"conda-forge gave no Python: {made.stdout[-300:]}")
    return prefix / ("python.exe" if sys.platform == "win32" else "bin/python")


def test_the_pinned_results_hold_on_the_newest_python(newest_python, tmp_path, monkeypatch):
    version = run(newest_python, "-c", "import sys; print(sys.version_info.minor)").stdout
    if int(version) < 12:
        pytest.skip(f"the newest Python to be had is 3.{int(version)}, which still has the old `sum`")
    monkeypatch.setenv("TEGVA_CACHE", str(tmp_path / "cache"))
    installed = run(newest_python, "-m", "pip", "install", "--quiet", "--no-compile", ROOT, "pytest")
    assert installed.returncode == 0, installed.stdout
    tested = run(newest_python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/test_pinned_results.py")
    print(f"Python 3.{int(version)}: {tested.stdout}")
    assert tested.returncode == 0
