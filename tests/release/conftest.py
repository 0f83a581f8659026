import pytest

from tegva.recipe import load_recipe
from tests.dataset.random_tables import random_tables, write_build


@pytest.fixture(scope="session")
def small_build(tmp_path_factory):
    """A build of random tables, which needs no simulator."""
    recipe = load_recipe("natural", {"episodes": 5})
    return write_build(tmp_path_factory.mktemp("small") / "build", random_tables(recipe, items=20), recipe)
