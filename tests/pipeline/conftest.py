import shutil

import pytest

from tegva.cli import main
from tests.pipeline.helpers import LONGER, QUICK


@pytest.fixture
def out(tmp_path):
    return tmp_path / "données d'été [v2] #1 100%"


@pytest.fixture(scope="session")
def quick_build(shared_build):
    return shared_build("quick-build", "stress", overrides=QUICK)


@pytest.fixture(scope="session")
def longer_build(shared_build):
    return shared_build("longer-build", "stress", overrides=LONGER)


@pytest.fixture
def copy(quick_build, out):
    shutil.copytree(quick_build, out)
    return out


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
