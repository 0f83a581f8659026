"""The pinned results hold on the newest Python too, whose built-in arithmetic may round differently."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
pytestmark = pytest.mark.long


def run(*command):
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.fixture
def newest_python(tmp_path):
    """The newest Python of conda-forge for which all of tegva's dependencies have wheels, with those installed."""
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        pytest.skip("micromamba, mamba or conda is needed to install the newest Python")
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    too_new = 100
    while True:
        prefix, channel = tmp_path / f"below-{too_new}", ("--override-channels", "--channel", "conda-forge")
        made = run(
            conda, "create", "--yes", "--quiet", "--prefix", prefix, *channel, f"python>=3.12,<3.{too_new}", "pip"
        )
        if made.returncode:
            pytest.skip(f"conda-forge has no Python from 3.12 on that tegva can be installed in: {made.stdout[-300:]}")
        python = prefix / ("python.exe" if sys.platform == "win32" else "bin/python")
        installed = run(python, "-m", "pip", "install", "--no-compile", "--only-binary=:all:", *requirements, "pytest")
        if installed.returncode == 0:
            return python
        too_new = int(run(python, "-c", "import sys; print(sys.version_info.minor)").stdout)
        print(f"Python 3.{too_new} is passed over: {installed.stdout[-300:]}")


def test_the_pinned_results_hold_on_the_newest_python(newest_python, tmp_path, monkeypatch):
    monkeypatch.setenv("TEGVA_CACHE", str(tmp_path / "cache"))
    installed = run(newest_python, "-m", "pip", "install", "--no-deps", ROOT)
    assert installed.returncode == 0, installed.stdout
    tested = run(newest_python, "-m", "pytest", "-p", "no:cacheprovider", "tests/test_pinned_results.py")
    print(tested.stdout)
    assert tested.returncode == 0
