"""Small finished builds for any test to read. Copy one before changing it."""

import os

import pytest
from filelock import FileLock

import tegva


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One for the whole run, however many processes pytest-xdist uses."""
    folder = tmp_path_factory.getbasetemp()
    return folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder


@pytest.fixture(scope="session")
def shared_build(shared_folder):
    """Builds once in a run, under a name, and gives the path."""

    def build_once(name, recipe, **options):
        path = shared_folder / name
        with FileLock(shared_folder / f"{name}.lock"):
            if not (path / "manifest.json").exists():
                tegva.build(path, recipe, workers=1, progress=False, **options)
        return path

    return build_once


@pytest.fixture(scope="session")
def stress_build(shared_build):
    return shared_build("stress-build", "stress", episodes=40)


@pytest.fixture(scope="session")
def natural_build(shared_build):
    return shared_build("natural-build", "natural", episodes=20)
