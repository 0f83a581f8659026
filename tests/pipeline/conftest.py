import shutil

import pytest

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
