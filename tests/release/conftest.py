import pytest

from tegva.recipe import load_recipe
from tests.dataset.random_tables import random_tables, write_build


@pytest.fixture(scope="session")
def small_build(tmp_path_factory):
    """A build of random tables, which needs no simulator."""
    recipe = load_recipe("natural", {"episodes": 5})
    return write_build(tmp_path_factory.mktemp("small") / "build", random_tables(recipe, items=20), recipe)


@pytest.fixture(scope="session")
def played_build(shared_build):
    """A small build whose episodes can be played again, with some in every split."""
    return shared_build("played-build", "stress", episodes=6, replicates=1, overrides={"horizon": 1800})
