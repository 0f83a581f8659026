"""Install the newest Python beside the one that runs the tests."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def run(*command):
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def install(folder):
    """Install and return conda-forge's newest Python for which tegva's dependencies have wheels, with those."""
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        pytest.skip("micromamba, mamba or conda is needed to install the newest Python")
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    too_new = 100
    while True:
        prefix, channel = folder / f"below-{too_new}", ("--override-channels", "--channel", "conda-forge")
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
