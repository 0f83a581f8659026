"""A build of random tables, which needs no simulator, and its exports."""

import pytest

import tegva
from tegva.recipe import load_recipe
from tests.dataset.random_tables import random_tables, write_build


@pytest.fixture(scope="session")
def random_recipe():
    return load_recipe("natural", {"episodes": 90})


@pytest.fixture(scope="session")
def raw(random_recipe):
    return random_tables(random_recipe)


@pytest.fixture(scope="session")
def random_build(tmp_path_factory, raw, random_recipe):
    return write_build(tmp_path_factory.mktemp("random") / "build", raw, random_recipe)


@pytest.fixture(scope="session")
def everything(random_build):
    return tegva.open(random_build, hidden=True, look_ahead=True, test_labels=True)


@pytest.fixture(scope="session")
def npz_folder(random_build):
    return tegva.export(random_build, random_build.parent / "npz", "npz")[0].parent
