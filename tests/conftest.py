"""Small finished builds for any test to read. Copy one before changing it."""

import os
from pathlib import Path

import pytest
from filelock import FileLock

import tegva
from tegva.cli import main
from tests.newest_python import install


@pytest.fixture
def cli(capsys):
    """The command in this process: its exit code, stdout and stderr."""

    def call(*arguments):
        code = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return (code, *capsys.readouterr())

    return call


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
def precise_build(shared_build):
    """Its decisions have 2, 4, 8 or 12 replicates."""
    overrides = {"replicates": 2, "labels.most_replicates": 12, "decisions.per_episode": 3}
    return shared_build("precise-build", "stress", episodes=16, precision=2.5, overrides=overrides)


@pytest.fixture(scope="session")
def saved_rules(tmp_path_factory):
    return tmp_path_factory.mktemp("rules")


@pytest.fixture(scope="session")
def results(stress_build, saved_rules):
    """The default run, which also fills `saved_rules`."""
    return tegva.benchmark.evaluate(stress_build, save=saved_rules)


@pytest.fixture(scope="session")
def natural_build(shared_build):
    return shared_build("natural-build", "natural", episodes=20)


@pytest.fixture(scope="session")
def newest_python(tmp_path_factory):
    """A newer Python with tegva's dependencies, for long tests. TEGVA_NEWEST_PYTHON names one that is installed."""
    return os.environ.get("TEGVA_NEWEST_PYTHON") or install(tmp_path_factory.mktemp("python"))


def full_sets(shared_folder, suffix, overrides):
    """The two full-size sets by name, for long tests. TEGVA_FULL_BUILDS names a folder to keep them in and reuse."""
    folder = Path(os.environ.get("TEGVA_FULL_BUILDS") or shared_folder / "full-builds")
    paths = {name: folder / f"{name}{suffix}" for name in ("natural", "stress")}
    with FileLock(shared_folder / "full-builds.lock"):
        for name, path in paths.items():
            tegva.build(path, name, overrides=overrides, progress=False)
    return paths


@pytest.fixture(scope="session")
def full_builds(shared_folder):
    return full_sets(shared_folder, "", {})


@pytest.fixture(scope="session")
def published_builds(shared_folder):
    return full_sets(shared_folder, "-published", {"numerics": "published"})
